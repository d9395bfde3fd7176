package store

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

// Settle forgives what a budget owes beyond its size, which it can after a clock
// has stepped back or a rate has been raised. Requests reach a budget a little
// out of order, so a small excess stands.
func (r Rate) Settle(fullAt, now time.Duration) time.Duration {
	const disorder = time.Minute
	if empty := now + r.Capacity(); fullAt > empty+disorder {
		return empty
	}
	return fullAt
}

// Capacity is how long an empty budget takes to fill.
func (r Rate) Capacity() time.Duration { return r.Interval * time.Duration(r.Burst) }
