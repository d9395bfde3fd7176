package dashboard

import (
	"cmp"
	"slices"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/traffic/report"
	"github.com/botgate/botgate/verify"
)

// keptRefusals is how many are left when recentRefusals is trimmed, which it is at twice as many.
const keptRefusals = 1000

// recentRefusals holds refusals of the last week, the oldest first. When it is full, it
// keeps the latest of each sort, so that a swarm's thousands do not push out one visitor's.
type recentRefusals []*report.Refusal

func (rr *recentRefusals) add(r *decision.Record) {
	clip := func(text string, longest int) []byte { return []byte(text[:min(len(text), longest)]) }
	f := &report.Refusal{
		Time:       r.Time,
		Ref:        r.Ref,
		Addr:       r.ClientIP,
		ASN:        r.ASN,
		Country:    r.Country,
		Bot:        r.Bot,
		Verdict:    r.Verdict,
		Standing:   r.Standing,
		Signals:    r.Signals,
		Action:     r.Action,
		Status:     r.Status,
		Rule:       r.Rule,
		RobotsRule: string(clip(r.RobotsRule, 100)),
		Observed:   !r.Enforced,
		Host:       []byte(hostOf(r)),
		URI:        clip(r.ShownURI(), 500),
		UserAgent:  clip(r.UserAgent, 200),
	}
	if r.Doubt != "" {
		f.Verdict = verify.Unverified.String()
	}
	*rr = append(*rr, f)
	if len(*rr) >= 2*keptRefusals {
		*rr = rr.latestOfEachSort(keptRefusals)
	}
}

func hostOf(r *decision.Record) string {
	return netaddr.CanonicalHost(r.Host[:min(len(r.Host), netaddr.MaxHostLength)])
}

// notePass marks the latest challenge of the client that has just passed one.
func (rr recentRefusals) notePass(r *decision.Record) {
	host := hostOf(r)
	for _, f := range slices.Backward(rr) {
		if f.Addr == r.ClientIP && f.Action == decision.Challenge && string(f.Host) == host {
			f.Passed = true
			return
		}
	}
}

// latestOfEachSort picks n refusals, and keeps their order. Sorts take turns to give their
// latest, and within a sort so do hosts. Clients can make up hosts, but not sorts.
func (rr recentRefusals) latestOfEachSort(n int) recentRefusals {
	type sort struct {
		rule, bot, verdict, standing string
		action                       decision.Action
		passed                       bool
		host                         string
	}
	sortOf := func(i int) sort {
		f := rr[i]
		return sort{rule: f.Rule, bot: f.Bot, verdict: f.Verdict, standing: f.Standing, action: f.Action, passed: f.Passed}
	}
	order := make([]int, 0, len(rr))
	for i := range slices.Backward(rr) {
		order = append(order, i)
	}
	takeTurns(order, func(i int) sort {
		s := sortOf(i)
		s.host = string(rr[i].Host)
		return s
	})
	takeTurns(order, sortOf)

	var picked recentRefusals
	for _, i := range slices.Sorted(slices.Values(order[:min(n, len(order))])) {
		picked = append(picked, rr[i])
	}
	return picked
}

// takeTurns reorders the numbers from 0 up: first comes the first of each group, then the second of each, and so on.
func takeTurns[Group comparable](order []int, groupOf func(int) Group) {
	turns := make([]int, len(order))
	counts := map[Group]int{}
	for _, i := range order {
		group := groupOf(i)
		turns[i] = counts[group]
		counts[group]++
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(turns[a], turns[b]) })
}

func (rr *recentRefusals) expire(now time.Time) {
	*rr = slices.DeleteFunc(*rr, func(f *report.Refusal) bool { return now.Sub(f.Time) > week.length })
}

// matching returns copies of the wanted refusals.
func (rr recentRefusals) matching(wanted func(*report.Refusal) bool) (copies recentRefusals) {
	for _, f := range rr {
		if wanted(f) {
			copies = append(copies, new(*f))
		}
	}
	return copies
}

func (rr recentRefusals) newestFirst() (list []report.Refusal) {
	for _, f := range slices.Backward(rr) {
		list = append(list, *f)
	}
	return list
}

// refusals returns those to list since some time, for one host or for all. The newest comes first.
func (c *Counts) refusals(since time.Time, host string) []report.Refusal {
	all := c.find(func(f *report.Refusal) bool {
		return !f.Passed && !f.Time.Before(since) && (host == "" || string(f.Host) == host)
	})
	return all.latestOfEachSort(report.ShownRefusals).newestFirst()
}

func (c *Counts) find(wanted func(*report.Refusal) bool) recentRefusals {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.recent.matching(wanted)
}
