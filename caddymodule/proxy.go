package caddymodule

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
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

// schemeOf is the scheme that the client used, which only a trusted proxy may report.
func schemeOf(r *http.Request) string {
	if values := r.Header["X-Forwarded-Proto"]; len(values) > 0 && fromTrustedProxy(r) {
		first, _, _ := strings.Cut(values[len(values)-1], ",")
		if scheme := strings.ToLower(strings.TrimSpace(first)); scheme == "http" || scheme == "https" {
			return scheme
		}
	}
	if r.TLS != nil {
		return "https"
	}
	return "http"
}

// trustsProxies reports whether a server has trusted_proxies. Once provisioned,
// it keeps the option only in an unexported field.
func trustsProxies(server *caddyhttp.Server) bool {
	source := reflect.ValueOf(server).Elem().FieldByName("trustedProxies")
	return server.TrustedProxiesUnix || source.IsValid() && !source.IsZero()
}

const looseTrust = "X-Forwarded-For is trusted without trusted_proxies_strict, so a client can choose its own address and pass as Googlebot; " +
	"add trusted_proxies_strict beside trusted_proxies"

// trustsLoosely reports whether a server believes the left-most forwarded address, which the client wrote.
func trustsLoosely(server *caddyhttp.Server) bool {
	return trustsProxies(server) && server.TrustedProxiesStrict == 0 &&
		slices.ContainsFunc(server.ClientIPHeaders, func(name string) bool { return strings.EqualFold(name, "X-Forwarded-For") })
}

func (a *App) checkProxyTrust(server *caddyhttp.Server) {
	if !a.warnedOfProxies && trustsLoosely(server) {
		a.warnedOfProxies = true
		a.warn(looseTrust)
	}
}
