package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/printable"
	"github.com/botgate/botgate/internal/stats"
)

var (
	//go:embed report.html
	pageSource string
	//go:embed report.css
	pageStyle string
)

// page is the report with what its template cannot work out.
type page struct {
	*stats.Report
	Style    template.CSS
	Period   string
	Notes    []string
	Figures  []figure
	Chart    chart
	Sections []section
}

type figure struct {
	Value, Label string
	Alarming     bool
}

// WriteHTML writes the report as one page that loads nothing and runs no script.
func WriteHTML(w io.Writer, r *stats.Report) error {
	t, err := template.New("report").Funcs(template.FuncMap{
		"count": count, "blank": blankZero, "size": size, "text": printable.Text, "join": strings.Join, "bars": bars,
		"upstream": func(b *stats.Bot) string { return upstream(b.Traffic) }, "statuses": statusMix, "why": whyUnverified,
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	return t.Execute(w, page{r, template.CSS(pageStyle), period(r), notesOf(r), figuresOf(r), chartOf(r), sectionsOf(r)}) //nolint:gosec // our own file
}

func figuresOf(r *stats.Report) []figure {
	botRequests, spoofed, refused := r.Requests-r.People.Requests, sum(r.Timeline["spoofed"]), 0
	for _, s := range r.SearchRefusals {
		refused += s.Requests
	}
	return []figure{
		{count(r.Requests), "requests, " + size(r.Bytes), false},
		{percent(botRequests, r.Requests), "claimed to come from bots", false},
		{percent(sum(r.Timeline["verified"]), botRequests), "of those were proven", false},
		{count(spoofed), "came from impostors", spoofed > 0},
		{count(refused), "refusals of search crawlers", refused > 0},
	}
}

// chart is stacked columns, one for each step of the timeline.
type chart struct {
	Step, Peak string
	Columns    []chartColumn
	Ticks      []string
	Legend     []segment
}

type chartColumn struct {
	Title    string
	Segments []segment
}

type segment struct {
	Verdict, Label string
	// Share is of the tallest column, in percent.
	Share float64
}

func chartOf(r *stats.Report) chart {
	step := time.Duration(r.TimelineStepSeconds) * time.Second
	c := chart{Step: span(step)}
	for _, verdict := range []string{"verified", "signed", "unverified", "spoofed", "none"} {
		if total := sum(r.Timeline[verdict]); total > 0 {
			c.Legend = append(c.Legend, segment{Verdict: verdict, Label: strings.Replace(verdict, "none", "no claim", 1)})
		}
	}
	totals := make([]int, len(r.Timeline["none"]))
	for _, values := range r.Timeline {
		for i, n := range values {
			totals[i] += n
		}
	}
	peak := slices.Max(append(totals, 1))
	c.Peak = count(peak)
	for i := range totals {
		column := chartColumn{Title: minute(r.TimelineStart.Add(time.Duration(i) * step))}
		for _, s := range c.Legend {
			if n := r.Timeline[s.Verdict][i]; n > 0 {
				s.Share = float64(10_000*n/peak) / 100
				column.Segments = append(column.Segments, s)
				column.Title += fmt.Sprintf("\n%s: %s", s.Label, count(n))
			}
		}
		c.Columns = append(c.Columns, column)
	}
	for half := range 3 {
		c.Ticks = append(c.Ticks, r.TimelineStart.Add(step*time.Duration(len(totals)*half)/2).Format("2 Jan 15:04"))
	}
	return c
}

// bars returns an SVG path with a bar for each value, in a box len(values) wide and 20 high.
func bars(values []int) string {
	var path strings.Builder
	peak := slices.Max(append(slices.Clone(values), 1))
	for x, n := range values {
		if n > 0 {
			fmt.Fprintf(&path, "M%d 20h1v-%dh-1z", x, max(20*n/peak, 1))
		}
	}
	return path.String()
}
