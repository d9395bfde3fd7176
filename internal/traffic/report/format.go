package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/internal/traffic/stats"
)

// Count writes a number with commas between its thousands.
func Count(n int) string { return humanize.Comma(int64(n)) }

// Plural writes a count with its noun, as in "1 request" or "2 requests".
func Plural(n int, noun string) string {
	return Count(n) + " " + english.PluralWord(n, noun, "")
}

// Were writes a count as the subject of a sentence, as in "1 request was".
func Were(n int, noun string) string {
	return Plural(n, noun) + " " + english.PluralWord(n, "was", "were")
}

// Percent writes a share. Only none is 0%, and only all is 100%.
func Percent[N int | float64](part, whole N) string {
	switch {
	case part <= 0 || whole <= 0:
		return "0%"
	case 100*part < whole:
		return "<1%"
	case part < whole && 100*part > 99*whole:
		return ">99%"
	}
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(whole))
}

// dashZero keeps a table of mostly zeros readable.
func dashZero(n int) string {
	if n == 0 {
		return "-"
	}
	return Count(n)
}

// roughly writes a count of different things, which is an estimate if it is large.
func roughly(n int) string {
	if n < stats.ExactDistinct {
		return Count(n)
	}
	unit := 1
	for n/unit >= 100 {
		unit *= 10
	}
	return "about " + Count((n+unit/2)/unit*unit)
}

func size(n int64) string {
	if n <= 0 {
		return "-"
	}
	return humanize.IBytes(uint64(n))
}

func minute(t time.Time) string { return t.UTC().Format("2006-01-02 15:04") }

func duration(seconds float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch {
	case seconds <= 0:
		return "-"
	case seconds < 0.001:
		return "<1 ms"
	case seconds < 1:
		return fmt.Sprintf("%.0f ms", seconds*1000)
	case seconds < minute:
		return fmt.Sprintf("%.3g s", seconds)
	case seconds < hour:
		return fmt.Sprintf("%.0f min", seconds/minute)
	case seconds < 2*day:
		return fmt.Sprintf("%.2g h", seconds/hour)
	}
	return humanize.CommafWithDigits(seconds/day, 1) + " days"
}

func period(r *stats.Report) string {
	if r.From.IsZero() {
		return "no requests"
	}
	return minute(r.From) + " to " + minute(r.To) + " UTC"
}

// refusalText lists refusals by kind, as in "3 denied, 2 throttled".
func refusalText(r stats.Refusals) string {
	return countList([]int{r.Denied, r.Throttled, r.Challenged}, "denied", "throttled", "challenged")
}

// countList writes each count that is not zero before its word.
func countList(counts []int, words ...string) string {
	var parts []string
	for i, n := range counts {
		if n > 0 {
			parts = append(parts, Count(n)+" "+words[i])
		}
	}
	return strings.Join(parts, ", ")
}

// statusMix gives the share of each class of status, as in "2xx 90%, 4xx 10%".
func statusMix(b *stats.Bot) string {
	var classes [10]int
	for status, n := range b.Statuses {
		classes[status/100%len(classes)] += n
	}
	var parts []string
	for class, n := range classes {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%dxx %s", class, Percent(n, sum(classes[:]))))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "-")
}

// whyUnverified lists the reasons, the commonest first.
func whyUnverified(b *stats.Bot) string {
	return printable.Text(strings.Join(commonestFirst(b.Reasons), ", "))
}

func commonestFirst[K cmp.Ordered](counts map[K]int) []K {
	return slices.SortedFunc(maps.Keys(counts), func(a, b K) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
}

func sum(values []int) int {
	total := 0
	for _, n := range values {
		total += n
	}
	return total
}

func first[T any](n int, items []T) []T { return items[:min(n, len(items))] }
