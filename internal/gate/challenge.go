package gate

import (
	"context"
	"net/http"
	"net/netip"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/webbotauth"
)

// allowanceBudget names the budget that "over" sets. It is stored.
const allowanceBudget = "over"

// maxLocation leaves room for the other headers in the 16 KiB that nginx is told
// to expect. It takes a larger answer for a dead gate's. nginx admits no URL of
// over 8 KiB, but escaping can make one three times as long.
const maxLocation = 14 << 10

// keepPassKeys gets the key that signs passes, and keeps it where other nodes find it.
func (g *Gate) keepPassKeys() {
	if g.config.KeyStorage == nil {
		g.state.passKeys.Generate()
		return
	}
	sources := challenge.Sources{Storage: g.config.KeyStorage, Log: g.log}
	if g.config.Shared != nil {
		sources.Share = g.sharePassKeys
	}
	go g.state.passKeys.Run(g.life, sources) // Stop does not wait for it, since storage may hang
}

func (g *Gate) sharePassKeys(ctx context.Context, add []string) ([]string, error) {
	const keepFor = 365 * 24 * time.Hour // a node offers its key again once the store has lost it
	var offered []store.PassKey
	for _, key := range add {
		offered = append(offered, store.PassKey{Secret: []byte(key), Until: g.Now().Add(keepFor)})
	}
	shared, err := g.config.Shared.ExchangeKeys(ctx, g.Now(), offered)
	var all []string
	for _, key := range shared {
		all = append(all, string(key.Secret))
	}
	return all, err
}

// hideTicket takes a challenge's ticket out of all that the site could be sent.
func hideTicket(r *http.Request) {
	for i, referer := range r.Header["Referer"] {
		r.Header["Referer"][i] = challenge.Strip(referer)
	}
	r.URL.RawQuery = challenge.StripQuery(r.URL.RawQuery)
	r.RequestURI = challenge.Strip(r.RequestURI)
}

func (v *Visit) challengeRequest() challenge.Request {
	in := &v.in
	return challenge.Request{
		Time:        in.Time,
		HTTPS:       in.HTTPS,
		Host:        in.Host,
		Method:      in.Method,
		URI:         in.URI,
		UserAgent:   in.UserAgent,
		Header:      in.Header,
		ForwardAuth: in.Relay == RelaysRefusals,
	}
}

// readPass looks for a pass, and sets a ticket aside, so that rules and logs see the URL without it.
func (v *Visit) readPass() {
	if challenge.HasTicket(v.in.URI) {
		v.ticketURI = v.in.URI
		v.in.URI = challenge.Strip(v.in.URI)
	}
	if v.client.Verdict != verify.Verified {
		request := v.challengeRequest()
		v.holdPass(v.gate.state.passKeys.Pass(&request))
	}
}

func (v *Visit) holdPass(pass challenge.Pass) {
	if pass.Valid() {
		v.pass = pass
		v.client.Passed = true
	}
}

// redeemTicket answers a client that has come back from the challenge page, or returns nil.
func (v *Visit) redeemTicket(ctx context.Context, d *Directive) *Response {
	if !d.challenges || d.Observe || v.client.Verdict == verify.Verified || v.client.MayBeSearch() {
		return nil
	}
	request := v.challengeRequest()
	request.URI = v.ticketURI
	v.ticketURI = ""
	redeemed := v.gate.state.passKeys.Redeem(&request, d.PassLifetime)
	if v.gate.state.holdPress(ctx, redeemed.Wait) {
		request.Time = request.Time.Add(redeemed.Wait)
		redeemed = v.gate.state.passKeys.Redeem(&request, d.PassLifetime)
	}
	if redeemed.Response != nil && len(redeemed.Response.Header.Get("Location")) > maxLocation {
		return nil
	}
	v.earned = redeemed.Earned
	v.holdPass(redeemed.Pass)
	return (*Response)(redeemed.Response)
}

// holdPress waits out a button that was pressed too soon, and reports whether it
// did. That spares the visitor a second press, which a browser without scripts
// needs if the URL has a fragment.
func (s *State) holdPress(ctx context.Context, wait time.Duration) bool {
	const mostHeld, longest = 1024, 5 * time.Second // longer only if another node's clock is ahead
	if wait == 0 || wait > longest || !s.heldPresses.Enter(mostHeld) {
		return false
	}
	defer s.heldPresses.Leave()
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}

// challenge lets a request by on its pass, or else on the allowance, and
// challenges it if neither has room. It returns nil for a request that may go on.
func (v *Visit) challenge(d *Directive, id *policy.Client, rules []*policy.Rule) *ruling {
	if len(rules) == 0 || !v.gate.state.passKeys.Ready() {
		return nil
	}
	if v.pass.Valid() && v.spendPass(d, rules) {
		return nil
	}
	if id.Bot == nil && v.isAtCrawlersAddress() {
		return nil // search engines check pages under a browser's name
	}
	rule := v.spendAllowance(d, rules)
	if rule == nil {
		return nil
	}
	return &ruling{action: decision.Challenge, rule: rule, name: rule.String(), status: rule.Status}
}

// spendPass reports whether the pass has room under every rule. A navigation
// may use only the first half, so that the page's other requests never run dry.
func (v *Visit) spendPass(d *Directive, rules []*policy.Rule) bool {
	isNavigation := challenge.IsNavigation(v.in.Header)
	charges := make([]store.Charge, 0, 2)
	for _, rule := range rules {
		full, interval := rule.PassBudget()
		burst := max(v.pass.Budget(full), 1)
		rate := store.Rate{Interval: interval * time.Duration(full) / time.Duration(burst), Burst: burst}
		if isNavigation {
			rate.Reserve = burst / 2
		}
		budget := store.Budget{Rule: d.ruleIDs[rule.Index()], Addr: netip.AddrFrom16(v.pass.ID)}
		charges = append(charges, store.Charge{Budget: budget, Rate: rate})
	}
	wait, _ := v.gate.memory.Spend(v.in.Time, charges) // each node has its own
	return wait == 0
}

// spendAllowance returns the rule that has no allowance left, or nil.
func (v *Visit) spendAllowance(d *Directive, rules []*policy.Rule) *policy.Rule {
	charges := make([]store.Charge, 0, 2)
	for _, rule := range rules {
		if rule.Over == "" {
			return rule
		}
		charges = append(charges, store.Charge{
			Budget: store.Budget{Rule: d.ruleIDs[rule.Index()], Name: allowanceBudget},
			Rate:   store.Rate{Interval: rule.Interval(), Burst: rule.Burst},
		})
	}
	if wait, index := v.gate.store.Spend(v.in.Time, charges); wait > 0 {
		return rules[index]
	}
	return nil
}

// isAtCrawlersAddress reports whether the client's address is on a search crawler's own list.
func (v *Visit) isAtCrawlersAddress() bool {
	list, _ := v.snapshot.verifier.ListOf(v.in.Addr)
	return v.snapshot.searchLists[list] && !v.in.EarlyData
}

// challengeResponse makes the page for a ruling that challenges.
func (v *Visit) challengeResponse(r *ruling, exchange Exchange) *Response {
	text := r.rule.Body
	if text != "" {
		text = exchange.Expand(text)
	}
	request := v.challengeRequest()
	response := (*Response)(v.gate.state.passKeys.Challenge(&request, r.status, text))
	if r.acceptSignature {
		response.Header.Set("Accept-Signature", webbotauth.AcceptSignature)
	}
	return response
}
