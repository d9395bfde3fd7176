package gate

import (
	"io"
	"sync"
	"time"
)

// This file measures a site's load, for its shed rules.

// Sheds reports whether the site's load is measured. If so, each request that
// the site lets through is in flight until its Work ends.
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

// Work is the time that a site spends on one request, until its response begins.
// It leaves out the waits for the request's body: a client's slowness is not the
// site's. It is safe for concurrent use, since a proxy reads the body on another goroutine.
type Work struct {
	site *Site
	// isCounted means that the work counts as in flight here, and not in another directive.
	isCounted bool

	mu sync.Mutex
	// since is when the site last began to work, and zero while it waits for the client.
	since time.Time
	took  time.Duration
	ended bool
}

// BeginWork starts the clock of a request that the site has let through. isRepeat
// means that another directive has it in the same count already.
func (s *Site) BeginWork(isRepeat bool) *Work {
	if isRepeat {
		s.Leave()
	}
	return &Work{site: s, isCounted: !isRepeat, since: s.gate.Now()}
}

// End stops the clock. Only the first call counts.
func (w *Work) End(isTimed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pauseLocked()
	if isTimed && !w.ended {
		w.site.NoteLatency(w.took)
	}
	w.ended = true
}

func (w *Work) pause() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pauseLocked()
}

func (w *Work) pauseLocked() {
	if w.since.IsZero() {
		return
	}
	w.took += w.site.gate.Now().Sub(w.since)
	w.since = time.Time{}
	if w.isCounted {
		w.site.Leave()
	}
}

func (w *Work) resume() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended || !w.since.IsZero() {
		return
	}
	w.since = w.site.gate.Now()
	if w.isCounted {
		w.site.Enter()
	}
}

// Upload returns the request's body, which stops the clock while it waits for the client.
func (w *Work) Upload(body io.ReadCloser) io.ReadCloser { return upload{ReadCloser: body, work: w} }

type upload struct {
	io.ReadCloser
	work *Work
}

func (u upload) Read(p []byte) (int, error) {
	u.work.pause()
	defer u.work.resume()
	return u.ReadCloser.Read(p)
}

// Leave ends a request's time in flight.
func (s *Site) Leave() { s.inFlight.Leave() }

// NoteLatency records how long the site took to begin a response, which it does now.
func (s *Site) NoteLatency(took time.Duration) {
	for _, latency := range s.latency {
		if latency != nil {
			latency.Record(s.gate.Now(), took)
		}
	}
}
