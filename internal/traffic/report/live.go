package report

import (
	_ "embed"
	"html/template"
	"io"
	"slices"
	"strconv"
	"time"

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
	Health []Check
}

// Refusal is one request that a rule turned away.
type Refusal struct {
	Time                  time.Time
	Address, Bot, Verdict string
	Host, URI             string
	Status                int
	Rule                  string
	Observed              bool
}

// Check is the state of something that the gate depends on.
type Check struct {
	Name, State string
	// Warn means that it needs the owner's attention.
	Warn bool
}

// LivePolicy returns the dashboard's Content-Security-Policy. Its one script may
// fetch the page again, and its one form may lead to it.
func LivePolicy() string {
	return pagePolicy() + "; script-src " + hashSource(refreshScript) +
		"; connect-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'"
}

// WriteLive writes the dashboard. It must be served with LivePolicy.
func WriteLive(w io.Writer, r *stats.Report, live *Live) error {
	p := newPage(r)
	p.Live = live
	p.Script = template.JS(refreshScript) //nolint:gosec // our own file
	p.Search.Question = "Is any search crawler being refused or slowed?"
	if p.Search.Tone == caution {
		p.Search.Headline = "Yes: " + Plural(countSearch(r, "").slowed, "request") + " slowed, none refused."
	}
	for _, check := range live.Health {
		if check.Warn && p.Attention == "" {
			p.Attention = printable.Text(check.Name + ": " + check.State)
		}
	}
	p.Advice = withoutDefault(r.Advice)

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

// withoutDefault leaves out advice that only says to use botgate, which the reader does.
func withoutDefault(advice []string) []string {
	if len(advice) == 1 {
		return nil
	}
	return advice
}

func recentRefusals(r *stats.Report, live *Live) section {
	s := section{
		ID:    "recent",
		Title: "Recent refusals",
		About: "The latest requests that a rule turned away.",
		Empty: "No rule has turned a request away lately.",
		Columns: []column{
			{Name: "Time", Kind: "time"}, words("Client"), words("Address"), words("Status"),
			clientText("Rule"), clientText("URL"),
		},
	}
	s = withRows(s, live.Recent, func(f Refusal) []string {
		client := f.Bot
		switch {
		case f.Bot == "":
			client = "names no bot"
		case f.Verdict == "spoofed":
			client = "impostor of " + f.Bot
		case f.Verdict != "verified":
			client += " (" + f.Verdict + ")"
		}
		status := strconv.Itoa(f.Status)
		if f.Observed {
			status = "would have been " + status
		}
		return []string{f.Time.UTC().Format("2 Jan 15:04:05"), client, f.Address, status, f.Rule, onHost(r, f.Host, f.URI)}
	})
	s.More = 0 // JSON does not have them.
	return s
}
