package caddymodule

import (
	"context"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/gate/challenge"
)

// visitVar holds a request's visit among Caddy's variables, where every directive and matcher finds it.
const visitVar = "botgate.visit"

func visitOf(r *http.Request) *gate.Visit {
	v, _ := caddyhttp.GetVar(r.Context(), visitVar).(*gate.Visit)
	return v
}

// visit returns the request's visit, and begins it if need be.
func (a *App) visit(r *http.Request) *gate.Visit {
	if v := visitOf(r); v != nil {
		return v
	}
	return a.begin(r, a.inputOf(r))
}

// begin begins a visit, and makes it known to the request's later handlers and placeholders.
func (a *App) begin(r *http.Request, in *gate.Input) *gate.Visit {
	v := a.gate.Begin(r.Context(), in)
	caddyhttp.SetVar(r.Context(), visitVar, v)
	a.addPlaceholders(r)

	before := r.RequestURI
	v.Prepare(r)
	if r.RequestURI != before {
		hideTicketInOriginal(r)
	}
	return v
}

// hideTicketInOriginal changes Caddy's copy of the request as it was sent, which php_fastcgi passes on.
func hideTicketInOriginal(r *http.Request) {
	sent, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	if !ok {
		return
	}
	sent.URL.RawQuery = challenge.StripQuery(sent.URL.RawQuery)
	sent.RequestURI = challenge.Strip(sent.RequestURI)
	*r = *r.WithContext(context.WithValue(r.Context(), caddyhttp.OriginalRequestCtxKey, sent))
}
