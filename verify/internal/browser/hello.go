package browser

import (
	"crypto/tls"
	"slices"
)

// Hello is what the signals need to know of a TLS handshake. The zero Hello means that none was seen.
type Hello struct {
	library  bool // no browser sends such a ClientHello
	offersH2 bool // the server would have spoken HTTP/2
}

// Two TLS extensions that Firefox sends, and that common libraries do not send together.
const (
	recordSizeLimit     = 28 // RFC 8449
	delegatedCredential = 34 // RFC 9345
)

// NewHello summarizes a ClientHello. It looks for habits that browsers have kept for years,
// because a list of fingerprints would go stale.
func NewHello(info *tls.ClientHelloInfo, offersH2 bool) Hello {
	likeChromiumOrSafari := slices.ContainsFunc(info.CipherSuites, isGREASE)
	likeFirefox := slices.Contains(info.Extensions, recordSizeLimit) &&
		slices.Contains(info.Extensions, delegatedCredential)
	return Hello{library: !likeChromiumOrSafari && !likeFirefox, offersH2: offersH2}
}

// isGREASE reports whether a value is one of 0x0A0A, 0x1A1A and so on, which RFC 8701 reserves.
func isGREASE(value uint16) bool { return value&0x0f0f == 0x0a0a && value>>8 == value&0xff }
