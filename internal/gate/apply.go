package gate

import (
	"context"
	"net/http"
	"strings"

	"github.com/botgate/botgate/internal/challenge"
	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/publish"
	"github.com/botgate/botgate/internal/siterobots"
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
	if response := v.redeemTicket(ctx, s); response != nil {
		return response, nil
	}
	if response := v.publishRobots(ctx, s, exchange); response != nil {
		return response, nil
	}
	r, err := v.decide(ctx, s, exchange)
	if err != nil {
		return nil, err
	}
	r.observed = s.Observe
	v.mergeRuling(r)
	switch {
	case r.stops() && r.action == decision.Challenge:
		return v.challengeResponse(&r, exchange), nil
	case r.stops():
		return r.response(exchange), nil
	case !r.entered:
		s.Enter()
	}
	return nil, nil
}

// decide takes the steps of one directive, in order.
func (v *Visit) decide(ctx context.Context, s *Site, exchange Exchange) (ruling, error) {
	if r := v.checkForm(); r.refuses() {
		return r, nil
	}

	rules := v.snapshot.sites[s.index].policy
	facts := v.facts(ctx, s, exchange)
	intent := rules.Decide(&facts)
	mayStop := intent.Status != 0 || intent.Challenge != nil && !v.pass.Valid()
	if mayStop && v.learnsOfRedirect(ctx, s, exchange, &facts) {
		intent = rules.Decide(&facts)
	}
	// Some matchers fail with a 4xx, which must not reach those whom we protect.
	if err := exchange.Err(); err != nil && !s.Observe && !intent.Exempt && !v.mayBeSearch() {
		return ruling{}, err
	}

	r := v.carryOut(s, &facts.Identity, intent)
	if r.action == decision.Throttle && !s.Observe {
		r = v.limitRefusal(s, facts, r)
	}
	if r.refuses() && r.rule != nil {
		r.acceptSignature = rules.SignatureAvoids(facts, r.rule)
	}
	return r, nil
}

// checkForm refuses a request that no rule can judge soundly.
func (v *Visit) checkForm() ruling {
	if v.identity.VerifiedSearch() {
		return ruling{}
	}
	if v.body.isWrong() {
		return wrongBodyRuling
	}
	if flaw := v.in.flaw(); flaw != "" {
		return ruling{action: decision.Deny, name: "bad-request", status: http.StatusBadRequest, message: flaw}
	}
	return ruling{}
}

func (v *Visit) facts(ctx context.Context, s *Site, exchange Exchange) policy.Facts {
	path, query, _ := strings.Cut(v.in.URI, "?")
	v.consultRobots(ctx, s, path, exchange)
	return policy.Facts{
		Identity:        v.identity,
		Method:          v.in.Method,
		Path:            path,
		Query:           query,
		Forwarded:       v.forwarded,
		RobotsGroup:     v.robots.Group,
		Robots:          v.robots.Result,
		Declined:        v.robots.Preference.Enforcement == publish.Always,
		DeclinedIfNamed: v.robots.Preference.Enforcement == publish.IfNamed,
		RobotsRedirect:  s.robots.IsRedirectTarget(v.in.Host, v.in.URI),
		ForPrograms:     s.challenges && challenge.NeedsMatcher(v.in.URI),
		Scope:           exchange,
	}
}

// carryOut turns what the policy wants into a ruling, and spends what that takes.
func (v *Visit) carryOut(s *Site, id *verify.Identity, intent policy.Intent) ruling {
	if intent.Exempt {
		return ruling{}
	}
	access := accessRuling(intent)
	if access.refuses() {
		return access
	}
	if challenged := v.challenge(s, id, intent.Challenge); challenged.refuses() {
		return challenged
	}
	paced := v.pace(s, id, intent.Pace)
	if paced.refuses() {
		return paced
	}
	access.entered = paced.entered
	return access
}
