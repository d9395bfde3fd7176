package report

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/text/printable"
)

// This file puts a running gate's load into words, for the dashboard and the status command alike.

// NowAnswer says what is happening at this moment. Its text is safe for a terminal.
type NowAnswer struct {
	Headline, Tone string
	// Lines name the flows that are to blame, and Rules the brakes and challenge rules.
	Lines, Rules []NowLine
	Notes        []string
}

// NowLine is one thing and its state.
type NowLine struct{ Name, Text, Tone string }

// A server may have thousands of sites. The answer has room for a few, and JSON has the rest.
const (
	shownSites = 3
	shownFlows = 3
	shownRules = 5
)

// AnswerNow sums up a gate's status.
func AnswerNow(status decision.Status) NowAnswer {
	a := NowAnswer{Tone: caution, Rules: append(brakeLines(status.Brakes), challengeLines(status.Challenges)...)}
	overloaded := keep(status.Protect, func(load decision.Load) bool { return load.Incident != nil })
	slow := keep(status.Protect, func(load decision.Load) bool { return load.IsBehind })
	switch {
	case overloaded != nil:
		a.describeIncidents(overloaded)
		return a
	case slow != nil:
		a.Headline = siteStates(slow)
		a.Notes = []string{"No swarm is to blame, so nobody is held back. Look at the site itself."}
	case slices.ContainsFunc(status.Challenges, func(c decision.ChallengeStatus) bool { return c.IsPastAllowance }):
		a.Headline = "A challenge rule is past its allowance, so a swarm may have begun."
	case len(status.Brakes) > 0:
		a.Headline = "A brake is on."
	case len(status.Protect) == 0:
		a.Headline = "No site has protect, so nothing watches for overload."
		a.Tone = neutral
	default:
		a.Headline = fmt.Sprintf("Quiet. protect is watching %s, and holds nobody back.", Plural(len(status.Protect), "site"))
		a.Tone = good
	}
	if len(status.Incidents) > 0 {
		last := status.Incidents[0]
		a.Notes = append(a.Notes, fmt.Sprintf("The last incident, at %s, ended %s, after %s. To blame: %s.",
			last.Site, decision.Moment(last.Ended), last.Length(), blamed(&last)))
		a.Notes = append(a.Notes, last.Faring()...)
	}
	return a
}

func (a *NowAnswer) describeIncidents(loads []decision.Load) {
	a.Headline = siteStates(loads)
	for _, load := range first(shownSites, loads) {
		for _, flow := range first(shownFlows, load.Incident.Flows) {
			text := fmt.Sprintf("from %s: up to %s a second, usually %s",
				printable.Text(flow.Family), decision.Rate(flow.Rate), decision.Rate(flow.Usual))
			a.Lines = append(a.Lines, NowLine{Name: hostBeside(load, flow) + flow.URLs(), Text: text, Tone: caution})
		}
		sentences := []string{load.Outlook()}
		if !load.IsObserved {
			sentences = append(sentences, load.Incident.Faring()...)
		}
		if len(loads) > 1 {
			sentences = []string{load.Site + ": " + strings.Join(sentences, " ")}
		}
		a.Notes = append(a.Notes, sentences...)
		if load.IsBehind {
			a.Tone = bad
		}
	}
}

// hostBeside returns a flow's host, unless that only repeats the name of its site.
func hostBeside(load decision.Load, flow decision.Flow) string {
	if flow.Host == load.Site {
		return ""
	}
	return printable.Text(flow.Host)
}

func siteStates(loads []decision.Load) string {
	var states []string
	for _, load := range first(shownSites, loads) {
		states = append(states, load.Site+": "+load.State()+".")
	}
	if more := len(loads) - len(states); more > 0 {
		states = append(states, "And "+Plural(more, "other site")+".")
	}
	return strings.Join(states, " ")
}

func brakeLines(brakes []decision.BrakeStatus) (lines []NowLine) {
	for _, brake := range first(shownRules, brakes) {
		lines = append(lines, NowLine{Name: "brake", Text: printable.Text(brake.String()), Tone: caution})
	}
	return lines
}

// challengeLines has those first that are past their allowance.
func challengeLines(rules []decision.ChallengeStatus) []NowLine {
	var past, rest []NowLine
	for _, rule := range rules {
		line := NowLine{Name: printable.Text(rule.Rule + " at " + rule.Site), Text: rule.State(), Tone: neutral}
		if rule.IsPastAllowance {
			line.Tone = caution
			past = append(past, line)
		} else {
			rest = append(rest, line)
		}
	}
	lines := slices.Concat(past, rest)
	if more := len(lines) - shownRules; more > 0 {
		lines = append(lines[:shownRules], NowLine{Name: Plural(more, "more rule"), Text: "see caddy botgate status --json", Tone: neutral})
	}
	return lines
}

// blamed names the flow that was most work.
func blamed(in *decision.Incident) string {
	if len(in.Flows) == 0 {
		return "no one flow"
	}
	text := in.Flows[0].URLs() + " from " + printable.Text(in.Flows[0].Family)
	if more := len(in.Flows) - 1; more > 0 {
		text += ", and " + Plural(more, "other flow")
	}
	return text
}

// LoadText writes the week's incidents and the costliest kinds of URL for a terminal.
func LoadText(status decision.Status) string {
	var out bytes.Buffer
	for _, s := range loadSections(status) {
		writeSection(&out, s)
	}
	return out.String()
}

func loadSections(status decision.Status) []section { return shown(incidents(status), kinds(status)) }

func incidents(status decision.Status) section {
	s := section{
		ID:    "incidents",
		Title: "The week's incidents",
		About: "Times of overload that have ended. The counts are of requests for the URLs to blame.",
		Columns: []column{
			moment("Began"), number("Lasted"), words("Site"), number("Served"), number("Asked to wait"), number("Challenged or refused"), clientText("Against"),
		},
	}
	s = withRows(s, status.Incidents, func(in decision.Incident) []string {
		return []string{
			minute(in.Began), duration(in.Length().Seconds()), in.Site, Count(in.Served), Count(in.Unserved), Count(in.TurnedAway), blamed(&in),
		}
	})
	if s.More > 0 {
		s.About += fmt.Sprintf(" There were %d; caddy botgate status --json lists all.", len(status.Incidents))
		s.More = 0
	}
	return s
}

func kinds(status decision.Status) section {
	s := section{
		ID:      "kinds",
		Title:   "Costliest kinds of URL",
		About:   "What has lately been asked of the sites under protect, most work first. protect learns the kinds by itself.",
		Columns: []column{clientText("Kind"), number("Each takes"), number("A second"), number("Usually")},
	}
	var all []decision.Flow
	for _, load := range status.Protect {
		all = append(all, load.Costliest...)
	}
	slices.SortStableFunc(all, func(a, b decision.Flow) int { return cmp.Compare(b.Work(), a.Work()) })
	return withRows(s, first(rankedRows, all), func(kind decision.Flow) []string {
		return []string{kind.Host + kind.Kind, duration(kind.Seconds), decision.Rate(kind.Rate), decision.Rate(kind.Usual)}
	})
}

// keep returns the wanted items, or nil.
func keep[T any](items []T, wanted func(T) bool) (kept []T) {
	for _, item := range items {
		if wanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
