// Package printable keeps a client's text from acting on a terminal or reordering a page.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

const maxRunes = 300

// Text escapes control and formatting characters, and cuts very long text short.
func Text(s string) string {
	var out strings.Builder
	runes := 0
	for _, r := range s {
		if runes++; runes > maxRunes {
			out.WriteRune('…')
			break
		}
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}
