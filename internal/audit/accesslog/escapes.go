package accesslog

import (
	"strconv"
	"strings"
)

// This file reads the text that logs put in double quotes.

// quoted reads a field in double quotes, or to the end of a line that was cut off.
func quoted(s string) (value, rest string, ok bool) {
	inside, ok := strings.CutPrefix(skipSpace(s), `"`)
	if !ok {
		return "", s, false
	}
	end := closingQuote(inside, 0)
	return unescape(inside[:end]), inside[min(end+1, len(inside)):], true
}

// closingQuote returns the index of the first quote from start on that is not escaped, or len(s).
func closingQuote(s string, start int) int {
	for i := start; i < len(s); i++ {
		switch s[i] {
		case '"':
			return i
		case '\\':
			i++
		}
	}
	return len(s)
}

// unescape undoes the escapes of Apache and nginx, such as \" and \xHH. Any other backslash stands for itself.
func unescape(s string) string {
	if !strings.Contains(s, `\`) {
		return s
	}
	var out []byte
	for s != "" {
		r, isRune, rest, err := strconv.UnquoteChar(s, '"')
		switch {
		case err != nil || s[0] != '\\':
			out = append(out, s[0])
			rest = s[1:]
		case isRune:
			out = append(out, string(r)...)
		default:
			out = append(out, byte(r))
		}
		s = rest
	}
	return asUTF8(string(out))
}
