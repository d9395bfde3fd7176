package caddymodule

import (
	"errors"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/webbotauth"
)

// visitVar holds a request's visit among Caddy's variables, where every
// directive and matcher finds it.
const visitVar = "botgate.visit"

// visit is a request that has been identified.
type visit struct {
	gate.Visit
	// exchange is that of the directive now deciding; here it needs no allocation.
	exchange exchange
	// cancelLog calls off the line that a matcher has arranged.
	cancelLog func() bool
	// owned means that something will write its line, and logged that it has.
	owned, logged bool

	guarded   bool
	wrongBody atomic.Bool // set by whichever goroutine reads the body
}

func visitOf(r *http.Request) *visit {
	v, _ := caddyhttp.GetVar(r.Context(), visitVar).(*visit)
	return v
}

// takeLogging reports whether the caller must write the visit's line.
func (v *visit) takeLogging() bool {
	if v.owned {
		return false
	}
	v.owned = true
	return v.cancelLog == nil || v.cancelLog()
}

func (a *App) finish(v *visit) {
	v.logged = true
	a.gate.Finish(&v.Visit)
}

func (a *App) identify(r *http.Request) *visit {
	v := newVisit(r)
	v.Time = a.gate.Now()
	a.gate.Identify(r.Context(), &v.Visit)
	v.attach(r)
	return v
}

func (v *visit) attach(r *http.Request) {
	caddyhttp.SetVar(r.Context(), visitVar, v)
	replacerOf(r).Map(func(name string) (any, bool) { return placeholder(&v.Identity, name) })
}

// newVisit describes a request as the client sent it, before any rewrite.
func newVisit(r *http.Request) *visit {
	ctx := r.Context()
	sent, ok := ctx.Value(caddyhttp.OriginalRequestCtxKey).(http.Request)
	if !ok {
		sent = *r
	}
	v := new(visit)
	v.Host, v.Method, v.URI, v.UserAgent = r.Host, sent.Method, sent.RequestURI, gate.UserAgent(r.Header)
	if !strings.HasPrefix(v.URI, "/") {
		v.URI = sent.URL.RequestURI()
	}
	clientIP, _ := caddyhttp.GetVar(ctx, caddyhttp.ClientIPVarKey).(string)
	addr, _ := netip.ParseAddr(clientIP) // a Unix socket has none
	v.Addr = addr.Unmap().WithZone("")
	v.EarlyData = r.TLS != nil && !r.TLS.HandshakeComplete

	if fromTrustedProxy(r) {
		v.IsProxy = func(addr netip.Addr) bool {
			server, _ := ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
			return trusts(server, addr)
		}
	} else {
		v.Forwarded = r.Header["X-Forwarded-For"] != nil || r.Header["Forwarded"] != nil || r.Header["X-Real-Ip"] != nil
	}
	if webbotauth.MayBeSigned(r.Header) {
		v.Message = &webbotauth.Message{Method: sent.Method, Scheme: schemeOf(r), Authority: r.Host, Target: sent.RequestURI, Header: r.Header}
	}
	return v
}

// guardBody has a signed body checked as it streams. It is false if the
// request has no body, should have one, and is refused for that.
func (a *App) guardBody(r *http.Request, v *visit) bool {
	digest := v.Identity.Digest
	if digest == nil || v.guarded || a.dry != nil { // a log has no bodies
		return true
	}
	v.guarded = true
	if r.ContentLength != 0 {
		r.Body = &guardedBody{digest.Check(r.Body, r.ContentLength), r.Body, v}
		return true
	}
	_, err := io.ReadAll(digest.Check(http.NoBody, 0))
	return err == nil || !a.gate.WrongBody(r.Context(), &v.Visit, true)
}

type guardedBody struct {
	checked io.Reader
	io.Closer
	visit *visit
}

func (b *guardedBody) Read(p []byte) (int, error) {
	n, err := b.checked.Read(p)
	if errors.Is(err, webbotauth.ErrDigest) {
		b.visit.wrongBody.Store(true)
	}
	return n, err
}
