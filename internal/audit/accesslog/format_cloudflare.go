package accesslog

var cloudflareKeys = map[string]field{
	"EdgeStartTimestamp":       timeField,
	"ClientIP":                 clientField,
	"ClientRequestHost":        hostField,
	"ClientRequestMethod":      methodField,
	"ClientRequestURI":         uriField,
	"ClientRequestPath":        pathField,
	"ClientRequestProtocol":    protoField,
	"EdgeResponseStatus":       statusField,
	"EdgeResponseBodyBytes":    bytesField,
	"EdgeResponseBytes":        totalBytesField,
	"OriginResponseDurationMs": millisecondsField,
	"ClientRequestUserAgent":   userAgentField,
	"ClientRequestReferer":     refererField,
}

// parseCloudflare reads the HTTP requests of Cloudflare's Logpush.
func parseCloudflare(p *parser, e *Entry) error {
	if !p.members.has("ClientRequestURI") && !p.members.has("ClientRequestPath") {
		return errFormat
	}
	// A Worker's subrequests, purges and health checks have lines too.
	if source := p.members.text("ClientRequestSource"); source != "" && source != "eyeball" || p.members.text("WorkerSubrequest") == "true" {
		return errOther
	}
	f := p.jsonFields(cloudflareKeys)
	f.set(timeField, p.members.text("EdgeEndTimestamp"))
	return f.fill(e)
}
