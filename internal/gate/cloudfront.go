package gate

import (
	"net/http"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
)

// This file deals with two defaults of Amazon CloudFront. It replaces every
// client's User-Agent with its own. And it keeps some errors for ten seconds,
// whatever their Cache-Control says, and gives them to everyone who asks for the URL.

// CloudFrontCaches reports whether CloudFront would give a refusal with this status to other clients too.
func CloudFrontCaches(status int) bool {
	isServerError := status >= http.StatusInternalServerError && status <= http.StatusGatewayTimeout
	return isServerError || status == http.StatusNotFound || status == http.StatusRequestURITooLong
}

// TrustsCloudFront reports whether the configuration names CloudFront as one of its proxies.
func (g *Gate) TrustsCloudFront() bool { return g.Verifier().TrustsCDN("cloudfront") }

// busyStatus is the status of a brake, or of a shed rule that sets none. A client
// can forge CloudFront's header, but gains nothing by a 429 in place of a 503.
func (v *Visit) busyStatus() int {
	if v.in.Header["X-Amz-Cf-Id"] != nil || v.gate.TrustsCloudFront() {
		return http.StatusTooManyRequests
	}
	return http.StatusServiceUnavailable
}

// noteHiddenUserAgent tells the owner of a request that has CloudFront's User-Agent
// and came through a proxy. Any other client may only be typing that name.
func (g *Gate) noteHiddenUserAgent(in *Input) {
	if in.UserAgent != decision.CloudFrontUserAgent {
		return
	}
	_, isCDN := g.Verifier().ListOf(in.Addr)
	if in.IsProxy == nil && !isCDN && !netaddr.IsLocal(in.Addr) && in.Header["X-Amz-Cf-Id"] == nil {
		return
	}
	g.userAgentHidden.Store(new(in.Time))
	if g.warnings.due(decision.UserAgentHidden, in.Time) {
		g.log.Warn(decision.UserAgentHidden + "; " + decision.UserAgentHiddenFix)
	}
}
