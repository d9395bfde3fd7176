package challenge

import (
	"encoding/binary"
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
	ID     uint32
	Method Method
	// IsAway means that it is shown outside the /24 or /48 where it was earned.
	IsAway bool
}

// Valid reports whether there is a pass.
func (p Pass) Valid() bool { return p.Method != 0 }

func (t token) pass(r *Request) Pass {
	return Pass{ID: binary.BigEndian.Uint32(t.id[:]), Method: t.method, IsAway: t.id.isAway(r.Addr)}
}

// Pass returns the pass in a request's cookies.
func (k *Keys) Pass(r *Request) Pass {
	if t, ok := k.openCookie(r, passCookie, kindPass); ok {
		return t.pass(r)
	}
	return Pass{}
}

// Membership returns the id of the membership in a request's cookies, and when it ends. Both are zero if there is none.
func (k *Keys) Membership(r *Request) (id uint64, until time.Time) {
	t, _ := k.openCookie(r, memberCookie, kindMember)
	return binary.BigEndian.Uint64(t.id[:]), t.time
}

// MemberCookie returns the Set-Cookie value that makes a client a member. There must be a key.
func (k *Keys) MemberCookie(r *Request, lifetime time.Duration) string {
	t := token{kind: kindMember, time: r.Time.Add(lifetime), id: newID(r.Addr)}
	return memberCookie.set(r, k.signer().sign(t, r, ""), lifetime)
}

func (k *Keys) openCookie(r *Request, name cookie, want kind) (t token, ok bool) {
	// A sibling domain may have set a cookie of the same name. Try a few, but not as many as a client can send.
	const maxTries = 3
	tries := 0
	for sentName, value := range cookiesOf(r.Header) {
		if sentName != name.name(r) || tries == maxTries {
			continue
		}
		tries++
		if t := k.open(value, r, ""); t.kind == want && r.Time.Before(t.time) {
			return t, true
		}
	}
	return token{}, false
}

// cookie is the name of one of our cookies over HTTPS. The prefix keeps other hosts from setting it.
type cookie string

const (
	hostPrefix          = "__Host-"
	passCookie   cookie = hostPrefix + "botgate_pass"
	memberCookie cookie = hostPrefix + "botgate_member"
	// Each return has a cookie of its own, whose name begins with this.
	returnCookie cookie = hostPrefix + "botgate_return_"
)

// name drops the prefix over plain HTTP, where browsers refuse it.
func (c cookie) name(r *Request) string {
	if r.HTTPS {
		return string(c)
	}
	return string(c[len(hostPrefix):])
}

// set returns a Set-Cookie value.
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

// cookiesOf yields the name and value of each cookie. net/http would drop or change those that it finds malformed.
func cookiesOf(header http.Header) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, line := range header["Cookie"] {
			for pair := range strings.SplitSeq(line, ";") {
				name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
				if name+value != "" && !yield(name, value) {
					return
				}
			}
		}
	}
}

// wholeSeconds rounds up.
func wholeSeconds(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }
