package report

import (
	"net/netip"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr/geo"
	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/internal/traffic/stats"
)

// ShownRefusals is how many the dashboard lists, unless it is asked to find some.
const ShownRefusals = shownRows

// Refusal is one request that a rule turned away. Its JSON form is stored by the dashboard.
type Refusal struct {
	Time    time.Time  `json:"time"`
	Ref     string     `json:"ref,omitempty"`
	Addr    netip.Addr `json:"addr,omitzero"`
	ASN     uint32     `json:"asn,omitempty"`
	Country string     `json:"country,omitempty"`

	Bot      string `json:"bot,omitempty"`
	Verdict  string `json:"verdict,omitempty"`
	Standing string `json:"standing,omitempty"`
	Signals  string `json:"signals,omitempty"`

	Action     decision.Action `json:"action,omitempty"`
	Status     int             `json:"status"`
	Rule       string          `json:"rule"`
	RobotsRule string          `json:"robots_rule,omitempty"`
	Observed   bool            `json:"observed,omitempty"`
	// Passed means that it was a challenge, which the client then passed.
	Passed bool `json:"passed,omitempty"`

	// These are the client's text, which need not be UTF-8.
	Host      []byte `json:"host"`
	URI       []byte `json:"uri"`
	UserAgent []byte `json:"user_agent,omitempty"`
}

func (f *Refusal) client() string {
	switch {
	case f.Bot == "" && f.Standing != "":
		return "no bot: " + f.Standing
	case f.Bot == "":
		return "names no bot"
	case f.Verdict == "spoofed":
		return "impostor of " + f.Bot
	case f.Verdict != "verified":
		return f.Bot + " (" + f.Verdict + ")"
	}
	return f.Bot
}

func (f *Refusal) answer() string {
	text := statusText(f.Status, f.Observed)
	switch {
	case f.Passed:
		return text + ", a challenge that was passed"
	case f.Action == decision.Challenge:
		return text + ", a challenge"
	}
	return text
}

func (f *Refusal) address() string {
	if !f.Addr.IsValid() {
		return ""
	}
	return f.Addr.String()
}

func recentRefusals(r *stats.Report, live *Live) section {
	s := section{
		ID:    "recent",
		Title: "Recent refusals",
		About: "The latest requests that a rule turned away, with room kept for the rarer sorts. Find the rest by reference or address, at the top of the page.",
		Empty: "No rule has turned a request away lately.",
		Columns: []column{
			moment("Time"), {Name: "Reference", Kind: "client time"}, words("Client"), words("Address"), words("Status"), ownText("Rule"), clientText("URL"),
		},
	}
	return withRows(s, live.Recent, func(f Refusal) []string {
		url := onHost(r, string(f.Host), string(f.URI))
		return []string{f.Time.UTC().Format("2 Jan 15:04:05"), f.Ref, f.client(), f.address(), f.answer(), f.Rule, url}
	})
}

// Search is what the dashboard was asked to find, and the result.
type Search struct {
	Text string
	// Problem says why the text cannot be looked for.
	Problem string
	// Found has the newest first. More counts those that are left out.
	Found []Refusal
	More  int
	// Kept is about how many refusals there are to search. Command finds the others in the log.
	Kept    int
	Command string
}

// Headline says in a line what became of the request.
func (f *Refusal) Headline() string { return printable.Text(f.answer() + ", by " + f.Rule) }

// Facts gives all that is known of the refusal, and so why it was made.
func (f *Refusal) Facts() (facts []fact) { //nolint:revive // only the template calls it
	add := func(name, text string) {
		if text != "" {
			facts = append(facts, fact{Name: name, Lines: []string{printable.Escape(text)}})
		}
	}
	add("Time", decision.Moment(f.Time))
	add("Reference", f.Ref)
	add("URL", string(f.Host)+string(f.URI))
	add("Client", f.client())
	add("Address", f.address())
	add("Network", geo.Place{ASN: f.ASN, Country: f.Country}.String())
	add("User-Agent", string(f.UserAgent))
	add("Browser signals", f.Signals)
	add("robots.txt", f.RobotsRule)
	return facts
}
