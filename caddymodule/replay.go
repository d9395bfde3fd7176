package caddymodule

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/caddymodule/internal/proxies"
	"github.com/botgate/botgate/caddymodule/internal/replay"
	"github.com/botgate/botgate/internal/audit/accesslog"
	"github.com/botgate/botgate/internal/cli"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/policy"
)

// replayKey carries a replay to App.Provision. It is no configuration option,
// so that no server can be made into a replay.
type replayKey struct{}

// replayer runs logged or made-up requests through a configuration's own routes and
// handlers. It has no listener, no upstream and no state but its own.
type replayer struct {
	settings cli.Settings
	config   *replay.Config
	app      *App
	sites    []*site
	chains   map[*caddyhttp.Server]caddyhttp.Handler
	// clock is the time of the request that is being replayed.
	clock atomic.Pointer[time.Time]
	// siteless counts requests for hosts that no site takes.
	siteless int
}

// openReplay provisions a configuration. It does not use the network.
func openReplay(settings cli.Settings) (*replayer, error) {
	config, app, err := readConfig(settings)
	if err != nil {
		return nil, err
	}

	p := &replayer{settings: settings, config: config, chains: map[*caddyhttp.Server]caddyhttp.Handler{}}

	silent := &caddy.CustomLog{BaseLog: caddy.BaseLog{Level: "FATAL"}}
	ctx, err := caddy.ProvisionContext(&caddy.Config{Logging: &caddy.Logging{Logs: map[string]*caddy.CustomLog{"default": silent}}})
	if err != nil {
		return nil, err
	}
	ctx = ctx.WithValue(replayKey{}, p)
	if _, err := ctx.LoadModuleByID(appName, caddyconfig.JSON(app, nil)); err != nil {
		return nil, err
	}
	if _, err := ctx.LoadModuleByID("http", caddyconfig.JSON(config.Apps.HTTP, nil)); err != nil {
		return nil, err
	}

	p.sites = p.app.sites()
	end := caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return nil })
	for _, s := range p.sites {
		if p.chains[s.server] == nil {
			p.chains[s.server] = s.server.Routes.Compile(end)
		}
	}
	return p, nil
}

// readConfig also returns the global options, with a command's flags on top.
func readConfig(flags cli.Settings) (*replay.Config, *App, error) {
	config, err := replay.Read(flags.Path)
	if err != nil {
		return nil, nil, err
	}
	app := new(App)
	if options := config.Apps.Botgate; options != nil {
		if err := json.Unmarshal(options, app); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", flags.Path, err)
		}
	}
	app.Offline = app.Offline || flags.Offline
	app.RangesDir = cmp.Or(flags.RangesDir, app.RangesDir)
	if flags.Resolvers != nil {
		app.Resolvers = flags.Resolvers
	}
	if flags.Geo != nil {
		app.Geo = flags.Geo
	}
	return config, app, nil
}

// connect is App.connect for a replay.
func (p *replayer) connect(a *App, config *gate.Config) {
	p.app = a
	a.process = newProcessState()
	a.robotsFile = p.settings.RobotsFile
	config.Verify.Log = p.settings.Log
	config.Now = p.now
	config.IsReplay = true
}

func (p *replayer) now() time.Time {
	if t := p.clock.Load(); t != nil {
		return *t
	}
	return time.Now()
}

// Start implements cli.Configuration.
func (p *replayer) Start() {
	p.app.start()
	p.app.gate.Settle()
}

// Gate implements audit.Rules.
func (p *replayer) Gate() *gate.Gate { return p.app.gate }

// ReadsURLs implements audit.Rules.
func (p *replayer) ReadsURLs() bool {
	hasMatcher := func(rule policy.Rule) bool { return rule.Matcher != "" }
	for _, s := range p.sites {
		for _, h := range s.handlers {
			if h.path.isPartial() || h.RobotsFile != "" || slices.ContainsFunc(h.directive.Rules, hasMatcher) {
				return true
			}
		}
	}
	return false
}

// IsProxy implements cli.Configuration.
func (p *replayer) IsProxy(addr netip.Addr) bool {
	for server := range p.chains {
		if trusts(server, addr) {
			return true
		}
	}
	return false
}

// KnowProxies implements cli.Configuration.
func (p *replayer) KnowProxies(words []string) (func(netip.Addr) bool, error) {
	ranges, err := proxies.Open(p.app.gate.Verifier(), words)
	if err != nil {
		return nil, err
	}
	return ranges.Contains, nil
}

// Siteless implements cli.Configuration.
func (p *replayer) Siteless() int { return p.siteless }

