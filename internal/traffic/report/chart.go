package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/traffic/stats"
)

// verdicts are in the order in which they are stacked, with their labels.
var verdicts = []struct{ name, label string }{
	{name: "verified", label: "verified"},
	{name: "signed", label: "signed"},
	{name: "unverified", label: "unverified"},
	{name: "spoofed", label: "impostors"},
	{name: "none", label: "name no bot"},
}

// chart is stacked columns, one for each step of the timeline. It is drawn in a
// box that is one unit wide for each column, and 100 high.
type chart struct {
	Step    string
	Columns []chartColumn
	// Scale labels the top, middle and bottom, and Ticks five times from left to right.
	Scale, Ticks []string
	Legend       []part
}

type chartColumn struct {
	Title string
	Parts []part
}

// part is one verdict's piece of a column or a bar. Start and Length are in percent.
type part struct {
	Verdict, Label string
	Start, Length  float64
}

func chartOf(r *stats.Report) chart {
	c := chart{Step: duration(float64(r.TimelineStepSeconds))}
	totals := make([]int, len(r.Timeline["none"]))
	for _, v := range verdicts {
		for i, n := range r.Timeline[v.name] {
			totals[i] += n
		}
		if n := sum(r.Timeline[v.name]); n > 0 {
			c.Legend = append(c.Legend, part{Verdict: v.name, Label: Count(n) + " " + v.label})
		}
	}
	top := roundUp(peakOf(totals))
	c.Scale = []string{Count(top), Count(top / 2), "0"}

	timeAt := func(steps float64) time.Time {
		return time.Unix(r.TimelineStart.Unix()+int64(steps*float64(r.TimelineStepSeconds)), 0).UTC()
	}
	for i := range totals {
		column := chartColumn{Title: minute(timeAt(float64(i)))}
		y := 100.0
		for _, v := range verdicts {
			if n := r.Timeline[v.name][i]; n > 0 {
				height := max(share(float64(n), float64(top)), 0.5)
				y = math.Round(100*(y-height)) / 100
				column.Parts = append(column.Parts, part{Verdict: v.name, Start: y, Length: height})
				column.Title += fmt.Sprintf("\n%s: %s", v.label, Count(n))
			}
		}
		c.Columns = append(c.Columns, column)
	}
	layout := "15:04"
	if length := r.To.Sub(r.From); length > 300*24*time.Hour {
		layout = "Jan 2006"
	} else if length > 24*time.Hour {
		layout = "2 Jan 15:04"
	}
	for quarter := range 5 {
		c.Ticks = append(c.Ticks, timeAt(float64(len(totals)*quarter)/4).Format(layout))
	}
	return c
}

// roundUp returns a round, even number that is at least n.
func roundUp(n int) int {
	for unit := 1; ; unit *= 10 {
		for _, factor := range []int{2, 4, 6, 8, 10, 12, 16} {
			if factor*unit >= n {
				return factor * unit
			}
		}
	}
}

// share returns a percentage with two decimals.
func share(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return math.Round(10_000*part/whole) / 100
}

// verdictBar splits a bar by the verdicts of a bot's requests.
func verdictBar(b *stats.Bot) []part {
	var parts []part
	start := 0.0
	for i, n := range []int{b.Verified, b.Signed, b.Unverified, b.Spoofed} {
		if n > 0 {
			length := max(share(float64(n), float64(b.Requests)), 2)
			label := Count(n) + " " + verdicts[i].label
			if verdicts[i].name == "spoofed" {
				label = Count(n) + " by impostors"
			}
			parts = append(parts, part{Verdict: verdicts[i].name, Label: label, Start: min(start, 100-length), Length: length})
			start = math.Round(100*(start+length)) / 100
		}
	}
	return parts
}

// bars returns an SVG path with a bar for each value, in a box len(values) wide and 20 high.
func bars(values []int) string {
	var path strings.Builder
	peak := peakOf(values)
	for x, n := range values {
		if n > 0 {
			fmt.Fprintf(&path, "M%d 20h1v-%dh-1z", x, max(20*n/peak, 1))
		}
	}
	return path.String()
}

// condense adds up neighbours, so that at most width values are left.
func condense(values []int, width int) []int {
	var sums []int
	for chunk := range slices.Chunk(values, max((len(values)+width-1)/width, 1)) {
		sums = append(sums, sum(chunk))
	}
	return sums
}

// peakOf returns the largest value, and at least 1.
func peakOf(values []int) int {
	peak := 1
	for _, n := range values {
		peak = max(peak, n)
	}
	return peak
}
