package gate

import (
	"context"
	"net/http"
	"strings"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/robots/publish"
	"github.com/botgate/botgate/internal/robots/siterobots"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
)

// Exchange is what Apply needs from the server that holds the request.
type Exchange interface {
	// Scope runs the rules' request matchers. One that fails does not match.
	policy.Scope
	// Err returns the first such failure.
	Err() error
	// Expand fills in the placeholders of a rule's body.
	Expand(text string) string
	siterobots.Origin
}

// Apply applies one directive to the visit. It returns the response to send, or
// nil if the request may go on. An error is a matcher's, and comes before
// anything is spent.
func (v *Visit) Apply(ctx context.Context, s *Site, exchange Exchange) (*Response, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.body.setEnforced(!s.Observe)
	if v.ticketURI != "" {
		if response := v.redeemTicket(ctx, s); response != nil {
			return response, nil
		}
	}
	if s.publishesAt(&v.in) {
		if response := v.publishRobots(ctx, s, exchange); response != nil {
			return response, nil
		}
	}
	v.entered = false
	r, err := v.decide(ctx, s, exchange)
	if err != nil {
		return nil, err
	}
	v.mergeRuling(r, s.Observe)
	stops := r.refuses() && !s.Observe
	switch {
	case stops && r.action == decision.Challenge:
		return v.challengeResponse(r, exchange), nil
	case stops:
		return r.response(exchange), nil
	case !v.entered:
		s.Enter()
	}
	return nil, nil
}

// decide takes the steps of one directive, in order.
func (v *Visit) decide(ctx context.Context, s *Site, exchange Exchange) (*ruling, error) {
	if refusal := v.checkForm(); refusal != nil {
		return refusal, nil
	}

	rules := v.snapshot.sites[s.index].policy
	var facts policy.Facts
	v.gatherFacts(ctx, s, exchange, &facts)
	intent := rules.Decide(&facts)
	mayStop := intent.Status != 0 || intent.Challenge != nil && !v.pass.Valid()
	if mayStop && v.learnsOfRedirect(ctx, s, exchange, &facts) {
		intent = rules.Decide(&facts)
	}
	// Some matchers fail with a 4xx, which must not reach those whom we protect.
	if err := exchange.Err(); err != nil && !s.Observe && !intent.Exempt && !v.identity.MayBeSearch() {
		return nil, err
	}

	r := v.carryOut(s, &facts.Identity, &intent)
	if r.refuses() {
		r = v.reviewRefusal(s, &facts, r)
	}
	return r, nil
}

// reviewRefusal lifts a refusal that has lasted too long, or notes that a signature could have avoided it.
func (v *Visit) reviewRefusal(s *Site, facts *policy.Facts, r *ruling) *ruling {
	if r.action == decision.Throttle && !s.Observe {
		r = v.limitRefusal(s, facts, r)
	}
	if r.refuses() && r.rule != nil {
		r.acceptSignature = v.snapshot.sites[s.index].policy.SignatureAvoids(*facts, r.rule)
	}
	return r
}

// checkForm refuses a request that no rule can judge soundly, or returns nil.
func (v *Visit) checkForm() *ruling {
	flaw := v.in.flaw()
	switch {
	case flaw == "" && !v.body.isWrong(), v.identity.VerifiedSearch():
		return nil
	case v.body.isWrong():
		return new(wrongBodyRuling)
	}
	return &ruling{action: decision.Deny, name: "bad-request", status: http.StatusBadRequest, message: flaw}
}

// gatherFacts fills in what a directive's rules may ask about the visit.
func (v *Visit) gatherFacts(ctx context.Context, s *Site, exchange Exchange, f *policy.Facts) {
	f.Path, f.Query, _ = strings.Cut(v.in.URI, "?")
	f.Method = v.in.Method
	f.Identity = v.identity

	f.ForPrograms = s.challenges && challenge.NeedsMatcher(v.in.URI)
	f.Scope = exchange

	v.consultRobots(ctx, s, f.Path, exchange)
	f.RobotsGroup = v.robots.Group
	f.Robots = v.robots.Result
	f.Declined = v.robots.Preference.Enforcement == publish.Always
	f.DeclinedIfNamed = v.robots.Preference.Enforcement == publish.IfNamed
	f.RobotsRedirect = s.robots.IsRedirectTarget(v.in.Host, v.in.URI)
}

// carryOut turns what the policy wants into a ruling, and spends what that takes.
func (v *Visit) carryOut(s *Site, id *verify.Identity, intent *policy.Intent) *ruling {
	if intent.Exempt {
		return nil
	}
	if intent.Status != 0 {
		return v.accessRefusal(intent)
	}
	if intent.Challenge != nil {
		if refusal := v.challenge(s, id, v.unpaid(s, intent.Challenge)); refusal != nil {
			return refusal
		}
	}
	if refusal := v.pace(s, id, v.unpaid(s, intent.Pace)); refusal != nil {
		return refusal
	}
	if s.isShared {
		v.notePaid(s, intent)
	}
	if intent.Rule != nil {
		return &ruling{rule: intent.Rule, name: intent.Rule.String()}
	}
	return nil
}