// Replay implements audit.Rules.
func (p *replayer) Replay(ctx context.Context, e *accesslog.Entry, prepare func(*gate.Input)) (*gate.Visit, error) {
	s, host, err := p.siteFor(cmp.Or(e.Host, p.settings.Host))
	if err != nil {
		return nil, err
	}
	var server *caddyhttp.Server
	if s != nil {
		server = s.server
	}
	w := discard{http.Header{}}
	r := caddyhttp.PrepareRequest(loggedRequest(ctx, e, host), p.replacerFor(e), w, server)
	if e.Detail == nil || e.Detail.Resolved {
		caddyhttp.SetVar(r.Context(), caddyhttp.ClientIPVarKey, e.Addr.String())
	}

	p.clock.Store(new(e.Time))
	in := p.app.inputOf(r)
	in.Body = gate.BodyUnseen
	prepare(in)
	v := p.app.begin(r, in)
	if s == nil {
		p.siteless++
	} else {
		_ = p.chains[server].ServeHTTP(w, r) // a matcher's error ends a request here as it does live
	}
	v.End()
	return v, nil
}

// replacerFor lets the stub answer as the log says that the site did, and as late.
func (p *replayer) replacerFor(e *accesslog.Entry) *caddy.Replacer {
	replacer := caddy.NewReplacer()
	replacer.Map(func(name string) (any, bool) {
		if name != replay.Status {
			return nil, false
		}
		isStream := e.Status == http.StatusSwitchingProtocols || e.Detail != nil && strings.HasPrefix(e.Detail.ContentType, "text/event-stream")
		if !isStream { // a stream's length says nothing about load
			p.clock.Store(new(e.Time.Add(e.Duration)))
		}
		if e.Status/100 == 3 {
			return e.Status, true
		}
		return http.StatusOK, true // a logged refusal may be that of the rules which are being replaced
	})
	return replacer
}

var errNoHost = errors.New("the log has no host names, and the configuration has several sites; say which with --host")

// siteFor chooses a site by host name alone, and returns the name under which it takes the request.
func (p *replayer) siteFor(host string) (*site, string, error) {
	probe := caddyhttp.PrepareRequest(&http.Request{Host: host, URL: new(url.URL)}, caddy.NewReplacer(), nil, nil)
	named := p.bestSite(func(s *site) bool { return host != "" && caddyhttp.MatchHost(s.hosts).Match(probe) })
	if named != nil {
		return named, host, nil
	}
	isSole := !slices.ContainsFunc(p.sites, func(s *site) bool { return !slices.Equal(s.hosts, p.sites[0].hosts) })
	sole := p.bestSite(func(s *site) bool { return isSole && s.hosts != nil })
	if sole != nil {
		return sole, strings.ReplaceAll(sole.hosts[0], "*", "www"), nil
	}
	if host == "" && !isSole {
		return nil, "", errNoHost
	}
	return p.bestSite(func(s *site) bool { return s.hosts == nil }), host, nil
}

// bestSite returns the wanted site that has most directives. An http:// and an
// https:// block for the same names are one site, and the one with the gate stands for it.
func (p *replayer) bestSite(wanted func(*site) bool) *site {
	var best *site
	for _, s := range p.sites {
		if wanted(s) && (best == nil || len(s.handlers) > len(best.handlers)) {
			best = s
		}
	}
	return best
}

func loggedRequest(ctx context.Context, e *accesslog.Entry, host string) *http.Request {
	target, err := url.ParseRequestURI(e.URI)
	if err != nil {
		path, query, _ := strings.Cut(e.URI, "?")
		target = &url.URL{Path: path, RawQuery: query}
	}
	r := &http.Request{
		Method:     e.Method,
		Host:       host,
		URL:        target,
		RequestURI: e.URI,
		Proto:      cmp.Or(e.Proto, "HTTP/1.1"),
		Header:     http.Header{"User-Agent": {e.UserAgent}},
		Body:       http.NoBody,
		RemoteAddr: net.JoinHostPort(e.Addr.String(), "0"),
	}
	if e.Referer != "" {
		r.Header.Set("Referer", e.Referer)
	}
	r.ProtoMajor, r.ProtoMinor, _ = http.ParseHTTPVersion(r.Proto)
	if e.Detail != nil {
		r.Header = e.Detail.Header.Clone()
		r.RemoteAddr = net.JoinHostPort(e.Detail.Peer.String(), "0")
		if e.Detail.TLS {
			r.TLS = completedTLS(host)
		}
	}
	return r.WithContext(ctx)
}

// discard is a ResponseWriter for answers that nobody reads.
type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

var _ cli.Configuration = (*replayer)(nil)
