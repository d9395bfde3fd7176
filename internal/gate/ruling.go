package gate

import (
	"net/http"
	"strconv"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/gate/page"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/webbotauth"
)

// fixedRetryAfter is for a 429 or 503 that no budget times.
const fixedRetryAfter = time.Minute

// ruling is one directive's answer to a request. A nil ruling lets it through, and names no rule.
type ruling struct {
	// action is empty unless the ruling refuses.
	action decision.Action
	// rule is the one that decided, or nil. name is what the log calls it, and may
	// also be one of the gate's own reasons, such as "brake".
	rule *policy.Rule
	name string

	status  int
	wait    time.Duration
	message string

	// softened means that a 429 stands in for the rule's own refusal.
	softened bool
	// acceptSignature means that a signature could have avoided the refusal.
	acceptSignature bool
	// kind is the kind of URL, if protect has refused it. asksAgain means that a person should get the waiting page.
	kind      string
	asksAgain bool
}

func (r *ruling) refuses() bool { return r != nil && r.status != 0 }

// retryAfter is the wait in whole seconds, rounded up.
func (r *ruling) retryAfter() int { return int((r.wait + time.Second - 1) / time.Second) }

// accessRefusal is the ruling for an intent that refuses.
func (v *Visit) accessRefusal(intent *policy.Intent) *ruling {
	r := &ruling{action: decision.Deny, rule: intent.Rule, name: intent.Rule.String(), status: intent.Status, message: intent.Message}
	if intent.Softened {
		r.action = decision.Throttle
		r.softened = true
	}
	if v.in.Relay != NoRelay && (r.status == http.StatusBadGateway || r.status == http.StatusGatewayTimeout) {
		r.status = http.StatusServiceUnavailable // the proxy takes those two for a dead gate, and fails open
	}
	if r.status == http.StatusTooManyRequests || r.status == http.StatusServiceUnavailable {
		r.wait = fixedRetryAfter
	}
	return r
}

// mergeRuling picks the ruling to log when a request meets several directives.
// An enforced refusal wins, then an observed one, then the last rule that allowed it.
func (v *Visit) mergeRuling(next *ruling, observed bool) {
	v.enforced = v.enforced || !observed
	if next.refuses() && !observed && !v.gate.config.IsReplay {
		v.ref = decision.NewRef()
	}
	switch {
	case next == nil && v.ruling == nil:
		v.observed = !v.enforced
	case next.refuses() && !observed, next != nil && !v.ruling.refuses():
		v.ruling = next
		v.observed = observed
	}
}

// Ref returns the reference of the visit's refusal, or "" if it has not been refused.
func (v *Visit) Ref() string { return v.ref }

// Response is an answer that the gate gives in place of the site.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// refusalResponse gives a person a page, unless the owner has written the answer.
func (v *Visit) refusalResponse(d *Directive, r *ruling, exchange Exchange) *Response {
	hasOwnText := r.action == decision.Deny && (r.rule == nil || r.rule.Body != "")
	if hasOwnText || v.client.Bot != nil || !v.in.isNavigation() || !challenge.AcceptsHTML(v.in.Header) {
		return v.plainResponse(r, exchange)
	}
	content := page.Content{Kind: page.Refused, Reference: v.ref}
	if r.wait > 0 {
		content.Kind = page.Later
	}
	var response *Response
	if keys := &v.gate.state.passKeys; r.asksAgain && v.in.isPage() && keys.Ready() {
		response = (*Response)(keys.AskAgain(v.challengeRequest(), d.Theme, content, r.wait))
	} else {
		response = (*Response)(v.challengeRequest().Show(r.status, d.Theme, content))
	}
	r.addHeaders(response.Header)
	return response
}

func (r *ruling) addHeaders(header http.Header) {
	if r.wait > 0 {
		header.Set("Retry-After", strconv.Itoa(r.retryAfter()))
	}
	if r.acceptSignature {
		header.Set("Accept-Signature", webbotauth.AcceptSignature)
	}
}

// plainResponse answers in text. An owner's own may be for a program, so nothing is added to it.
func (v *Visit) plainResponse(r *ruling, exchange Exchange) *Response {
	header := http.Header{
		"Content-Type":           {"text/plain; charset=utf-8"},
		"X-Content-Type-Options": {"nosniff"},
		"Cache-Control":          {"no-store"},
	}
	r.addHeaders(header)
	body := r.message + "\n" + page.ReferenceLine(v.ref)
	if r.action == decision.Deny && r.rule != nil && r.rule.Body != "" {
		body = exchange.Expand(r.rule.Body)
	}
	return &Response{Status: r.status, Header: header, Body: []byte(body)}
}
