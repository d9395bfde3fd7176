// Package decision holds the record of one request: who asked, and what the
// gate answered.
//
// The gate makes one Record when a request ends, and hands it to every Sink.
// The decision log, the metrics and the statistics are sinks. An audit makes the
// same records from a log file, so all of them count the same things.
package decision

import (
	"net/netip"
	"time"

	"github.com/botgate/botgate/internal/text/redact"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// The decision log's format version, and the message of each of its lines.
const (
	Version = 1
	Message = "decision"
)

// Action is what became of a request.
type Action string

// The actions.
const (
	Allow     Action = "allow"
	Deny      Action = "deny"
	Throttle  Action = "throttle"
	Challenge Action = "challenge"
)

// The values of Record.Robots.
const (
	RobotsAllowed    = "allowed"
	RobotsDisallowed = "disallowed"
)

// Record describes one request. Its JSON form is a line of the decision log,
// which docs/log.md describes field by field.
type Record struct {
	Version int `json:"v"`

	Host      string     `json:"host,omitempty"`
	Method    string     `json:"method,omitempty"`
	URI       string     `json:"uri,omitempty"`
	ClientIP  netip.Addr `json:"client_ip,omitzero"`
	UserAgent string     `json:"user_agent,omitempty"`
	ASN       uint32     `json:"asn,omitempty"`
	Country   string     `json:"country,omitempty"`

	Bot            string `json:"bot,omitempty"`
	Operator       string `json:"operator,omitempty"`
	Class          string `json:"class,omitempty"`
	Purpose        string `json:"purpose,omitempty"`
	Verdict        string `json:"verdict,omitempty"`
	Proof          string `json:"proof,omitempty"`
	Reason         string `json:"reason,omitempty"`
	Signature      string `json:"signature,omitempty"`
	SignatureError string `json:"signature_error,omitempty"`
	Signer         string `json:"signer,omitempty"`
	Evidence       string `json:"evidence,omitempty"`
	Browser        string `json:"browser,omitempty"`
	Signals        string `json:"signals,omitempty"`
	Standing       string `json:"standing,omitempty"`
	// Doubt is set if the client could not be verified, and may still be the bot
	// that it names. It is the cause: the Reason, or UntrustedForwarder.
	Doubt string `json:"doubt,omitempty"`

	Robots     string `json:"robots,omitempty"`
	RobotsRule string `json:"robots_rule,omitempty"`
	Preference string `json:"preference,omitempty"`
	Action     Action `json:"action,omitempty"`
	Rule       string `json:"rule,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Status     int    `json:"status,omitempty"`
	RetryAfter int    `json:"retry_after,omitempty"`
	// Ref is the reference that a refused client was shown.
	Ref      string `json:"ref,omitempty"`
	Enforced bool   `json:"enforced"`

	Unlogged `json:"-"`
}

// Unlogged is the part of a Record that only metrics and statistics use.
type Unlogged struct {
	// Time is when the request began.
	Time    time.Time
	Referer string
	// WholeURI means that the owner has turned masking off.
	WholeURI bool
	// Softened means that a 429 was sent in place of a refusal, because of Doubt.
	Softened bool
	// IsHearsay means that nothing but this client's own forwarding header speaks for its Doubt.
	IsHearsay bool
	// AcceptsSignature means that a signature could have avoided the refusal.
	AcceptsSignature bool
	// PassEarned is set on the request that passed a challenge, and says how.
	PassEarned string
	// Waited is how long protect kept the request in its queue.
	Waited time.Duration
	// Protected means that a protect rule selected the request, whether or not it acted.
	Protected bool
	// Directive is the number of the last directive that judged the request, or 0.
	Directive int
	Response  Response

	// LoggedRule is the rule that a decision log names. In a replay, Rule may be another.
	LoggedRule string
}

// UntrustedForwarder is the cause of doubt about a request that came through a
// proxy which Caddy does not trust.
const UntrustedForwarder = string(verify.UntrustedForwarder)

// Response is what the client was sent. A field is zero where that is not known.
type Response struct {
	Status      int
	Bytes       int64
	Duration    time.Duration
	ContentType string
	// Aborted means that the response broke off.
	Aborted bool
}

// Refuses reports whether a rule turned the request away, or would have under
// mode observe.
func (r *Record) Refuses() bool { return r.Status != 0 }

// Stopped reports whether the request really was turned away.
func (r *Record) Stopped() bool { return r.Refuses() && r.Enforced }

// MayBeSearch reports whether the client is a search crawler, verified or with a doubt that the owner should hear of.
func (r *Record) MayBeSearch() bool {
	return r.VerifiedSearch() || r.Purpose == string(bots.Search) && r.Doubt != "" && !r.IsHearsay
}

// MayHoldSecrets reports whether the URI must be masked before it is kept or shown.
// A verified bulk crawler asks only for what it has found in public.
func (r *Record) MayHoldSecrets() bool {
	isBulkCrawler := r.Verdict == verify.Verified.String() && r.Class == string(bots.Common)
	return !r.WholeURI && !isBulkCrawler
}

// ShownURI returns the URI as logs and reports may have it.
func (r *Record) ShownURI() string {
	if r.MayHoldSecrets() {
		return redact.URI(r.URI)
	}
	return r.URI
}

// VerifiedSearch reports whether the client is proven to be a search crawler.
func (r *Record) VerifiedSearch() bool {
	return r.Purpose == string(bots.Search) && r.Verdict == verify.Verified.String()
}

// Notable reports whether the record belongs in the decision log, which leaves
// out the people who were simply served.
func (r *Record) Notable() bool { return r.Bot != "" || r.Refuses() }

// Sink receives a Record for each request that has ended.
type Sink interface {
	// Add is called from many goroutines. Other sinks get the same record, so
	// Add must not change it.
	Add(*Record)
}
