// Package stats counts decision records. The audit and the dashboard both use it,
// so a log and live traffic give the same report.
//
// A Counter turns records into a Tally, which is a set of tables whose rows each
// belong to a host. Tallies can be added up, trimmed and saved, and one gives a
// Report for all its hosts or for one.
//
// Clients choose the keys, so every table has a limit. The totals of each bot,
// and the refusals of search crawlers, lose detail past their limit but never a
// request. The other tables keep their frequent rows.
//
// Nothing here is safe for concurrent use.
package stats

import (
	"cmp"
	"slices"
	"time"
)

// Limits bound a tally.
type Limits struct {
	// Totals is the number of rows for the traffic of each host, bot and verdict.
	Totals int
	// Rows is the number of rows in each other table. Traps, which are large, get a quarter.
	Rows int
	// Addresses is how many unproven addresses are kept for each row of Totals.
	Addresses int
}

func (l Limits) traps() int { return max(l.Rows/4, 1) }

// Tally holds counts. The zero Tally is empty. Its JSON form is stored by the
// dashboard, so a change to it needs a new version there.
type Tally struct {
	Period period `json:"period"`
	// RobotsChecked means that some request was looked up in a robots.txt.
	RobotsChecked bool `json:"robots_checked"`

	// Clients has the bot as its Name, the verdict as its Code, and the reason as its Detail.
	Clients exactTable[clientTotals] `json:"clients"`
	// Refusals has the search crawler as its Name, the status as its Code, and the rule as its Detail.
	Refusals exactTable[refusals] `json:"refusals"`

	Impostors  table[example]  `json:"impostors"`  // by Addr, and the bot as Name
	Unlisted   table[example]  `json:"unlisted"`   // by Name
	Violations table[example]  `json:"violations"` // by the bot as Name, and the line as Detail
	Oversized  table[pageSize] `json:"oversized"`  // by the bot as Name, and the URL as Detail
	Backoffs   table[Backoff]  `json:"backoffs"`   // by the bot as Name
	Traps      table[trapURLs] `json:"traps"`      // by the path as Name, and the kind as Detail

	// These count the clients that name no bot.
	Disguised  table[example] `json:"disguised"`   // by Addr, and the list as Name
	Networks   table[cost]    `json:"networks"`    // by the network's first address as Addr
	UserAgents table[cost]    `json:"user_agents"` // by Name
	Paths      table[cost]    `json:"paths"`       // by Name
	Browsers   table[cost]    `json:"browsers"`    // by the grade as Name, and the signals as Detail
	Referrals  table[cost]    `json:"referrals"`   // by the operator as Name
	Kinds      table[urlKind] `json:"kinds"`       // by Name, and its place in the URL as Code
}

// Empty reports whether nothing has been counted.
func (t *Tally) Empty() bool { return t.Period.Step == 0 }

// Merge adds another tally's counts, and leaves that one as it is.
func (t *Tally) Merge(other *Tally, limits Limits) {
	if other.Empty() {
		return
	}
	t.Period.cover(other.Period.From)
	t.Period.cover(other.Period.To)
	t.RobotsChecked = t.RobotsChecked || other.RobotsChecked
	t.Clients.merge(&other.Clients)
	t.Refusals.merge(&other.Refusals)
	t.Impostors.merge(&other.Impostors)
	t.Unlisted.merge(&other.Unlisted)
	t.Violations.merge(&other.Violations)
	t.Oversized.merge(&other.Oversized)
	t.Backoffs.merge(&other.Backoffs)
	t.Traps.merge(&other.Traps)
	t.Disguised.merge(&other.Disguised)
	t.Networks.merge(&other.Networks)
	t.UserAgents.merge(&other.UserAgents)
	t.Paths.merge(&other.Paths)
	t.Browsers.merge(&other.Browsers)
	t.Referrals.merge(&other.Referrals)
	t.Kinds.merge(&other.Kinds)
	t.Trim(limits)
}

// Trim drops the rarest rows until the tally is within limits.
func (t *Tally) Trim(limits Limits) {
	t.Clients.trim(limits.Totals)
	t.Refusals.trim(limits.Rows)
	t.Impostors.trim(limits.Rows, nil)
	t.Unlisted.trim(limits.Rows, nil)
	t.Violations.trim(limits.Rows, nil)
	t.Oversized.trim(limits.Rows, nil)
	t.Backoffs.trim(limits.Rows, nil)
	t.Traps.trim(limits.traps(), nil)
	t.Disguised.trim(limits.Rows, nil)
	t.Networks.trim(limits.Rows, nil)
	t.UserAgents.trim(limits.Rows, nil)
	t.Paths.trim(limits.Rows, nil)
	t.Browsers.trim(limits.Rows, nil)
	t.Referrals.trim(limits.Rows, nil)
	t.Kinds.trim(limits.Rows, nil)
	for _, r := range t.Clients.of("") {
		r.Value.Unproven = slices.Clone(first(limits.Addresses, r.Value.Unproven))
	}
	t.restep()
}

// Cover extends the tally's period to a time, with or without requests.
func (t *Tally) Cover(at time.Time) {
	if t.Period.cover(at) {
		t.restep()
	}
}

// restep puts every series into the period's steps.
func (t *Tally) restep() {
	for _, r := range t.Clients.of("") {
		r.Value.Series = r.Value.Series.in(&t.Period)
	}
}

// example is the first URL or User-Agent of a row.
type example string

func (e example) plus(other example) example { return cmp.Or(e, other) }

// cost is what a row's requests took to serve.
type cost struct {
	Bytes   int64   `json:"bytes,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
}

func (c cost) plus(other cost) cost {
	return cost{Bytes: c.Bytes + other.Bytes, Seconds: c.Seconds + other.Seconds}
}

// span is the time from a row's first request to its last.
type span struct {
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
}

func (s *span) include(at time.Time) {
	if at.IsZero() {
		return
	}
	if s.First.IsZero() || at.Before(s.First) {
		s.First = at
	}
	if at.After(s.Last) {
		s.Last = at
	}
}

func (s span) plus(other span) span {
	s.include(other.First)
	s.include(other.Last)
	return s
}

func first[T any](n int, items []T) []T { return items[:min(n, len(items))] }
