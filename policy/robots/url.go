package robots

import (
	"path"
	"strconv"
	"strings"
)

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
	for plain < len(s) && s[plain] != '%' && !needsEscape(s[plain]) {
		plain++
	}
	if plain == len(s) {
		return s
	}
	const hex = "0123456789ABCDEF"
	out := append(make([]byte, 0, len(s)+8), s[:plain]...)
	for i := plain; i < len(s); i++ {
		c, escaped := s[i], needsEscape(s[i])
		if c == '%' && i+2 < len(s) {
			if value, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				c, escaped = byte(value), !unreserved(byte(value))
				i += 2
			}
		}
		if escaped {
			out = append(out, '%', hex[c>>4], hex[c&15])
		} else {
			out = append(out, c)
		}
	}
	return string(out)
}

func needsEscape(c byte) bool { return c <= ' ' || c > '~' || c == '*' || c == '$' }

func unreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("-._~", c) >= 0
}

// clean resolves a normalised target's path as a file server does.
func clean(target string) string {
	raw, _, _ := strings.Cut(target, "?")
	if !strings.Contains(raw, "//") && !strings.Contains(raw, "/.") && !strings.Contains(raw, "%2F") {
		return target
	}
	decoded := strings.ReplaceAll(raw, "%2F", "/")
	cleaned := path.Clean(decoded)
	isDirectory := strings.HasSuffix(decoded, "/") || strings.HasSuffix(decoded, "/.") || strings.HasSuffix(decoded, "/..")
	if isDirectory && cleaned != "/" {
		cleaned += "/"
	}
	return cleaned + target[len(raw):]
}
