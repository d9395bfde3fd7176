package accesslog

import (
	"slices"
	"strings"
)

// The functions here find the values in JSON text without building a tree.
// encoding/json is several times slower, and it rejects two things that real
// logs hold: a line that was cut off, and nginx's \xHH escapes.
//
// They also read JSON that stands in a JSON string, as in Docker's log, without
// unescaping it first. Its strings are then between \" and \".

// member is a key of an object and its value, or an element of an array.
type member struct {
	key string
	// head is the text before an object's value: the key in its quotes, and the colon.
	head string
	// value is JSON text. inner holds its members, if it is an object or an array.
	value string
	inner []member
}

// jsonReader reads a text in one pass. The zero value is ready.
type jsonReader struct {
	// levels holds the members at each depth, down to the values of Caddy's request
	// headers. Anything deeper stays text.
	levels [4][]member
	// isBroken means that the last object was cut off, or is not well formed.
	isBroken bool
}

// object returns the members of the JSON object that a text begins with, if it
// does, and what follows. The members are valid until the next call.
func (r *jsonReader) object(text string) (members []member, rest string) {
	r.isBroken = false
	if !strings.HasPrefix(text, "{") {
		return nil, text
	}
	for depth := range r.levels {
		r.levels[depth] = r.levels[depth][:0]
	}
	members, length := r.container(text, 0)
	return members, text[length:]
}

// container reads the object or array that s begins with, as far as it is well formed.
func (r *jsonReader) container(s string, depth int) (members []member, length int) {
	isObject := s[0] == '{'
	level := r.levels[depth]
	first := len(level)
	i := 0
	for more := true; more; more = byteAt(s, i) == ',' {
		i = afterSpace(s, i+1)
		if !isObject && byteAt(s, i) == ']' {
			break
		}
		// The place still holds a member of an earlier line, which mostly had the same key.
		level = slices.Grow(level, 1)[:len(level)+1]
		m := &level[len(level)-1]
		if !isObject {
			*m = member{}
		} else if m.head == "" || !strings.HasPrefix(s[i:], m.head) {
			m.key, m.head = keyOf(s[i:])
		}
		if isObject && m.head == "" {
			level = level[:len(level)-1]
			break
		}
		i = afterSpace(s, i+len(m.head))

		m.inner = nil
		switch c := byteAt(s, i); {
		case startsString(s, i):
			_, end := stringAt(s, i)
			length = end - i
		case (c == '{' || c == '[') && depth+1 < len(r.levels):
			m.inner, length = r.container(s[i:], depth+1)
		default:
			length = valueLength(s[i:])
		}
		m.value = s[i : i+length]
		i = afterSpace(s, i+length)
	}

	r.levels[depth] = level
	if c := byteAt(s, i); c == '}' || c == ']' {
		return level[first:], i + 1
	}
	r.isBroken = true
	return level[first:], valueLength(s)
}

// keyOf returns the key that s begins with, and the text up to and with its colon.
// Without a colon, that text is empty.
func keyOf(s string) (key, head string) {
	end := 0
	if startsString(s, 0) {
		key, end = stringAt(s, 0)
	}
	end = afterSpace(s, end)
	if byteAt(s, end) != ':' {
		return "", ""
	}
	return key, s[:end+1]
}

// find returns the first of some members that has a key, or an empty one.
func find(members []member, key string) *member {
	for i := range members {
		if members[i].key == key {
			return &members[i]
		}
	}
	return &noMember
}

var noMember member

// texts yields the text of each element of an array. Any other value counts as an array of one.
func (m *member) texts(yield func(string) bool) {
	if m.value != "" && m.value[0] != '[' {
		yield(jsonText(m.value))
		return
	}
	for i := range m.inner {
		if !yield(jsonText(m.inner[i].value)) {
			return
		}
	}
}

func (m *member) firstText() string {
	for text := range m.texts {
		return text
	}
	return ""
}

// jsonText returns a string's content, a number as it is written, and "" for null.
func jsonText(value string) string {
	if byteAt(value, 0) == '"' {
		return unescape(strings.TrimSuffix(value[1:], `"`))
	}
	if startsString(value, 0) {
		body := strings.TrimSuffix(value[2:], `\"`)
		if strings.IndexByte(body, '\\') < 0 {
			return body
		}
		return unescape(unescape(body))
	}
	if value == "null" {
		return ""
	}
	return value
}

// valueLength returns the length of the value that s begins with. One that was cut off runs to the end.
func valueLength(s string) int {
	depth := 0
	for i := 0; i < len(s); i++ {
		if isDigit(s[i]) {
			continue
		}
		switch s[i] {
		case '"', '\\':
			if !startsString(s, i) {
				continue
			}
			_, end := stringAt(s, i)
			if depth == 0 {
				return end
			}
			i = end - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return i
			}
			depth--
			if depth == 0 {
				return i + 1
			}
		case ',', ' ':
			if depth == 0 {
				return i
			}
		}
	}
	return len(s)
}

func startsString(s string, i int) bool {
	return byteAt(s, i) == '"' || byteAt(s, i) == '\\' && byteAt(s, i+1) == '"'
}

// stringAt returns what is between the quotes of the string that starts at i, and where it ends.
func stringAt(s string, i int) (body string, end int) {
	if s[i] == '"' {
		end = closingQuote(s, i+1)
		return s[i+1 : end], min(end+1, len(s))
	}
	for end = i + 2; ; end += 2 {
		end = nextSpecial(s, end)
		if end == len(s) || byteAt(s, end+1) == '"' {
			return s[i+2 : end], min(end+2, len(s))
		}
		if strings.HasPrefix(s[end:], `\\\`) { // The inner string escapes a quote or a backslash.
			end += 2
		}
	}
}

// byteAt returns s[i], or 0 past the end.
func byteAt(s string, i int) byte {
	if i < len(s) {
		return s[i]
	}
	return 0
}

// afterSpace returns the index of the first byte from i on that is no space, or len(s).
func afterSpace(s string, i int) int {
	for i < len(s) && (s[i] == ' ' || s[i] == '\t') {
		i++
	}
	return min(i, len(s))
}

func skipSpace(s string) string { return s[afterSpace(s, 0):] }
