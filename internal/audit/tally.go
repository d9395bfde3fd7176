package audit

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/accesslog"
	"github.com/botgate/botgate/internal/cidr"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/inspect"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

const maxUnproven = 1000

// tally counts visits by who made them.
type tally struct {
	verifier *verify.Verifier
	places   map[netip.Addr]place

	all, people  Traffic
	cdn, private int
	bots         map[*bots.Bot]*botTally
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

func newTally(verifier *verify.Verifier) *tally {
	t := &tally{verifier: verifier, places: map[netip.Addr]place{}, bots: map[*bots.Bot]*botTally{}, findings: newFindings()}
	for verdict := range t.byVerdict {
		t.byVerdict[verdict] = t.timeline.newSeries()
	}
	return t
}

func (t *tally) add(e *accesslog.Entry, v *gate.Visit) {
	id, slot := &v.Identity, t.timeline.slot(e.Time)
	t.all.add(e, v)
	t.byVerdict[id.Verdict].counts[slot]++
	where := t.placeOf(v.Addr)
	if where.cdn {
		t.cdn++
	} else if where.isPrivate {
		t.private++
	}

	if id.Bot == nil {
		t.people.add(e, v)
		if where.list != "" && !where.cdn && strings.HasPrefix(e.UserAgent, "Mozilla/") {
			t.noteDisguised(e, v, where.list)
		}
		return
	}
	b := t.botTally(id.Bot)
	b.add(e, v)
	b.series.counts[slot]++
	t.robotsKnown = t.robotsKnown || v.Robots.Known
	t.note(e, v)
}

func (t *tally) placeOf(addr netip.Addr) place {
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

func (t *tally) botTally(bot *bots.Bot) *botTally {
	b := t.bots[bot]
	if b == nil {
		b = &botTally{series: t.timeline.newSeries(), unproven: map[netip.Addr]bool{}}
		b.Bot = Bot{Bot: bot.ID, Operator: bot.Operator, Purpose: string(bot.Purpose), Reasons: map[string]int{}, Statuses: map[int]int{}}
		t.bots[bot] = b
	}
	return b
}

func (t *Traffic) add(e *accesslog.Entry, v *gate.Visit) {
	t.Requests++
	t.Bytes += e.Bytes
	t.UpstreamSeconds += e.Duration.Seconds()
	switch v.Decision.Action {
	case gate.Deny:
		t.Denied++
	case gate.Throttle:
		t.Throttled++
	default:
	}
}

func (b *botTally) add(e *accesslog.Entry, v *gate.Visit) {
	b.Traffic.add(e, v)
	if 100 <= e.Status && e.Status <= 999 {
		b.Statuses[e.Status]++
	}
	if v.Robots.Disallowed && v.Identity.Verdict != verify.Spoofed { // an impostor's is not the bot's
		b.RobotsViolations++
	}
	switch v.Identity.Verdict {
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
		if reason := string(v.Identity.Reason); len(b.Reasons) < maxReasons || b.Reasons[reason] > 0 {
			b.Reasons[reason]++
		}
		b.Unverified++
	}
	if v.Addr.IsValid() && len(b.unproven) < maxUnproven {
		b.unproven[v.Addr] = true
	}
}

func (t *tally) fill(r *Report) {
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
	t.explain(r)
}

// explain adds what a reader needs in order not to misread the numbers.
func (t *tally) explain(r *Report) {
	const fix = "so nothing can be proven about them. Set trusted_proxies, so that the client's own address is logged."
	if 2*r.CDNRequests > r.Requests {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s of the requests came from a CDN's addresses, %s", percent(r.CDNRequests, r.Requests), fix))
	}
	if 2*r.PrivateRequests > r.Requests {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s of the requests came from private addresses, probably a proxy's, %s", percent(r.PrivateRequests, r.Requests), fix))
	}
	reasons := map[string]int{}
	for _, b := range r.Bots {
		maps.Copy(reasons, b.Reasons)
	}
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		if meaning := inspect.Reason(verify.Reason(reason)); meaning != "" {
			r.Notes = append(r.Notes, reason+" means that "+meaning+".")
		}
	}
	if !t.robotsKnown {
		r.Notes = append(r.Notes, "No robots.txt was checked. Give the site's with --robots.")
	}
}
