// Package challenge asks a client to show that it is a browser, and recognizes those that have.
// It does not decide whom to ask.
//
// The challenge page holds a signed ticket. Its script does a short proof of work, or the visitor
// presses its button, and the browser asks for the same URL again with the ticket in the query.
// So the ticket meets the same routes and matchers as the first request did, and needs no body.
// The answer is a redirect to the URL without the ticket, and a signed cookie: the pass.
//
// The browser follows that redirect as if our page had linked to the URL. So the ticket also says
// where the first request came from, and a Return makes the last request look like the first.
//
// A ticket's random id carries over to its pass. The caller keeps a budget for each id,
// so replaying or sharing any of them earns nothing more.
package challenge

import (
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// Request is a request as the client sent it.
type Request struct {
	Time time.Time
	// HTTPS is whether the client used HTTPS, to us or to the proxy.
	HTTPS  bool
	Addr   netip.Addr
	Host   string
	Method string
	// URI is the path and query, not decoded.
	URI       string
	UserAgent string
	Header    http.Header
	// ForwardAuth means that another proxy relays the response. Redirects then name the host,
	// because Traefik would resolve a bare path against the gate's own address.
	ForwardAuth bool
}

// Response is an answer for the client. The caller owns the header. The body is set for HEAD too.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// IsNavigation reports whether a request is for a page that will be shown, and so can show a challenge.
func IsNavigation(header http.Header) bool {
	switch header.Get("Sec-Fetch-Dest") {
	case "document", "iframe", "frame":
		return true
	case "": // plain HTTP, or an old browser
		return AcceptsHTML(header)
	case "empty": // a service worker may be passing a navigation on; a download accepts anything
		return header.Get("Sec-Fetch-Mode") == "navigate" && AcceptsHTML(header)
	}
	return false
}

// AcceptsHTML reports whether a request asks for a page by name.
func AcceptsHTML(header http.Header) bool {
	for _, accept := range header["Accept"] {
		if strings.Contains(accept, "text/html") {
			return true
		}
	}
	return false
}
