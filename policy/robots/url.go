package robots

import (
	"path"
	"strconv"
	"strings"
)

// A byte's class says what work a URL that holds it needs.
const (
	mustEscape = 1 << iota // a URL or a pattern cannot hold it literally
	percent
	plus
	unreserved
)

var classes = func() (table [256]uint8) {
	for c := range table {
		if c <= ' ' || c > '~' || c == '*' || c == '$' {
			table[c] = mustEscape
		}
	}
	for _, c := range tokenBytes + "~" {
		table[c] = unreserved
	}
	table['%'] = percent
	table['+'] = plus
	return table
}()

// isPlain reports whether normalise and decode would both leave a target as it
// is. Most targets are plain, and this finds that out in one pass.
func isPlain(target string) bool {
	if !strings.HasPrefix(target, "/") {
		return false
	}
	for i := 1; i < len(target); i++ {
		c := target[i]
		if classes[c]&(mustEscape|percent|plus) != 0 || (target[i-1] == '/' && (c == '/' || c == '.')) {
			return false
		}
	}
	return true
}

// forms returns a path and query as RFC 9309 reads it, and as a server does.
func forms(target string) (normal, decoded string) {
	if isPlain(target) {
		return target, target
	}
	normal = normalise(target)
	return normal, clean(decode(normal))
}

// normalise puts a path and query into the form in which patterns are kept.
func normalise(target string) string {
	if !strings.HasPrefix(target, "/") {
		target = "/" + target
	}
	return escape(target)
}

// escape gives every spelling of a URL one form (RFC 9309 section 2.2.2):
// unreserved characters bare, other escapes in upper case, and everything
// that a URL or a pattern cannot hold literally escaped.
func escape(s string) string {
	plain := 0
	for plain < len(s) && classes[s[plain]]&(mustEscape|percent) == 0 {
		plain++
	}
	if plain == len(s) {
		return s
	}
	const hex = "0123456789ABCDEF"
	out := append(make([]byte, 0, len(s)+8), s[:plain]...)
	for i := plain; i < len(s); i++ {
		c := s[i]
		escaped := classes[c] == mustEscape
		if value, ok := escapeAt(s, i); ok {
			c = value
			escaped = classes[c] != unreserved
			i += 2
		}
		if escaped {
			out = append(out, '%', hex[c>>4], hex[c&15])
		} else {
			out = append(out, c)
		}
	}
	return string(out)
}

// escapeAt returns the byte that s[i:] stands for, if that begins with an escape.
func escapeAt(s string, i int) (value byte, ok bool) {
	if s[i] != '%' || i+2 >= len(s) {
		return 0, false
	}
	parsed, err := strconv.ParseUint(s[i+1:i+3], 16, 8)
	return byte(parsed), err == nil
}

// These keep their escapes when a URL is decoded: bare, they would divide it differently.
const (
	pathDelimiters  = "?#%"
	queryDelimiters = "&=+#%"
)

// decode undoes the escapes of a normalised URL that a server sees through, so
// that /Special%3AExport becomes /Special:Export. In a query, + is a space.
func decode(s string) string {
	if !strings.ContainsAny(s, "%+") {
		return s
	}
	out := make([]byte, 0, len(s))
	delimiters := pathDelimiters
	for i := 0; i < len(s); i++ {
		value, isEscape := escapeAt(s, i)
		switch {
		case isEscape && classes[value] != mustEscape && strings.IndexByte(delimiters, value) < 0:
			out = append(out, value)
			i += 2
		case s[i] == '+' && delimiters == queryDelimiters:
			out = append(out, "%20"...)
		case s[i] == '?':
			out = append(out, '?')
			delimiters = queryDelimiters
		default:
			out = append(out, s[i])
		}
	}
	return string(out)
}

// clean resolves a decoded target's path as a file server does.
func clean(target string) string {
	raw, _, _ := strings.Cut(target, "?")
	if !strings.Contains(raw, "//") && !strings.Contains(raw, "/.") {
		return target
	}
	cleaned := path.Clean(raw)
	isDirectory := strings.HasSuffix(raw, "/") || strings.HasSuffix(raw, "/.") || strings.HasSuffix(raw, "/..")
	if isDirectory && cleaned != "/" {
		cleaned += "/"
	}
	return cleaned + target[len(raw):]
}
