package webbotauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// AcceptSignature is a value for the Accept-Signature field, with which a
// server asks for a Web Bot Auth signature.
const AcceptSignature = `sig1=("@authority" "signature-agent";key="sig1");created;expires;tag="web-bot-auth"`

const (
	tag           = "web-bot-auth"
	clockSkew     = time.Minute
	maxSignatures = 4
	keyWait       = 2 * time.Second
)

// Reason says why a signature is not valid.
type Reason string

// Reasons for which a signature is invalid: the fault is the sender's.
const (
	Malformed    Reason = "malformed"
	BadSignature Reason = "bad_signature"
	Expired      Reason = "expired"
	NotCovered   Reason = "not_covered"
)

// Reasons for which a signature is unverified: it may be genuine.
const (
	KeyUnavailable Reason = "key_unavailable"
	UnknownSigner  Reason = "unknown_signer"
	Lifetime       Reason = "lifetime"
)

// Invalid reports whether the reason is the sender's fault.
func (r Reason) Invalid() bool {
	return r == Malformed || r == BadSignature || r == Expired || r == NotCovered
}

// ErrUnknownSigner is what a KeySource returns for a signer that it will not ask.
var ErrUnknownSigner = errors.New("the signer is not known")

// KeySource finds a key by URL and key id together. A key id alone names nobody.
type KeySource interface {
	Key(ctx context.Context, agent Agent, keyID string) (Key, error)
}

// Result is the outcome of one signature.
type Result struct {
	// Reason is empty for a valid signature. Otherwise Err has the detail.
	Reason Reason
	Err    error

	Label, KeyID string
	// Signer is set for a valid signature. Anyone can publish keys, so it is a
	// name, not a ground for trust.
	Signer string
	// To detect replays, remember a valid signature's Signer, KeyID and Nonce,
	// if it has one, until ValidUntil.
	Nonce      string
	ValidUntil time.Time
	// Digest is set if a valid signature covers Content-Digest. The body is not
	// proven until it has been read through Digest.Check.
	Digest *Digest
}

// Verifier checks Web Bot Auth signatures. It is safe for concurrent use.
type Verifier struct {
	Keys KeySource
	// MaxLifetime is the most by which expires may follow created. Default: 24 hours.
	MaxLifetime time.Duration
	// AllowTestKeys accepts the example keys of RFC 9421.
	AllowTestKeys bool
}

// MayBeSigned is a quick check: where it is false, Verify returns nothing.
func MayBeSigned(header http.Header) bool {
	return header["Signature-Input"] != nil || header["Signature-Agent"] != nil
}

// Verify returns a result for each of a request's first four Web Bot Auth
// signatures, and none if it has none. With [Directories], it waits at most two seconds for keys.
func (v *Verifier) Verify(ctx context.Context, m *Message, now time.Time) []Result {
	if !MayBeSigned(m.Header) {
		return nil
	}
	signatures, err := ParseSignatures(m.Header)
	ours := make([]*Signature, 0, maxSignatures)
	for _, s := range signatures {
		if s.Tag == tag && len(ours) < maxSignatures {
			ours = append(ours, s)
		}
	}
	if len(ours) == 0 {
		return unreadable(m.Header, err)
	}

	if len(ours) > 1 { // Directories bounds each wait; this bounds their sum
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, keyWait)
		defer cancel()
	}
	results := make([]Result, len(ours))
	for i, s := range ours {
		r := &results[i]
		r.Label = s.Label
		r.KeyID = s.KeyID
		r.Reason, r.Err = v.checkProfile(s, signatures, now)
		if r.Err == nil {
			r.Reason, r.Err = v.checkSignature(ctx, s, m, now, r)
		}
	}
	return results
}

// unreadable returns the result for a request in which no Web Bot Auth signature
// was found: Malformed if it tried to send one, and none if it uses another scheme.
func unreadable(header http.Header, inputErr error) []Result {
	err := inputErr
	if err == nil {
		_, err = boundedDictionary(header, "Signature")
	}
	hasOurTag := strings.Contains(strings.Join(header["Signature-Input"], ""), `tag="`+tag+`"`)
	isOurs := header["Signature-Agent"] != nil || oversized(header, "Signature-Input") && hasOurTag
	if err == nil || !isOurs {
		return nil
	}
	return []Result{{Reason: Malformed, Err: err}}
}

// checkProfile does all that needs no key, so that a bad signature causes no fetch.
func (v *Verifier) checkProfile(s *Signature, all []*Signature, now time.Time) (Reason, error) {
	limit := cmp.Or(v.MaxLifetime, 24*time.Hour)
	switch {
	case s.err != nil:
		return Malformed, s.err
	case s.KeyID == "" || s.Created.IsZero() || s.Expires.IsZero():
		return Malformed, errors.New("keyid, created and expires are required")
	case s.Alg != "" && s.Alg != algEd25519 && hashes[s.Alg] == 0:
		return Malformed, fmt.Errorf("unsupported algorithm %.40q", s.Alg)
	case !s.covers("@authority", "") && !s.covers("@target-uri", ""):
		return NotCovered, errors.New("the signature covers neither @authority nor @target-uri")
	case slices.ContainsFunc(all, s.coversInPart):
		return NotCovered, errors.New("the signature covers another, but not that one's input and components")
	case s.Created.After(now.Add(clockSkew)):
		return Expired, errors.New("the signature was created in the future")
	case s.Expires.Before(now.Add(-clockSkew)) || s.Expires.Before(s.Created):
		return Expired, errors.New("the signature has expired")
	case s.Expires.Sub(s.Created) > limit:
		return Lifetime, fmt.Errorf("the signature lasts longer than %s", limit)
	}
	return "", nil
}

// coversInPart reports whether s covers the value of inner, but not all that inner covers.
func (s *Signature) coversInPart(inner *Signature) bool {
	return s.covers("signature", inner.Label) && (!s.covers("signature-input", inner.Label) ||
		slices.ContainsFunc(inner.components, func(c component) bool { return !s.coversExactly(c.identifier) }))
}

// checkSignature finds the key and verifies s with it. If s is valid, it fills in what r says of the signer.
func (v *Verifier) checkSignature(ctx context.Context, s *Signature, m *Message, now time.Time, r *Result) (Reason, error) {
	agent, agentErr := s.agent(m.Header)
	if errors.Is(agentErr, errAgentNotCovered) {
		return NotCovered, agentErr
	}
	base, err := s.Base(m)
	if err != nil {
		return Malformed, err
	}
	digest, err := s.digest(m.Header)
	switch {
	case err != nil:
		return Malformed, err
	case errors.Is(agentErr, errNoAgent):
		return UnknownSigner, agentErr
	case agentErr != nil:
		return Malformed, agentErr
	}

	key, err := v.Keys.Key(ctx, agent, s.KeyID)
	switch {
	case errors.Is(err, ErrUnknownSigner):
		return UnknownSigner, fmt.Errorf("%s: %w", agent.Signer, err)
	case err != nil:
		return KeyUnavailable, err
	case !key.validAt(now):
		return KeyUnavailable, errors.New("the key is outside its nbf and exp")
	case !v.AllowTestKeys && slices.Contains(testKeys, key.Thumbprint):
		return KeyUnavailable, errors.New("the key is a published test key")
	}
	if err := key.verify(s.Alg, base, s.value); err != nil {
		return BadSignature, err
	}
	r.Signer = agent.Signer
	r.Nonce = s.Nonce
	r.ValidUntil = s.Expires.Add(clockSkew)
	r.Digest = digest
	return "", nil
}
