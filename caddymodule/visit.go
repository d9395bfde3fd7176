package caddymodule

import (
	"context"
	"io"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/gate/challenge"
)

// visitVar holds a request's visit among Caddy's variables, where every
// directive and matcher finds it.
const visitVar = "botgate.visit"

// visit is the gate's Visit, and who will end it. That is usually the outermost
// directive, once those inside it have had their say. Where no directive is
// running, the visit ends with the request.
//
// Every bot's request allocates one. It takes 512 bytes, and one more would cost 576.
type visit struct {
	gate.Visit
	// exchange is that of the directive now deciding. Here it needs no allocation.
	exchange exchange
	// response is what the client was sent, or nil if the gate has no need to know.
	response *decision.Response

	// request is done when the request is.
	request context.Context
	// hasOwner means that a directive, or a replay, will end the visit.
	hasOwner bool
	// cancelEnd calls off endWithRequest.
	cancelEnd func() bool
}

func visitOf(r *http.Request) *visit {
	v, _ := varsOf(r)[visitVar].(*visit)
	return v
}

// varsOf returns a request's variables. Each call walks its contexts.
func varsOf(r *http.Request) map[string]any {
	vars, _ := r.Context().Value(caddyhttp.VarsCtxKey).(map[string]any)
	return vars
}

// markOnce sets a variable, and reports whether the caller is the first to do so.
func markOnce(r *http.Request, name string) bool {
	vars := varsOf(r)
	if vars == nil || vars[name] != nil {
		return false
	}
	vars[name] = true
	return true
}

// begin identifies a live request.
func (a *App) begin(r *http.Request, in *gate.Input) *visit {
	in.Time = a.gate.Now()
	v := a.attach(r, in)
	if a.gate.UsesPasses() {
		hideTicket(r, in.URI)
	}
	return v
}

// hideTicket takes a challenge's ticket out of all that the upstream could be sent.
func hideTicket(r *http.Request, sentURI string) {
	for i, referer := range r.Header["Referer"] {
		r.Header["Referer"][i] = challenge.Strip(referer)
	}
	if !challenge.HasTicket(sentURI) {
		return
	}
	sent, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	if !ok {
		return
	}
	r.URL.RawQuery = challenge.StripQuery(r.URL.RawQuery)
	r.RequestURI = challenge.Strip(r.RequestURI)
	sent.URL.RawQuery = challenge.StripQuery(sent.URL.RawQuery) // php_fastcgi sends the original URL
	sent.RequestURI = challenge.Strip(sent.RequestURI)
	*r = *r.WithContext(context.WithValue(r.Context(), caddyhttp.OriginalRequestCtxKey, sent))
}

// attach begins a visit, and makes it known to the request's later handlers and placeholders.
func (a *App) attach(r *http.Request, in *gate.Input) *visit {
	v := &visit{request: r.Context()}
	a.gate.BeginIn(v.request, &v.Visit, in)
	if vars := varsOf(r); vars != nil {
		vars[visitVar] = v
	}
	replacerOf(r).Map(v.placeholder)
	if v.ChecksBody() {
		guardBody(r, v)
	}
	return v
}

func (v *visit) placeholder(name string) (any, bool) { return placeholder(v.Identity(), name) }

// guardBody has a signed body checked as it streams. A wrong one also cancels the
// request, because a handler may ignore the read error and pass on what it got.
// The request is changed in place, so that Caddy's placeholders read the same body.
func guardBody(r *http.Request, v *visit) {
	ctx, cancel := context.WithCancel(r.Context())
	*r = *r.WithContext(ctx)
	r.Body = struct {
		io.Reader
		io.Closer
	}{v.CheckBody(r.Body, r.ContentLength, cancel), r.Body}
}

// takeOver makes the caller the one to end the visit, unless there is one already.
func (v *visit) takeOver() bool {
	if v.hasOwner {
		return false
	}
	v.hasOwner = true
	if v.cancelEnd != nil {
		v.cancelEnd()
	}
	return true
}

func (v *visit) sent() decision.Response {
	if v.response == nil {
		return decision.Response{}
	}
	return *v.response
}

// end ends a visit whose handlers have returned err.
func (a *App) end(v *visit, err error) {
	if err != nil && a.gatesErrors {
		v.endWithRequest() // a directive in handle_errors may still have its say
	} else {
		v.End(v.sent())
	}
}

// endWithRequest ends the visit when the request is over, unless a directive takes it over first.
func (v *visit) endWithRequest() {
	response := v.sent()
	v.hasOwner = false
	v.cancelEnd = context.AfterFunc(v.request, func() { v.End(response) })
}
