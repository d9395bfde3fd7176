package gate

import (
	"cmp"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/overload"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// The names of the budgets that "per site" has. They are stored.
const (
	siteBudget = "site"
	// Verified search crawlers have one of their own, so that nobody else can use up their share.
	siteSearchBudget = "site:search"
)

// slowDown asks a client to come back later. rule is nil for a brake.
func (v *Visit) slowDown(rule *policy.Rule, wait time.Duration) *ruling {
	r := &ruling{
		action:  decision.Throttle,
		name:    policy.BrakeName,
		status:  v.busyStatus(),
		wait:    wait,
		message: "Please slow down, and try again later.",
	}
	if rule != nil {
		r.rule = rule
		r.name = rule.String()
	}
	if rule != nil && !rule.IsBusyByDefault() {
		r.status = rule.Status
	}
	return r
}

// pace asks the brakes, the load and then the budgets, so that a request which
// is refused for any reason spends nothing. It returns nil for one that may go on.
func (v *Visit) pace(d *Directive, id *policy.Client, rules []*policy.Rule, draws []draw) *ruling {
	if wait := v.gate.brakeWait(id, &v.in); wait > 0 {
		v.slowable = true
		return v.slowDown(nil, wait)
	}
	if len(rules)+len(draws) == 0 {
		return nil
	}
	v.slowable = true

	if refusal := v.shed(d, rules); refusal != nil {
		return refusal
	}
	return v.spend(d, id, rules, draws)
}

// shed refuses the request if the site is too busy. Where there is a limit on
// concurrency, checking it also takes one of its places.
func (v *Visit) shed(d *Directive, rules []*policy.Rule) *ruling {
	if !d.sheds() {
		return nil
	}
	var strictest *policy.Rule
	for _, rule := range rules {
		if rule.Latency > 0 && d.latency[rule.Index()].High(v.in.Time) {
			return v.slowDown(rule, overload.Window)
		}
		if rule.Concurrency > 0 && (strictest == nil || rule.Concurrency < strictest.Concurrency) {
			strictest = rule
		}
	}
	if strictest == nil || v.entered {
		return nil
	}
	v.entered = d.inFlight.Enter(strictest.Concurrency)
	if !v.entered {
		return v.slowDown(strictest, overload.Window)
	}
	return nil
}

// spend takes the request from every budget that it is charged to and returns nil,
// or takes it from none and returns the refusal.
func (v *Visit) spend(d *Directive, id *policy.Client, rules []*policy.Rule, draws []draw) *ruling {
	for _, rule := range rules {
		rate := store.Rate{Interval: rule.Interval(), Burst: rule.Burst}
		if rule.Action == policy.CrawlDelay && v.robots.Group != nil {
			rate.Interval = v.robots.Group.Delay
		}
		if rate.Interval > 0 {
			draws = append(draws, draw{Charge: store.Charge{Budget: v.budget(d, id, rule), Rate: rate}, rule: rule})
		}
	}
	var charges []store.Charge
	for _, draw := range draws {
		charges = append(charges, draw.Charge)
	}
	if len(charges) == 0 {
		return nil
	}
	wait, index := v.gate.store.Spend(v.in.Time, charges)
	if wait > 0 {
		return v.refusalOf(draws[index], wait)
	}

	// What search crawlers take of a site's budget is no longer there for the others.
	for i := range charges {
		if charges[i].Name == siteSearchBudget {
			charges[i].Name = siteBudget
			v.gate.store.Spend(v.in.Time, charges[i:i+1])
		}
	}
	return nil
}

// budget goes by name only with proof. Otherwise anyone could spend Googlebot's budget.
func (v *Visit) budget(d *Directive, id *policy.Client, rule *policy.Rule) store.Budget {
	ruleID := d.ruleIDs[rule.Index()]
	if rule.EachHost {
		ruleID ^= xxhash.Sum64String(netaddr.CanonicalHost(v.in.Host))
	}
	isVerified := id.Verdict == verify.Verified
	isSearch := isVerified && id.Bot.Purpose == bots.Search
	switch {
	case rule.Per == policy.PerNetwork && isSearch: // its neighbours in a cloud must not use up its share
		return store.Budget{Rule: ^ruleID, Addr: netaddr.Network(v.in.Addr, 24, 48)}
	case rule.Per == policy.PerNetwork:
		return store.Budget{Rule: ruleID, Addr: netaddr.Network(v.in.Addr, 24, 48)}
	case rule.Per == policy.PerSite && isSearch:
		return store.Budget{Rule: ruleID, Name: siteSearchBudget}
	case rule.Per == policy.PerSite:
		return store.Budget{Rule: ruleID, Name: siteBudget}
	case !isVerified:
		return store.Budget{Rule: ruleID, Addr: netaddr.Network(v.in.Addr, 32, 64)} // one subscriber has a whole /64
	case rule.Per == policy.PerOperator:
		return store.Budget{Rule: ruleID, Name: cmp.Or(id.Bot.Operator, id.Bot.ID)}
	}
	return store.Budget{Rule: ruleID, Name: id.Bot.ID}
}
