package decision

// These causes of doubt, like UntrustedForwarder, mean that a record's address
// may not be the client's. Only a log has them.
const (
	// MaskedAddress is an address whose low bits were cleared for privacy.
	MaskedAddress = "masked_address"
	// HostName is a name that the server looked up, and logged in place of the address.
	HostName = "host_name"
	// CutOff is a line that lacks its end, where a forwarded field or part of the address may have stood.
	CutOff = "cut_off"
	// NoAddress is an address that is missing, hashed or otherwise unreadable.
	NoAddress = "no_address"
)

// CloudFrontUserAgent is what CloudFront sends in place of the client's.
const CloudFrontUserAgent = "Amazon CloudFront"

// These tell the owner of a CDN's setting that hides clients, in warnings and reports alike.
const (
	UserAgentHidden    = `CloudFront replaces each client's User-Agent with "Amazon CloudFront", so no bot can be recognised`
	UserAgentHiddenFix = "give the distribution's behaviours the origin request policy AllViewer, " +
		"or another that forwards User-Agent"
	PseudoIPv4Fix = `In Cloudflare's network settings, set Pseudo IPv4 to "Off" or "Add Header"`
)
