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
	retryMark = ".r" // nothing: the waiting page is only asking again
	queryMark = ".q" // the exact query, in base64url, where the button's form cannot keep it
)

// Redemption is what comes of a request that carries a ticket. Without a Response
// or a Wait, treat the request as one that never had a ticket.
type Redemption struct {
	Response *Response
	// Wait is set if the button was pressed too soon. After that long, the same request would pass.
	Wait time.Duration
	// Pass is valid if the client has just met a challenge.
	Pass Pass
	// Return is for the request that follows the Response or, without one, for this request.
	Return *Return
}

// Redeem reads the ticket in a request's URI. A pass that it gives lasts for passLifetime.
func (k *Keys) Redeem(r *Request, passLifetime time.Duration) Redemption {
	uri, value := cutTicket(r.URI)
	if uri == r.URI || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return Redemption{}
	}
	answer := parseAnswer(uri, value)
	first, t := k.openWith(answer.ticket, r, answer.uri)
	isTicket := t.kind == kindTicket
	if !isTicket {
		first, t = unknownRequest, token{id: newID(r.Addr)}
	}
	result := Redemption{Return: newReturn(first, t, r)}

	// The node that issued the ticket may have a clock that is ahead of ours.
	age := r.Time.Sub(t.time)
	isCurrent := isTicket && age.Abs() < ticketLifetime
	switch {
	case isCurrent && answer.method == Button && age < buttonDelay:
		return Redemption{Wait: buttonDelay - age}
	case isCurrent && (answer.method == Button || answer.method == Work && provesWork(answer.ticket, answer.nonce)):
		pass := token{kind: kindPass, method: answer.method, time: r.Time.Add(passLifetime), id: t.id}
		result.Pass = pass.pass(r)
		result.Response = redirect(r, answer.uri)
		result.Response.Header.Add("Set-Cookie", passCookie.set(r, k.signer().sign(pass, r, ""), passLifetime))
	case isTicket && answer.method != Work:
		// It was a waiting page, or stood open for too long. Start again, from the exact URI.
		result.Response = redirect(r, answer.uri)
	case k.Pass(r).Valid():
		// An old bookmark, or another person's link. Tidy the address.
		result.Response = redirect(r, uri)
	default:
		return result
	}
	result.Response.Header.Add("Set-Cookie", k.returnCookie(result.Return, r))
	return result
}

// answer is a ticket parameter, taken apart.
type answer struct {
	ticket string
	method Method
	nonce  string
	// uri is the one that the token must have been signed for.
	uri string
}

func parseAnswer(uri, value string) answer {
	if text, nonce, ok := strings.Cut(value, nonceMark); ok {
		return answer{ticket: text, method: Work, nonce: nonce, uri: escape(uri)}
	}
	if text, ok := strings.CutSuffix(value, retryMark); ok {
		return answer{ticket: text, uri: escape(uri)}
	}
	if text, encoded, ok := strings.Cut(value, queryMark); ok {
		query, err := encoding.DecodeString(encoded)
		if err != nil || !strings.HasPrefix(string(query), "?") {
			return answer{method: Button}
		}
		path, _ := splitQuery(uri)
		return answer{ticket: text, method: Button, uri: escape(path + string(query))}
	}
	return answer{ticket: value, method: Button, uri: escape(uri)}
}

// provesWork reports whether the SHA-256 of a ticket's end and a 32-bit nonce begins with enough zero bits.
func provesWork(ticket, nonce string) bool {
	n, err := strconv.ParseUint(nonce, 10, 32)
	if err != nil {
		return false
	}
	sum := sha256.Sum256(binary.BigEndian.AppendUint32([]byte(ticket[len(ticket)-workLength:]), uint32(n)))
	return bits.LeadingZeros32(binary.BigEndian.Uint32(sum[:])) >= workBits
}

// redirect names no fragment, so the browser keeps the one that it has.
func redirect(r *Request, uri string) *Response {
	return &Response{
		Status: http.StatusSeeOther,
		Header: http.Header{"Location": {location(r, uri)}, "Cache-Control": {"no-store"}},
	}
}
