package testkit

import (
	"cmp"
	"runtime"
	"strings"
	"testing"
	"unicode/utf16"
)

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

// Contains fails the test unless text holds every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// Fails fails the test unless err is an error that says every part.
func Fails(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("no error, want one that says %q", parts)
		return
	}
	Contains(t, err.Error(), parts...)
}

// AsSaved returns text as different editors and systems would save it.
func AsSaved(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	var little, big []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + crlf)) {
		little = append(little, byte(unit), byte(unit>>8))
		big = append(big, byte(unit>>8), byte(unit))
	}
	return map[string]string{
		"CRLF":              crlf,
		"BOM":               "\ufeff" + text,
		"blank lines":       "\n" + strings.ReplaceAll(text, "\n", "\n \n"),
		"no final newline":  strings.TrimRight(text, "\n"),
		"UTF-16":            string(little),
		"UTF-16 big-endian": string(big),
	}
}

// AtMost fails the test if got is above limit.
func AtMost[T cmp.Ordered](t testing.TB, what string, got, limit T) {
	t.Helper()
	if got > limit {
		t.Errorf("%s = %v, want at most %v", what, got, limit)
	}
}

// AtLeast fails the test if got is below limit.
func AtLeast[T cmp.Ordered](t testing.TB, what string, got, limit T) {
	t.Helper()
	if got < limit {
		t.Errorf("%s = %v, want at least %v", what, got, limit)
	}
}

// Lacks fails the test if text holds any of the parts.
func Lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q should not be in:\n%s", part, text)
		}
	}
}

// AllocatedMiB returns all that the process allocates while work runs, garbage included.
func AllocatedMiB(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return (after.TotalAlloc - before.TotalAlloc) >> 20
}

// Below fails unless got is less than limit.
func Below[T cmp.Ordered](t testing.TB, what string, got, limit T) {
	t.Helper()
	if got >= limit {
		t.Errorf("%s: got %v, want below %v", what, got, limit)
	}
}

// Above fails unless got is more than limit.
func Above[T cmp.Ordered](t testing.TB, what string, got, limit T) {
	t.Helper()
	if got <= limit {
		t.Errorf("%s: got %v, want above %v", what, got, limit)
	}
}
