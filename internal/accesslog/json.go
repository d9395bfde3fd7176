package accesslog

import (
	"iter"
	"strings"
)

// The functions here find the values in JSON text without building a tree.
// encoding/json is several times slower, and it rejects two things that real
// logs hold: a line that was cut off, and nginx's \xHH escapes.

// member is a key of an object, and its value as JSON text.
type member struct{ key, value string }

// members yields each key of an object, with its value as JSON text.
func members(object string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		rest, ok := strings.CutPrefix(object, "{")
		for ok {
			var key, value string
			key, rest = nextValue(rest)
			rest, ok = strings.CutPrefix(skipSpace(rest), ":")
			if !ok || !strings.HasPrefix(key, `"`) {
				return
			}
			value, rest = nextValue(rest)
			if !yield(strings.TrimSuffix(key[1:], `"`), value) {
				return
			}
			rest, ok = strings.CutPrefix(skipSpace(rest), ",")
		}
	}
}

// elements yields each value of an array as JSON text. A value that is not an
// array counts as an array of one.
func elements(array string) iter.Seq[string] {
	return func(yield func(string) bool) {
		rest := strings.TrimPrefix(array, "[")
		for more := true; more; {
			var value string
			value, rest = nextValue(rest)
			if value == "" || !yield(value) {
				return
			}
			rest, more = strings.CutPrefix(skipSpace(rest), ",")
		}
	}
}

// jsonText returns a string's content, a number as it is written, and "" for null.
func jsonText(value string) string {
	if body, ok := strings.CutPrefix(value, `"`); ok {
		return unescape(strings.TrimSuffix(body, `"`))
	}
	if value == "null" {
		return ""
	}
	return value
}

// nextValue splits s after its first value. A value that was cut off runs to the end.
func nextValue(s string) (value, rest string) {
	s = skipSpace(s)
	depth := 0
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '"':
			i += 1 + closingQuote(s[i+1:])
			if depth == 0 && i < len(s) {
				return s[:i+1], s[i+1:]
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return s[:i], s[i:]
			}
			depth--
			if depth == 0 {
				return s[:i+1], s[i+1:]
			}
		case ',', ' ':
			if depth == 0 {
				return s[:i], s[i:]
			}
		}
	}
	return s, ""
}

func skipSpace(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	return s
}
