package gate

import (
	"context"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/netaddr"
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
	ruling *ruling
	// paid holds the ids of the shared rules that have let the request through.
	paid map[uint64]bool
	body *bodyCheck // nil unless a signature covers the body

	// ticketURI is the URI as it was sent, if it has a ticket that is still to be redeemed.
	ticketURI string
	// pass is valid if the client holds one, and earned says how it has just got it.
	pass   challenge.Pass
	earned challenge.Method

	// observed means that the ruling is that of a directive which only observes.
	// Without a ruling, it means that all so far were such.
	observed bool
	// enforced means that the request has met a directive that enforces.
	enforced bool
	// entered means that the directive now deciding already counts the request as in flight.
	entered bool

	// slowable means that a pace rule, a brake or doubt could have refused the request.
	slowable bool
	ended    bool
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
	v.in.Addr = netaddr.Client(in.Addr)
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

}

func (v *Visit) identify(ctx context.Context) {
	if webbotauth.MayBeSigned(v.in.Header) {
		v.identifySigned(ctx)
	} else {
		v.identity = v.snapshot.verifier.Identify(ctx, v.in.verifyRequest())
	}
	id := &v.identity
	if v.in.EarlyData && (id.Proof == verify.ByRange || id.Proof == verify.ByDNS) {
		id.Verdict = verify.Unverified
		id.Proof = ""
		id.Reason = verify.ProxyAddress
	}
	if id.MissedByAddress() {
		id.Forwarded = netaddr.ReadHops(v.in.Header).GoBeyond(v.in.Addr, v.in.IsProxy)
	}
}

func (v *Visit) identifySigned(ctx context.Context) {
	verifier := v.snapshot.verifier
	request := v.in.signedRequest()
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
}

// hostMayHaveMoved reports whether a trusted proxy may have put a name of its own
// in Host, and the one that the client signed in X-Forwarded-Host. Some proxies pass
// on a client's copy of that header, so it is not believed where Host is already one
// of the site's public names: a signature made for another site would then verify here.
func (v *Visit) hostMayHaveMoved() bool {
	if v.in.ForwardedHost == "" || v.in.ForwardedHost == v.in.Host {
		return false
	}
	host := netaddr.CanonicalHost(v.in.Host)
	isPublicName := v.gate.takesByName(host) && strings.Contains(host, ".") && net.ParseIP(host) == nil
	return !isPublicName || v.gate.takesByName(netaddr.CanonicalHost(v.in.ForwardedHost))
}

var urlComponent = regexp.MustCompile(`"@(path|query|query-param|target-uri|request-target)"`)

// signedURLMayHaveChanged reports whether a signature failed over a URL that we
// know only from another proxy, which may have cleaned or rewritten it.
func (v *Visit) signedURLMayHaveChanged() bool {
	failed := v.identity.Signature == verify.SignatureInvalid && strings.HasPrefix(v.identity.SignatureError, string(webbotauth.BadSignature))
	return failed && v.in.Relay != NoRelay && slices.ContainsFunc(v.in.Header["Signature-Input"], urlComponent.MatchString)
}

func (in *Input) verifyRequest() verify.Request {
	return verify.Request{Time: in.Time, UserAgent: in.UserAgent, Addr: in.Addr, IsProxy: in.IsProxy}
}

// signedRequest is verifyRequest with all that a signature may cover.
func (in *Input) signedRequest() verify.Request {
	request := in.verifyRequest()
	request.Message = &webbotauth.Message{Method: in.Method, Scheme: "http", Authority: in.Host, Target: in.URI, Header: in.Header}
	if in.HTTPS {
		request.Message.Scheme = "https"
	}
	return request
}

// Identity returns who the visit is from. The caller must not change it.
func (v *Visit) Identity() *verify.Identity { return &v.identity }
