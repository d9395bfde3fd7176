package forwardauth

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/robots/siterobots"
)

// fetchHeader marks our own requests for robots.txt with fetchToken, which no
// client knows. If the site's URL is the proxy's, they come back to us as checks.
const fetchHeader = "Botgate-Fetch"

var fetchToken = rand.Text()

// Site is the server behind the proxy, of which the gate asks only robots.txt.
type Site struct {
	// proxies is by the scheme of the visitor's request. It is empty if the site has no URL.
	proxies map[string]*httputil.ReverseProxy
}

// NewSite takes the site's URLs, with spaces between them: none, one, or one for each scheme.
func NewSite(urls string) (*Site, error) {
	site := &Site{proxies: map[string]*httputil.ReverseProxy{}}
	for rawURL := range strings.FieldsSeq(urls) {
		scheme, proxy, err := newProxy(rawURL)
		if err != nil {
			return nil, err
		}
		if site.proxies[scheme] != nil {
			return nil, fmt.Errorf("there are two %s URLs; give one URL, or one for http and one for https", scheme)
		}
		site.proxies[scheme] = proxy
	}
	return site, nil
}

func newProxy(rawURL string) (scheme string, _ *httputil.ReverseProxy, _ error) {
	target, err := url.Parse(rawURL)
	isHTTP := err == nil && (target.Scheme == "http" || target.Scheme == "https")
	if !isHTTP || target.Host == "" || target.Path != "" && target.Path != "/" {
		return "", nil, fmt.Errorf(`%q is not a site's URL; write one without a path, such as "http://app:3000"`, rawURL)
	}
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: true}
	if persist.IsLoopback(target) {
		transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: true} //nolint:gosec // its certificate is for the public name, and nobody is in between
	}
	return target.Scheme, &httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.SetXForwarded()
			r.Out.Host = r.In.Host
			r.Out.Header.Set(fetchHeader, fetchToken)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			siterobots.Fail(w, fmt.Sprintf("the site at %s cannot be asked (%v)", target.Redacted(), err))
		},
	}, nil
}

// Fetch sends a request on to the site, under the visitor's scheme if it can. A
// server answers for a host that lacks that scheme with some other host's file.
func (s *Site) Fetch(w http.ResponseWriter, r *http.Request) {
	proxy := cmp.Or(s.proxies["http"], s.proxies["https"])
	if r.TLS != nil {
		proxy = cmp.Or(s.proxies["https"], proxy)
	}
	if proxy == nil {
		siterobots.Fail(w, `there is nobody to ask; add "site <url>" to botgate_forward_auth, or give the rules in robots_file`)
		return
	}
	proxy.ServeHTTP(w, r)
}

// IsOwnFetch reports whether a check is about a request that Fetch sent.
func (s *Site) IsOwnFetch(r *http.Request) bool { return r.Header.Get(fetchHeader) == fetchToken }
