package caddymodule

import (
	"net/http"
	"net/netip"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/gate"
)

// inputOf describes a request as the client sent it, before any rewrite.
func inputOf(r *http.Request, isProxy func(netip.Addr) bool) *gate.Input {
	in := new(gate.Input)
	readInput(in, r, isProxy)
	return in
}

// readInput is inputOf for a caller that has a zero Input on its stack.
func readInput(in *gate.Input, r *http.Request, isProxy func(netip.Addr) bool) {
	in.Method, in.URI = sentTarget(r)
	in.Host = r.Host
	in.Header = r.Header
	in.UserAgent = gate.UserAgent(r.Header)
	in.HTTP1 = r.ProtoMajor == 1
	in.Body = gate.BodyFollows
	if r.ContentLength == 0 {
		in.Body = gate.BodyEmpty
	}
	if r.TLS != nil {
		in.HTTPS = true
		in.EarlyData = !r.TLS.HandshakeComplete
		in.Hello = helloOf(r)
	}
	vars := varsOf(r)
	clientIP, _ := vars[caddyhttp.ClientIPVarKey].(string)
	in.Addr, _ = netip.ParseAddr(clientIP) // a Unix socket has none

	if trusted, _ := vars[caddyhttp.TrustedProxyVarKey].(bool); !trusted {
		return
	}
	in.IsProxy = isProxy
	in.Relay, _ = vars[checkVar].(gate.Relay)
	if in.Relay != gate.NoRelay { // the request has been rebuilt from the headers that may be believed
		in.Body = gate.BodyUnseen
		return
	}
	in.ForwardedHost = forwardedValue(r.Header["X-Forwarded-Host"])
	switch strings.ToLower(forwardedValue(r.Header["X-Forwarded-Proto"])) {
	case "https":
		in.HTTPS = true
	case "http":
		in.HTTPS = false
	}
}

// sentTarget returns the method, and the path and query, that the client sent.
func sentTarget(r *http.Request) (method, uri string) {
	sent, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	if !ok {
		sent = *r
	}
	if strings.HasPrefix(sent.RequestURI, "/") {
		return sent.Method, sent.RequestURI
	}
	return sent.Method, sent.URL.RequestURI()
}

// forwardedValue returns what the proxy nearest to the client wrote, in the last line of a header.
func forwardedValue(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	first, _, _ := strings.Cut(lines[len(lines)-1], ",")
	return strings.TrimSpace(first)
}
