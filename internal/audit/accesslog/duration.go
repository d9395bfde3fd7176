package accesslog

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Caddy's duration_format gives seconds with a fraction, text such as "1.5ms", or
// a whole number of milliseconds or nanoseconds. No line says which of the last
// two it has, so the unit is judged from neighbouring lines.

// setCaddyDuration leaves a whole number for setDurations.
func (e *Entry) setCaddyDuration(text string) {
	switch {
	case isNumber(text):
		e.durationUnits = parseSize(text)
	case strings.HasSuffix(text, "s"):
		duration, _ := time.ParseDuration(text)
		e.Duration = max(duration, 0)
	default:
		e.Duration = parseDuration(text, time.Second)
	}
}

// setDurations gives a unit to the whole numbers among the entries that are ahead.
func (f *file) setDurations() {
	var numbers []int64
	fractions := 0
	for i := range f.ahead {
		if e := &f.ahead[i]; e.durationUnits > 0 {
			numbers = append(numbers, e.durationUnits)
		} else if e.Detail != nil && e.Duration > 0 {
			fractions++
		}
	}
	if numbers == nil {
		return
	}

	f.durationUnit = cmp.Or(unitOf(numbers, fractions), f.durationUnit)
	if f.durationUnit == 0 {
		f.summary.NoDuration += len(numbers)
	}
	for i := range f.ahead {
		if e := &f.ahead[i]; e.durationUnits > 0 {
			e.Duration = durationOf(float64(e.durationUnits), f.durationUnit)
			e.Time = e.logged.Add(-e.Duration)
		}
	}
}

// unitOf returns the unit of some whole numbers, or 0 if it could be either.
// No server answers most requests in under 5 µs, and few take over five seconds for most.
func unitOf(numbers []int64, fractions int) time.Duration {
	slices.Sort(numbers)
	median, largest := numbers[len(numbers)/2], numbers[len(numbers)-1]
	switch {
	case largest < 100 && fractions > 0:
		return time.Second // these happen to be whole
	case median < 5000:
		return time.Millisecond
	case median >= 100_000 || largest >= 10_000_000:
		return time.Nanosecond
	}
	return 0
}
