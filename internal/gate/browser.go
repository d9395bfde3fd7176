package gate

import (
	"cmp"
	"strings"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/verify"
)

// CheckBrowser says how well a request that names no bot fits the browser that it names.
func (g *Gate) CheckBrowser(in *Input) verify.Browser {
	request := verify.BrowserRequest{
		UserAgent: in.UserAgent,
		Method:    in.Method,
		HTTPS:     in.HTTPS,
		HTTP1:     in.HTTP1,
		Header:    in.Header,
		Hello:     in.Hello,
	}
	switch {
	case in.Headers == HeadersUnknown:
		request.Header = nil
	case in.IsProxy != nil || in.Headers == HeadersFiltered:
		request.Proxy = g.proxyHeadersOf(in.Host)
	case g.isUntrustedProxy(in):
		// Otherwise its own TLS library would make a suspect of every visitor.
		request.Proxy = g.proxyHeadersOf(in.Host)
		request.HTTPS = in.Header.Get("X-Forwarded-Proto") == "https"
	}
	return verify.CheckBrowser(&request)
}

// isUntrustedProxy reports whether the peer is plainly a proxy, though Caddy does
// not trust it. A forwarding header is not enough, since a scraper can send one.
func (g *Gate) isUntrustedProxy(in *Input) bool {
	if in.Header["X-Forwarded-For"] == nil {
		return false
	}
	_, isCDN := g.Verifier().ListOf(in.Addr)
	return isCDN || netaddr.IsLocal(in.Addr)
}

func (g *Gate) rememberHeaders(host string) {
	g.proxyHeaders[host] = g.state.proxyHeaders.Get(g.generation, host, func() *verify.ProxyHeaders { return new(verify.ProxyHeaders) })
}

func (g *Gate) proxyHeadersOf(host string) *verify.ProxyHeaders {
	host = netaddr.CanonicalHost(host)
	_, parent, _ := strings.Cut(host, ".")
	return cmp.Or(g.proxyHeaders[host], g.proxyHeaders["*."+parent], g.proxyHeaders[""])
}
