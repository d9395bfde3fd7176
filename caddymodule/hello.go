package caddymodule

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddytls"

	"github.com/botgate/botgate/verify"
)

func init() { caddy.RegisterModule(helloWatcher{}) }

const helloWatcherName = "botgate_hello"

// helloKey finds a *verify.Hello in a connection's context. The handshake fills it before any request reads it.
type helloKey struct{}

// watchHellos makes a server note each connection's ClientHello. Call it while handlers are
// provisioned: Caddy has then made the server's TLS policies, but has not yet loaded their matchers.
// Only the first call for a server does any work.
func watchHellos(server *caddyhttp.Server) {
	// Add no policy to a server that has none: that would turn TLS on.
	if server == nil || len(server.TLSConnPolicies) == 0 {
		return
	}
	if _, ok := server.TLSConnPolicies[0].MatchersRaw[helloWatcherName]; ok {
		return
	}
	server.RegisterConnContext(func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, helloKey{}, new(verify.Hello))
	})
	speaksH2 := speaksH2(server)
	for _, policy := range server.TLSConnPolicies {
		watcher := helloWatcher{OffersH2: speaksH2 && prefersH2(policy.ALPN)}
		if policy.MatchersRaw == nil {
			policy.MatchersRaw = caddy.ModuleMap{}
		}
		policy.MatchersRaw[helloWatcherName] = caddyconfig.JSON(watcher, nil)
	}
}

// prefersH2 reports whether a client that offers both versions gets HTTP/2. The server's order decides.
func prefersH2(alpn []string) bool {
	first := slices.IndexFunc(alpn, func(protocol string) bool { return protocol == "h2" || protocol == "http/1.1" })
	return alpn == nil || first >= 0 && alpn[first] == "h2"
}

// speaksH2 reports whether every listener of a server has HTTP/2 on. An empty list means the default.
func speaksH2(server *caddyhttp.Server) bool {
	lacksH2 := func(protocols []string) bool { return len(protocols) > 0 && !slices.Contains(protocols, "h2") }
	return !lacksH2(server.Protocols) && !slices.ContainsFunc(server.ListenProtocols, lacksH2)
}

// helloOf returns what is known of a request's TLS handshake. Nothing is known over HTTP/3,
// for which Caddy makes no connection context.
func helloOf(r *http.Request) verify.Hello {
	if slot, ok := r.Context().Value(helloKey{}).(*verify.Hello); ok {
		return *slot
	}
	return verify.Hello{}
}

// helloWatcher is a handshake matcher that matches every ClientHello, and notes what it saw.
// botgate adds it by itself. A matcher is the one hook that also runs when a session is resumed.
type helloWatcher struct {
	// OffersH2 is whether this matcher's TLS policy offers HTTP/2. Default: false.
	OffersH2 bool `json:"offers_h2,omitempty"`
}

// CaddyModule returns the Caddy module information.
func (helloWatcher) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{
		ID:  "tls.handshake_match." + helloWatcherName,
		New: func() caddy.Module { return new(helloWatcher) },
	}
}

// Match fills the connection's slot. Several policies may be tried; the one that is chosen writes last.
func (w helloWatcher) Match(info *tls.ClientHelloInfo) bool {
	ctx := info.Context()
	if ctx == nil { // only crypto/tls can set it, and other modules build their own ClientHelloInfo
		return true
	}
	if slot, ok := ctx.Value(helloKey{}).(*verify.Hello); ok {
		*slot = verify.NewHello(info, w.OffersH2)
	}
	return true
}

var _ caddytls.ConnectionMatcher = helloWatcher{}
