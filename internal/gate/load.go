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

// SharedLoad names the count of requests in flight if other directives may use
// it too, and is "" otherwise. A request must be in that count only once.
func (s *Site) SharedLoad() string {
	if !s.isShared {
		return ""
	}
	return s.loadKey
}

// Leave ends a request's time in flight.
func (s *Site) Leave() { s.inFlight.Leave() }

// NoteLatency times a request whose response begins now.
func (s *Site) NoteLatency(began time.Time) {
	for _, latency := range s.latency {
		if latency != nil {
			now := s.gate.Now()
			latency.Record(now, now.Sub(began))
		}
	}
}
