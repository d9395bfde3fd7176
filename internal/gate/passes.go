package gate

import (
	"context"
	"encoding/binary"
	"errors"
	"net/http"
	"net/netip"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/gate/page"
	"github.com/botgate/botgate/internal/gate/standing"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/policy"
)

// This file gives and reads passes, and keeps the key that signs them.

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

// RevokePasses ends every pass and membership, and says where that has not reached.
func (g *Gate) RevokePasses() (warnings []string, err error) {
	if !g.usesPasses() {
		return nil, errors.New("no site challenges or protects, so there are no passes")
	}
	g.state.passKeys.Revoke()
	g.followRevocation()
	g.log.Warn("every pass and membership has been revoked")
	if status := g.storeStatus(); status != nil && !status.Up {
		warnings = append(warnings, "the store is unavailable, so nodes that share only that learn of this when it is back")
	}
	return warnings, nil
}

// followRevocation ends the passes and memberships that go by address, once the keys have been revoked.
func (g *Gate) followRevocation() {
	revocation := g.state.passKeys.Revocation()
	if g.usesPasses() && g.state.seenRevocation.Swap(revocation) != revocation {
		g.state.standings().Revoke()
	}
}

func (v *Visit) challengeRequest() *challenge.Request {
	in := &v.in
	return &challenge.Request{
		Time:        in.Time,
		HTTPS:       in.HTTPS,
		Addr:        in.Addr,
		Host:        in.Host,
		Method:      in.Method,
		URI:         in.URI,
		UserAgent:   in.UserAgent,
		Header:      in.Header,
		ForwardAuth: in.Relay == RelaysRefusals,
	}
}

// setTicketAside lets rules and logs see the URL without its ticket.
func (v *Visit) setTicketAside() {
	if challenge.HasTicket(v.in.URI) {
		v.ticketURI = v.in.URI
		v.in.URI = challenge.Strip(v.in.URI)
	}
}

// hideTicket takes a ticket out of all that the site could be sent.
func hideTicket(r *http.Request) {
	for i, referer := range r.Header["Referer"] {
		r.Header["Referer"][i] = challenge.Strip(referer)
	}
	r.URL.RawQuery = challenge.StripQuery(r.URL.RawQuery)
	r.RequestURI = challenge.Strip(r.RequestURI)
}

// redeemTicket answers a client that has come back from the challenge page, or returns nil.
func (v *Visit) redeemTicket(ctx context.Context, d *Directive) *Response {
	mayHaveChallenged := d.site.challenger != nil || v.gate.brakeUsesPasses.Load()
	if !mayHaveChallenged || d.Observe || !v.hasStanding() || v.client.MayBeSearch() || !v.gate.state.passKeys.Ready() {
		return nil
	}
	request := v.challengeRequest()
	request.URI = v.ticketURI
	v.ticketURI = ""
	redeemed := v.gate.state.passKeys.Redeem(request, d.site.passLifetime(d))

	// Waiting out a button that was pressed too soon saves the visitor a second press.
	const longestPress = 5 * time.Second // it is longer only if another node's clock is ahead
	if redeemed.Wait > 0 && redeemed.Wait <= longestPress && v.hold(ctx, redeemed.Wait, nil) {
		request.Time = request.Time.Add(redeemed.Wait)
		redeemed = v.gate.state.passKeys.Redeem(request, d.site.passLifetime(d))
	}
	switch {
	case redeemed.Wait > 0:
		v.mergeRuling(&ruling{action: decision.Throttle, name: "early-press", status: http.StatusTooManyRequests, wait: redeemed.Wait}, false)
		return (*Response)(challenge.Wait(request, d.Theme, page.Content{Reference: v.ref}, redeemed.Wait))
	case redeemed.Return == nil:
		return nil
	case redeemed.Response == nil || len(redeemed.Response.Header.Get("Location")) > maxLocation:
		if challenge.MayFollowTicket(request) {
			v.restore(redeemed.Return)
		}
		return nil
	}
	v.gate.state.returns.expect(request.Time, v.name.ID(), redeemed.Return)
	if pass := redeemed.Pass; pass.Valid() {
		v.earned = pass.Method
		kept := standing.Pass{ID: pass.ID, Method: uint8(pass.Method), IsAway: pass.IsAway}
		v.gate.state.standings().Passed(request.Time, v.name, kept, request.Time.Add(min(standing.PassedFor, d.site.passLifetime(d))))
	}
	return (*Response)(redeemed.Response)
}

// hold keeps a request for some time, or until event is closed. It returns false
// if the client has gone, or if too many requests are being held.
func (v *Visit) hold(ctx context.Context, wait time.Duration, event <-chan struct{}) bool {
	const mostHeld = 4096
	held := &v.gate.state.held
	if !held.Enter(mostHeld) {
		return false
	}
	defer held.Leave()
	select {
	case <-time.After(wait):
	case <-event:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// spendPass reports whether the pass has room under every rule. Each node keeps its own count.
func (v *Visit) spendPass(d *Directive, rules []*policy.Rule) bool {
	const buttonShare, awayShare = 4, 20 // the button is easier for a script, and a pass that travels may be shared
	share := 1
	if v.pass.Method == challenge.Button {
		share = buttonShare
	}
	var charges []store.Charge
	for _, rule := range rules {
		ruleID := d.ruleIDs[rule.Index()]
		charges = append(charges, store.Charge{Budget: budgetOf(ruleID, uint64(v.pass.ID)), Rate: passRate(rule, share)})
		if v.pass.IsAway {
			charges = append(charges, store.Charge{Budget: budgetOf(^ruleID, uint64(v.pass.ID)), Rate: passRate(rule, share*awayShare)})
		}
	}
	wait, _ := v.gate.memory.Spend(v.in.Time, charges)
	return wait == 0
}

// passRate is one share of a rule's budget for a pass.
func passRate(rule *policy.Rule, shares int) store.Rate {
	full, interval := rule.PassBudget()
	burst := max(full/shares, 1)
	return store.Rate{Interval: interval * time.Duration(full) / time.Duration(burst), Burst: burst}
}

// budgetOf names a budget that goes by a number. Clients can add those, so it is kept among the addresses.
func budgetOf(rule, id uint64) store.Budget {
	var addr [16]byte
	binary.BigEndian.PutUint64(addr[8:], id)
	return store.Budget{Rule: rule, Addr: netip.AddrFrom16(addr)}
}
