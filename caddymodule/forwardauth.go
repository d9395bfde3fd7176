package caddymodule

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"golang.org/x/time/rate"

	"github.com/botgate/botgate/caddymodule/internal/forwardauth"
	"github.com/botgate/botgate/caddymodule/internal/telemetry"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
)

const forwardAuthName = "botgate_forward_auth"

// A proxy lets a visitor pass if the gate seems dead. No request may make it seem so.
const (
	// maxCheckHeaders is more than any proxy passes on. Past its limit a server
	// hangs up while the proxy is still writing.
	maxCheckHeaders = 4 << 20
	// checkTimeout ends the waits for lists, DNS and keys well within the proxy's 12 seconds.
	checkTimeout = 7 * time.Second
)

func init() {
	caddy.RegisterModule(new(ForwardAuth))
	httpcaddyfile.RegisterHandlerDirective(forwardAuthName, parseForwardAuth)
	// First of all, so that every matcher sees the visitor's request.
	httpcaddyfile.RegisterDirectiveOrder(forwardAuthName, httpcaddyfile.Before, "tracing")
}

// ForwardAuth answers the checks of a proxy that asks about each request before
// it serves it. It puts the visitor's request in place of the check, so that the
// handlers after it judge that. If none of them answers, the visitor may pass.
type ForwardAuth struct {
	// The proxy whose headers to read: nginx, traefik or caddy.
	Proxy string `json:"proxy"`
	// The URL of the site's own server, which is asked for robots.txt under the visitor's Host.
	// With an http and an https URL, and a space between them, the visitor's scheme chooses.
	Site string `json:"site,omitempty"`
	// Where a Caddyfile has the directive, for messages.
	Source string `json:"source,omitempty"`

	app   *App
	proxy *forwardauth.Proxy
	site  *forwardauth.Site
	// A wrong set-up fails every check, and must not fill the log.
	badChecks, untrustedPeers rate.Sometimes
}

// CaddyModule returns the Caddy module information.
func (*ForwardAuth) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers." + forwardAuthName, New: func() caddy.Module { return new(ForwardAuth) }}
}

// parseForwardAuth reads:
//
//	botgate_forward_auth nginx|traefik|caddy {
//		site <url> [<url>]
//	}
func parseForwardAuth(helper httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	d := helper.Dispenser
	d.Next()
	f := &ForwardAuth{Source: position(d)}
	if d.NextArg() {
		f.Proxy = strings.ToLower(d.Val())
	}
	if _, err := forwardauth.Named(f.Proxy); err != nil {
		return nil, at(f.Source, err)
	}
	readSite := func(urls []string) error {
		f.Site = strings.Join(urls, " ")
		_, err := forwardauth.NewSite(f.Site)
		return err
	}
	return f, block{"site": line{usage: "<url...>", read: readSite}}.parse(d)
}

// Provision checks the options, and joins the app.
func (f *ForwardAuth) Provision(ctx caddy.Context) error {
	var appErr, proxyErr, siteErr error
	f.app, appErr = appOf(ctx)
	f.proxy, proxyErr = forwardauth.Named(f.Proxy)
	f.site, siteErr = forwardauth.NewSite(f.Site)
	if err := errors.Join(appErr, proxyErr, siteErr); err != nil {
		return at(f.Source, err)
	}
	f.badChecks.Interval = time.Hour
	f.untrustedPeers.Interval = time.Hour

	server := serverOf(ctx)
	if !trustsProxies(server) {
		f.app.warn(at(f.Source, errors.New(forwardAuthName+" will refuse every check; "+trustFix)).Error())
	}
	server.MaxHeaderBytes = max(server.MaxHeaderBytes, maxCheckHeaders)
	f.app.process.counters.ExpectChecks()
	f.app.checkServers[server] = true
	for _, h := range f.app.handlers {
		if err := h.checkSeesResponses(); err != nil {
			return err
		}
	}
	return nil
}

