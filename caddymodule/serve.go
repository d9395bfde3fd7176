package caddymodule

import (
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/gate"
)

// ServeHTTP implements caddyhttp.MiddlewareHandler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	h.app.start()
	if isSubrequest(r) {
		return h.serveSubrequest(w, r, next)
	}
	if visitOf(r) == nil && h.directive.Ignores(r.Header) {
		h.app.addPlaceholders(r)
		return next.ServeHTTP(gate.Straight(w), r)
	}
	return h.app.visit(r).Serve(w, r, h.directive, &exchange{handler: h, request: r, next: next})
}

// serveSubrequest lets through a request that Caddy or the gate made itself.
func (h *Handler) serveSubrequest(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if isRobotsFetch(r) {
		caddyhttp.SetVar(r.Context(), caddyhttp.LogSkipVar, true)
		caddyhttp.SetVar(r.Context(), caddyhttp.TrustedProxyVarKey, true) // or reverse_proxy drops X-Forwarded-Host
		h.app.addPlaceholders(r)
	} else {
		h.app.visit(r) // only for the placeholders: the page's own request is the one logged
	}
	return next.ServeHTTP(w, r)
}
