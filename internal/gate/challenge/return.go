package challenge

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A browser takes the request that follows a challenge for one from our own page.
// It says Sec-Fetch-Site: same-origin, sends no Referer, and adds its SameSite=Strict
// cookies. Left so, a link on another site would have all the rights of the site's own.

const (
	// ReturnLifetime is how long a browser has to follow our redirect, and then any of the site's.
	ReturnLifetime = 15 * time.Second
	// maxReferer keeps a ticket short. A longer Referer is cut to its origin.
	maxReferer = 768
	// maxCookies is how many cookies are told apart. Any more count as withheld.
	maxCookies = 48
	// maxReturns bounds the work on one request's cookies.
	maxReturns = 16
)

// firstRequest is what a ticket or a Return keeps of the request that was challenged.
type firstRequest struct {
	Site    string `json:"s,omitempty"`
	Referer string `json:"r,omitempty"`
	// Cookies holds hashes of names. In a ticket they are of the cookies that were sent, and in a
	// Return of those that were withheld. SentAll means that the browser had no reason to withhold any.
	Cookies []byte `json:"c,omitempty"`
	SentAll bool   `json:"a,omitempty"`
	// WithholdsAll means that too many were withheld to list.
	WithholdsAll bool `json:"w,omitempty"`
	// User is the Sec-Fetch-User of the request that redeemed the ticket, which its redirects keep.
	User string `json:"u,omitempty"`
}

// unknownRequest stands in where a ticket cannot be believed. It has the fewest rights.
var unknownRequest = firstRequest{Site: "cross-site"}

func describe(header http.Header) firstRequest {
	first := firstRequest{Site: header.Get("Sec-Fetch-Site"), Referer: Strip(header.Get("Referer"))}
	first.SentAll = slices.Contains([]string{"same-origin", "same-site", "none"}, first.Site)
	if !first.SentAll && first.Site != "" {
		first.Site = unknownRequest.Site
	}
	if len(first.Referer) > maxReferer {
		first.Referer = first.Referer[:len(first.Referer)-len(uriOf(first.Referer))+1]
	}
	if len(first.Referer) > maxReferer {
		first.Referer = ""
	}
	for name := range cookiesOf(header) {
		if !first.SentAll && len(first.Cookies) < maxCookies*nameHashSize {
			first.Cookies = append(first.Cookies, nameHash(name)...)
		}
	}
	return first
}

const nameHashSize = 4

func nameHash(name string) []byte {
	sum := sha256.Sum256([]byte(name))
	return sum[:nameHashSize]
}

func (f *firstRequest) lists(name string) bool {
	hash := nameHash(name)
	for listed := range slices.Chunk(f.Cookies, nameHashSize) {
		if bytes.Equal(listed, hash) {
			return true
		}
	}
	return false
}

func isOurs(name string) bool {
	return strings.HasPrefix(strings.TrimPrefix(name, hostPrefix), "botgate_")
}

// signWith returns the description, and then a token that covers it and a URI.
func (k *key) signWith(first firstRequest, t token, r *Request, uri string) string {
	encoded, _ := json.Marshal(first) // it has only plain fields
	text := encoding.EncodeToString(encoded)
	return text + k.sign(t, r, uri+" "+text)
}

// openWith undoes signWith. The token has no kind unless we signed it.
func (k *Keys) openWith(text string, r *Request, uri string) (first firstRequest, t token) {
	split := max(len(text)-tokenLength, 0)
	t = k.open(text[split:], r, uri+" "+text[:split])
	if t.kind == 0 {
		return unknownRequest, t
	}
	encoded, _ := encoding.DecodeString(text[:split]) // we wrote it
	_ = json.Unmarshal(encoded, &first)
	return first, t
}

// Return makes the requests that follow a ticket look like the one that was challenged.
type Return struct {
	ID    tokenID
	Until time.Time
	first firstRequest
}

// newReturn compares the request that redeems a ticket with the first one.
func newReturn(first firstRequest, t token, r *Request) *Return {
	back := firstRequest{Site: first.Site, Referer: first.Referer, User: r.Header.Get("Sec-Fetch-User")}
	if t.id.isAway(r.Addr) { // anyone can get a ticket that says what they like, and send a link to it
		back.Site = unknownRequest.Site
		back.Referer = ""
	}
	if len(back.User) > len("?1") {
		back.User = ""
	}
	for name := range cookiesOf(r.Header) {
		switch {
		case first.SentAll, isOurs(name), first.lists(name):
		case len(back.Cookies) == maxCookies*nameHashSize:
			back.WithholdsAll = true
		default:
			back.Cookies = append(back.Cookies, nameHash(name)...)
		}
	}
	return &Return{ID: t.id, Until: r.Time.Add(ReturnLifetime), first: back}
}

func (k *Keys) returnCookie(back *Return, r *Request) string {
	name := returnCookie + cookie(hex.EncodeToString(back.ID[:4]))
	t := token{kind: kindReturn, time: back.Until, id: back.ID}
	return name.set(r, k.signer().signWith(back.first, t, r, ""), ReturnLifetime)
}

// Returns gives those in a request's cookies.
func (k *Keys) Returns(r *Request) (all []*Return) {
	tries := 0
	for name, value := range cookiesOf(r.Header) {
		if !strings.HasPrefix(name, returnCookie.name(r)) || tries == maxReturns {
			continue
		}
		tries++
		if first, t := k.openWith(value, r, ""); t.kind == kindReturn {
			all = append(all, &Return{ID: t.id, Until: t.time, first: first})
		}
	}
	return all
}

// MayFollowTicket reports whether a request could come from our page, which sends no Referer.
func MayFollowTicket(r *Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return r.Method == http.MethodGet && r.Header["Referer"] == nil && (site == "" || site == "same-origin") && IsNavigation(r.Header)
}

// Fits reports whether the Return is for a request that MayFollowTicket.
func (b *Return) Fits(r *Request) bool {
	return r.Time.Before(b.Until) && r.Header.Get("Sec-Fetch-User") == b.first.User
}

// Restore changes a request's headers. Of several returns, each can only take rights away.
func (b *Return) Restore(header http.Header) {
	if site := header.Get("Sec-Fetch-Site"); site != "" && site != unknownRequest.Site && b.first.Site != "" {
		header.Set("Sec-Fetch-Site", b.first.Site)
	}
	if b.first.Referer != "" {
		header.Set("Referer", b.first.Referer)
	}
	var kept []string
	for _, line := range header["Cookie"] {
		for pair := range strings.SplitSeq(line, ";") {
			pair = strings.TrimSpace(pair)
			name, _, _ := strings.Cut(pair, "=")
			if isOurs(name) || !b.first.WithholdsAll && !b.first.lists(name) {
				kept = append(kept, pair)
			}
		}
	}
	header.Del("Cookie")
	if kept != nil {
		header.Set("Cookie", strings.Join(kept, "; "))
	}
}
