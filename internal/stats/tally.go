// Package stats counts decision records in tables of bounded size.
package stats

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/cidr"
	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/verify"
)

const (
	maxUnproven = 1000
	// maxRemembered bounds each cache.
	maxRemembered = 20_000
)

// Tally counts requests by who made them.
type Tally struct {
	verifier *verify.Verifier
	places   map[netip.Addr]place

	all, people  Traffic
	cdn, private int
	bots         map[string]*botTally
	timeline     timeline
	byVerdict    [verify.Spoofed + 1]*series
	robotsKnown  bool
	findings
}

type botTally struct {
	Bot
	series   *series
	unproven map[netip.Addr]bool
}

// place is whose address a request came from.
type place struct {
	list           string
	cdn, isPrivate bool
}

// New returns an empty tally.
func New(verifier *verify.Verifier) *Tally {
	t := &Tally{verifier: verifier, places: map[netip.Addr]place{}, bots: map[string]*botTally{}, findings: newFindings()}
	for verdict := range t.byVerdict {
		t.byVerdict[verdict] = t.timeline.newSeries()
	}
	return t
}

// Add counts a request.
func (t *Tally) Add(r *decision.Record) {
	slot := t.timeline.slot(r.Time)
	t.all.add(r)
	t.byVerdict[verdictOf(r)].counts[slot]++
	where := t.placeOf(r.ClientIP)
	if where.cdn {
		t.cdn++
	} else if where.isPrivate {
		t.private++
	}

	if r.Bot == "" {
		t.people.add(r)
		if where.list != "" && !where.cdn && strings.HasPrefix(r.UserAgent, "Mozilla/") {
			t.noteDisguised(r, where.list)
		}
		return
	}
	b := t.botTally(r)
	b.add(r)
	b.series.counts[slot]++
	t.robotsKnown = t.robotsKnown || r.Robots != ""
	t.note(r, t.verifier.Catalogue().Bot(r.Bot))
}

func (t *Tally) placeOf(addr netip.Addr) place {
	where, ok := t.places[addr]
	if !ok {
		if len(t.places) >= maxRemembered {
			clear(t.places)
		}
		where.list, where.cdn = t.verifier.ListOf(addr)
		where.isPrivate = where.list == "" && cidr.Local(addr)
		t.places[addr] = where
	}
	return where
}

func (t *Tally) botTally(r *decision.Record) *botTally {
	b := t.bots[r.Bot]
	if b == nil {
		b = &botTally{series: t.timeline.newSeries(), unproven: map[netip.Addr]bool{}}
		b.Bot = Bot{Bot: r.Bot, Operator: r.Operator, Purpose: r.Purpose, Reasons: map[string]int{}, Statuses: map[int]int{}}
		t.bots[r.Bot] = b
	}
	return b
}

func (t *Traffic) add(r *decision.Record) {
	t.Requests++
	t.Bytes += r.Response.Bytes
	t.UpstreamSeconds += r.Response.Duration.Seconds()
	switch r.Action {
	case decision.Deny:
		t.Denied++
	case decision.Throttle:
		t.Throttled++
	default:
	}
}

func (b *botTally) add(r *decision.Record) {
	b.Traffic.add(r)
	if 100 <= r.Response.Status && r.Response.Status <= 999 {
		b.Statuses[r.Response.Status]++
	}
	if r.Robots == decision.RobotsDisallowed && verdictOf(r) != verify.Spoofed { // an impostor's is not the bot's
		b.RobotsViolations++
	}
	switch verdictOf(r) {
	case verify.Verified:
		b.Verified++
		return
	case verify.Signed:
		b.Signed++
		return
	case verify.Spoofed:
		b.Spoofed++
	default:
		const maxReasons = 32 // a decision log can say anything
		if reason := r.Reason; len(b.Reasons) < maxReasons || b.Reasons[reason] > 0 {
			b.Reasons[reason]++
		}
		b.Unverified++
	}
	if r.ClientIP.IsValid() && len(b.unproven) < maxUnproven {
		b.unproven[r.ClientIP] = true
	}
}

// Report returns what has been counted.
func (t *Tally) Report() *Report {
	r := &Report{RobotsChecked: t.robotsKnown}
	r.Requests, r.Bytes, r.People = t.all.Requests, t.all.Bytes, t.people
	r.CDNRequests, r.PrivateRequests = t.cdn, t.private
	r.From, r.To, r.TimelineStepSeconds = t.timeline.from, t.timeline.to, t.timeline.step
	if r.Requests > 0 {
		r.TimelineStart = time.Unix(t.timeline.start(), 0).UTC()
	}
	r.Timeline = map[string][]int{}
	for verdict, s := range t.byVerdict {
		r.Timeline[verify.Verdict(verdict).String()] = t.timeline.values(s)
	}

	r.Bots = []*Bot{}
	for _, b := range t.bots {
		b.Timeline, b.UnprovenAddresses = t.timeline.values(b.series), []string{}
		for _, addr := range slices.SortedFunc(maps.Keys(b.unproven), netip.Addr.Compare) {
			b.UnprovenAddresses = append(b.UnprovenAddresses, addr.String())
		}
		r.Bots = append(r.Bots, &b.Bot)
	}
	slices.SortFunc(r.Bots, func(a, b *Bot) int { return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Bot, b.Bot)) })
	t.findings.fill(r)
	return r
}

func verdictOf(r *decision.Record) verify.Verdict {
	verdict, _ := verify.ParseVerdict(r.Verdict)
	return verdict
}
