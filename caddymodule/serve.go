package caddymodule

import (
	"cmp"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/webbotauth"
)

// ServeHTTP implements caddyhttp.MiddlewareHandler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	h.app.start()
	if isRobotsFetch(r) {
		caddyhttp.SetVar(r.Context(), caddyhttp.LogSkipVar, true)
		publishPerson(r)
		return next.ServeHTTP(w, r)
	}
	v := visitOf(r)
	if v == nil && !h.app.gate.Claims(r.Header) && !h.site.ReachesPeople() {
		publishPerson(r)
		h.site.Enter()
		return h.pass(w, r, next)
	}

	if v == nil {
		v = h.app.identify(r)
	}
	// The outermost directive logs, once those inside it have had their say.
	logs := v.takeLogging()
	defer func() {
		if logs {
			h.app.finish(v)
		}
	}()
	if !h.site.Observe && !h.app.guardBody(r, v) {
		return refuse(w, r, &v.Decision)
	}
	v.exchange = exchange{h: h, r: r}
	d, err := h.site.Decide(r.Context(), &v.Visit, &v.exchange)
	if err != nil {
		return err
	}
	if d.Stops() {
		logs = logs || v.logged // a directive in handle_errors comes after the line was written
		return refuse(w, r, &d)
	}

	err = h.pass(w, r, next)
	if v.wrongBody.Swap(false) {
		// An error means that nothing was written. It would be a 502, but the fault is the client's.
		if h.app.gate.WrongBody(r.Context(), &v.Visit, err != nil) {
			return refuse(w, r, &v.Decision)
		}
	}
	return err
}

// pass hands on a request that is counted as in flight until its response
// begins. So downloads, streams and WebSockets stop counting once they flow.
func (h *Handler) pass(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if !h.site.Sheds() {
		return next.ServeHTTP(w, r)
	}
	began := h.app.gate.Now()
	if v := visitOf(r); v != nil && h.app.dry != nil {
		began = v.Time // a replay's clock stands at the request's end
	}
	var left atomic.Bool // a proxy may write 1xx responses from another goroutine
	leave := func(isStream bool) {
		if !left.Swap(true) {
			h.site.Leave(began, isStream)
		}
	}
	defer leave(false) // errors and panics write nothing
	return next.ServeHTTP(caddyhttp.NewResponseRecorder(w, nil, func(status int, header http.Header) bool {
		if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
			leave(isStream(r, status, header))
		}
		return false // never buffer
	}), r)
}

func isStream(r *http.Request, status int, header http.Header) bool {
	return status == http.StatusSwitchingProtocols || r.Method == http.MethodConnect ||
		strings.HasPrefix(header.Get("Content-Type"), "text/event-stream")
}

// refuse writes the refusal itself. As an error, handle_errors could turn it into a 200 or a redirect.
func refuse(w http.ResponseWriter, r *http.Request, d *gate.Decision) error {
	header := w.Header()
	header.Set("Content-Type", "text/plain; charset=utf-8")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	if d.RetryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(d.RetryAfter))
	}
	if d.AcceptSignature {
		header.Set("Accept-Signature", webbotauth.AcceptSignature)
	}
	body := d.Message + "\n"
	if d.Body != "" {
		body = replacerOf(r).ReplaceKnown(d.Body, "")
	}
	w.WriteHeader(d.Status)
	_, _ = io.WriteString(w, body) // a client that has gone is not the site's error
	return nil
}

// exchange implements gate.Exchange.
type exchange struct {
	h   *Handler
	r   *http.Request
	err error
}

func (e *exchange) InScope(rule *policy.Rule) bool {
	matches, err := e.h.matchers[rule.Index()].AnyMatchWithError(e.r)
	e.err = cmp.Or(e.err, err)
	return matches && err == nil
}

func (e *exchange) Err() error { return e.err }

func (e *exchange) Origin() http.Handler {
	if e.h.app.dry != nil {
		return nil
	}
	return originOf(e.r)
}
