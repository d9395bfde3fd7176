package gate

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/robots/publish"
	"github.com/botgate/botgate/policy"
)

// apply applies one directive to the visit. It returns the response to send, or
// nil if the request may go on. An error is a matcher's, and comes before
// anything is spent.
func (v *Visit) apply(ctx context.Context, d *Directive, exchange Exchange) (*Response, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.entered = false
	v.body.setEnforced(!d.Observe)
	if v.ticketURI != "" {
		if response := v.redeemTicket(ctx, d); response != nil {
			return response, nil
		}
	}
	if d.publishesAt(&v.in) {
		if response := v.publishRobots(ctx, d, exchange); response != nil {
			return response, nil
		}
	}

	r, err := v.decide(ctx, d, exchange)
	if err != nil {
		return nil, err
	}
	v.mergeRuling(r, d.Observe)
	stops := r.refuses() && !d.Observe
	if !stops {
		return nil, nil
	}
	if v.entered {
		d.inFlight.Leave()
	}
	v.settlePart(true)
	v.noteLostPart(r)
	if r.action == decision.Challenge {
		return v.challengeResponse(d, r, exchange), nil
	}
	return v.refusalResponse(d, r, exchange), nil
}

// decide takes the steps of one directive, in order.
func (v *Visit) decide(ctx context.Context, d *Directive, exchange Exchange) (*ruling, error) {
	if refusal := v.checkForm(d); refusal != nil {
		return refusal, nil
	}

	rules := v.snapshot.directives[d.index].policy
	facts := v.gatherFacts(ctx, d, exchange)
	intent := rules.Decide(&facts)
	mayStop := intent.Status != 0 || intent.Challenge != nil && !v.pass.Valid()
	if mayStop && v.learnsOfRedirect(ctx, d, exchange, &facts) {
		intent = rules.Decide(&facts)
	}
	// Some matchers fail with a 4xx, which must not reach those whom we protect.
	if err := exchange.Err(); err != nil && !d.Observe && !intent.Exempt && !v.client.MayBeSearch() {
		return nil, err
	}

	v.lastDirective = d.Number()
	v.isProtected = v.isProtected || intent.Protect != nil
	if v.gate.config.IsReplay {
		v.noteSelected(&intent)
	}

	r := v.carryOut(ctx, d, &facts.Client, &intent)
	if r != nil && r.action == decision.Challenge && r.rule != nil {
		d.challengedAt[r.rule.Index()].Store(v.in.Time.Unix())
	}
	if !r.refuses() || d.Observe {
		if refusal := v.takeTurn(ctx, d, &intent); !r.refuses() {
			r = cmp.Or(refusal, r)
		}
	}
	if r.refuses() {
		r = v.reviewRefusal(ctx, d, &facts, r)
	}
	return r, nil
}

// reviewRefusal lifts a refusal that has lasted too long, or notes that a signature could have avoided it.
func (v *Visit) reviewRefusal(ctx context.Context, d *Directive, facts *policy.Facts, r *ruling) *ruling {
	if r.action == decision.Throttle && !d.Observe {
		r = v.limitRefusal(ctx, d, facts, r)
	}
	if r.refuses() && r.rule != nil {
		r.acceptSignature = v.snapshot.directives[d.index].policy.SignatureAvoids(*facts, r.rule)
	}
	return r
}

// checkForm refuses a request that no rule can judge soundly, or returns nil.
func (v *Visit) checkForm(d *Directive) *ruling {
	if v.client.Bot == nil && !d.judgesPeople {
		return nil
	}
	flaw := v.in.flaw()
	switch {
	case flaw == "" && !v.body.isWrong(), v.client.VerifiedSearch():
		return nil
	case v.body.isWrong():
		return new(wrongBodyRuling)
	}
	return &ruling{action: decision.Deny, name: "bad-request", status: http.StatusBadRequest, message: flaw}
}

// gatherFacts returns what a directive's rules may ask about the visit.
func (v *Visit) gatherFacts(ctx context.Context, d *Directive, exchange Exchange) policy.Facts {
	path, query, _ := strings.Cut(v.in.URI, "?")
	v.consultRobots(ctx, d, path, exchange)
	return policy.Facts{
		Client: v.client,
		Method: v.in.Method,
		Path:   path,
		Query:  query,

		Scope:           exchange,
		RobotsGroup:     v.robots.Group,
		Robots:          v.robots.Result,
		Declined:        v.robots.Preference.Enforcement == publish.Always,
		DeclinedIfNamed: v.robots.Preference.Enforcement == publish.IfNamed,
		BrakeChallenges: v.brakeChallenges(),
		RobotsRedirect:  d.robots.IsRedirectTarget(v.in.Host, v.in.URI),
	}
}

// carryOut turns what the policy wants into a ruling, and spends what that takes.
func (v *Visit) carryOut(ctx context.Context, d *Directive, id *policy.Client, intent *policy.Intent) *ruling {
	if intent.Exempt {
		return nil
	}
	if intent.Status != 0 {
		return v.accessRefusal(intent)
	}
	if refusal := v.challengeToMend(d, id); refusal != nil {
		return refusal
	}
	draws, refusal := v.challenge(ctx, d, id, v.unpaid(d, slices.Concat(intent.Challenge, intent.Bounded)))
	if refusal != nil {
		return refusal
	}
	if refusal := v.pace(d, id, v.unpaid(d, intent.Pace), draws); refusal != nil {
		return refusal
	}
	if d.isShared {
		v.notePaid(d, intent)
	}
	if intent.Rule != nil {
		return &ruling{rule: intent.Rule, name: intent.Rule.String()}
	}
	return nil
}
