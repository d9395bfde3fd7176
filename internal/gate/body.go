package gate

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/webbotauth"
)

// This file checks a body against the digest that the request's signature covers.

var wrongBodyRuling = ruling{
	action:  decision.Deny,
	name:    "content-digest",
	status:  http.StatusBadRequest,
	message: "The body does not match its signed Content-Digest.",
}

// bodyCheck is the state of that check. Whichever goroutine reads the body uses it.
// A nil bodyCheck means that there is nothing to check.
type bodyCheck struct {
	digest *webbotauth.Digest
	// off means that only observing directives have seen the request, so its body must pass whole.
	off   atomic.Bool
	wrong atomic.Bool
	// enforced means that an enforcing directive has seen the request.
	enforced bool
}

func (b *bodyCheck) isWrong() bool { return b != nil && b.wrong.Load() }

func (b *bodyCheck) setEnforced(enforced bool) {
	if b != nil {
		b.enforced = b.enforced || enforced
		b.off.Store(!b.enforced)
	}
}

// expectBody prepares the check. An empty body can be checked at once.
func (v *Visit) expectBody(ctx context.Context) {
	digest := v.client.Digest
	if digest == nil || v.in.Body == BodyUnseen {
		return
	}
	v.body = &bodyCheck{digest: digest}
	if v.in.Body == BodyEmpty {
		_, err := io.ReadAll(digest.Check(http.NoBody, 0))
		v.body.wrong.Store(err != nil)
		v.withdrawSignature(ctx)
	}
}

// withdrawSignature identifies the visit anew, without its signature, if its body was wrong.
func (v *Visit) withdrawSignature(ctx context.Context) {
	if v.body.isWrong() && v.client.Digest != nil {
		v.client.Identity = v.snapshot.verifier.WrongBody(ctx, v.in.signedRequest())
	}
}

// guardBody has a signed body checked as it streams. A wrong one also cancels the
// request, because a handler may ignore the read error and pass on what it got.
// The request is changed in place, so that placeholders read the same body.
func (v *Visit) guardBody(r *http.Request) {
	if v.body == nil || v.in.Body != BodyFollows {
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	*r = *r.WithContext(ctx)
	checked := v.body.digest.Check(r.Body, r.ContentLength)
	r.Body = &checkedReader{Closer: r.Body, check: v.body, raw: r.Body, checked: checked, onWrong: cancel}
}

// checkedReader fails before the end of a body which is not the signed one.
type checkedReader struct {
	io.Closer
	check        *bodyCheck
	raw, checked io.Reader
	onWrong      func()
}

func (r *checkedReader) Read(p []byte) (int, error) {
	if r.check.off.Load() {
		return r.raw.Read(p)
	}
	n, err := r.checked.Read(p)
	if errors.Is(err, webbotauth.ErrDigest) {
		r.check.wrong.Store(true)
		r.onWrong()
	}
	return n, err
}

// mustRefuseBody reports whether the body has turned out not to be the signed
// one, and no directive has answered that yet.
func (v *Visit) mustRefuseBody() bool { return v.body.isWrong() && !v.wasRefused() }

func (v *Visit) refuseBody(exchange Exchange) *Response {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.withdrawSignature(v.request)
	r := new(wrongBodyRuling)
	if v.client.VerifiedSearch() {
		r.status = http.StatusBadGateway // its address proves it, so something on the way changed the body
	}
	v.mergeRuling(r, false)
	return v.plainResponse(r, exchange)
}
