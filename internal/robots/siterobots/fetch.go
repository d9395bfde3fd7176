package siterobots

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/text/redact"
)

// Path is where a site serves the file.
const Path = "/robots.txt"

const (
	fetchTimeout = 10 * time.Second
	maxRedirects = 5
)

// outage is a failure that may pass by itself.
type outage struct{ error }

// fetcher asks a site for its robots.txt, and follows redirects that stay on the site.
type fetcher struct {
	origin   http.Handler
	isOnSite func(host string) bool
	// onRedirect is called before each redirect is followed.
	onRedirect func(location)

	// variesByAgent is set if the site says that its answer depends on the User-Agent.
	variesByAgent bool
}

// fetch returns the file. No file and no error means that the site has no rules.
func (f *fetcher) fetch(ctx context.Context, address Address) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	target := address.url()
	for range maxRedirects + 1 {
		answer, err := get(ctx, f.origin, target, address.ForwardedHost)
		if err != nil {
			return nil, outage{err}
		}
		if answer.status < 300 || answer.status >= 400 {
			f.variesByAgent = httpguts.HeaderValuesContainsToken(answer.header["Vary"], "User-Agent")
			return answer.robotsTxt()
		}
		next := answer.header.Get("Location")
		target, err = target.Parse(next)
		if err == nil && address.ForwardedHost != "" && strings.EqualFold(target.Host, address.ForwardedHost) {
			target.Host = address.url().Host // as the proxy would send it
		}
		if err != nil || !f.isOnSite(netaddr.CanonicalHost(target.Host)) {
			return nil, fmt.Errorf("it redirects to another site (%.100q); give its rules in robots_file", redact.Location(next))
		}
		f.onRedirect(location{host: netaddr.CanonicalHost(target.Host), uri: target.RequestURI()})
	}
	return nil, errors.New("it redirects more than five times; mend that, or give its rules in robots_file")
}

// robotsTxt reads an answer that is not a redirect.
func (r *response) robotsTxt() ([]byte, error) {
	switch {
	case r.failure != "":
		return nil, outage{errors.New(r.failure)}
	case r.status < 300:
		return r.content()
	case r.status == http.StatusNotFound || r.status == http.StatusGone:
		return nil, nil
	case r.status >= 500 || r.status == http.StatusTooManyRequests:
		return nil, outage{fmt.Errorf("it answered %d", r.status)}
	}
	// A crawler would take this for "no rules", but it may be meant for our request alone.
	return nil, fmt.Errorf("it answered %d to botgate's own request, which comes from 127.0.0.1; "+
		"let that through, or give its rules in robots_file", r.status)
}

// Address says whose robots.txt is meant. RFC 9309 gives each scheme a file of its own.
type Address struct {
	HTTPS bool
	// Host is in canonical form.
	Host string

	// An app may write these two into the file, as in a Sitemap line. Clients can
	// choose them, so each value has a copy of its own, like a host that no block names.
	Port string
	// ForwardedHost is the public name, where a proxy has put another in Host.
	ForwardedHost string
}

// plain returns the address without what a client can vary.
func (a Address) plain() Address { return Address{HTTPS: a.HTTPS, Host: a.Host} }

func (a Address) url() *url.URL {
	u := &url.URL{Scheme: "http", Host: a.Host, Path: Path}
	if a.HTTPS {
		u.Scheme = "https"
	}
	if strings.Contains(a.Host, ":") {
		u.Host = "[" + a.Host + "]"
	}
	if a.Port != "" {
		u.Host += ":" + a.Port
	}
	return u
}

// location is a URL to which /robots.txt redirects.
type location struct{ host, uri string }

func (l location) path() string {
	path, _, _ := strings.Cut(l.uri, "?")
	return path
}

// isNamedRobots reports whether the path itself says what it serves.
func (l location) isNamedRobots() bool { return strings.HasSuffix(l.path(), "robots.txt") }

func (l location) isHomePage() bool { return l.uri == "/" }

// covers reports whether a request is for this location. The query of a file
// called robots.txt may differ, since signed URLs get a new one each time.
func (l location) covers(request location) bool {
	return l == request || l.host == request.host && l.isNamedRobots() && l.path() == request.path()
}

var robotsLine = regexp.MustCompile(`(?im)^\x{feff}?[ \t]*(user-agent|sitemap)[ \t]*:`)

// looksLikeRobots tells a robots.txt from the page that a site serves for any unknown URL.
func looksLikeRobots(body []byte) bool {
	return robotsLine.Match(body) && !strings.HasPrefix(http.DetectContentType(body), "text/html")
}
