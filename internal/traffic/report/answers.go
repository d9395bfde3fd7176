package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/internal/traffic/advice"
	"github.com/botgate/botgate/internal/traffic/stats"
)

// The tones of an answer, which are classes of the page's style.
const (
	good    = "good"
	caution = "caution"
	bad     = "bad"
	neutral = "neutral"
)

// costAnswer names the bots, swarms and busy networks that cost the most.
type costAnswer struct {
	Headline string
	// Measure is what they are ranked by: the best that is known.
	Measure string
	Rows    []costLine
}

type costLine struct {
	Name, Share, Detail string
	// Link leads to its details on the page.
	Link string
	// Width is its cost beside the highest, in percent.
	Width float64

	cost float64
}

func answerCost(r *stats.Report) costAnswer {
	a := costAnswer{Measure: "requests"}
	costOf := func(t stats.Traffic) float64 { return float64(t.Requests) }
	if r.Total.UpstreamSeconds > 0 {
		a.Measure = "upstream time"
		costOf = func(t stats.Traffic) float64 { return t.UpstreamSeconds }
	} else if r.Total.Bytes > 0 {
		a.Measure = "bytes sent"
		costOf = func(t stats.Traffic) float64 { return float64(t.Bytes) }
	}
	add := func(name, link string, t stats.Traffic) {
		if t.Requests > 0 {
			a.Rows = append(a.Rows, costLine{
				Name:   printable.Text(name),
				Link:   link,
				Share:  Percent(costOf(t), costOf(r.Total)),
				Detail: costText(t.Requests, t.Bytes, t.UpstreamSeconds),
				cost:   costOf(t),
			})
		}
	}
	for _, b := range r.Bots {
		add(b.Bot, detailsID(b), b.Own)
		add("impostors of "+b.Bot, "impostors", b.Impostors)
	}
	for _, s := range r.Swarms {
		t := stats.Traffic{Counted: s.Counted, Bytes: s.Bytes, UpstreamSeconds: s.UpstreamSeconds}
		add("a swarm on "+s.Kind(), "swarms", t)
	}
	// A scraper with no name and few addresses shows as one busy network. So does a proxy.
	isBehindProxy := r.BehindUntrustedProxy()
	for _, n := range r.Anonymous.Networks {
		t := stats.Traffic{Counted: n.Counted, Bytes: n.Bytes, UpstreamSeconds: n.UpstreamSeconds}
		if !isBehindProxy && n.Requests >= max(advice.MinHeavyRequests, r.Requests/20) {
			add("network "+n.Label(), "networks", t)
		}
	}
	if a.Rows == nil {
		a.Headline = "No bot or swarm was seen."
		return a
	}

	slices.SortStableFunc(a.Rows, func(x, y costLine) int { return cmp.Compare(y.cost, x.cost) })
	a.Rows = first(5, a.Rows)
	top := a.Rows[0]
	for i := range a.Rows {
		a.Rows[i].Width = share(a.Rows[i].cost, top.cost)
	}
	a.Headline = fmt.Sprintf("%s, with %s of all %s.", top.Name, top.Share, a.Measure)
	if !strings.HasPrefix(top.Link, "bot-") { // A bot's id keeps its case.
		a.Headline = strings.ToUpper(a.Headline[:1]) + a.Headline[1:]
	}
	return a
}

func costText(requests int, bytes int64, seconds float64) string {
	text := Plural(requests, "request")
	if bytes > 0 {
		text += ", " + size(bytes)
	}
	if seconds > 0 {
		text += ", " + duration(seconds)
	}
	return text
}

// banner says that a report's refusals did not happen, or returns "".
func banner(r *stats.Report) string {
	saved := ""
	if r.Saved.Requests > 0 {
		saved = fmt.Sprintf(" They would have saved %s (%s of all requests).",
			costText(r.Saved.Requests, r.Saved.Bytes, r.Saved.UpstreamSeconds), Percent(r.Saved.Requests, r.Requests))
	}
	switch {
	case r.Replayed:
		people := cmp.Or(refusalText(r.People.Refusals), "none refused")
		return fmt.Sprintf("This is a replay: the refusals are those that the given rules would have made.%s "+
			"Of the requests that name no bot: %s.", saved, people)
	case r.Total.Observed.Sum() > 0:
		return fmt.Sprintf("Some rules only observe: %s would have been refused, and none of those was.%s",
			Plural(r.Total.Observed.Sum(), "request"), saved)
	}
	return ""
}

// warningsOf and notesOf escape, since a file's name or first line may be in them.
func warningsOf(r *stats.Report) []string { return escapeAll(r.Warnings) }

func notesOf(r *stats.Report) []string {
	var notes []string
	if !r.Replayed {
		notes = append(notes, "Refusals include those of the site itself: "+
			"401 and 403 count as denied, 429 and 503 as throttled.")
	}
	return escapeAll(slices.Concat(notes, r.Notes, r.Unreadable))
}

func escapeAll(texts []string) []string {
	escaped := make([]string, len(texts))
	for i, text := range texts {
		escaped[i] = printable.Escape(text)
	}
	return escaped
}
