// Package caddymodule plugs the gate into Caddy: the app, the handler, the
// request matcher, their Caddyfile forms and the admin routes.
//
// It is an adapter. It describes each request to package gate, and sends the
// answer that the gate gives. The App holds the one gate of a configuration,
// and each Handler is one of that gate's sites.
package caddymodule

import (
	"errors"
	"log/slog"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/caddymodule/internal/telemetry"
	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/gate/page"
)

const appName = "botgate"

func init() {
	caddy.RegisterModule(new(App))
}

// App holds what every site shares: the catalogue, the means of verification
// and the store. It needs no configuration.
type App struct {
	// Contact only what this configuration names. Methods left without a source are off.
	Offline bool `json:"offline,omitempty"`
	// DNS resolvers, as host or host:port. Default: the system's.
	Resolvers []string `json:"resolvers,omitempty"`
	// The longest that a request waits for DNS. Default: 1s.
	DNSTimeout caddy.Duration `json:"dns_timeout,omitempty"`
	// How often lists are downloaded. Default: 6h.
	Refresh caddy.Duration `json:"refresh,omitempty"`
	// A URL or file for a list, by list id. Default: the operator's URL.
	Ranges map[string]string `json:"ranges,omitempty"`
	// A directory of lists, in files named <list-id>.<any extension>.
	RangesDir string `json:"ranges_dir,omitempty"`
	// New bots, and changes to catalogued ones, by id.
	Bots map[string]*Bot `json:"bots,omitempty"`
	// A URL or file of entries in the built-in catalogue's format. They add bots, or replace those of the same id.
	Catalogue string `json:"catalogue,omitempty"`
	// A URL or file with ai.robots.txt's robots.json. It gives a name and a purpose to bots that would be unlisted.
	Names string `json:"names,omitempty"`
	// Files or URLs of MaxMind DB files, for the words asn:, country: and hosting.
	Geo []string `json:"geo,omitempty"`
	// Prefixes, and files or URLs of lists, by the name that the word network: uses.
	Networks map[string][]string `json:"networks,omitempty"`
	// Web Bot Auth settings.
	Signatures Signatures `json:"signatures,omitzero"`
	// A redis:// or rediss:// URL, which may hold placeholders, through which
	// several nodes share state. Default: this node's memory.
	Store string `json:"store,omitempty"`
	// The URL of an incoming webhook, which may hold placeholders. It is told of incidents,
	// and of search crawlers that are kept out. Default: none.
	Notify string `json:"notify,omitempty"`
	// "whole" keeps query values and tokens in the URLs of the decision log and the dashboard. Default: masked.
	LogURLs string `json:"log_urls,omitempty"`

	// Where a Caddyfile names each file, for error messages.
	Positions map[string]string `json:"positions,omitempty"`

	ctx      caddy.Context
	log      *slog.Logger
	gate     *gate.Gate
	process  *processState
	handlers []*Handler
	// robotsFile, which only a command sets, replaces every site's robots.txt.
	robotsFile string
	// dashboard is nil unless a site has the botgate_dashboard directive.
	dashboard liveCounts
	// dashboardRoutes has, for each server, the ways to its dashboards.
	dashboardRoutes map[*caddyhttp.Server][]routePath
	// checkServers are those that have botgate_forward_auth.
	checkServers map[*caddyhttp.Server]bool

	themes map[Page]*page.Theme
	// gatesErrors means that an error route has the directive.
	gatesErrors bool
	// warnings holds what has been warned of, in order.
	warnings          []string
	warned            map[string]bool
	acquired          []poolKey
	binding, starting sync.Once
}

// liveCounts is the part of the dashboard that lives as long as its configuration.
type liveCounts interface {
	Start()
	Save()
	// Stop may be called without Start.
	Stop()
	Today() decision.Totals
}

// CaddyModule returns the Caddy module information.
func (*App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appName, New: func() caddy.Module { return new(App) }}
}

// Provision reads local files. It does not use the network, since caddy validate runs it.
func (a *App) Provision(ctx caddy.Context) error {
	a.ctx = ctx
	a.warned = map[string]bool{}
	a.themes = map[Page]*page.Theme{}
	a.dashboardRoutes = map[*caddyhttp.Server][]routePath{}
	a.checkServers = map[*caddyhttp.Server]bool{}
	config, err := a.gateConfig()
	if err != nil {
		return err
	}
	if replay, ok := ctx.Value(replayKey{}).(*replayer); ok {
		replay.connect(a, &config)
	} else if err := a.connect(&config); err != nil {
		return err
	}
	a.log = config.Verify.Log
	a.gate, err = gate.New(config)
	if err != nil {
		return locate(err, a.Positions)
	}
	metrics := ctx.GetMetricsRegistry()
	return errors.Join(metrics.Register(a.process.counters), metrics.Register(telemetry.Status{Gate: a.gate}))
}

// Start begins the background work.
func (a *App) Start() error {
	a.start()
	return nil
}

// start is also called for every request, since Caddy may start its servers first.
func (a *App) start() {
	a.starting.Do(func() {
		a.bind()
		a.gate.Start()
		if a.dashboard != nil {
			a.dashboard.Start()
		}
	})
}

// bind tells each directive where it stands. It must wait until every site is provisioned.
func (a *App) bind() {
	a.binding.Do(func() {
		sites := a.sites()
		for _, s := range sites { // a matcher does not know its server
			a.checkProxyTrust(s.server)
			a.gatesErrors = a.gatesErrors || s.gatesErrors
			a.dashboardRoutes[s.server] = append(a.dashboardRoutes[s.server], s.dashboards...)
		}
		a.bindSites(sites)
	})
}

// Stop saves state while Caddy's storage is sure to be open. Servers may still
// be serving, so the rest waits for Cleanup.
func (a *App) Stop() error {
	if a.dashboard != nil {
		a.dashboard.Save()
	}
	_ = a.gate.Save() // the gate has warned of a failure, and Caddy must stop all the same
	return nil
}

// Cleanup ends the background work, and releases only what Provision acquired.
func (a *App) Cleanup() error {
	if a.dashboard != nil {
		a.dashboard.Stop()
	}
	if a.gate != nil {
		a.gate.Stop()
	}
	return a.release()
}

func appOf(ctx caddy.Context) (*App, error) {
	app, err := ctx.App(appName)
	if err != nil {
		return nil, err
	}
	return app.(*App), nil
}

// inform says what a setting will do, once.
func (a *App) inform(message string) {
	if !a.warned[message] {
		a.warned[message] = true
		a.log.Info(message)
	}
}

// warn reports a setting that is allowed, but probably not meant. It says each
// thing once, however many sites import the same mistake.
func (a *App) warn(message string) {
	if !a.warned[message] {
		a.warned[message] = true
		a.warnings = append(a.warnings, message)
		a.log.Warn(message)
	}
}

var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)
