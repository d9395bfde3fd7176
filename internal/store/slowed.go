package store

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/botgate/botgate/internal/decision"
)

const (
	// slowPeriodGap without a refusal ends a period. It is longer than most Retry-Afters.
	slowPeriodGap  = 90 * time.Minute
	maxSlowPeriods = 1000
)

func endedBy(p decision.SlowPeriod, now time.Time) bool { return now.Sub(p.Last) > slowPeriodGap }

type botOnHost struct{ bot, host string }

// slowPeriods holds at most maxSlowPeriods. Further hosts go unreported.
// It is safe for concurrent use.
type slowPeriods struct {
	mu      sync.Mutex
	periods map[botOnHost]decision.SlowPeriod
	swept   time.Time
}

// extend joins next to the period of the same bot and host, and returns that
// period's length before and after. A change is worth saving when a period
// begins, and then once in each minute of it.
func (s *slowPeriods) extend(next decision.SlowPeriod) (before, after time.Duration, worthSaving bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := botOnHost{bot: next.Bot, host: next.Host}
	period, ok := s.periods[key]
	if !ok && !s.makeRoomLocked(next.Last) {
		return 0, 0, false
	}
	if !ok || endedBy(period, next.Since) {
		s.periods[key] = next
		return 0, next.Length(), true
	}

	before = period.Length()
	if endedBy(next, period.Since) { // an earlier period, from storage that was slow to answer
		return before, before, false
	}
	if next.Since.Before(period.Since) {
		period.Since = next.Since
	}
	if !next.Last.Before(period.Last) {
		period.Rule = next.Rule
		period.Last = next.Last
	}
	s.periods[key] = period
	after = period.Length()
	return before, after, after/time.Minute != before/time.Minute
}

// makeRoomLocked reports whether another period fits. It looks for ended
// periods once a minute at most, since clients choose the hosts.
func (s *slowPeriods) makeRoomLocked(now time.Time) bool {
	if len(s.periods) >= maxSlowPeriods && now.Sub(s.swept).Abs() >= time.Minute {
		s.sweepLocked(now)
	}
	return len(s.periods) < maxSlowPeriods
}

func (s *slowPeriods) sweepLocked(now time.Time) {
	maps.DeleteFunc(s.periods, func(_ botOnHost, p decision.SlowPeriod) bool { return endedBy(p, now) })
	s.swept = now
}

// current drops the periods that have ended, and returns the rest.
func (s *slowPeriods) current(now time.Time) []decision.SlowPeriod {
	s.mu.Lock()
	s.sweepLocked(now)
	s.mu.Unlock()
	return s.all()
}

// all returns the periods, longest first.
func (s *slowPeriods) all() []decision.SlowPeriod {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.AppendSeq([]decision.SlowPeriod{}, maps.Values(s.periods))
	slices.SortFunc(all, func(a, b decision.SlowPeriod) int {
		return cmp.Or(cmp.Compare(b.Length(), a.Length()), cmp.Compare(a.Bot, b.Bot), cmp.Compare(a.Host, b.Host))
	})
	return all
}
