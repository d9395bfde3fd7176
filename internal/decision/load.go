package decision

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/botgate/botgate/internal/text/printable"
)

// This file describes what protect knows of a site.

// Load describes a site's load.
type Load struct {
	// Site is the name of the directive, or its hosts.
	Site string `json:"site"`
	// IsObserved means that nobody is held back.
	IsObserved bool `json:"observed,omitempty"`
	// Incident is the present one, or nil.
	Incident *Incident `json:"incident,omitempty"`
	IsBehind bool      `json:"behind"`
	// Waiting counts the requests in the queue.
	Waiting int `json:"waiting"`
	// Incidents counts all since the process began.
	Incidents int `json:"incidents"`
	// Costliest are the kinds that have lately been the most work.
	Costliest []Flow `json:"costliest,omitempty"`
}

// Incident describes a time of overload.
type Incident struct {
	Site  string    `json:"site"`
	Began time.Time `json:"began"`
	// Ended is zero while it lasts.
	Ended time.Time `json:"ended,omitzero"`
	// IsCutShort means that Ended is only when the incident was last saved, and that nobody has been told of an end.
	IsCutShort bool `json:"cut_short,omitempty"`
	// SlowestSeconds is the longest that a client whom the site knows has waited for a page, at any URL.
	SlowestSeconds float64 `json:"slowest_seconds"`
	// Flows are those that were to blame, most work first, each at its peak.
	Flows []Flow `json:"flows"`
	// These count the requests in those flows: of strangers, and of others that did and did not get a turn.
	TurnedAway int `json:"turned_away"`
	Served     int `json:"served"`
	Unserved   int `json:"unserved"`
	// The same two for members and regulars alone, who are surely people.
	RegularsServed   int `json:"regulars_served"`
	RegularsUnserved int `json:"regulars_unserved"`
}

// Flow describes one kind of URL, as one family of clients or all of them ask for it.
type Flow struct {
	Host string `json:"host,omitempty"`
	// Kind is empty for every kind.
	Kind   string `json:"kind,omitempty"`
	Family string `json:"family,omitempty"`
	// Rate and Usual are in requests a second.
	Rate  float64 `json:"rate"`
	Usual float64 `json:"usual"`
	// Seconds is the cost of one request, or 0 if that is not known.
	Seconds float64 `json:"seconds"`
}

// Work ranks flows: it is how many workers the flow keeps busy. An unknown cost is taken for 50 ms.
func (f Flow) Work() float64 { return f.Rate * cmp.Or(f.Seconds, 0.05) }

// URLs gives the flow's kind of URL in words.
func (f Flow) URLs() string { return printable.Text(cmp.Or(f.Kind, "every kind of URL")) }

// String says in a line who asks for what.
func (f Flow) String() string {
	return fmt.Sprintf("%s from %s: %s a second, usually %s", f.URLs(), printable.Text(f.Family), Rate(f.Rate), Rate(f.Usual))
}

// Rate writes a number of requests a second, no more exactly than it is known.
func Rate(perSecond float64) string {
	if 0 < perSecond && perSecond < 0.05 {
		return "under 0.1"
	}
	if perSecond >= 10 {
		return fmt.Sprintf("%.0f", perSecond)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", perSecond), ".0")
}

// Moment writes a time of the last few days.
func Moment(t time.Time) string { return t.UTC().Format("2 Jan 15:04:05 UTC") }

// Against lists the flows that were to blame.
func (in *Incident) Against() string {
	var flows []string
	for _, flow := range in.Flows {
		flows = append(flows, flow.String())
	}
	return cmp.Or(strings.Join(flows, "; "), "no flow stands out yet")
}

// Outcome says what became of the requests in those flows.
func (in *Incident) Outcome() string {
	return fmt.Sprintf("strangers' requests challenged or refused: %d; others served: %d; asked to wait: %d", in.TurnedAway, in.Served, in.Unserved)
}

// Length is that of an incident which has ended.
func (in *Incident) Length() time.Duration { return in.Ended.Sub(in.Began).Round(time.Second) }

// State says in a few words what protect is doing.
func (l *Load) State() string {
	switch {
	case l.Incident == nil && l.IsBehind:
		return "slow, though no more is asked of it than usual"
	case l.Incident == nil:
		return "quiet"
	case l.IsObserved:
		return "overloaded since " + Moment(l.Incident.Began) + ", and only observing"
	}
	return "protecting since " + Moment(l.Incident.Began)
}

// Outlook says how the site is doing in the present incident.
func (l *Load) Outlook() string {
	site := "The site is keeping up."
	if l.IsBehind {
		site = "The site is still behind, and slow for everyone."
	}
	if l.IsObserved {
		return site + " Nobody is held back, because of mode observe."
	}
	return site + " Only these URLs are held back."
}

// Faring says how people have done, in a sentence for each group.
func (in *Incident) Faring() (sentences []string) {
	tell := func(who string, served, unserved int) {
		if served+unserved > 0 {
			sentences = append(sentences, fmt.Sprintf("%s there: %d of %s served.", who, served, english.Plural(served+unserved, "request", "")))
		}
	}
	tell("Members and regulars", in.RegularsServed, in.RegularsUnserved)
	tell("Other visitors", in.Served-in.RegularsServed, in.Unserved-in.RegularsUnserved)
	sentences = append(sentences, "Strangers there: "+english.Plural(in.TurnedAway, "request", "")+" challenged or refused.")
	if in.SlowestSeconds > 0 {
		sentences = append(sentences, fmt.Sprintf("The slowest page of a known visitor, anywhere on the site, took %.1f s.", in.SlowestSeconds))
	}
	return sentences
}
