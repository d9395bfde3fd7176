package report

import (
	_ "embed"
	"html/template"
	"io"
	"slices"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/internal/traffic/stats"
)

//go:embed refresh.js
var refreshScript string

// Live is what the dashboard shows beside a report.
type Live struct {
	// Periods and Hosts are the choices, and Period and Host the chosen ones. Host is "" for all.
	Periods, Hosts []string
	Period, Host   string
	// Recent has the newest refusal first.
	Recent []Refusal
	Status decision.Status
	// Search, if set, is shown in place of the report.
	Search *Search
}

// LivePolicy returns the dashboard's Content-Security-Policy. Its one script may
// fetch the page again, and its forms may lead to it.
func LivePolicy() string {
	return pagePolicy() + "; script-src " + hashSource(refreshScript) +
		"; connect-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'"
}

// WriteLive writes the dashboard. It must be served with LivePolicy.
func WriteLive(w io.Writer, r *stats.Report, live *Live) error {
	p := newPage(r)
	p.Live = live
	p.Script = template.JS(refreshScript) //nolint:gosec // our own file
	p.Search = answerSearch(r, true)
	p.Now = AnswerNow(live.Status)
	if len(r.Swarms) == 0 && len(p.Now.Lines)+len(live.Status.Incidents) > 0 {
		// The report knows only swarms that keep to new URLs, so the real answer may not be among its rows.
		p.Cost.Headline = "The incident above aside: " + p.Cost.Headline
	}
	p.Load = loadSections(live.Status)
	p.Health = health(live.Status)
	for _, problem := range first(3, keep(p.Health, func(c check) bool { return c.Warn && c.Name != brakeCheck })) {
		p.Attention = append(p.Attention, printable.Text(problem.Name+": "+problem.State))
	}

	// Recent refusals follow the findings that are about rules.
	after := 0
	for i, s := range p.Findings {
		if slices.Contains([]string{"impostors", "user-agents", "signals", "challenges", "violations"}, s.ID) {
			after = i + 1
		}
	}
	p.Findings = slices.Insert(p.Findings, after, recentRefusals(r, live))
	return pageTemplate().Execute(w, p)
}
