package gate

import (
	"context"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/overload"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// This file describes requests to package overload, and carries out its verdicts.

// protectedSite is what a protector hands on at a reload.
type protectedSite struct {
	*overload.Site
	// number tells it from other sites of the same label. It is 0 until the site is first named.
	number int
}

// protector is one site under protect. Directives with one name have the same one.
type protector struct {
	*protectedSite
	name       string
	isObserved bool
}

// servePeople are the purposes of bots that come in bursts for a person's sake, and that cannot
// pass a challenge. Anyone can type their names, so those earn only the last place in the queue.
var servePeople = []bots.Purpose{bots.Preview, bots.Feed, bots.Webhook}

var hashSeed = maphash.MakeSeed()

// joinProtector gives a directive what earlier configurations have learnt under a key.
func (d *Directive) joinProtector(key string) {
	g := d.gate
	site := g.state.loads.Get(g.generation, key, func() *protectedSite { return &protectedSite{Site: overload.NewSite()} })
	i := slices.IndexFunc(g.protectors, func(p *protector) bool { return p.protectedSite == site })
	if i < 0 {
		i = len(g.protectors)
		g.protectors = append(g.protectors, &protector{protectedSite: site, name: d.label, isObserved: true})
	}
	d.protector = g.protectors[i]
	d.protector.isObserved = d.protector.isObserved && d.Observe
}

// nameProtectors numbers the sites that have the same label. Metrics and incidents go by
// the name, so sites that were there before a reload choose first, and keep their numbers.
func (g *Gate) nameProtectors() {
	var old, added []*protector
	for _, p := range g.protectors {
		if p.number > 0 {
			old = append(old, p)
		} else {
			added = append(added, p)
		}
	}
	taken := map[string]bool{}
	for _, p := range slices.Concat(old, added) {
		p.number = max(p.number, 1)
		for taken[numbered(p.name, p.number)] {
			p.number++
		}
		p.name = numbered(p.name, p.number)
		taken[p.name] = true
	}
}

func numbered(label string, number int) string {
	if number == 1 {
		return label
	}
	return fmt.Sprintf("%s (%d)", label, number)
}

// tickProtectors tells the owner of each incident that begins or ends.
func (g *Gate) tickProtectors() {
	for _, p := range g.protectors {
		incident := p.Tick(g.Now())
		if incident == nil {
			continue
		}
		incident.Site = p.name
		g.keepIncident(g.Now(), *incident)
		g.logIncident(p, incident)
		g.announceIncident(p, incident)
	}
}

func (g *Gate) keepPresentIncidents() {
	for _, p := range g.protectors {
		if p.Since().IsZero() {
			continue
		}
		now := g.Now()
		if incident := p.Status(now).Incident; incident != nil {
			incident.Site = p.name
			g.keepIncident(now, *incident)
		}
	}
}

// keepIncident saves one that is still going on as if it had just ended, which is true if the process now stops.
func (g *Gate) keepIncident(now time.Time, incident decision.Incident) {
	if incident.Ended.IsZero() {
		incident.Ended = now
		incident.IsCutShort = true
	}
	g.memory.NoteIncident(incident)
}

func (g *Gate) logIncident(p *protector, incident *decision.Incident) {
	if !incident.Ended.IsZero() {
		g.log.Warn("the incident has ended", "site", p.name, "lasted", incident.Length().String(),
			"against", incident.Against(), "outcome", incident.Outcome())
		return
	}
	what := "is holding back those who cause it"
	if p.isObserved {
		what = "would hold back those who cause it, but for mode observe"
	}
	g.log.Warn("an incident has begun: the site is overloaded, and protect "+what, "site", p.name, "against", incident.Against())
}

func (g *Gate) loads() (loads []decision.Load) {
	for _, p := range g.protectors {
		load := p.Status(g.Now())
		load.Site, load.IsObserved = p.name, p.isObserved
		if load.Incident != nil {
			load.Incident.Site = p.name
		}
		loads = append(loads, load)
	}
	slices.SortFunc(loads, func(a, b decision.Load) int { return strings.Compare(a.Site, b.Site) })
	return loads
}

// takeTurn returns a refusal, or nil once the request may go to the site.
func (v *Visit) takeTurn(ctx context.Context, d *Directive, intent *policy.Intent) *ruling {
	p := d.protector
	if intent.Protect == nil || v.gate.config.IsReplay || slices.Contains(v.protectors, p) {
		return nil
	}
	v.protectors = append(v.protectors, p)
	if since := p.Since(); !since.IsZero() && v.hasStanding() {
		v.client.Standing = v.standing(since)
	}
	turn, verdict := p.Arrive(v.gate.Now(), v.describeLoad(d, intent))
	if verdict == overload.Wait {
		verdict = v.awaitTurn(ctx, turn)
	}
	if verdict == overload.Go || d.Observe {
		v.turn = turn
	} else {
		turn.Done(v.gate.Now(), 0, false)
	}
	if verdict == overload.Go {
		return nil
	}

	// A random wait keeps those who were refused together from coming back together.
	r := v.slowDown(intent.Protect, 4*time.Second+rand.N(4*time.Second)) //nolint:gosec // it is no secret
	r.asksAgain = verdict == overload.NoTurn
	if verdict == overload.TurnAway {
		r.wait *= 8
	}
	if verdict == overload.TurnAway && v.in.isPage() && !v.client.MayBeVital() && v.gate.state.passKeys.Ready() {
		r = challengeBy(intent.Protect)
	}
	r.kind = turn.Kind()
	return r
}

func (v *Visit) awaitTurn(ctx context.Context, turn *overload.Turn) overload.Verdict {
	began := v.gate.Now()
	defer func() { v.waited += max(v.gate.Now().Sub(began), 1) }()
	select {
	case verdict := <-turn.Decided():
		return verdict
	case <-ctx.Done():
	case <-time.After(overload.LongestWait + time.Second): // a reload has taken protect away
	}
	return overload.NoTurn
}

func (v *Visit) describeLoad(d *Directive, intent *policy.Intent) overload.Request {
	r := overload.Request{
		Host:       netaddr.CanonicalHost(v.in.Host),
		URI:        v.in.URI,
		Sort:       overload.Other,
		IsPart:     v.isPart(),
		Rank:       v.rank(intent),
		Client:     v.clientID(),
		Network:    v.networkID(),
		IsObserved: d.Observe,
	}
	if v.in.isNavigation() {
		r.Sort = overload.Page
	} else if v.in.asksForAsset() {
		r.Sort = overload.Asset
	}
	r.Family, r.IsProven = v.family()
	if v.client.Verdict == verify.Verified {
		r.Client = maphash.String(hashSeed, r.Family)
	}
	return r
}

// networkID stands for the client's autonomous system, or where that is not known, for its /16 or /32.
func (v *Visit) networkID() uint64 {
	if asn := v.location.Place().ASN; asn != 0 {
		return maphash.Comparable(hashSeed, asn)
	}
	return maphash.Comparable(hashSeed, netaddr.Network(v.in.Addr, 16, 32))
}

func (v *Visit) rank(intent *policy.Intent) overload.Rank {
	client := &v.client
	switch {
	case intent.Rule != nil, v.isMember(): // a rule that has not refused has allowed
		return overload.Member
	case client.Standing == policy.Regular:
		return overload.Regular
	case client.VerifiedSearch():
		return overload.SearchCrawler
	case !v.history.RegularSince.IsZero(), v.isPart():
		return overload.Reader
	case client.Passed, client.Verdict == verify.Verified, client.Bot == nil && v.isAtCrawlersAddress():
		return overload.Known
	case client.Verdict == verify.Unverified && slices.Contains(servePeople, client.Bot.Purpose):
		return overload.Last
	}
	return overload.Stranger
}

// family names the client's software, and says whether the number of such names is bounded.
func (v *Visit) family() (name string, isProven bool) {
	const longest = 40
	bot := v.client.Bot
	switch {
	case bot != nil && v.client.Verdict == verify.Verified:
		return bot.ID, true
	case bot != nil && bot != bots.Unlisted:
		name = bot.ID
	case bot != nil:
		name = bots.OwnName(v.in.UserAgent)
	case v.in.namesBrowser():
		return "browsers", true
	default:
		name, _, _ = strings.Cut(v.in.UserAgent, "/")
	}
	return "clients that say " + strconv.Quote(name[:min(len(name), longest)]), false
}
