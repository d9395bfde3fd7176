package overload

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
	seconds [Window / time.Second]responseCount
}

// responseCount counts the responses that began in one second.
type responseCount struct{ second, total, slow int64 }

// Record notes how long a response took. It began to arrive at now.
func (l *Latency) Record(now time.Time, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	second := now.Unix()
	count := &l.seconds[uint64(second)%uint64(len(l.seconds))]
	if count.second != second {
		*count = responseCount{second: second}
	}
	count.total++
	if took > l.Threshold {
		count.slow++
	}
}

// High reports whether the p90 is above the threshold.
func (l *Latency) High(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	var total, slow int64
	for _, count := range l.seconds {
		// The age is negative for a request that has waited for DNS since now was read.
		age := now.Unix() - count.second
		if max(age, -age) < int64(len(l.seconds)) {
			total += count.total
			slow += count.slow
		}
	}
	return slow*10 > total
}
