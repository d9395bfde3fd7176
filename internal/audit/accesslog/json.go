package accesslog

import "strings"

// The functions here find the values in JSON text without building a tree.
// encoding/json is several times slower, and it rejects two things that real
// logs hold: a line that was cut off, and nginx's \xHH escapes.
//
// They also read JSON that stands in a JSON string, as in Docker's log, without
// unescaping it first. Its strings are then between \" and \".

// jsonReader walks once through a JSON text, as far as that is well formed. An object is read so:
//
//	for key, ok := r.firstKey(); ok; key, ok = r.nextKey() {
//		// Take the value, with exactly one of raw, text, firstText, appendTexts or firstKey.
//	}
type jsonReader struct {
	s string
	// i is the index of the next byte to read. It is never beyond len(s).
	i int
	// pad is the number of backslashes before a string's quotes: 1 inside Docker's line, or else 0.
	pad int
	// isBroken means that the text was cut off, or is not well formed.
	isBroken bool
}

// newJSONReader starts at an object that may stand inside a JSON string.
func newJSONReader(s string) jsonReader {
	if strings.HasPrefix(s, `{\"`) {
		return jsonReader{s: s, pad: 1}
	}
	return jsonReader{s: s}
}

// isAt reports whether the next value begins with a byte.
func (r *jsonReader) isAt(c byte) bool { return byteAt(r.s, r.i) == c }

// firstKey steps into an object. It skips a value of any other kind.
func (r *jsonReader) firstKey() (key string, ok bool) {
	if !r.isAt('{') {
		r.raw()
		return "", false
	}
	return r.keyAfter('{')
}

// nextKey goes on to the object's next member, or steps out of the object.
func (r *jsonReader) nextKey() (key string, ok bool) { return r.keyAfter(',') }

func (r *jsonReader) keyAfter(separator byte) (key string, ok bool) {
	i := afterSpace(r.s, r.i)
	if byteAt(r.s, i) != separator {
		r.close(i, '}')
		return "", false
	}
	i = afterSpace(r.s, i+1)
	if !r.isQuote(i) {
		r.close(i, '}')
		return "", false
	}
	start := i + r.pad + 1
	end := nextSpecial(r.s, start)
	if !r.isQuote(end) {
		end = r.closingQuote(end)
	}
	i = afterSpace(r.s, end+r.pad+1)
	if byteAt(r.s, i) != ':' {
		r.giveUp()
		return "", false
	}
	r.i = afterSpace(r.s, i+1)
	return r.s[start:end], true
}

// close steps out of an object or array that should end at i.
func (r *jsonReader) close(i int, bracket byte) {
	if byteAt(r.s, i) == bracket {
		r.i = i + 1
		return
	}
	r.giveUp()
}

func (r *jsonReader) giveUp() {
	r.i = len(r.s)
	r.isBroken = true
}

// raw takes the next value as it is written. One that was cut off runs to the end.
func (r *jsonReader) raw() string {
	start := r.i
	r.i = r.valueEnd(start)
	return r.s[start:r.i]
}

// text takes a string's content, a number as it is written, and "" for null.
func (r *jsonReader) text() string {
	if !r.isQuote(r.i) {
		if value := r.raw(); value != "null" {
			return value
		}
		return ""
	}
	start := r.i + r.pad + 1
	end := nextSpecial(r.s, start)
	if r.isQuote(end) { // Most strings have no escape.
		r.i = end + r.pad + 1
		return r.s[start:end]
	}
	end = r.closingQuote(end)
	r.i = min(end+r.pad+1, len(r.s))
	text := unescape(r.s[start:end])
	if r.pad > 0 {
		return unescape(text)
	}
	return text
}

// appendTexts takes the text of each element of an array. Any other value counts as an array of one.
func (r *jsonReader) appendTexts(texts []string) []string {
	if !r.isAt('[') {
		return append(texts, r.text())
	}
	for more := true; more; more = r.isAt(',') {
		r.i = afterSpace(r.s, r.i+1)
		if r.isAt(']') {
			break
		}
		texts = append(texts, r.text())
		r.i = afterSpace(r.s, r.i)
	}
	r.close(r.i, ']')
	return texts
}

// firstText takes an array, and returns the text of its first element, or "".
func (r *jsonReader) firstText() string {
	texts := r.appendTexts(make([]string, 0, 1))
	if len(texts) == 0 {
		return ""
	}
	return texts[0]
}

// member is a key of an object, and its value as JSON text.
type member struct{ key, value string }

// appendMembers takes the members of an object.
func (r *jsonReader) appendMembers(members []member) []member {
	for key, ok := r.firstKey(); ok; key, ok = r.nextKey() {
		members = append(members, member{key: key, value: r.raw()})
	}
	return members
}

// jsonText returns the text of a value, as jsonReader.text does.
func jsonText(value string) string {
	if !strings.HasPrefix(value, `"`) && value != "null" {
		return value
	}
	r := jsonReader{s: value}
	return r.text()
}

// valueEnd returns the end of the value that starts at i.
func (r *jsonReader) valueEnd(i int) int {
	s := r.s
	depth := 0
	for ; i < len(s); i++ {
		if !isPunctuation[s[i]] {
			continue
		}
		switch s[i] {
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
		default:
			if !r.isQuote(i) {
				return len(s) // No backslash can stand here.
			}
			i = nextSpecial(s, i+r.pad+1)
			if !r.isQuote(i) {
				i = r.closingQuote(i)
			}
			i += r.pad
			if depth == 0 {
				return min(i+1, len(s))
			}
		}
	}
	return len(s)
}

var isPunctuation = [256]bool{'"': true, '\\': true, '{': true, '}': true, '[': true, ']': true, ',': true, ' ': true}

// isQuote reports whether a string's opening or closing quote, with its pad, is at i.
func (r *jsonReader) isQuote(i int) bool { return byteAt(r.s, i+r.pad) == '"' }

// closingQuote returns the index of the quote, or of its pad, that ends the string which i is in.
// If the string was cut off, that is len(s).
func (r *jsonReader) closingQuote(i int) int {
	if r.pad == 0 {
		return closingQuote(r.s, i)
	}
	for ; ; i += 2 {
		i = nextSpecial(r.s, i)
		switch {
		case byteAt(r.s, i) != '\\': // A bare quote ends Docker's own string.
			return len(r.s)
		case r.isQuote(i):
			return i
		case strings.HasPrefix(r.s[i:], `\\\`): // The inner string escapes a quote or a backslash.
			i += 2
		}
	}
}

// byteAt returns s[i], or 0 past the end.
func byteAt(s string, i int) byte {
	if uint(i) < uint(len(s)) { // Without a sign, the compiler needs no second check.
		return s[i]
	}
	return 0
}

// afterSpace returns the index of the first byte from i on that is no space.
func afterSpace(s string, i int) int {
	for uint(i) < uint(len(s)) && s[i] <= ' ' && (s[i] == ' ' || s[i] == '\t') {
		i++
	}
	return i
}

func skipSpace(s string) string { return s[afterSpace(s, 0):] }
