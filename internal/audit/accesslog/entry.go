// Package accesslog reads request logs as one stream of entries.
//
// A line goes through three steps. Wrappers, such as Docker's or syslog's, are
// taken off. The table of formats is then tried on what is left, so nobody has
// to name a format and one file may mix several. Last, the files are merged by
// time, and each line of botgate's decision log is joined to the access line of
// the same request.
//
// An entry says only what the log says. Where the log hides the client's
// address, the entry says how, so that nobody is judged by it.
package accesslog

import (
	"net/http"
	"net/netip"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
)

// Entry is one logged request.
type Entry struct {
	// Time is when the request began, as nearly as the log tells.
	Time time.Time
	// Addr is the address that the server took for the client. It may be invalid.
	Addr netip.Addr
	// Doubt is set if Addr may not be the client's. It is one of the causes
	// of doubt in package decision.
	Doubt string
	// Hops is what the log has of the request's forwarding headers.
	Hops netaddr.Hops

	Host string
	// Method and URI are empty if the client did not speak HTTP.
	Method, URI, Proto string
	UserAgent, Referer string
	// HadAnswer means that the answer to a challenge was taken off URI, as the gate takes it off.
	HadAnswer bool

	Status   int // 0 if not logged
	Bytes    int64
	Duration time.Duration

	// Detail is set for Caddy's access log.
	Detail *Detail
	// Decision is set if the decision log has a line for the request.
	Decision *decision.Record
	// DecisionOnly means that no access log has one.
	DecisionOnly bool

	// IsCutOff means that the line lacks its end, and with that perhaps the client's true address.
	IsCutOff bool

	// logged is when the line was written, which is the order of a file.
	logged time.Time
	// durationUnits is a duration whose unit the line does not tell.
	durationUnits int64
	// size is how much of the log's text the entry's strings keep in memory.
	size int
}

// Detail is what Caddy logs beyond the combined format.
type Detail struct {
	// Peer is the other end of the connection. Older logs have nothing else,
	// and then Resolved is false: Entry.Addr may be a proxy's.
	Peer     netip.Addr
	Resolved bool
	TLS      bool
	// ContentType is the response's.
	ContentType string
	// Header is the request's.
	Header http.Header

	// clientIsNamed means that client_ip is not known to come from X-Forwarded-For.
	clientIsNamed bool
}
