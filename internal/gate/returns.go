package gate

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/botgate/botgate/internal/gate/challenge"
)

// This file shows the site the request that was made, in place of the one that follows a challenge.

// maxReturns bounds each map of returns. When one is full, only the cookies know of further ones.
const maxReturns = 8192

// returns holds what a node knows of the challenges that have just been passed.
// The zero value is ready, and it is safe for concurrent use.
type returns struct {
	mu sync.Mutex
	// expected is by client, for those that keep no cookies.
	expected map[uint64]*challenge.Return
	// arrived holds the returns that have led to a page, until their cookies expire.
	arrived map[[16]byte]time.Time
	swept   time.Time
}

func (r *returns) expect(now time.Time, client uint64, back *challenge.Return) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sweepLocked(now)
	if len(r.expected) < maxReturns {
		r.expected[client] = back
	}
}

func (r *returns) arrive(now time.Time, back *challenge.Return) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sweepLocked(now)
	if len(r.arrived) < maxReturns {
		r.arrived[back.ID] = back.Until.Truncate(time.Millisecond) // as in a cookie
	}
}

// pending returns those of a client's returns that have not yet led to a page.
func (r *returns) pending(client uint64, inCookies []*challenge.Return) []*challenge.Return {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := inCookies
	if expected := r.expected[client]; expected != nil && len(all) == 0 {
		all = append(all, expected)
	}
	return slices.DeleteFunc(all, func(back *challenge.Return) bool {
		return r.arrived[back.ID].Equal(back.Until.Truncate(time.Millisecond))
	})
}

func (r *returns) sweepLocked(now time.Time) {
	if r.expected == nil {
		r.expected = map[uint64]*challenge.Return{}
		r.arrived = map[[16]byte]time.Time{}
	}
	if now.Sub(r.swept).Abs() < time.Second {
		return
	}
	r.swept = now
	maps.DeleteFunc(r.expected, func(_ uint64, back *challenge.Return) bool { return now.After(back.Until) })
	maps.DeleteFunc(r.arrived, func(_ [16]byte, until time.Time) bool { return now.After(until) })
}

// restoreFirstRequest changes the headers of a request that follows a challenge.
func (v *Visit) restoreFirstRequest() {
	request := v.challengeRequest()
	if !v.hasStanding() || v.ticketURI != "" || !challenge.MayFollowTicket(request) {
		return
	}
	state := v.gate.state
	pending := state.returns.pending(v.name.ID(), state.passKeys.Returns(request))
	for _, back := range slices.DeleteFunc(pending, func(back *challenge.Return) bool { return !back.Fits(request) }) {
		v.restore(back)
	}
}

func (v *Visit) restore(back *challenge.Return) {
	back.Restore(v.in.Header)
	v.restoredBy = cmp.Or(v.restoredBy, back)
}

// IsRestored reports whether the request's Cookie, Referer and Sec-Fetch-Site are those of an earlier one.
func (v *Visit) IsRestored() bool { return v.restoredBy != nil }

// endReturn is called with the site's answer. After a redirect, the browser's next request is still part of the first.
func (v *Visit) endReturn(status int) {
	if v.restoredBy != nil && v.seesAnswer() && !isRedirect(status) {
		v.gate.state.returns.arrive(v.in.Time, v.restoredBy)
	}
}

func isRedirect(status int) bool { return status/100 == 3 && status != http.StatusNotModified }
