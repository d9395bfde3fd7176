// Package accesslog reads request logs as a stream: Caddy's, Apache's and
// nginx's, and botgate's decision log. Formats are recognised by content.
package accesslog

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/botgate/botgate/internal/decision"
)

// Entry is one logged request. Its strings point into a large block of the log,
// so whoever keeps one must clone it.
type Entry struct {
	// Time is when the request began, as nearly as the log tells.
	Time time.Time
	// Addr is the client, and may be invalid.
	Addr netip.Addr
	// Method and URI are empty if the client did not speak HTTP.
	Host, Method, URI, Proto, UserAgent string

	Status   int // 0 if not logged
	Bytes    int64
	Duration time.Duration

	// Detail is set for Caddy's access log, and Decision for the decision log.
	Detail   *Detail
	Decision *decision.Record

	hasUserAgent bool
}

// Detail is what Caddy logs beyond the combined format.
type Detail struct {
	// Peer is the other end of the connection. Older logs have nothing else,
	// and then Resolved is false: Entry.Addr may be a proxy's.
	Peer     netip.Addr
	Resolved bool
	TLS      bool
	Header   http.Header
	// ContentType is the response's.
	ContentType string
}

// parseAddr takes an address with or without a port.
func parseAddr(s string) netip.Addr {
	addr, err := netip.ParseAddr(s)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(s)
		addr = withPort.Addr()
	}
	return addr.Unmap().WithZone("")
}

const commonLogTime = "02/Jan/2006:15:04:05 -0700"

// timeLayouts are Caddy's named formats. Each also takes a fraction of a second.
var timeLayouts = []string{commonLogTime, time.RFC3339, "2006-01-02T15:04:05Z0700", "2006/01/02 15:04:05", time.DateTime, "02/Jan/2006:15:04:05"}

func parseTime(s string) (time.Time, bool) {
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, s); err == nil {
			return t.UTC(), true
		}
	}
	return time.Time{}, false
}
