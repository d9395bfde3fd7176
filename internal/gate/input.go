package gate

import (
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/robots/publish"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// Input is a request as the client sent it, from Caddy, another proxy or a log.
type Input struct {
	Time time.Time
	// Addr is the client's address, and may be invalid.
	Addr netip.Addr
	// IsProxy is set if the peer is a trusted proxy. It reports whether an
	// address is one of those, too.
	IsProxy func(netip.Addr) bool

	Host, Method string
	// URI is a path and query, undecoded.
	URI       string
	UserAgent string
	// Header is nil for a log that has none.
	Header http.Header
	// ForwardedHost is a trusted proxy's X-Forwarded-Host.
	ForwardedHost string

	HTTPS bool
	// EarlyData means that the TLS handshake is not complete, so Addr may be forged.
	EarlyData bool
	Body      Body
	Relay     Relay

	// HTTP1 and Hello describe the connection, for browser signals.
	HTTP1   bool
	Hello   verify.Hello
	Headers Headers

	// Known, if set, stands in for verification.
	Known *Known
}

// Relay says whether another proxy holds the request, and has only asked about it.
type Relay uint8

// The ways in which an answer reaches the client.
const (
	NoRelay Relay = iota
	// RelaysRefusals is a proxy that takes any 200 for a pass.
	RelaysRefusals
	RelaysAll
)

// Headers says whether a header that is missing was really not sent.
type Headers uint8

// The states of a request's headers.
const (
	HeadersWhole Headers = iota
	// HeadersFiltered is for a log, which may leave some out as a proxy does.
	HeadersFiltered
	HeadersUnknown
)

// Body says what the gate can see of a request's body.
type Body uint8

// The kinds of body.
const (
	// BodyUnseen is that of a logged request, or of one that another proxy holds.
	BodyUnseen Body = iota
	BodyEmpty
	BodyFollows
)

// Known is what a log has recorded, or an audit has already found out, about a request.
type Known struct {
	Identity verify.Identity
	Browser  verify.Browser
	// Robots stands unless the site has a robots.txt to check.
	Robots RobotsAnswer
}

// KnownFrom reads a line of the decision log. bot is the one that the line names.
func KnownFrom(r *decision.Record, bot *bots.Bot) Known {
	known := Known{Robots: RobotsAnswer{
		Known:  r.Robots != "",
		Result: robots.Result{Disallowed: r.Robots == decision.RobotsDisallowed, Text: r.RobotsRule},
	}}
	if bot == nil {
		known.Browser = verify.ParseBrowser(r.UserAgent, r.Browser, r.Signals)
		return known // a verdict without a bot is about nobody
	}
	if r.Preference != "" {
		known.Robots.Preference = publish.Preference{Text: r.Preference, Enforcement: publish.EnforcementFor(bot)}
	}
	verdict, _ := verify.ParseVerdict(r.Verdict)
	known.Identity = verify.Identity{
		Bot:            bot,
		Verdict:        verdict,
		Proof:          verify.Proof(r.Proof),
		Reason:         verify.Reason(r.Reason),
		Evidence:       r.Evidence,
		Signature:      verify.SignatureStatus(r.Signature),
		SignatureError: r.SignatureError,
		Signer:         r.Signer,
	}
	return known
}

// maxParameters is where Go's query parser, and so Caddy's matcher, gives up.
const maxParameters = 10_000

// flaw says why an upstream could read the request differently from our rules, or returns "".
func (in *Input) flaw() string {
	switch {
	case !strings.HasPrefix(in.URI, "/") && in.URI != "*":
		return "The request's target is not a path." // nginx finds one in x:http://host/path
	case strings.Contains(in.URI, "#"):
		return "The request's target has a fragment." // some servers cut it off, and others do not
	case len(in.URI) > maxParameters && strings.Count(in.URI, "&") >= maxParameters:
		return "The request's query has too many parameters."
	case len(in.Host) > netaddr.MaxHostLength && len(netaddr.CanonicalHost(in.Host)) > netaddr.MaxHostLength:
		return "The request's Host is too long to be a host name."
	}
	return ""
}
