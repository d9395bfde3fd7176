package challenge

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	ticketLifetime = 10 * time.Minute
	grantLifetime  = time.Minute
	// buttonDelay is how old a ticket must be before the button earns a pass.
	buttonDelay = 3 * time.Second

	// workBits is the difficulty. The work tests for a script engine; it is not meant to be costly.
	workBits = 16
	// workLength is how much of the end of a ticket is hashed. With the nonce, it fits in one SHA-256 block.
	workLength = 32
)

// The ticket parameter is a token, and then at most one of these, with its value.
const (
	nonceMark = ".w" // the proof of work, in decimal
	queryMark = ".q" // the exact query, in base64url, where the button's form cannot keep it
)

// Redemption is what comes of a request that carries a ticket or a grant. If it has neither
// a Response nor a Pass, treat the request as one for URI that never had a ticket.
type Redemption struct {
	// URI is the request's URI without the ticket. Judge this one, log it and send it upstream.
	URI string
	// Response, if set, is the answer to send.
	Response *Response
	// Wait is set if the button was pressed too soon. After that long, the same request would pass.
	Wait time.Duration
	// Earned is set if the client has just met a challenge.
	Earned Method
	// Pass is valid if the URI carried a grant.
	Pass Pass
}

// Redeem reads the ticket or grant in a request's URI. A pass that it gives lasts for passLifetime.
func (k *Keys) Redeem(r *Request, passLifetime time.Duration) Redemption {
	uri, value := cutTicket(r.URI)
	result := Redemption{URI: uri}
	if uri == r.URI || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return result
	}

	answer := parseAnswer(uri, value)
	t := k.open(answer.token, r, answer.uri)
	// The node that issued the ticket may have a clock that is ahead of ours.
	age := r.Time.Sub(t.time)
	isTicket := t.kind == kindTicket
	isCurrent := isTicket && age.Abs() < ticketLifetime

	switch {
	case isCurrent && answer.method == Button && age < buttonDelay:
		result.Wait = buttonDelay - age
		result.Response = waitPage(r, answer, result.Wait)
	case isCurrent && (answer.method == Button || provesWork(answer.token, answer.nonce)):
		result.Earned = answer.method
		result.Response = k.admit(r, answer.uri, Pass{ID: t.id, Method: answer.method}, passLifetime)
	case isTicket && answer.method == Button:
		// The page stood open for too long. Start again, from the exact URI.
		result.Response = redirect(r, answer.uri)
	case k.Pass(r).Valid():
		// An old bookmark, or another person's link. Tidy the address.
		result.Response = redirect(r, uri)
	default:
		result.Pass = t.asPass(kindGrant, r.Time)
	}
	return result
}

// answer is a ticket parameter, taken apart.
type answer struct {
	token  string
	method Method
	nonce  string
	// uri is the one that the token must have been signed for.
	uri string
}

func parseAnswer(uri, value string) answer {
	if text, nonce, ok := strings.Cut(value, nonceMark); ok {
		return answer{token: text, method: Work, nonce: nonce, uri: escape(uri)}
	}
	if text, encoded, ok := strings.Cut(value, queryMark); ok {
		query, err := encoding.DecodeString(encoded)
		if err != nil || !strings.HasPrefix(string(query), "?") {
			return answer{}
		}
		path, _ := splitQuery(uri)
		return answer{token: text, method: Button, uri: escape(path + string(query))}
	}
	return answer{token: value, method: Button, uri: escape(uri)}
}

// provesWork reports whether the SHA-256 of a ticket's end and a 32-bit nonce begins with enough zero bits.
func provesWork(ticket, nonce string) bool {
	n, err := strconv.ParseUint(nonce, 10, 32)
	if err != nil {
		return false
	}
	sum := sha256.Sum256(binary.BigEndian.AppendUint32([]byte(ticket[tokenLength-workLength:]), uint32(n)))
	return bits.LeadingZeros32(binary.BigEndian.Uint32(sum[:])) >= workBits
}

// admit sends a client on to uri with a pass, or with a grant if it does not keep cookies.
// It replaces any pass that the client has, which is how a pass is renewed.
func (k *Keys) admit(r *Request, uri string, pass Pass, lifetime time.Duration) *Response {
	if !testCookie.sent(r) {
		grant := token{kind: kindGrant, method: pass.Method, time: r.Time.Add(grantLifetime), id: pass.ID}
		return redirect(r, withTicket(uri, k.signer().sign(grant, r, uri)))
	}
	t := token{kind: kindPass, method: pass.Method, time: r.Time.Add(lifetime), id: pass.ID}
	response := redirect(r, uri)
	response.Header.Set("Set-Cookie", passCookie.set(r, k.signer().sign(t, r, ""), lifetime))
	return response
}

// redirect names no fragment, so the browser keeps the one that it has.
func redirect(r *Request, uri string) *Response {
	return &Response{
		Status: http.StatusSeeOther,
		Header: http.Header{"Location": {location(r, uri)}, "Cache-Control": {"no-store"}},
	}
}
