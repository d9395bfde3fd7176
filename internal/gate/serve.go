package gate

import (
	"context"
	"maps"
	"net/http"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/robots/siterobots"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/webbotauth"
)

// Exchange is what the gate needs from the server that holds a request.
type Exchange interface {
	// Scope runs the rules' request matchers. One that fails does not match.
	policy.Scope
	// Err returns the first such failure.
	Err() error
	// Expand fills in the placeholders of a rule's body.
	Expand(text string) string
	siterobots.Origin

	// Vouch returns what tells a vouching answer to this request, or nil if none would vouch.
	Vouch() Vouch
	// Next hands the request on to the site.
	Next(http.ResponseWriter) error
	// StatusOf returns the status that the server sends if Next returns err and has written nothing.
	StatusOf(err error) int
	// GatesErrors reports whether a request that ends in an error may go on to another directive.
	GatesErrors() bool
}

// Ignores reports whether a request can go straight to the site, without a Visit.
// That is so if it names no bot, and nothing here looks at people.
func (d *Directive) Ignores(header http.Header) bool {
	g := d.gate
	if d.judgesPeople || d.site.remembers || d.PublishRobots || d.sheds() || g.watchers != nil || g.brakesPeople() {
		return false
	}
	userAgent := header.Get("User-Agent")
	makesClaim := g.current.Load().catalogue.Claim(userAgent) != nil || webbotauth.MayBeSigned(header)
	return !makesClaim && userAgent != decision.CloudFrontUserAgent
}

// Prepare changes the request for the handlers that follow: it takes out a
// challenge's traces, and has a signed body checked. Call it once, before any of them.
func (v *Visit) Prepare(r *http.Request) {
	if v.gate.usesPasses() {
		hideTicket(r)
		v.restoreFirstRequest()
	}
	v.guardBody(r)
}

// Serve applies one directive, and then answers the request or hands it on to
// the site. An error is the site's, or a matcher's.
func (v *Visit) Serve(w http.ResponseWriter, r *http.Request, d *Directive, exchange Exchange) (err error) {
	if v.takeOver() {
		defer func() {
			if err != nil && exchange.GatesErrors() {
				v.EndWithRequest()
			} else {
				v.End()
			}
		}()
	}
	response, err := v.apply(r.Context(), d, exchange)
	switch {
	case err != nil:
		return err
	case response != nil:
		v.send(w, response)
		return nil
	}
	return v.handOn(w, r, d, exchange)
}

// send writes the gate's own answer. As an error, handle_errors could turn it into a 200 or a redirect.
func (v *Visit) send(w http.ResponseWriter, response *Response) {
	maps.Copy(w.Header(), response.Header)
	if v.ref != "" {
		w.Header().Set("Botgate-Ref", v.ref)
	}
	w.WriteHeader(response.Status)
	n, _ := w.Write(response.Body) // a client that has gone is not the site's error
	v.response = decision.Response{Status: response.Status}
	if v.in.Relay == NoRelay { // otherwise these would be the only bytes counted
		v.response.Bytes = int64(n)
	}
}

// handOn has the site answer the request, and notes what it answers and how long it takes.
func (v *Visit) handOn(w http.ResponseWriter, r *http.Request, d *Directive, exchange Exchange) error {
	v.noteServed(d)
	work := v.beginWork(d, r)
	vouch := exchange.Vouch() // before a rewrite changes the request
	answer := &answerWriter{ResponseWriter: w, work: work, onHeader: func(status int) bool {
		work.answered(status, isStream(r, status, w.Header()) || v.isUnwatched) // the dashboard is none of the site's load
		v.noteVouch(d, vouch, status, w.Header())
		v.settlePart(v.debt.charges != nil && v.in.gotAsset(status, w.Header()))
		v.endReturn(status)
		// A wrong body makes a proxy fail. That answer is dropped, since the fault is the client's.
		return status < http.StatusBadRequest || !v.mustRefuseBody()
	}}
	answer.sent.Aborted = true // unless Next returns: a proxy panics when either side hangs up
	began := v.gate.Now()
	defer func() {
		v.endWork(work, answer.sent, r.Context().Err() != nil)
		v.settlePart(false)
		if v.in.Relay == NoRelay { // otherwise the other proxy asks the site
			answer.sent.Duration = v.gate.Now().Sub(began)
		}
		if !answer.isDropped {
			v.response = answer.sent
		}
	}()

	err := exchange.Next(answer)
	answer.sent.Aborted = false
	if v.mustRefuseBody() && answer.sent.Status == 0 {
		answer.isDropped = true
		w.Header().Del("Content-Length")
		w.Header().Del("Content-Encoding")
		v.send(w, v.refuseBody(exchange))
		return nil
	}
	if answer.sent.Status == 0 {
		answer.sent.Status = exchange.StatusOf(err)
		v.noteVouch(d, vouch, answer.sent.Status, w.Header())
	}
	return err
}

// takeOver makes the caller the one to end the visit, unless there is one already.
func (v *Visit) takeOver() bool {
	if v.isServing {
		return false
	}
	v.isServing = true
	if v.cancelEnd != nil {
		v.cancelEnd()
	}
	return true
}

// EndWithRequest ends the visit when the request is over, unless a directive serves it first.
func (v *Visit) EndWithRequest() {
	v.isServing = false
	v.cancelEnd = context.AfterFunc(v.request, v.End)
}
