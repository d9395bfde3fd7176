package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/accesslog"
	"github.com/botgate/botgate/internal/audit"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/policy"
)

// dryRunKey carries dryRunSettings to App.Provision. It is no configuration
// option, so that no server can be put into a dry run.
type dryRunKey struct{}

type dryRunSettings struct {
	log *slog.Logger
	// robotsFile, if set, replaces every site's robots.txt.
	robotsFile string
	// host, if set, is that of requests logged without one.
	host  string
	clock atomic.Pointer[time.Time]
}

func (s *dryRunSettings) now() time.Time {
	if t := s.clock.Load(); t != nil {
		return *t
	}
	return time.Now()
}

// dryRun runs a configuration's routes and rules without a listener, an
// upstream or any state but its own.
type dryRun struct {
	*dryRunSettings
	app    *App
	sites  []*site
	chains map[*caddyhttp.Server]caddyhttp.Handler
	// siteless counts requests for hosts that no site takes.
	siteless int
}

// newDryRun provisions a configuration. It does not use the network.
func newDryRun(config *dryConfig, settings *dryRunSettings) (*dryRun, error) {
	silent := &caddy.CustomLog{BaseLog: caddy.BaseLog{Level: "FATAL"}}
	ctx, err := caddy.ProvisionContext(&caddy.Config{Logging: &caddy.Logging{Logs: map[string]*caddy.CustomLog{"default": silent}}})
	if err != nil {
		return nil, err
	}
	ctx = ctx.WithValue(dryRunKey{}, settings)
	app, err := ctx.LoadModuleByID(appName, caddyconfig.JSON(&config.Apps.Botgate, nil))
	if err != nil {
		return nil, err
	}
	if _, err := ctx.LoadModuleByID("http", caddyconfig.JSON(config.Apps.HTTP, nil)); err != nil {
		return nil, err
	}

	d := &dryRun{dryRunSettings: settings, app: app.(*App), chains: map[*caddyhttp.Server]caddyhttp.Handler{}}
	d.sites = d.app.sites()
	end := caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return nil })
	for _, s := range d.sites {
		d.chains[s.server] = s.server.Routes.Compile(end)
	}
	return d, nil
}

// loadLists waits until every list has loaded or failed.
func (d *dryRun) loadLists() {
	d.app.start()
	d.Gate().Verifier.Wait()
}

// Gate implements audit.Rules.
func (d *dryRun) Gate() *gate.Gate { return d.app.gate }

// Replay implements audit.Rules.
func (d *dryRun) Replay(e *accesslog.Entry, identify func(*gate.Visit)) (*gate.Visit, error) {
	s, host, err := d.siteFor(cmp.Or(e.Host, d.host))
	if err != nil {
		return nil, err
	}
	var server *caddyhttp.Server
	if s != nil {
		server = s.server
	}
	w := discard{http.Header{}}
	r := caddyhttp.PrepareRequest(loggedRequest(e, host), caddy.NewReplacer(), w, server)
	if e.Detail == nil || e.Detail.Resolved {
		caddyhttp.SetVar(r.Context(), caddyhttp.ClientIPVarKey, e.Addr.String())
	}

	v := newVisit(r)
	v.Time, v.owned = e.Time, true
	d.clock.Store(new(e.Time.Add(e.Duration)))
	identify(&v.Visit)
	v.attach(r)
	if s == nil {
		d.siteless++
	} else {
		_ = d.chains[server].ServeHTTP(w, r) // a matcher's error ends a request here as it does live
	}
	d.app.finish(v)
	return &v.Visit, nil
}

var errNoHost = errors.New("the log has no host names, and the configuration has several sites; say which with --host")

// siteFor chooses a site by host name alone, and returns the name under which it takes the request.
func (d *dryRun) siteFor(host string) (*site, string, error) {
	// An http:// and an https:// block for the same names are one site; the one with the gate stands for it.
	best := func(wanted func(*site) bool) (found *site) {
		for _, s := range d.sites {
			if wanted(s) && (found == nil || len(s.handlers) > len(found.handlers)) {
				found = s
			}
		}
		return found
	}
	probe := caddyhttp.PrepareRequest(&http.Request{Host: host, URL: new(url.URL)}, caddy.NewReplacer(), nil, nil)
	if s := best(func(s *site) bool { return host != "" && caddyhttp.MatchHost(s.hosts).Match(probe) }); s != nil {
		return s, host, nil
	}
	isSole := !slices.ContainsFunc(d.sites, func(s *site) bool { return !slices.Equal(s.hosts, d.sites[0].hosts) })
	if s := best(func(*site) bool { return isSole }); s != nil && s.hosts != nil {
		return s, strings.ReplaceAll(s.hosts[0], "*", "www"), nil
	}
	if host == "" && !isSole {
		return nil, "", errNoHost
	}
	return best(func(s *site) bool { return s.hosts == nil }), host, nil
}

func loggedRequest(e *accesslog.Entry, host string) *http.Request {
	target, err := url.ParseRequestURI(e.URI)
	if err != nil {
		path, query, _ := strings.Cut(e.URI, "?")
		target = &url.URL{Path: path, RawQuery: query}
	}
	r := &http.Request{Method: e.Method, Host: host, URL: target, RequestURI: e.URI, Proto: cmp.Or(e.Proto, "HTTP/1.1"), Body: http.NoBody}
	r.ProtoMajor, r.ProtoMinor, _ = http.ParseHTTPVersion(r.Proto)
	peer := e.Addr
	if r.Header = (http.Header{"User-Agent": {e.UserAgent}}); e.Detail != nil {
		r.Header, peer = e.Detail.Header.Clone(), e.Detail.Peer
		if e.Detail.TLS {
			r.TLS = completedTLS(host)
		}
	}
	r.RemoteAddr = net.JoinHostPort(peer.String(), "0")
	return r
}

// notes says where a replay falls short of the live gate.
func (d *dryRun) notes() (notes []string) {
	if d.siteless > 0 {
		notes = append(notes, fmt.Sprintf("%d requests were for hosts that no site of the configuration takes, so no rule saw them.", d.siteless))
	}
	if len(d.app.handlers) == 0 {
		notes = append(notes, "The configuration has no botgate directive, so it refuses nothing.")
	}
	if slices.ContainsFunc(d.app.handlers, func(h *Handler) bool {
		return slices.ContainsFunc(h.site.Policy.Rules(), func(r *policy.Rule) bool { return r.Concurrency > 0 })
	}) {
		notes = append(notes, "Shedding by concurrency is not replayed: a log lists requests one after another.")
	}
	return notes
}

// discard is a ResponseWriter for answers that nobody reads.
type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

var _ audit.Rules = (*dryRun)(nil)
