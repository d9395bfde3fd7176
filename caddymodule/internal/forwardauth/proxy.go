// Package forwardauth speaks to proxies that ask the gate about each request.
//
// Such a proxy sends a check: a request without a body, whose headers describe the
// visitor's request. An empty 200 lets the visitor pass, and any refusal is relayed
// to them whole. Each proxy has its own headers, and passes on a client's copies of
// the others'. So only the headers of the one configured proxy are ever read.
package forwardauth

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/botgate/botgate/internal/robots/siterobots"
	"github.com/botgate/botgate/internal/text/suggest"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// Proxy is one proxy's way to ask.
type Proxy struct {
	name string
	// keepsRequestLine means that the check has the visitor's own method, URL and
	// Host. Such a proxy relays even a 200, unless that names where to go on.
	keepsRequestLine bool
	// settings says, by header, what makes the proxy send it.
	settings map[string]string
	// otherwise is the advice for a header that has no setting of its own.
	otherwise string
}

var proxies = []*Proxy{
	{
		name:             "nginx",
		keepsRequestLine: true,
		settings: map[string]string{
			"X-Forwarded-For":   `add "proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;" to nginx's location`,
			"X-Forwarded-Proto": `add "proxy_set_header X-Forwarded-Proto $scheme;" to nginx's location`,
		},
	},
	{name: "traefik", otherwise: "send it from Traefik's forwardAuth middleware, with trustForwardHeader: true"},
	{name: "caddy", otherwise: `send it from Caddy's forward_auth directive, with "uri /"`},
}

// Named returns the proxy with that name.
func Named(name string) (*Proxy, error) {
	var names []string
	for _, p := range proxies {
		if p.name == name {
			return p, nil
		}
		names = append(names, p.name)
	}
	return nil, suggest.Unknown("proxy", name, names)
}

// Check is the visitor's request, as a check describes it.
type Check struct {
	Method, Host, URI string
	URL               *url.URL
	HTTPS             bool
	// RelaysAll means that even a 200 reaches the visitor.
	RelaysAll bool
	// IsDirect means that this is no check, but the visitor's own request for
	// robots.txt. A proxy that takes every 200 for a pass routes that to the gate.
	IsDirect bool
}

// Read fails if the check lacks one of the proxy's headers.
func (p *Proxy) Read(r *http.Request) (Check, error) {
	check := Check{Method: r.Method, Host: r.Host, URI: r.RequestURI, URL: r.URL}
	check.IsDirect = !p.keepsRequestLine && strings.EqualFold(path.Clean(r.URL.Path), siterobots.Path)
	check.RelaysAll = p.keepsRequestLine || check.IsDirect
	if _, err := p.header(r, "X-Forwarded-For"); err != nil {
		return check, err
	}
	scheme, err := p.header(r, "X-Forwarded-Proto")
	check.HTTPS = strings.EqualFold(scheme, "https") || strings.EqualFold(scheme, "wss")
	if err != nil || check.RelaysAll {
		return check, err
	}

	var methodErr, hostErr, uriErr error
	check.Method, methodErr = p.header(r, "X-Forwarded-Method")
	check.Host, hostErr = p.header(r, "X-Forwarded-Host")
	check.URI, uriErr = p.header(r, "X-Forwarded-Uri")
	if err := cmp.Or(methodErr, hostErr, uriErr); err != nil {
		return check, err
	}
	check.URL, err = url.ParseRequestURI(check.URI)
	if err != nil || !httpguts.ValidHostHeader(check.Host) {
		return check, errors.New("its X-Forwarded-Host and X-Forwarded-Uri do not make a URL")
	}
	return check, nil
}

func (p *Proxy) header(r *http.Request, name string) (string, error) {
	values := r.Header[name]
	if len(values) == 0 || values[len(values)-1] == "" {
		return "", fmt.Errorf("it has no %s header; %s", name, cmp.Or(p.settings[name], p.otherwise))
	}
	return values[len(values)-1], nil // the proxy's own comes last
}

// Pass tells the proxy to serve the visitor, and who that is.
func (p *Proxy) Pass(w http.ResponseWriter, id *verify.Identity) {
	bot := cmp.Or(id.Bot, &bots.Bot{})
	header := w.Header()
	header["Botgate-Bot"] = []string{bot.ID}
	header["Botgate-Verdict"] = []string{id.Verdict.String()}
	header["Botgate-Purpose"] = []string{string(bot.Purpose)}
	if p.keepsRequestLine {
		header["X-Accel-Redirect"] = []string{"@app"}
	}
	w.WriteHeader(http.StatusOK)
}

// Restore hands the proxy the headers to give the site after a challenge. Traefik cannot
// be told whether to use them, and does whenever the request has a return's cookie.
func Restore(w http.ResponseWriter, request http.Header, isRestored bool) {
	const mostBytes = 20 << 10 // a larger answer would overflow nginx's buffer, and so fail open
	cookies := strings.Join(request["Cookie"], "; ")
	if !isRestored && !strings.Contains(cookies, "botgate_return_") {
		return
	}
	w.Header().Set("Botgate-Restore", "1")
	room := mostBytes
	for _, name := range []string{"Sec-Fetch-Site", "Referer", "Cookie"} {
		value := strings.Join(request[name], "; ")
		if value != "" && len(value) <= room {
			w.Header().Set(name, value)
			room -= len(value)
		}
	}
}
