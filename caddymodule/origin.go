package caddymodule

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/netaddr"
)

// robotsFetchKey marks the gate's own requests. Unlike a header, no client can set it.
type robotsFetchKey struct{}

// robotsFetchPeer is not the visitor's address: a rule against that visitor would spoil the copy for all.
const robotsFetchPeer = "127.0.0.1:0"

// includePeer is where the requests of a template's httpInclude say that they come from.
const includePeer = "127.0.0.1:10000"

// isSubrequest reports whether Caddy made the request itself, so that no visitor
// is behind it. A client can have the same peer address, but has a listener too.
func isSubrequest(r *http.Request) bool {
	isInclude := r.RemoteAddr == includePeer && r.Context().Value(http.LocalAddrContextKey) == nil
	return isInclude || isRobotsFetch(r)
}

// isRobotsFetch reports whether the gate made the request, to get the site's robots.txt.
func isRobotsFetch(r *http.Request) bool {
	return r.Context().Value(robotsFetchKey{}) != nil
}

// origin sends the gate's own requests through the whole server. A clone passed
// to the next handler would share the visitor's route groups, and leave the
// visitor an empty 200.
type origin struct {
	server *caddyhttp.Server
	local  net.Addr
}

func originOf(r *http.Request) http.Handler {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return origin{server: serverOf(r.Context()), local: local}
}

func (o origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx := context.WithValue(r.Context(), robotsFetchKey{}, true)
	if o.local != nil {
		ctx = context.WithValue(ctx, http.LocalAddrContextKey, o.local)
	}
	r = r.WithContext(ctx)
	r.RemoteAddr = robotsFetchPeer
	scheme := r.URL.Scheme
	r.URL.Scheme = ""
	r.Header.Set("X-Forwarded-Proto", scheme)
	if scheme == "https" { // or the upstream is told http, and redirects for ever
		r.TLS = completedTLS(r.Host)
	}
	o.server.ServeHTTP(w, r)
}

// completedTLS stands in for the connection of a request that has none.
func completedTLS(host string) *tls.ConnectionState {
	return &tls.ConnectionState{Version: tls.VersionTLS13, HandshakeComplete: true, ServerName: netaddr.CanonicalHost(host)}
}
