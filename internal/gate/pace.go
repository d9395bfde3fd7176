package gate

import (
	"cmp"
	"net/http"
	"net/netip"
	"time"

	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/internal/throttle"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
)

// slowdown is a request to come back later. The zero value is none.
type slowdown struct {
	rule *policy.Rule // nil for a brake
	wait time.Duration
}

// pace asks the brakes, the load and then the budgets, so that a request which
// is refused for any reason spends nothing. entered means that it is now counted in flight.
func (s *Site) pace(v *Visit, rules []*policy.Rule) (slowed slowdown, entered bool) {
	wait := s.gate.brakeWait(v)
	v.paced = v.paced || wait > 0 || len(rules) > 0
	if wait > 0 {
		return slowdown{wait: wait}, false
	}

	var strictest *policy.Rule
	for _, rule := range rules {
		if rule.Latency > 0 && s.latency[rule].High(v.Time) {
			return slowdown{rule, throttle.Window}, false
		}
		if rule.Concurrency > 0 && (strictest == nil || rule.Concurrency < strictest.Concurrency) {
			strictest = rule
		}
	}
	if strictest != nil && !s.inFlight.Enter(strictest.Concurrency) {
		return slowdown{strictest, throttle.Window}, false
	}
	return s.spend(v, rules), strictest != nil
}

func (s *Site) spend(v *Visit, rules []*policy.Rule) slowdown {
	charges := v.charges[:0]
	charged := make([]*policy.Rule, 0, 4)
	for _, rule := range rules {
		rate := throttle.Rate{Interval: rule.Interval(), Burst: rule.Burst}
		if rule.Action == policy.CrawlDelay && v.Robots.Group != nil {
			rate.Interval = v.Robots.Group.Delay
		}
		if rate.Interval > 0 {
			charges = append(charges, store.Charge{Budget: budgetOf(v, rule.Per, s.ruleIDs[rule.Index()]), Rate: rate})
			charged = append(charged, rule)
		}
	}
	if len(charges) == 0 {
		return slowdown{}
	}
	wait, index := s.gate.store.Spend(v.Time, charges)
	return slowdown{charged[index], wait}
}

// budgetOf goes by name only with proof: otherwise anyone could spend Googlebot's budget.
func budgetOf(v *Visit, per policy.Per, rule uint64) store.Budget {
	bot := v.Identity.Bot
	switch {
	case per == policy.PerSite:
		return store.Budget{Rule: rule, Name: "site"}
	case v.Identity.Verdict != verify.Verified:
		addr := v.Addr
		if addr.Is6() { // one subscriber has a whole /64
			addr = netip.PrefixFrom(addr, 64).Masked().Addr()
		}
		return store.Budget{Rule: rule, Addr: addr}
	case per == policy.PerOperator:
		return store.Budget{Rule: rule, Name: cmp.Or(bot.Operator, bot.ID)}
	}
	return store.Budget{Rule: rule, Name: bot.ID}
}

// limitRefusal turns every slowdown into a decision, and so is where no page is
// kept from a search crawler for longer than MaxRefusal.
func (s *Site) limitRefusal(v *Visit, slowed slowdown) Decision {
	if v.Identity.VerifiedSearch() {
		since, recorded := s.gate.store.Refused(v.Time, v.page())
		if !recorded {
			s.gate.warnUnrecorded.Do(func() {
				s.gate.log.Warn("too many URLs are being kept from search crawlers to keep track of, so further ones pass; raise their budgets")
			})
		}
		if !recorded || v.Time.Sub(since) >= s.MaxRefusal {
			return Decision{Rule: "max_refusal"}
		}
	}
	d := Decision{
		Action: Throttle, Rule: "brake", Status: http.StatusServiceUnavailable, RetryAfter: wholeSeconds(slowed.wait),
		Message: "Please slow down, and try again later.",
	}
	if slowed.rule != nil {
		d.Rule, d.Status = slowed.rule.String(), slowed.rule.Status
	}
	return d
}

// Sheds reports whether the site's load is measured.
func (s *Site) Sheds() bool { return s.inFlight != nil }

// Enter counts a request that needed no deciding as in flight.
func (s *Site) Enter() {
	if s.Sheds() {
		s.inFlight.Enter(0)
	}
}

// Leave ends a request's time in flight, when its response begins.
// A stream's delay says nothing about load, so it is not timed.
func (s *Site) Leave(began time.Time, isStream bool) {
	s.inFlight.Leave()
	if isStream || len(s.latency) == 0 {
		return
	}
	now := s.gate.Now()
	for _, latency := range s.latency {
		latency.Record(now, now.Sub(began))
	}
}
