package gate

import (
	"context"
	"math"
	"net/http"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/gate/page"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/policy"
)

// This file decides who is challenged. What cannot meet a challenge draws on an
// allowance of its own in place of one, so that nothing is unbounded.

// allowance is a budget that all clients of one sort share under a challenge rule.
// It allows some multiple of the rule's "over" each second, and no less than least.
type allowance struct {
	// name is stored.
	name         string
	times, least float64
}

var (
	forParts    = allowance{name: "parts", times: 10, least: 10}
	forPressed  = allowance{name: "pressed", times: 1, least: 5}
	forPrograms = allowance{name: "programs", times: 1, least: 5}
	forDoubted  = allowance{name: "doubted", times: 1, least: 5}
	forMethods  = allowance{name: "methods", times: 1, least: 5}
)

// charge lets some seconds' worth be spent at once.
func (a allowance) charge(d *Directive, rule *policy.Rule, seconds float64) store.Charge {
	perSecond := a.least
	if rule.Over != "" {
		perSecond = max(perSecond, a.times/rule.Interval().Seconds())
	}
	return store.Charge{
		Budget: store.Budget{Rule: d.ruleIDs[rule.Index()], Name: a.name},
		Rate:   store.Rate{Interval: max(time.Duration(float64(time.Second)/perSecond), time.Microsecond), Burst: int(math.Round(perSecond * seconds))},
	}
}

// draw is a charge that a request must pay, and the rule that refuses it if it cannot.
type draw struct {
	store.Charge
	rule *policy.Rule
	// challenges means that the refusal is a challenge, and not a plain 429.
	challenges bool
}

// challenge returns a refusal, or else the allowances that the request must draw on.
// Those are spent with the budgets of the pace rules: all of them, or none.
func (v *Visit) challenge(ctx context.Context, d *Directive, client *policy.Client, rules []*policy.Rule) ([]draw, *ruling) {
	in := &v.in
	switch {
	case len(rules) == 0 || !v.gate.state.passKeys.Ready():
		return nil, nil
	case client.Bot == nil && v.isAtCrawlersAddress(): // search engines check pages under a browser's name
		return nil, nil
	case client.IsVitalInDoubt():
		return forDoubted.drawEach(d, rules), nil
	case !in.isRead() && in.hasBody() && !in.namesBrowser(): // an API's client, a webhook or git
		return nil, nil
	case v.isPart():
		return nil, v.admitPart(ctx, d, rules)
	case v.isMember() && v.spendMembership(d, rules):
		return nil, nil
	case !in.isRead():
		return forMethods.drawEach(d, rules), nil
	case v.pass.Valid() && v.spendPass(d, rules):
		if v.pass.Method == challenge.Button {
			return forPressed.drawEach(d, rules), nil
		}
		return nil, nil
	}

	var draws []draw
	for _, rule := range rules {
		switch {
		case rule.Matcher == "" && challenge.IsForPrograms(in.URI):
			// A person may want such a URL too, and can then get past the swarm.
			draws = append(draws, draw{Charge: forPrograms.charge(d, rule, 1), rule: rule, challenges: in.isNavigation() && in.namesBrowser()})
		case rule.Over == "", in.isPage() && v.partsAreScarce(d, rule):
			return nil, challengeBy(rule)
		default:
			over := store.Budget{Rule: d.ruleIDs[rule.Index()], Name: "over"}
			rate := store.Rate{Interval: rule.Interval(), Burst: rule.Burst}
			draws = append(draws, draw{Charge: store.Charge{Budget: over, Rate: rate}, rule: rule, challenges: true})
		}
	}
	return draws, nil
}

func (a allowance) drawEach(d *Directive, rules []*policy.Rule) (draws []draw) {
	for _, rule := range rules {
		draws = append(draws, draw{Charge: a.charge(d, rule, 1), rule: rule})
	}
	return draws
}

func challengeBy(rule *policy.Rule) *ruling {
	return &ruling{action: decision.Challenge, rule: rule, name: rule.String(), status: rule.Status}
}

// refusalOf is the answer to a request that could not pay a draw.
func (v *Visit) refusalOf(unpaid draw, wait time.Duration) *ruling {
	if unpaid.challenges {
		return challengeBy(unpaid.rule)
	}
	r := v.slowDown(unpaid.rule, wait)
	if unpaid.rule.Action == policy.Challenge {
		r.status = http.StatusTooManyRequests
	}
	return r
}

// isAtCrawlersAddress reports whether the client's address is on a search crawler's own list.
func (v *Visit) isAtCrawlersAddress() bool {
	list, _ := v.snapshot.verifier.ListOf(v.in.Addr)
	return v.snapshot.searchLists[list] && !v.in.EarlyData
}

// challengeResponse makes the page for a ruling that challenges.
func (v *Visit) challengeResponse(d *Directive, r *ruling, exchange Exchange) *Response {
	content := page.Content{Reference: v.ref}
	if r.rule != nil && r.rule.Body != "" {
		content.Text = exchange.Expand(r.rule.Body)
	}
	response := (*Response)(v.gate.state.passKeys.Challenge(v.challengeRequest(), r.status, d.Theme, content))
	r.addHeaders(response.Header)
	return response
}
