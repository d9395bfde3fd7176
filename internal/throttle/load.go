package throttle

import (
	"sync"
	"sync/atomic"
	"time"
)

// InFlight counts the requests that a site is working on. The zero value is
// ready, and it is safe for concurrent use.
type InFlight struct{ count atomic.Int64 }

// Enter counts a request, unless limit are in flight already. 0 is no limit.
func (f *InFlight) Enter(limit int) bool {
	for {
		n := f.count.Load()
		if limit > 0 && n >= int64(limit) {
			return false
		}
		if f.count.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Leave undoes a successful Enter.
func (f *InFlight) Leave() { f.count.Add(-1) }

// Window is how far back Latency looks.
const Window = 10 * time.Second

// Latency tells whether the p90 of recent response times is above a threshold,
// which is so when more than a tenth of them are. It forgets by the clock, not
// by new samples, so a site that admits nobody still recovers. Its size is
// fixed, and it is safe for concurrent use.
type Latency struct {
	Threshold time.Duration

	mu      sync.Mutex
	seconds [Window / time.Second]tally
}

type tally struct{ second, total, slow int64 }

// Record notes a response that took so long, and began to arrive at now.
func (l *Latency) Record(now time.Time, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	second := now.Unix()
	t := &l.seconds[uint64(second)%uint64(len(l.seconds))]
	if t.second != second {
		*t = tally{second: second}
	}
	if t.total++; took > l.Threshold {
		t.slow++
	}
}

// High reports whether the p90 is above the threshold.
func (l *Latency) High(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	var total, slow int64
	for _, t := range l.seconds {
		// A request that waited for DNS asks about a moment just past.
		if age := now.Unix() - t.second; max(age, -age) < int64(len(l.seconds)) {
			total, slow = total+t.total, slow+t.slow
		}
	}
	return slow*10 > total
}
