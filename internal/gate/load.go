package gate

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/botgate/botgate/internal/gate/overload"
)

// This file measures a site's load, for its shed rules.

func (d *Directive) sheds() bool { return d.inFlight != nil }

// work is the time that a site spends on one request, until its response begins.
// It leaves out the waits for the request's body: a client's slowness is not the
// site's. It is safe for concurrent use, since a proxy reads the body on another
// goroutine. A nil work measures nothing.
type work struct {
	directive *Directive
	// inFlight is nil if an outer directive has the request in the same count.
	inFlight *overload.InFlight

	mu sync.Mutex
	// since is when the site last began to work, and zero while it waits for the client.
	since time.Time
	took  time.Duration
	ended bool
}

// beginWork starts the clock of a request that the directive has let through.
func (v *Visit) beginWork(d *Directive, r *http.Request) *work {
	if !d.sheds() {
		return nil
	}
	if !v.entered {
		d.inFlight.Enter(0)
	}
	w := &work{directive: d, since: d.gate.Now()}
	if slices.Contains(v.inFlight, d.inFlight) {
		d.inFlight.Leave()
	} else {
		w.inFlight = d.inFlight
		v.inFlight = append(v.inFlight, d.inFlight)
	}
	if r.ContentLength != 0 {
		r.Body = upload{ReadCloser: r.Body, work: w}
	}
	return w
}

// endWork is called when the site has returned, whether or not it has answered.
func (v *Visit) endWork(w *work) {
	w.end(true)
	if w != nil && w.inFlight != nil {
		v.inFlight = v.inFlight[:len(v.inFlight)-1]
	}
}

// end stops the clock. Only the first call counts.
func (w *work) end(isTimed bool) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pauseLocked()
	for _, latency := range w.directive.latency {
		if latency != nil && isTimed && !w.ended {
			latency.Record(w.directive.gate.Now(), w.took)
		}
	}
	w.ended = true
}

func (w *work) pause() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pauseLocked()
}

func (w *work) pauseLocked() {
	if w.since.IsZero() {
		return
	}
	w.took += w.directive.gate.Now().Sub(w.since)
	w.since = time.Time{}
	if w.inFlight != nil {
		w.inFlight.Leave()
	}
}

func (w *work) resume() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended || !w.since.IsZero() {
		return
	}
	w.since = w.directive.gate.Now()
	if w.inFlight != nil {
		w.inFlight.Enter(0)
	}
}

// upload is a request's body, which stops the clock while it waits for the client.
type upload struct {
	io.ReadCloser
	work *work
}

func (u upload) Read(p []byte) (int, error) {
	u.work.pause()
	defer u.work.resume()
	return u.ReadCloser.Read(p)
}
