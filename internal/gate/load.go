package gate

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/overload"
)

// This file measures a site's load, for its shed rules and for protect.

func (d *Directive) sheds() bool { return d.inFlight != nil }

// work is the time that a site spends on one request, until its response begins.
// It leaves out the waits for the request's body: a client's slowness is not the
// site's. It is safe for concurrent use, since a proxy reads the body on another
// goroutine. A nil work measures nothing.
type work struct {
	directive *Directive
	// turn is nil unless the directive protects.
	turn *overload.Turn
	// inFlight is nil unless it sheds, and no outer directive has the request in the same count.
	inFlight *overload.InFlight

	isAnswered bool

	mu sync.Mutex
	// since is when the site last began to work, and zero while it waits for the client.
	since time.Time
	took  time.Duration
	ended bool
}

// beginWork starts the clock of a request that the directive has let through.
func (v *Visit) beginWork(d *Directive, r *http.Request) *work {
	if !d.sheds() && v.turn == nil {
		return nil
	}
	w := &work{directive: d, turn: v.turn, since: d.gate.Now()}
	v.turn = nil
	if d.sheds() && !v.entered {
		d.inFlight.Enter(0)
	}
	if slices.Contains(v.inFlight, d.inFlight) {
		d.inFlight.Leave()
	} else if d.sheds() {
		w.inFlight = d.inFlight
		v.inFlight = append(v.inFlight, d.inFlight)
	}
	if r.ContentLength != 0 {
		r.Body = upload{ReadCloser: r.Body, work: w}
	}
	return w
}

// endWork is called when the site has returned, whether or not it has answered.
func (v *Visit) endWork(w *work, sent decision.Response, clientHasGone bool) {
	if w == nil {
		return
	}
	if !clientHasGone {
		w.answered(sent.Status, false)
	}
	w.end(true)
	if w.inFlight != nil {
		v.inFlight = v.inFlight[:len(v.inFlight)-1]
	}
	if w.turn != nil {
		w.turn.Done(v.gate.Now(), sent.Bytes, clientHasGone && (sent.Aborted || !w.isAnswered))
	}
}

// answered is called when the site's answer begins. Only the first call counts.
func (w *work) answered(status int, isStream bool) {
	const clientClosed = 499 // Caddy's proxy writes this when the client has gone
	if w == nil || status == clientClosed {
		return
	}
	w.end(!isStream) // a stream's delay says nothing about load
	w.isAnswered = true
	if w.turn != nil {
		w.turn.Answered(w.directive.gate.Now(), status, isStream)
	}
}

// waitForReader marks the time until its result is called as the client's.
func (w *work) waitForReader() (done func()) {
	if w == nil || w.turn == nil {
		return func() {}
	}
	w.turn.WaitForClient(w.directive.gate.Now())
	return func() { w.turn.ClientIsBack(w.directive.gate.Now()) }
}

// end stops the clock. Only the first call counts.
func (w *work) end(isTimed bool) {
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
	defer u.work.waitForReader()()
	return u.ReadCloser.Read(p)
}
