package caddymodule

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/cli"
)

func fromTrustedProxy(r *http.Request) bool {
	trusted, _ := caddyhttp.GetVar(r.Context(), caddyhttp.TrustedProxyVarKey).(bool)
	return trusted
}

// trusts asks Caddy whether an address is in trusted_proxies, which it keeps to itself.
func trusts(server *caddyhttp.Server, addr netip.Addr) bool {
	probe := &http.Request{RemoteAddr: net.JoinHostPort(addr.String(), "0"), URL: new(url.URL)}
	return fromTrustedProxy(caddyhttp.PrepareRequest(probe, caddy.NewEmptyReplacer(), nil, server))
}

// serverOf returns the server that a request, or a handler that is being provisioned, belongs to.
func serverOf(ctx context.Context) *caddyhttp.Server {
	if server, _ := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server); server != nil {
		return server
	}
	return new(caddyhttp.Server)
}

// trustsProxies reports whether a server has trusted_proxies. Once provisioned,
// it keeps the option only in an unexported field.
func trustsProxies(server *caddyhttp.Server) bool {
	source := reflect.ValueOf(server).Elem().FieldByName("trustedProxies")
	return server.TrustedProxiesUnix || source.IsValid() && !source.IsZero()
}

// trustsLoosely reports whether a server believes the left-most forwarded address, which the client wrote.
func trustsLoosely(server *caddyhttp.Server) bool {
	return trustsProxies(server) && server.TrustedProxiesStrict == 0 &&
		slices.ContainsFunc(server.ClientIPHeaders, func(name string) bool { return strings.EqualFold(name, "X-Forwarded-For") })
}

func (a *App) checkProxyTrust(server *caddyhttp.Server) {
	if trustsLoosely(server) {
		a.warn(cli.LooseTrust + "; " + cli.LooseTrustFix)
	}
}
