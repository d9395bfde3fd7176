package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/internal/traffic/stats"
	"github.com/botgate/botgate/verify/bots"
)

// searchAnswer says whether a search crawler was turned away.
type searchAnswer struct {
	Question, Headline, Tone string
	Crawlers                 []crawlerLine
	Notes                    []string
}

type crawlerLine struct{ Bot, Link, Text, Tone string }

// searchCounts says what became of the requests of one search crawler, or of all.
type searchCounts struct{ requests, refused, slowed, observed, errors int }

// countSearch counts for all if bot is nil.
func countSearch(r *stats.Report, bot *stats.Bot) searchCounts {
	c := searchCounts{requests: r.SearchRequests, errors: r.SearchErrors}
	if bot != nil {
		c = searchCounts{requests: bot.Own.Requests, errors: bot.SearchErrors}
	}
	if r.Replayed {
		c.errors = 0 // those are the log's, and say nothing of the rules
	}
	for _, s := range r.SearchRefusals {
		switch {
		case bot != nil && s.Bot != bot.Bot:
		case s.Observed:
			c.observed += s.Requests
		case stats.IsDenial(s.Status):
			c.refused += s.Requests
		default:
			c.slowed += s.Requests
		}
	}
	return c
}

// Every site has a few server errors. A twentieth of all answers is a fault.
func (c searchCounts) oftenFails() bool  { return 20*c.errors > c.requests }
func (c searchCounts) mostlyFails() bool { return 2*c.errors > c.requests }

func (c searchCounts) tone() string {
	switch {
	case c.refused > 0, c.mostlyFails():
		return bad
	case c.slowed > 0, c.observed > 0, c.oftenFails():
		return caution
	}
	return good
}

func answerSearch(r *stats.Report, isLive bool) searchAnswer {
	all := countSearch(r, nil)
	a := searchAnswer{Question: "Did we block Google, or another search crawler?", Tone: all.tone()}
	were := func(n int) string { return Were(n, "request") }
	if isLive {
		a.Question = "Is any search crawler being refused or slowed?"
	}
	if r.Replayed {
		a.Question = "Would these rules block Google, or another search crawler?"
		were = func(n int) string { return Plural(n, "request") + " would be" }
	}
	failing := fmt.Sprintf("The site answered %s of their %s with a server error.", Count(all.errors), Plural(all.requests, "request"))
	observing := fmt.Sprintf("Without mode observe, %s would have been refused or slowed.", Plural(all.observed, "request"))
	switch {
	case all.refused > 0:
		a.Headline = fmt.Sprintf("Yes: %s refused.", were(all.refused))
	case all.oftenFails():
		a.Headline = failing
	case all.observed > all.slowed:
		a.Headline = observing
	case all.slowed > 0 && isLive:
		a.Headline = fmt.Sprintf("Yes: %s slowed, none refused.", Plural(all.slowed, "request"))
	case all.slowed > 0:
		a.Headline = fmt.Sprintf("Not blocked, but %s slowed.", were(all.slowed))
	case r.SearchRequests == 0:
		a.Headline = "No request is known to be a search crawler's."
		a.Tone = neutral
	case r.Replayed:
		a.Headline = "No. None would be refused or slowed."
	case r.StatusesMissing:
		a.Headline = "The log cannot tell, because it has no statuses."
		a.Tone = caution
	default:
		a.Headline = "No. None was refused or slowed."
	}

	if all.errors > 0 && a.Headline != failing {
		a.Notes = append(a.Notes, failing)
	}
	if all.observed > 0 && a.Headline != observing {
		a.Notes = append(a.Notes, observing)
	}
	a.Notes = append(a.Notes, searchScope(r, all)...)
	a.Crawlers = crawlerLines(r)
	return a
}

// searchScope says whose requests the answer counts.
func searchScope(r *stats.Report, all searchCounts) (notes []string) {
	if slices.ContainsFunc(r.SearchRefusals, func(s *stats.SearchRefusal) bool { return s.InDoubt }) {
		notes = append(notes, "This counts crawlers in doubt too, which could not be verified and may be real.")
	}
	impostors := 0
	unproven := -all.refused - all.slowed
	for _, b := range r.Bots {
		if b.Purpose == string(bots.Search) {
			impostors += b.Spoofed
			unproven += b.Own.Sum()
		}
	}
	if unproven > 0 {
		notes = append(notes, fmt.Sprintf("Not counted here: %s of clients whose use of these names cannot be checked.", Plural(unproven, "refusal")))
	}
	if impostors > 0 {
		notes = append(notes, fmt.Sprintf("Not counted here: %s by impostors under these names.", Plural(impostors, "request")))
	}
	return notes
}

// crawlerLines has the five that fared worst.
func crawlerLines(r *stats.Report) (lines []crawlerLine) {
	for _, b := range r.Bots {
		if b.Purpose == string(bots.Search) && b.Own.Requests > 0 {
			lines = append(lines, crawlerLineOf(r, b))
		}
	}
	worstFirst := []string{bad, caution, good, neutral}
	slices.SortStableFunc(lines, func(x, y crawlerLine) int {
		return cmp.Compare(slices.Index(worstFirst, x.Tone), slices.Index(worstFirst, y.Tone))
	})
	return first(5, lines)
}

func crawlerLineOf(r *stats.Report, b *stats.Bot) crawlerLine {
	c := countSearch(r, b)
	line := crawlerLine{Bot: printable.Text(b.Bot), Link: detailsID(b), Text: Plural(b.Own.Requests, "request"), Tone: c.tone()}
	counts := []int{c.refused, c.slowed, c.observed, c.errors}
	if text := countList(counts, "refused", "slowed", "only observed as refused or slowed", "failed"); text != "" {
		line.Text += ": " + text
	} else if b.Verified == 0 {
		line.Text += ", none verified"
		line.Tone = neutral
	}
	return line
}

// refusalFacts says by which rules a search crawler was turned away, where, and for how long.
func refusalFacts(r *stats.Report, b *stats.Bot) (facts []string) {
	for _, s := range r.SearchRefusals {
		if s.Bot != b.Bot {
			continue
		}
		fact := cmp.Or(s.Rule, "The site itself")
		if s.Host != "" {
			fact += " on " + s.Host
		}
		fact += fmt.Sprintf(": %s, %s", statusText(s.Status, s.Observed), Plural(s.Requests, "time"))
		if length := s.Last.Sub(s.First); length >= time.Second {
			fact += " in " + duration(length.Seconds())
		}
		facts = append(facts, fact+", last at "+minute(s.Last))
	}
	return facts
}

func statusText(status int, isObserved bool) string {
	if isObserved {
		return fmt.Sprint("would have been ", status)
	}
	return strconv.Itoa(status)
}
