package gate

import "time"

// This file measures a site's load, for its shed rules.

// Sheds reports whether the site's load is measured. If so, each request that
// the site lets through is in flight until the adapter calls Leave.
func (s *Site) Sheds() bool { return s.inFlight != nil }

// Enter counts a request that needed no visit as in flight.
func (s *Site) Enter() {
	if s.Sheds() {
		s.inFlight.Enter(0)
	}
}

// Leave ends a request's time in flight, when its response begins. A stream's
// delay says nothing about load, so it is not timed.
func (s *Site) Leave(began time.Time, isStream bool) {
	s.inFlight.Leave()
	if isStream {
		return
	}
	for _, latency := range s.latency {
		if latency != nil {
			now := s.gate.Now()
			latency.Record(now, now.Sub(began))
		}
	}
}
