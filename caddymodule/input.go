package caddymodule

import (
	"net/http"
	"net/netip"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/gate"
)

// inputOf describes a request as the client sent it, before any rewrite.
func inputOf(r *http.Request, isProxy func(netip.Addr) bool) gate.Input {
	ctx := r.Context()
	sent, ok := ctx.Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	if !ok {
		sent = *r
	}
	in := gate.Input{
		Host:      r.Host,
		Method:    sent.Method,
		URI:       sent.RequestURI,
		UserAgent: gate.UserAgent(r.Header),
		Header:    r.Header,
		HTTPS:     r.TLS != nil,
		EarlyData: r.TLS != nil && !r.TLS.HandshakeComplete,
		Body:      gate.BodyFollows,
		HTTP1:     r.ProtoMajor == 1,
	}
	if !strings.HasPrefix(in.URI, "/") {
		in.URI = sent.URL.RequestURI()
	}
	if r.TLS != nil {
		in.Hello = helloOf(r)
	}
	if r.ContentLength == 0 {
		in.Body = gate.BodyEmpty
	}
	vars, _ := ctx.Value(caddyhttp.VarsCtxKey).(map[string]any) // once, since each look walks the contexts
	clientIP, _ := vars[caddyhttp.ClientIPVarKey].(string)
	in.Addr, _ = netip.ParseAddr(clientIP) // a Unix socket has none

	if trusted, _ := vars[caddyhttp.TrustedProxyVarKey].(bool); !trusted {
		return in
	}
	in.IsProxy = isProxy
	in.Relay, _ = vars[checkVar].(gate.Relay)
	if in.Relay != gate.NoRelay { // the request has been rebuilt from the headers that may be believed
		in.Body = gate.BodyUnseen
		return in
	}
	in.ForwardedHost = forwardedValue(r.Header["X-Forwarded-Host"])
	switch strings.ToLower(forwardedValue(r.Header["X-Forwarded-Proto"])) {
	case "https":
		in.HTTPS = true
	case "http":
		in.HTTPS = false
	}
	return in
}

// forwardedValue returns what the proxy nearest to the client wrote, in the last line of a header.
func forwardedValue(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	first, _, _ := strings.Cut(lines[len(lines)-1], ",")
	return strings.TrimSpace(first)
}
