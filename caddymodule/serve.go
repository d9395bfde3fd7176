package caddymodule

import (
	"bytes"
	"maps"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate"
)

// ServeHTTP implements caddyhttp.MiddlewareHandler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	h.app.start()
	if isSubrequest(r) {
		return h.serveSubrequest(w, r, next)
	}
	v, spared := h.visitFor(r)
	if v != nil {
		return h.serveVisit(w, r, v, next)
	}
	// Most requests are people's, and take this way. It must not allocate, and it keeps the
	// stack shallow: HTTP/2 starts a goroutine for each request, and growing its stack is slow.
	publishPerson(r)
	h.site.Enter()
	switch {
	case spared != nil:
		return h.countSpared(w, r, spared, next)
	case h.site.Sheds():
		return h.measureLoad(w, r, next)
	}
	return next.ServeHTTP(w, r)
}

// serveVisit applies the directive, and then refuses the request or hands it on.
func (h *Handler) serveVisit(w http.ResponseWriter, r *http.Request, v *visit, next caddyhttp.Handler) (err error) {
	if v.takeOver() {
		defer func() { h.app.end(v, err) }()
	}

	v.exchange = exchange{handler: h, request: r}
	response, err := v.Apply(r.Context(), h.site, &v.exchange)
	switch {
	case err != nil:
		return err
	case response != nil:
		v.send(w, response)
		return nil
	case v.NeedsResponse() || v.ChecksBody():
		return h.watch(w, r, v, next)
	case h.site.Sheds():
		return h.measureLoad(w, r, next)
	}
	return next.ServeHTTP(w, r)
}

// visitFor returns the request's visit, or nil for a person whom no rule reaches.
// With a dashboard, the first directive that such a person meets gets a record to finish.
func (h *Handler) visitFor(r *http.Request) (*visit, *gate.Spared) {
	if v := visitOf(r); v != nil {
		return v, nil
	}
	if !h.site.Concerns(r.Header) {
		return nil, nil
	}
	var in gate.Input
	readInput(&in, r, h.isProxy)
	browser, isSpared := h.site.Spares(&in)
	if !isSpared {
		return h.app.begin(r, &in), nil
	}
	if !h.app.gate.IsWatched() || !markOnce(r, countedVar) {
		return nil, nil
	}
	return nil, h.app.gate.BeginSpared(&in, browser)
}

// serveSubrequest lets through a request that Caddy or the gate made itself.
func (h *Handler) serveSubrequest(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	switch {
	case isRobotsFetch(r):
		caddyhttp.SetVar(r.Context(), caddyhttp.LogSkipVar, true)
		caddyhttp.SetVar(r.Context(), caddyhttp.TrustedProxyVarKey, true) // or reverse_proxy drops X-Forwarded-Host
		publishPerson(r)
	case visitOf(r) == nil:
		h.app.begin(r, inputOf(r, h.isProxy)) // only for the placeholders: the page's own request is the one logged
	}
	return next.ServeHTTP(w, r)
}

// send writes the gate's own answer. As an error, handle_errors could turn it into a 200 or a redirect.
func (v *visit) send(w http.ResponseWriter, response *gate.Response) {
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.Status)
	n, _ := w.Write(response.Body) // a client that has gone is not the site's error
	response.Buffer.Release()
	v.response = &decision.Response{Status: response.Status, Bytes: int64(n)}
}

// watch hands on a request, and notes what the site answers.
func (h *Handler) watch(w http.ResponseWriter, r *http.Request, v *visit, next caddyhttp.Handler) error {
	recorder := caddyhttp.NewResponseRecorder(w, nil, nil)
	if v.ChecksBody() {
		// A wrong body makes a proxy fail. That answer is held back, since the fault is the client's.
		recorder = caddyhttp.NewResponseRecorder(w, new(bytes.Buffer), func(status int, _ http.Header) bool {
			return status >= http.StatusBadRequest && v.BodyIsWrong()
		})
	}
	hasReturned := false
	defer func() {
		if !hasReturned {
			v.response = new(abortedResponse(recorder))
		}
	}()
	err := h.measureLoad(recorder, r, next)
	hasReturned = true

	if v.BodyIsWrong() && !v.WasRefused() && (recorder.Status() == 0 || recorder.Buffered()) {
		w.Header().Del("Content-Length")
		w.Header().Del("Content-Encoding")
		v.send(w, v.RefuseBody(v.request, &v.exchange))
		return nil
	}
	v.response = new(responseOf(r, recorder, err))
	if recorder.Status() != 0 && recorder.Buffered() { // an inner directive's own refusal
		return recorder.WriteResponse()
	}
	return err
}
