package gate

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/policy"
)

// This file lets in the parts of a page that was served: its styles, images,
// scripts, fetches and downloads.
//
// Anyone who was served a page can call any request a part. So each is charged to
// the allowance for parts, and refunded if the site answers with an asset. When that
// allowance is empty, a request for an asset may overdraw it, on the client's
// credit. An honest client gets its credit back with each answer, and so loads any
// number of images, a few at a time. Any other client soon has none.

const (
	// overdraft is how many seconds' worth of the allowance credit may reach into.
	overdraft = 12
	// longestDelay is how long a part without credit waits for the allowance.
	longestDelay = 3 * time.Second
	// longestCreditWait is how long a part waits for the client's earlier ones to be answered.
	longestCreditWait = 30 * time.Second
)

// partsOfOneClient bounds even assets, and clients with a pass. Many tabs of galleries stay below it.
var partsOfOneClient = store.Rate{Interval: time.Second / 20, Burst: 2000}

// unsolvedOfOneClient keeps one client from using up what all share. Assets are refunded to it too.
var unsolvedOfOneClient = store.Rate{Interval: time.Second / 2, Burst: 120}

// partDebt is what a part has drawn, until its answer shows whether that was owed.
type partDebt struct {
	charges  []store.Charge
	onCredit bool
}

// isPart reports whether the request may belong to a page that its client was served.
func (v *Visit) isPart() bool {
	switch {
	case v.in.isPage() || !v.hasStanding():
		return false
	case v.history.IsVisitor || v.pass.Valid() || v.isMember():
		return true
	}
	return v.history.NearVisitor && v.in.isRead() && !challenge.IsForPrograms(v.in.URI)
}

// admitPart returns nil for a part that may go on.
func (v *Visit) admitPart(ctx context.Context, d *Directive, rules []*policy.Rule) *ruling {
	method := v.pass.Method
	if near := v.history.NearPass; !v.history.IsVisitor && !v.pass.Valid() {
		method = challenge.Method(near.Method) // a player has its browser's pass
	}

	own := store.Charge{Budget: budgetOf(d.ruleIDs[rules[0].Index()]+1, v.clientID()), Rate: partsOfOneClient}
	wait, _ := v.gate.memory.Spend(v.in.Time, []store.Charge{own})

	isFree := method == challenge.Work || v.isMember() || !v.seesAnswer() && v.in.asksForAsset()
	if wait == 0 && !isFree {
		wait = v.drawPart(ctx, d, rules)
	}
	if wait == 0 {
		return nil
	}
	return v.refusalOf(draw{rule: rules[0]}, wait)
}

// drawPart charges a part to the allowances, on this node. If it cannot, it returns how long the client should wait.
func (v *Visit) drawPart(ctx context.Context, d *Directive, rules []*policy.Rule) time.Duration {
	spend := func(seconds float64) time.Duration {
		var charges []store.Charge
		if !v.debt.onCredit {
			own := budgetOf(d.ruleIDs[rules[0].Index()]+2, v.name.Reader(v.history).ID())
			charges = append(charges, store.Charge{Budget: own, Rate: unsolvedOfOneClient})
		}
		for _, rule := range rules {
			charges = append(charges, forParts.charge(d, rule, seconds))
		}
		wait, _ := v.gate.memory.Spend(v.gate.Now(), charges)
		if wait == 0 {
			v.debt.charges = append(v.debt.charges, charges...)
		}
		return wait
	}
	wait := spend(1)
	if wait == 0 {
		return 0
	}
	deservesCredit := v.in.asksForAsset() || !v.in.isRead() // a form that is refused is lost
	if deservesCredit && v.borrow(ctx, d) {
		if spend(overdraft) == 0 {
			return 0
		}
		v.repay(true)
	}
	wait = spend(1)
	if wait > 0 && spend(1+longestDelay.Seconds()) == 0 && (!v.mayHold(d) || v.hold(ctx, min(wait, longestDelay), nil)) {
		return 0
	}
	return wait
}

// partsAreScarce reports whether a page that was let in now could lose its parts.
func (v *Visit) partsAreScarce(d *Directive, rule *policy.Rule) bool {
	charges := []store.Charge{forParts.charge(d, rule, longestDelay.Seconds())}
	wait, _ := v.gate.memory.Spend(v.in.Time, charges)
	if wait == 0 {
		v.gate.memory.Refund(charges)
	}
	return wait > 0
}

// borrow waits for the client's credit, and reports whether it got some.
func (v *Visit) borrow(ctx context.Context, d *Directive) bool {
	if !v.mayHold(d) {
		return true
	}
	state, reader := v.gate.state, v.name.Reader(v.history)
	deadline := v.gate.Now().Add(longestCreditWait)
	for !v.debt.onCredit {
		repaid := state.repayments.next(reader.ID())
		isLent, mayWait := state.standings().Borrow(v.gate.Now(), reader)
		v.debt.onCredit = isLent
		left := deadline.Sub(v.gate.Now())
		if !isLent && (!mayWait || left <= 0 || !v.hold(ctx, left, repaid)) {
			return false
		}
	}
	return true
}

func (v *Visit) repay(wasCheap bool) {
	if !v.debt.onCredit {
		return
	}
	v.debt.onCredit = false
	reader := v.name.Reader(v.history)
	v.gate.state.standings().Repay(v.gate.Now(), reader, wasCheap)
	v.gate.state.repayments.announce(reader.ID())
}

// settlePart is called once it is known what a request has cost the site.
func (v *Visit) settlePart(wasCheap bool) {
	if wasCheap {
		v.gate.memory.Refund(v.debt.charges)
	}
	v.debt.charges = nil
	v.repay(wasCheap)
}

// noteLostPart sees to it that a reload mends a page which has lost a part.
// The page may have come from a cache or another node, so a stranger's request counts too.
func (v *Visit) noteLostPart(r *ruling) {
	isOurs := r.rule != nil && r.rule.Action == policy.Challenge
	looksLikePart := v.in.namesBrowser() && (v.in.Header["Sec-Fetch-Dest"] != nil || v.in.Header["Referer"] != nil)
	if isOurs && v.hasStanding() && !v.in.isPage() && (v.isPart() || looksLikePart) {
		v.gate.state.standings().LosePart(v.in.Time, v.name.Reader(v.history))
	}
}

// challengeToMend returns a challenge for the first page request after a lost part, or nil.
func (v *Visit) challengeToMend(d *Directive, client *policy.Client) *ruling {
	isCrawler := client.MayBeVital()
	if !v.history.LostPart || !v.in.isPage() || d.Observe || isCrawler || v.isMember() || !v.gate.state.passKeys.Ready() {
		return nil
	}
	v.gate.state.standings().Challenged(v.in.Time, v.name)
	return &ruling{action: decision.Challenge, name: "lost-part", status: http.StatusTooManyRequests}
}

// signals wakes the requests that wait for news of a client. Clients share its
// channels, so a request may wake for nothing. The zero value is ready.
type signals struct {
	mu       sync.Mutex
	channels [256]chan struct{}
}

// next returns a channel that the next call of announce will close.
func (s *signals) next(id uint64) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	channel := &s.channels[uint8(id)]
	if *channel == nil {
		*channel = make(chan struct{})
	}
	return *channel
}

func (s *signals) announce(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if channel := &s.channels[uint8(id)]; *channel != nil {
		close(*channel)
		*channel = nil
	}
}
