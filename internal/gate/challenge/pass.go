package challenge

import (
	"iter"
	"net/http"
	"strings"
	"time"
)

// Method is how a pass was earned.
type Method uint8

// The methods. Their numbers are stored in passes.
const (
	Work Method = iota + 1
	Button
)

// String returns "work" or "button", or "" for the zero Method.
func (m Method) String() string { return [...]string{Work: "work", Button: "button"}[m] }

// Pass shows that a client has met a challenge. The zero Pass is no pass.
type Pass struct {
	// ID is the same for everything that was earned with one ticket.
	ID     [16]byte
	Method Method
}

// Valid reports whether there is a pass.
func (p Pass) Valid() bool { return p.Method != 0 }

// Budget returns this pass's share of a rule's budget. The button is easier for a script, so it earns a quarter.
func (p Pass) Budget(full int) int {
	if p.Method == Button {
		return max(full/4, 1)
	}
	return full
}

// Pass returns a request's pass. With cookies off, the styles, images and scripts of a granted page
// have one too, since their Referer holds the page's grant.
func (k *Keys) Pass(r *Request) Pass {
	// A sibling domain may have set a cookie of the same name. Try a few, but not as many as a client can send.
	const maxTries = 3
	tries := 0
	for value := range passCookie.values(r) {
		pass := k.open(value, r, "").asPass(kindPass, r.Time)
		tries++
		if pass.Valid() || tries == maxTries {
			return pass
		}
	}

	referer := r.Header.Get("Referer")
	if !HasTicket(referer) || IsNavigation(r.Header) {
		return Pass{}
	}
	page, grant := cutTicket(uriOf(referer))
	return k.open(grant, r, escape(page)).asPass(kindGrant, r.Time)
}

// asPass returns the pass that a token gives, if it is of the wanted kind and has not expired.
func (t token) asPass(want kind, now time.Time) Pass {
	if t.kind != want || !now.Before(t.time) {
		return Pass{}
	}
	return Pass{ID: t.id, Method: t.method}
}

// cookie is the name of one of our cookies over HTTPS. The prefix keeps other hosts from setting it.
type cookie string

const (
	hostPrefix        = "__Host-"
	passCookie cookie = hostPrefix + "botgate_pass"
	testCookie cookie = hostPrefix + "botgate_test"
)

// name drops the prefix over plain HTTP, where browsers refuse it.
func (c cookie) name(r *Request) string {
	if r.HTTPS {
		return string(c)
	}
	return string(c[len(hostPrefix):])
}

// set returns a Set-Cookie value. Both cookies have the same attributes, so that the test cookie
// comes back exactly where a pass would. Neither does in another site's frame.
func (c cookie) set(r *Request, value string, lifetime time.Duration) string {
	return (&http.Cookie{ //nolint:gosec // a Secure cookie cannot be set over plain HTTP
		Name:     c.name(r),
		Value:    value,
		Path:     "/",
		MaxAge:   wholeSeconds(lifetime),
		Secure:   r.HTTPS,
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
	}).String()
}

// values yields the cookie's values. Unlike net/http, it allocates nothing for the site's own cookies.
func (c cookie) values(r *Request) iter.Seq[string] {
	return func(yield func(string) bool) {
		want := c.name(r)
		for _, line := range r.Header["Cookie"] {
			for pair := range strings.SplitSeq(line, ";") {
				name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
				if name == want && !yield(value) {
					return
				}
			}
		}
	}
}

func (c cookie) sent(r *Request) bool {
	for range c.values(r) {
		return true
	}
	return false
}

// wholeSeconds rounds up.
func wholeSeconds(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }
