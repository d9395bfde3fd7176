// Package verify finds out who a request is from: the bot that it claims to be,
// and whether a published list, reverse DNS or a signature bears that out.
// It knows nothing of what the bot may do.
package verify

import (
	"net/netip"
	"slices"
	"time"

	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// Request is what identifying a client takes.
type Request struct {
	// Time is when the request was made. Default: now.
	Time      time.Time
	UserAgent string
	// Addr is the client's address, and may be invalid.
	Addr netip.Addr
	// IsProxy, if set, reports whether an address is one of the site's own proxies.
	IsProxy func(netip.Addr) bool
	// Message is the request as the client sent it. It may be nil unless
	// webbotauth.MayBeSigned.
	Message *webbotauth.Message
}

// Verdict is how far a client's claim holds.
type Verdict uint8

// The verdicts.
const (
	None       Verdict = iota // no claim
	Verified                  // proven
	Signed                    // a valid signature from outside the catalogue: a name, not trust
	Unverified                // neither proven nor disproven
	Spoofed                   // disproven
)

var verdictNames = [...]string{"none", "verified", "signed", "unverified", "spoofed"}

func (v Verdict) String() string { return verdictNames[v] }

// ParseVerdict is the inverse of String.
func ParseVerdict(name string) (Verdict, bool) {
	for v, known := range verdictNames {
		if name == known {
			return Verdict(v), true
		}
	}
	return None, false
}

// Proof is the method that verified a client.
type Proof string

// The proofs.
const (
	ByRange     Proof = "range"
	ByDNS       Proof = "dns"
	BySignature Proof = "signature"
)

// Reason says why a claim is not proven: one of these, or a webbotauth.Reason.
type Reason string

// The reasons.
const (
	NoMethod        Reason = "no_method"
	NoMatch         Reason = "no_match"
	ListUnavailable Reason = "list_unavailable"
	DNSError        Reason = "dns_error"
	ProxyAddress    Reason = "proxy_address"
	Replayed        Reason = "replayed"
	// UntrustedForwarder is a cause of doubt, and no reason: see [Identity.Doubt].
	UntrustedForwarder Reason = "untrusted_forwarder"
	// OldLog marks a miss by a request too old for today's lists and DNS to judge.
	OldLog Reason = "old_log"
)

// SignatureStatus is the outcome of a request's signature; empty if it has none.
type SignatureStatus string

// The outcomes of a signature.
const (
	SignatureValid      SignatureStatus = "valid"
	SignatureInvalid    SignatureStatus = "invalid"
	SignatureUnverified SignatureStatus = "unverified"
)

// Identity is who a request is from. The zero Identity is a client that makes
// no claim, such as a person.
type Identity struct {
	// Bot is a catalogue entry, bots.Unlisted, or nil.
	Bot     *bots.Bot
	Verdict Verdict

	// Forwarded means that the request shows a hop beyond the address that was
	// judged, so that address may be a proxy's. Identify does not set it.
	Forwarded bool
	Proof     Proof
	Reason    Reason
	// Evidence is the prefix, host name or key id that decided.
	Evidence string

	Signature SignatureStatus
	// SignatureError says, for people, why the signature is not valid.
	SignatureError string
	// Signer is set once a key from that URL has verified the request.
	Signer string
	// Digest is set if the signature vouches for the body, which must then be
	// read through it.
	Digest *webbotauth.Digest
}

// InDoubt reports whether the client is unproven through our own failure or
// set-up, or the age of a log, and so may well be what it says.
func (id Identity) InDoubt() bool {
	return id.Verdict == Unverified && slices.Contains([]Reason{ListUnavailable, DNSError, ProxyAddress, OldLog}, id.Reason)
}

// Doubt says why an unproven client may still be what it claims, or returns "".
// It is wider than InDoubt, because it also heeds headers that anyone can send.
// So it may turn a refusal into "try later", but must never let a client in.
func (id Identity) Doubt() Reason {
	switch {
	case id.InDoubt():
		return id.Reason
	case id.Forwarded && id.MissedByAddress():
		return UntrustedForwarder
	}
	return ""
}

// MayBeSearch reports whether the client is a search crawler, verified or with some doubt.
func (id Identity) MayBeSearch() bool {
	return id.ClaimsSearch() && (id.Verdict == Verified || id.Doubt() != "")
}

// ClaimsSearch reports whether the client says that it is a search crawler.
func (id Identity) ClaimsSearch() bool { return id.Bot != nil && id.Bot.Purpose == bots.Search }

// VerifiedSearch reports whether the client is proven to be a search crawler.
func (id Identity) VerifiedSearch() bool { return id.Verdict == Verified && id.ClaimsSearch() }

// MissedByAddress reports whether the client's address was checked, and is not
// known to be its bot's. If that address is a proxy's, the client may still be real.
func (id Identity) MissedByAddress() bool {
	missed := id.Verdict == Spoofed || id.Verdict == Unverified && id.Reason == NoMatch
	return missed && id.Bot != nil && id.Bot.HasAddresses()
}
