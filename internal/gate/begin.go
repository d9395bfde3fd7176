package gate

import (
	"context"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/gate/overload"
	"github.com/botgate/botgate/internal/gate/standing"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/webbotauth"
)

// Visit is one request's way through the gate. One goroutine drives it, but End
// may be called from another.
type Visit struct {
	gate     *Gate
	snapshot *snapshot
	in       Input
	// request is done when the request is.
	request context.Context

	// mu keeps End apart from the methods that change the visit.
	mu       sync.Mutex
	client   policy.Client
	location location
	robots   RobotsAnswer
	// ruling is the one to log, of all the directives so far.
	ruling *ruling
	// ref is set once the request has been refused.
	ref string
	// selected holds, in a replay, the rules that selected the request and may have let it by.
	selected []*policy.Rule
	// lastDirective is the number of the last one that has judged the request, or 0.
	lastDirective int
	// isProtected means that a protect rule has selected the request.
	isProtected bool
	// isHearsay means that only the client's own forwarding header casts doubt on its verdict.
	isHearsay bool
	// isUnwatched keeps the visit from the watchers.
	isUnwatched bool
	// paid holds the ids of the shared rules that have let the request through.
	paid map[uint64]bool
	body *bodyCheck // nil unless a signature covers the body

	// ticketURI is the URI as it was sent, if it has a ticket that is still to be redeemed.
	ticketURI string
	// pass is valid if the client holds one, and earned says how it has just got it.
	pass   challenge.Pass
	earned challenge.Method
	// name and history are the client's in the table of standings.
	name    standing.Client
	history standing.History
	debt    partDebt
	// memberID and memberUntil are those of the client's cookie, or zero.
	memberID    uint64
	memberUntil time.Time
	// turn is what the directive now deciding has taken under protect, of one of protectors. waited is the time for all.
	turn       *overload.Turn
	protectors []*protector
	waited     time.Duration
	// restoredBy is set if the request follows a challenge.
	restoredBy *challenge.Return

	// observed means that the ruling is that of a directive which only observes.
	// Without a ruling, it means that all so far were such.
	observed bool
	// enforced means that the request has met a directive that enforces.
	enforced bool
	// entered means that the directive now deciding already counts the request as in flight.
	entered bool

	// slowable means that a pace rule, a brake or doubt could have refused the request.
	slowable bool
	// inFlight holds the counts that have the request now.
	inFlight []*overload.InFlight

	// response is what the client was sent.
	response decision.Response
	// isServing means that a call of Serve is running, and will end the visit.
	isServing bool
	// cancelEnd calls off EndWithRequest.
	cancelEnd func() bool
	ended     bool
}

// Begin finds out who a request is from. It may wait, for a bounded time, for a
// list, DNS or keys.
func (g *Gate) Begin(ctx context.Context, in *Input) *Visit {
	v := g.newVisit(in)
	v.request = ctx
	if in.Known != nil {
		v.client.Identity = in.Known.Identity
		v.client.Browser = in.Known.Browser
		v.robots = in.Known.Robots
	} else {
		v.identify(ctx)
	}
	if in.Known == nil && v.client.Verdict == verify.None {
		v.client.Browser = g.CheckBrowser(&v.in)
	}
	if g.usesPasses() {
		v.setTicketAside()
	}
	if g.usesPasses() && v.client.Verdict != verify.Verified {
		v.readStanding()
	}
	return v
}

func (g *Gate) newVisit(in *Input) *Visit {
	v := &Visit{gate: g, snapshot: g.current.Load(), in: *in}
	v.in.Addr = netaddr.Client(in.Addr)
	v.client.Addr = v.in.Addr
	v.location.visit = v
	v.client.Location = &v.location
	return v
}

// Person describes the client of a request that a directive has ignored.
func (g *Gate) Person(in *Input) *policy.Client {
	v := g.newVisit(in)
	v.client.Browser = g.CheckBrowser(in)
	return &v.client
}

func (v *Visit) identify(ctx context.Context) {
	if webbotauth.MayBeSigned(v.in.Header) {
		v.identifySigned(ctx)
	} else {
		v.client.Identity = v.snapshot.verifier.Identify(ctx, v.in.verifyRequest())
	}
	id := &v.client
	if v.in.EarlyData && (id.Proof == verify.ByRange || id.Proof == verify.ByDNS) {
		id.Verdict = verify.Unverified
		id.Proof = ""
		id.Reason = verify.ProxyAddress
	}
	if hops := netaddr.ReadHops(v.in.Header); hops.GoBeyond(v.in.Addr, v.in.IsProxy) {
		isBelieved := v.gate.config.IsReplay || v.gate.hops.note(v.in.Time, v.in.Addr, hops)
		id.Forwarded = id.MissedByAddress()
		v.isHearsay = id.Forwarded && !isBelieved
	}
}

func (v *Visit) identifySigned(ctx context.Context) {
	verifier := v.snapshot.verifier
	request := v.in.signedRequest()
	v.client.Identity = verifier.Identify(ctx, request)
	if v.client.Signature == verify.SignatureInvalid && v.hostMayHaveMoved() {
		request.Message.Authority = v.in.ForwardedHost
		v.client.Identity = verifier.Identify(ctx, request)
	}
	v.expectBody(ctx)

	id := &v.client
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
	failed := v.client.Signature == verify.SignatureInvalid && strings.HasPrefix(v.client.SignatureError, string(webbotauth.BadSignature))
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

// Client returns who the visit is from. The caller must not change it.
func (v *Visit) Client() *policy.Client { return &v.client }

// Unwatch keeps the visit out of the dashboard's counts.
func (v *Visit) Unwatch() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.isUnwatched = true
}

// seesAnswer reports whether the site's own answer passes through the gate.
func (v *Visit) seesAnswer() bool { return v.in.Relay == NoRelay && !v.gate.config.IsReplay }

// mayHold reports whether a directive may keep the request waiting.
func (v *Visit) mayHold(d *Directive) bool { return !d.Observe && !v.gate.config.IsReplay }