// checkSeesResponses refuses what needs the site's responses, on a server that only answers checks.
func (h *Handler) checkSeesResponses() error {
	if !h.app.checkServers[h.server] {
		return nil
	}
	const problem = "%s cannot work with " + forwardAuthName + ", since the gate never sees the site's responses; " +
		`make Caddy the site's upstream ("As an upstream" in docs/other-proxies.md)`
	for _, rule := range h.Rules {
		switch policy.Action(rule.Action) {
		case policy.Shed:
			return at(rule.Source, fmt.Errorf(problem+`, or use throttle with "per site"`, rule.Action))
		case policy.Protect:
			return at(rule.Source, fmt.Errorf(problem, rule.Action))
		default:
		}
	}
	if len(h.Vouch) > 0 {
		return at(h.Vouch[0].Source, fmt.Errorf(problem, "vouch"))
	}
	return nil
}

const trustFix = `add the proxy's address to "servers { trusted_proxies static <address>; trusted_proxies_strict }" in the global options`

// checkVar is among Caddy's variables if the request was rebuilt from a check.
const checkVar = "botgate.check"

// ServeHTTP implements caddyhttp.MiddlewareHandler.
func (f *ForwardAuth) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if isRobotsFetch(r) {
		caddyhttp.SetVar(r.Context(), caddyhttp.LogSkipVar, true)
		f.site.Fetch(w, r)
		return nil
	}
	if !fromTrustedProxy(r) {
		f.untrustedPeers.Do(func() {
			f.app.log.Warn("refused a check from a peer that is not trusted; "+trustFix, "peer", r.RemoteAddr)
		})
		return f.refuse(w, http.StatusForbidden, telemetry.CheckUntrusted, "This server answers only its own proxies; "+trustFix+".")
	}
	check, err := f.proxy.Read(r)
	if err != nil {
		f.badChecks.Do(func() { f.app.log.Warn("a check cannot be judged: " + err.Error()) })
		return f.refuse(w, http.StatusBadRequest, telemetry.CheckInvalid, fmt.Sprintf("This request cannot be judged: %v.", err))
	}

	recorder := caddyhttp.NewResponseRecorder(w, nil, nil)
	if !f.site.IsOwnFetch(r) {
		becomeVisitors(r, check)
		err = judge(recorder, r, next)
	}
	if err != nil || recorder.Status() != 0 {
		f.app.process.counters.CountCheck(telemetry.CheckAnswered)
		return err
	}
	f.app.process.counters.CountCheck(telemetry.CheckPassed)
	if check.IsDirect {
		f.site.Fetch(w, r) // there is nothing to publish, so the visitor gets the site's own file
		return nil
	}
	id := &verify.Identity{}
	if v := visitOf(r); v != nil {
		id = &v.Client().Identity
	}
	forwardauth.Restore(w, r.Header, visitOf(r) != nil && visitOf(r).IsRestored())
	f.proxy.Pass(w, id)
	return nil
}

// judge runs the handlers in time, and turns an abort into an error: a closed connection would be a pass.
func judge(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) (err error) {
	ctx, cancel := context.WithTimeout(r.Context(), checkTimeout)
	defer cancel()
	defer func() {
		if cause := recover(); cause != nil {
			err = caddyhttp.Error(http.StatusInternalServerError, fmt.Errorf("the check was aborted: %v", cause))
		}
	}()
	return next.ServeHTTP(w, r.WithContext(ctx))
}

func (f *ForwardAuth) refuse(w http.ResponseWriter, status int, result telemetry.CheckResult, text string) error {
	f.app.process.counters.CountCheck(result)
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, text, status)
	return nil
}

// becomeVisitors changes the request in place, because Caddy's placeholders hold on to it.
func becomeVisitors(r *http.Request, check forwardauth.Check) {
	r.Method = check.Method
	r.Host = check.Host
	r.RequestURI = check.URI
	*r.URL = *check.URL
	r.TLS = nil
	if check.HTTPS {
		r.TLS = completedTLS(check.Host)
	}
	sent := http.Request{Method: r.Method, RemoteAddr: r.RemoteAddr, RequestURI: r.RequestURI, URL: new(*check.URL)}
	*r = *r.WithContext(context.WithValue(r.Context(), caddyhttp.OriginalRequestCtxKey, sent))

	relay := gate.RelaysRefusals
	if check.RelaysAll {
		relay = gate.RelaysAll
	}
	caddyhttp.SetVar(r.Context(), checkVar, relay)
}

var (
	_ caddy.Provisioner           = (*ForwardAuth)(nil)
	_ caddyhttp.MiddlewareHandler = (*ForwardAuth)(nil)
)
