package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/internal/traffic/stats"
	"github.com/botgate/botgate/verify"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string
)

// pageTemplate is parsed on first use, so that a server with no dashboard never pays for it.
var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"count": Count, "plural": Plural, "size": size, "duration": duration, "text": printable.Text, "join": strings.Join, "bars": bars,
	}).Parse(pageSource))
})

// pagePolicy lets the page use its own style, and nothing else.
func pagePolicy() string {
	return "default-src 'none'; base-uri 'none'; style-src " + hashSource(pageStyle)
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// page is the report with what its template cannot work out.
type page struct {
	*stats.Report
	Policy string
	Style  template.CSS
	Script template.JS
	// Live is nil in an audit.
	Live *Live

	Period, Banner          string
	Warnings, Notes, Advice []string
	// Now and Health are the dashboard's. Attention has the first few problems of Health.
	Now       NowAnswer
	Health    []check
	Attention []string
	// Load has the dashboard's sections on incidents and kinds of URL.
	Load    []section
	Search  searchAnswer
	Cost    costAnswer
	Figures []figure
	Chart   chart
	// Bots are listed at once, and MoreBots on request.
	Bots, MoreBots   []botRow
	Urgent, Findings []section
}

type figure struct{ Value, Label string }

// WriteHTML writes the report as one page that loads nothing and runs no script.
func WriteHTML(w io.Writer, r *stats.Report) error {
	p := newPage(r)
	p.Policy = pagePolicy()
	return pageTemplate().Execute(w, p)
}

func newPage(r *stats.Report) *page {
	const listedBots = 12
	var rows []botRow
	for _, b := range r.Bots {
		rows = append(rows, botRowOf(r, b))
	}
	return &page{
		Report:   r,
		Style:    template.CSS(pageStyle), //nolint:gosec // our own file
		Period:   period(r),
		Banner:   banner(r),
		Warnings: warningsOf(r),
		Advice:   r.Advice,
		Notes:    notesOf(r),
		Search:   answerSearch(r, false),
		Cost:     answerCost(r),
		Figures:  figuresOf(r),
		Chart:    chartOf(r),
		Bots:     first(listedBots, rows),
		MoreBots: rows[min(listedBots, len(rows)):],
		Urgent:   urgentSections(r),
		Findings: findingSections(r),
	}
}

func figuresOf(r *stats.Report) []figure {
	botRequests := r.Requests - r.People.Requests
	figures := []figure{
		{Value: Count(r.Requests), Label: strings.TrimSuffix(english.PluralWord(r.Requests, "request", "")+", "+size(r.Bytes), ", -")},
		{Value: Percent(botRequests, r.Requests), Label: "claimed to come from bots"},
		{Value: Percent(sum(r.Timeline["verified"]), botRequests), Label: "of those were proven"},
	}
	if n := swarmRequests(r); n > 0 {
		figures = append(figures, figure{Value: Percent(n, r.Requests), Label: "came from swarms"})
	}
	refused := figure{Value: Count(r.Total.Refused()), Label: "refused"}
	if r.Replayed {
		refused.Label = "would be refused"
	}
	if r.Total.Passed > 0 {
		figures = append(figures, figure{Value: Count(r.Total.Passed), Label: "passed a challenge"})
	}
	return append(figures, figure{Value: Count(sum(r.Timeline["spoofed"])), Label: "came from impostors"}, refused)
}

// botRow is a line of the list of bots, which opens to show Facts.
type botRow struct {
	*stats.Bot
	ID       string
	Verdicts []part
	// Refused leaves out the refusals of impostors.
	Refused string
	Facts   []fact
}

type fact struct {
	Name  string
	Lines []string
}

// botID is the id of a bot's row in the page.
func botID(b *stats.Bot) string {
	return "bot-" + strings.Map(func(r rune) rune {
		if plainName.MatchString(string(r)) {
			return r
		}
		return '_'
	}, b.Bot)
}

// detailsID is the id of what is inside a bot's row. A link to it opens the row.
func detailsID(b *stats.Bot) string { return botID(b) + "-details" }

func botRowOf(r *stats.Report, b *stats.Bot) botRow {
	row := botRow{Bot: b, ID: botID(b), Verdicts: verdictBar(b), Refused: outcomeText(b.Own)}
	add := func(name string, lines ...string) {
		lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
		if len(lines) > 0 {
			row.Facts = append(row.Facts, fact{Name: name, Lines: escapeAll(first(4, lines))})
		}
	}
	add("Refused or slowed by", refusalFacts(r, b)...)
	add("Operator", b.Operator)
	if b.Own.Requests > 0 {
		add("Took", costText(b.Own.Requests, b.Own.Bytes, b.Own.UpstreamSeconds))
	}

	var statuses []string
	for _, status := range commonestFirst(b.Statuses) {
		statuses = append(statuses, fmt.Sprintf("%d: %s", status, Plural(b.Statuses[status], "time")))
	}
	add("Commonest statuses", statuses...)

	var reasons []string
	for _, reason := range commonestFirst(b.Reasons) {
		text := fmt.Sprintf("%s %s: %s", Count(b.Reasons[reason]), reason, Reason(verify.Reason(reason)))
		reasons = append(reasons, strings.TrimSuffix(text, ": "))
	}
	add("Why unverified", reasons...)

	if b.Spoofed > 0 {
		add("Impostors", costText(b.Spoofed, b.Impostors.Bytes, b.Impostors.UpstreamSeconds), outcomeText(b.Impostors))
	}
	add("Some unproven addresses", slices.Clone(b.UnprovenAddresses)...)

	var broken []string
	for _, v := range r.Violations {
		if v.Bot == b.Bot {
			broken = append(broken, fmt.Sprintf("%s (%s)", v.Rule, Plural(v.Requests, "time")))
		}
	}
	add("Broke in robots.txt", broken...)

	if b.After429.Times > 0 {
		add("Slowed down after a 429", slowedDown(b.After429))
	}
	if b.Saved.Requests > 0 {
		add("The rules would save", costText(b.Saved.Requests, b.Saved.Bytes, b.Saved.UpstreamSeconds))
	}
	return row
}

// plainName matches the names that are safe in a link or an id.
var plainName = regexp.MustCompile(`^[\w.~-]+$`)
