package caddymodule

import (
	"net/http"
	"net/netip"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/gate"
)

// inputOf describes a request as the client sent it, before any rewrite.
func (a *App) inputOf(r *http.Request) *gate.Input {
	in := &gate.Input{
		Time:      a.gate.Now(),
		Host:      r.Host,
		Header:    r.Header,
		UserAgent: r.UserAgent(),
		HTTP1:     r.ProtoMajor == 1,
		Body:      gate.BodyFollows,
	}
	in.Method, in.URI = sentTarget(r)
	if r.ContentLength == 0 {
		in.Body = gate.BodyEmpty
	}
	if r.TLS != nil {
		in.HTTPS = true
		in.EarlyData = !r.TLS.HandshakeComplete
		in.Hello = helloOf(r)
	}
	clientIP, _ := caddyhttp.GetVar(r.Context(), caddyhttp.ClientIPVarKey).(string)
	in.Addr, _ = netip.ParseAddr(clientIP) // a Unix socket has none
	if fromTrustedProxy(r) {
		readForwarded(in, r)
	}
	return in
}

// readForwarded adds what a trusted proxy says about a request.
func readForwarded(in *gate.Input, r *http.Request) {
	in.IsProxy = func(addr netip.Addr) bool { return trusts(serverOf(r.Context()), addr) }
	in.Relay, _ = caddyhttp.GetVar(r.Context(), checkVar).(gate.Relay)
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
