package accesslog

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// word returns the first word of s, and what follows its space.
func word(s string) (first, rest string) {
	first, rest, _ = strings.Cut(strings.TrimLeft(s, " "), " ")
	return first, rest
}

// quoted reads a field in double quotes, or to the end of a line that was cut off.
func quoted(s string) (value, rest string, ok bool) {
	body, ok := strings.CutPrefix(strings.TrimLeft(s, " "), `"`)
	if !ok {
		return "", s, false
	}
	end := closingQuote(body)
	return unescape(body[:end]), body[min(end+1, len(body)):], true
}

// closingQuote returns the index of the first quote that is not escaped, or len(s).
func closingQuote(s string) int {
	for from := 0; ; {
		i := strings.IndexByte(s[from:], '"')
		if i < 0 {
			return len(s)
		}
		i += from
		backslashes := 0
		for backslashes < i && s[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
		from = i + 1
	}
}

// escapes gives the byte that a backslash and one letter stand for.
var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v'}

// unescape undoes the escapes of JSON, Apache and nginx. It is one function
// because nginx writes its own \xHH into JSON unless it is told not to.
func unescape(s string) string {
	if strings.IndexByte(s, '\\') < 0 {
		return s
	}
	text, _ := unescapeUntil(s, 0)
	return text
}

// unescapeUntil unescapes s up to the first bare stop, and returns what follows
// that. With a stop of 0 it takes all of s.
func unescapeUntil(s string, stop byte) (text, rest string) {
	var room [2048]byte
	out := room[:0]
	// It copies byte by byte, since in wrapped JSON the runs between escapes are short.
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c != '\\' && c != stop {
			out = append(out, c)
			continue
		}
		switch {
		case c == stop && stop != 0:
			return asUTF8(string(out)), s[i+1:]
		case c != '\\' || i+1 == len(s):
			out = append(out, c)
		case escapes[s[i+1]] != 0:
			i++
			out = append(out, escapes[s[i]])
		default:
			var length int
			out, length = appendNumericEscape(out, s[i:])
			i += length - 1
		}
	}
	return asUTF8(string(out)), ""
}

// appendNumericEscape decodes the \xHH or \uHHHH at the start of s, and returns
// its length. Any other backslash stands for itself.
func appendNumericEscape(out []byte, s string) ([]byte, int) {
	if b, ok := hexAfter(s, `\x`, 2); ok {
		return append(out, byte(b)), len(`\xHH`)
	}
	const length = len(`\uHHHH`)
	r, ok := hexAfter(s, `\u`, 4)
	if !ok {
		return append(out, '\\'), 1
	}
	if low, ok := hexAfter(s[length:], `\u`, 4); ok && utf16.IsSurrogate(r) {
		return utf8.AppendRune(out, utf16.DecodeRune(r, low)), 2 * length
	}
	return utf8.AppendRune(out, r), length
}

func hexAfter(s, prefix string, digits int) (rune, bool) {
	s, ok := strings.CutPrefix(s, prefix)
	if !ok || len(s) < digits {
		return 0, false
	}
	n, err := strconv.ParseUint(s[:digits], 16, 16)
	return rune(n), err == nil
}

// asUTF8 takes text that is not UTF-8 to be Latin-1, as Windows extends it.
func asUTF8(s string) string {
	if !utf8.ValidString(s) {
		s, _ = charmap.Windows1252.NewDecoder().String(s) // every byte decodes
	}
	return s
}

// undash returns "" for the dash that logs write in an empty field.
func undash(s string) string {
	if s == "-" {
		return ""
	}
	return s
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isNumber(s string) bool {
	for i := range len(s) {
		if !isDigit(s[i]) {
			return false
		}
	}
	return s != ""
}

// startsWithDate reports whether s begins like 2026-12-25.
func startsWithDate(s string) bool {
	return len(s) >= len(time.DateOnly) && s[4] == '-' && s[7] == '-' && isNumber(s[:4]) && isNumber(s[8:10])
}

const commonLogTime = "02/Jan/2006:15:04:05 -0700"

// timeLayouts each also take a fraction of a second.
var timeLayouts = []string{
	time.RFC3339, commonLogTime, time.DateTime, "2006/01/02 15:04:05", "2006-01-02T15:04:05Z0700",
	"02/Jan/2006:15:04:05", "2006-01-02T15:04:05", "2006-01-02 15:04:05 -0700",
}

// parseTime reads a date, or a Unix time. Its unit, from seconds to nanoseconds,
// is told by its size. A date without a zone is in UTC.
func parseTime(s string) (time.Time, bool) {
	if !strings.Contains(s, ":") {
		n, _ := strconv.ParseFloat(s, 64)
		for _, unit := range []float64{1, 1e3, 1e6, 1e9} {
			if seconds := n / unit; 0 < seconds && seconds < 1e10 {
				return time.UnixMicro(int64(seconds * 1e6)).UTC(), true
			}
		}
		return time.Time{}, false
	}
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, s); err == nil {
			return t.UTC(), true
		}
	}
	return time.Time{}, false
}

// parseDuration reads a number of units. It gives 0 for what is not a duration.
func parseDuration(s string, unit time.Duration) time.Duration {
	const longest = 100 * 24 * time.Hour
	if s == "" {
		return 0
	}
	n, _ := strconv.ParseFloat(s, 64)
	n *= float64(unit)
	if 0 < n && n < float64(longest) {
		return time.Duration(n)
	}
	return 0
}

// parseStatus gives 0 for what is not a status.
func parseStatus(s string) int {
	if len(s) != 3 || !isNumber(s) || s[0] == '0' {
		return 0
	}
	n, _ := strconv.Atoi(s)
	return n
}

// parseSize gives 0 for what is not a size.
func parseSize(s string) int64 {
	if !isNumber(s) {
		return 0
	}
	n, _ := strconv.ParseUint(s, 10, 48)
	return int64(n)
}
