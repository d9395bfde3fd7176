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
	digest := v.identity.Digest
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
	if v.body.isWrong() && v.identity.Digest != nil {
		v.identity = v.snapshot.verifier.WrongBody(ctx, v.in.signedRequest())
	}
}

// ChecksBody reports whether the request's body must be read through CheckBody.
func (v *Visit) ChecksBody() bool { return v.body != nil && v.in.Body == BodyFollows }

// CheckBody returns a reader that fails before the end of a body which is not
// the signed one, and then calls onWrong. length is the Content-Length, or -1.
func (v *Visit) CheckBody(body io.Reader, length int64, onWrong func()) io.Reader {
	return &checkedReader{check: v.body, raw: body, checked: v.body.digest.Check(body, length), onWrong: onWrong}
}

type checkedReader struct {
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

// BodyIsWrong reports whether the body has turned out not to be the signed one.
// It may be called from any goroutine.
func (v *Visit) BodyIsWrong() bool { return v.body.isWrong() }

// RefuseBody returns the answer for a request whose body is wrong, and that has
// had no other answer yet.
func (v *Visit) RefuseBody(ctx context.Context, exchange Exchange) *Response {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.withdrawSignature(ctx)
	r := new(wrongBodyRuling)
	if v.identity.VerifiedSearch() {
		r.status = http.StatusBadGateway // its address proves it, so something on the way changed the body
	}
	v.mergeRuling(r, false)
	return r.response(exchange)
}
