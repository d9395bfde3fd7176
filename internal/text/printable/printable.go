// Package printable keeps a client's text from acting on a terminal or reordering a page.
package printable

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

const maxRunes = 300

// Is reports whether s has no control or formatting character.
func Is(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}

// Text is Escape, and also cuts very long text short.
func Text(s string) string {
	runes := 0
	for i := range s {
		if runes == maxRunes {
			return Escape(s[:i]) + "…"
		}
		runes++
	}
	return Escape(s)
}

// Escape writes control and formatting characters as Go does, such as \x1b or \u202e.
func Escape(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// JSON escapes the control and formatting characters that encoding/json leaves
// in its strings. The result means the same to a JSON parser.
func JSON(encoded []byte) []byte {
	out := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r < 0x7f || unicode.IsPrint(r) {
			out = append(out, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}
