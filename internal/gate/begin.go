package gate

import (
	"context"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/botgate/botgate/internal/challenge"
	"github.com/botgate/botgate/internal/cidr"
	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/hostname"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/webbotauth"
)

// Visit is one request's way through the gate. One goroutine drives it, but End
// may be called from another.
type Visit struct {
	gate     *Gate
	snapshot *snapshot
	in       Input

	// mu keeps End apart from the methods that change the visit.
	mu       sync.Mutex
	identity verify.Identity
	robots   RobotsAnswer
	// ruling is the one to log, of all the directives so far.
	ruling ruling
	body   *bodyCheck // nil unless a signature covers the body

	// pass is valid if the client holds one, and earned says how it has just got it.
	pass   challenge.Pass
	earned challenge.Method
	// ticketURI is the URI as it was sent, if it has a ticket that is still to be redeemed.
	ticketURI string

	// forwarded means that the address missed, and the request shows a hop beyond it.
	forwarded bool
	// slowable means that a pace rule, a brake or doubt could have refused the request.
	slowable bool
	ended    bool
	// charges is room for the usual case, which saves an allocation.
	charges [1]store.Charge
}

// Claims reports whether a request says that it is a bot's, or may be signed.
// It does not allocate.
func (g *Gate) Claims(header http.Header) bool {
	return g.current.Load().catalogue.Claim(UserAgent(header)) != nil || webbotauth.MayBeSigned(header)
}

// Concerns reports whether a request may need a Visit at this site. For most
// people it does not, and then this call is all that their request costs.
func (s *Site) Concerns(header http.Header) bool {
	return s.people != nil || s.PublishRobots || s.gate.concerns(header)
}

func (g *Gate) concerns(header http.Header) bool {
	return g.visitsEveryone || g.Claims(header) || g.brakesPeople()
}

// Spares reports whether a request that Concerns the site needs no Visit after
// all: it is from a person whom no rule selects. It does not allocate.
func (s *Site) Spares(in *Input) bool {
	g := s.gate
	if s.people == nil && !s.PublishRobots { // so it was the request itself that gave concern
		return false
	}
	var without verify.Identity
	if g.needs.Browser && s.people != nil {
		without.Browser = g.checkBrowser(in)
	}
	// Reading a pass is slow, so the rules are tried with one and without.
	with := verify.Identity{Browser: without.Browser, Passed: true}
	for _, selector := range s.people {
		if selector.Matches(&without) || selector.Matches(&with) {
			return false
		}
	}
	hasTicket := g.needs.Pass && mentionsTicket(in)
	return !g.concerns(in.Header) && !s.publishesAt(in) && !hasTicket
}

// Begin finds out who a request is from. It may wait, for a bounded time, for a
// list, DNS or keys.
func (g *Gate) Begin(ctx context.Context, in *Input) *Visit {
	v := new(Visit)
	g.BeginIn(ctx, v, in)
	return v
}

// BeginIn is Begin for a caller that has room for the visit, which must be zero.
func (g *Gate) BeginIn(ctx context.Context, v *Visit, in *Input) {
	v.gate = g
	v.snapshot = g.current.Load()
	v.in = *in
	v.in.Addr = cidr.Client(in.Addr)
	if in.Known != nil {
		v.identity = in.Known.Identity
		v.robots = in.Known.Robots
	} else {
		v.identify(ctx)
	}
	if v.identity.Verdict == verify.None && v.identity.Browser == (verify.Browser{}) && (g.needs.Browser || g.brakesPeople()) {
		v.identity.Browser = g.checkBrowser(&v.in)
	}
	if g.needs.Pass {
		v.readPass()
	}
	v.forwarded = v.identity.MissedByAddress() && v.in.showsFurtherHop()
}

func (v *Visit) identify(ctx context.Context) {
	verifier := v.snapshot.verifier
	request := v.verifyRequest()
	v.identity = verifier.Identify(ctx, request)
	if v.identity.Signature == verify.SignatureInvalid && v.hostMayHaveMoved() {
		request.Message.Authority = v.in.ForwardedHost
		v.identity = verifier.Identify(ctx, request)
	}
	v.expectBody(ctx)

	id := &v.identity
	if v.signedURLMayHaveChanged() {
		id.Signature = verify.SignatureUnverified
		if id.Verdict == verify.Spoofed && !id.Bot.HasAddresses() {
			id.Verdict = verify.Unverified
		}
	}
	if v.in.EarlyData && (id.Proof == verify.ByRange || id.Proof == verify.ByDNS) {
		id.Verdict = verify.Unverified
		id.Proof = ""
		id.Reason = verify.ProxyAddress
	}
}

// hostMayHaveMoved reports whether a trusted proxy may have put a name of its own
// in Host, and the one that the client signed in X-Forwarded-Host. Some proxies pass
// on a client's copy of that header, so it is not believed where Host is already one
// of the site's public names: a signature made for another site would then verify here.
func (v *Visit) hostMayHaveMoved() bool {
	if v.in.ForwardedHost == "" || v.in.ForwardedHost == v.in.Host {
		return false
	}
	host := hostname.Canonical(v.in.Host)
	isPublicName := v.gate.takesByName(host) && strings.Contains(host, ".") && net.ParseIP(host) == nil
	return !isPublicName || v.gate.takesByName(hostname.Canonical(v.in.ForwardedHost))
}

var urlComponent = regexp.MustCompile(`"@(path|query|query-param|target-uri|request-target)"`)

// signedURLMayHaveChanged reports whether a signature failed over a URL that we
// know only from another proxy, which may have cleaned or rewritten it.
func (v *Visit) signedURLMayHaveChanged() bool {
	failed := v.identity.Signature == verify.SignatureInvalid && strings.HasPrefix(v.identity.SignatureError, string(webbotauth.BadSignature))
	return failed && v.in.Relay != NoRelay && slices.ContainsFunc(v.in.Header["Signature-Input"], urlComponent.MatchString)
}

func (v *Visit) verifyRequest() verify.Request {
	in := &v.in
	request := verify.Request{Time: in.Time, UserAgent: in.UserAgent, Addr: in.Addr, IsProxy: in.IsProxy}
	if webbotauth.MayBeSigned(in.Header) {
		request.Message = &webbotauth.Message{Method: in.Method, Scheme: "http", Authority: in.Host, Target: in.URI, Header: in.Header}
		if in.HTTPS {
			request.Message.Scheme = "https"
		}
	}
	return request
}

// Identity returns who the visit is from. The caller must not change it.
func (v *Visit) Identity() *verify.Identity { return &v.identity }

// doubt says why an unproven client may still be what it claims, or returns "".
func (v *Visit) doubt() string {
	switch {
	case v.identity.InDoubt():
		return string(v.identity.Reason)
	case v.forwarded:
		return decision.UntrustedForwarder
	}
	return ""
}

// mayBeSearch reports whether the client is a search crawler, verified or in doubt.
func (v *Visit) mayBeSearch() bool {
	return v.identity.ClaimsSearch() && (v.identity.Verdict == verify.Verified || v.doubt() != "")
}
