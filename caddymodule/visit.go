package caddymodule

import (
	"context"
	"io"
	"net/http"
	"net/netip"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate"
)

// visitVar holds a request's visit among Caddy's variables, where every
// directive and matcher finds it.
const visitVar = "botgate.visit"

// visit is the gate's Visit, and who will end it. That is usually the outermost
// directive, once those inside it have had their say. Where no directive is
// running, the visit ends with the request.
type visit struct {
	*gate.Visit
	// exchange is that of the directive now deciding. Here it needs no allocation.
	exchange exchange
	// response is what the client was sent, as far as the gate needs to know.
	response decision.Response

	// request is done when the request is.
	request context.Context
	// hasOwner means that a directive, or a replay, will end the visit.
	hasOwner bool
	// cancelEnd calls off endWithRequest.
	cancelEnd func() bool
}

func visitOf(r *http.Request) *visit {
	v, _ := caddyhttp.GetVar(r.Context(), visitVar).(*visit)
	return v
}

// begin identifies a live request.
func (a *App) begin(r *http.Request, isProxy func(netip.Addr) bool) *visit {
	in := inputOf(r, isProxy)
	in.Time = a.gate.Now()
	return attach(r, a.gate.Begin(r.Context(), &in))
}

// attach makes a visit known to the request's later handlers and placeholders.
func attach(r *http.Request, begun *gate.Visit) *visit {
	v := &visit{Visit: begun, request: r.Context()}
	caddyhttp.SetVar(r.Context(), visitVar, v)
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
	ctx, cancel := context.WithCancel(r.Context()) //nolint:gosec // it ends with its parent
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

// endWithRequest ends the visit when the request is over, unless a directive takes it over first.
func (v *visit) endWithRequest() {
	response := v.response
	v.hasOwner = false
	v.cancelEnd = context.AfterFunc(v.request, func() { v.End(response) })
}
