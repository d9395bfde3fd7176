package accesslog

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// word returns the first word of s, and what follows its space.
func word(s string) (first, rest string) {
	for s != "" && s[0] == ' ' {
		s = s[1:]
	}
	if i := strings.IndexByte(s, ' '); i >= 0 {
		return s[:i], s[i+1:]
	}
	return s, ""
}

func skipSpace(s string) string { return strings.TrimLeft(s, " \t") }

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

func isDigit(c byte) bool { return c-'0' <= 9 }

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
	commonLogTime, time.RFC3339, time.DateTime, "2006/01/02 15:04:05", "2006-01-02T15:04:05Z0700",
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
	if s == "" {
		return 0
	}
	n, _ := strconv.ParseFloat(s, 64)
	return durationOf(n, unit)
}

// durationOf gives 0 for a time that no request can have taken.
func durationOf(n float64, unit time.Duration) time.Duration {
	const longest = 100 * 24 * time.Hour
	n *= float64(unit)
	if 0 < n && n < float64(longest) {
		return time.Duration(n)
	}
	return 0
}

// parseStatus gives 0 for what is not a status.
func parseStatus(s string) int {
	status, _ := strconv.Atoi(s)
	if len(s) != 3 || status < 100 {
		return 0
	}
	return status
}

// parseSize gives 0 for what is not a size.
func parseSize(s string) int64 {
	size, _ := strconv.ParseUint(s, 10, 48) // the largest, if it is larger
	return int64(size)
}
