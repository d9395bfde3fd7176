// Package throttle holds the arithmetic of slowing clients down: budgets, and
// the measures by which a site counts as overloaded.
//
// A Rate holds no state; package store keeps one instant for each budget.
// InFlight and Latency measure one site on one node. Nothing here reads a clock.
package throttle

import "time"

// Rate is a budget's shape: Burst requests at once, then one each Interval.
//
// A budget's whole state is one instant, the time at which it will be full again
// (the generic cell rate algorithm). A clock that steps back only moves that
// instant further away, so it mints nothing.
type Rate struct {
	Interval time.Duration
	Burst    int
}

// Take spends one request from a budget that is full at fullAt. It returns the
// new fullAt or, if the budget is spent, how long to wait. Instants are offsets
// from any one epoch.
func (r Rate) Take(fullAt, now time.Duration) (next, wait time.Duration) {
	next = max(fullAt, now) + r.Interval
	return next, max(next-now-r.Capacity(), 0)
}

// Capacity is how long an empty budget takes to fill.
func (r Rate) Capacity() time.Duration { return r.Interval * time.Duration(r.Burst) }
