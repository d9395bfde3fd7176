package caddymodule

import (
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/traffic/dashboard"
	"github.com/botgate/botgate/verify/bots"
)

const dashboardName = "botgate_dashboard"

func init() {
	caddy.RegisterModule(new(Dashboard))
	httpcaddyfile.RegisterHandlerDirective(dashboardName, parseDashboard)
	// That is after basic_auth and forward_auth.
	httpcaddyfile.RegisterDirectiveOrder(dashboardName, httpcaddyfile.Before, "respond")
}

// Dashboard serves a read-only page about the live traffic of every site that
// has the botgate handler. Requests are counted only if a configuration has it.
type Dashboard struct {
	// Serve the page although Caddy has authenticated nobody, because something
	// else guards it. Default: answer 403 unless {http.auth.user.id} is set.
	Open bool `json:"open,omitempty"`

	app  *App
	page *dashboard.Page
}

// CaddyModule returns the Caddy module information.
func (*Dashboard) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers." + dashboardName, New: func() caddy.Module { return new(Dashboard) }}
}

func parseDashboard(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	d := new(Dashboard)
	return d, d.UnmarshalCaddyfile(h.Dispenser)
}

// UnmarshalCaddyfile reads the directive:
//
//	botgate_dashboard [<matcher>] {
//		open
//	}
func (d *Dashboard) UnmarshalCaddyfile(tokens *caddyfile.Dispenser) error {
	tokens.Next() // the directive's name
	if tokens.NextArg() {
		return tokens.Errf("%s takes a matcher and a block, but not %q; write open on a line of its own inside { }",
			dashboardName, tokens.Val())
	}
	for tokens.NextBlock(0) {
		if tokens.Val() != "open" {
			return tokens.Errf("unknown option %q of %s; the only one is open", tokens.Val(), dashboardName)
		}
		if tokens.NextArg() {
			return tokens.Errf("open takes no value, but has %q; leave the line out to keep the page closed", tokens.Val())
		}
		d.Open = true
	}
	return nil
}

// Provision switches counting on.
func (d *Dashboard) Provision(ctx caddy.Context) error {
	app, err := appOf(ctx)
	if err != nil {
		return err
	}
	if app.dashboard == nil {
		app.dashboard, err = newCounting(app)
		if err != nil {
			return err
		}
	}
	d.app = app
	d.page = &dashboard.Page{
		Counts:    app.dashboard.(*counting).counts,
		Catalogue: func() *bots.Catalogue { return app.gate.Verifier().Catalogue() },
		Place:     app.gate.Place,
		Status:    app.gate.Status,
		Rules:     app.gate.Rules,
		Now:       time.Now,
	}
	return nil
}

// leadsToDashboard reports whether a request, as it was sent, fits the matchers on the way to a dashboard.
func (a *App) leadsToDashboard(r *http.Request) bool {
	server, _ := r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	sent := r.Clone(r.Context())
	if original, ok := r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request); ok {
		sent.URL = original.URL
	}
	misses := func(sets caddyhttp.MatcherSets) bool {
		matches, err := sets.AnyMatchWithError(sent)
		return !matches || err != nil
	}
	return slices.ContainsFunc(a.dashboardRoutes[server], func(path routePath) bool { return !slices.ContainsFunc(path.matchers, misses) })
}

const dashboardClosed = `The botgate dashboard is shown only to someone whom Caddy has authenticated.
Put basic_auth before botgate_dashboard. If something else guards this page, say so:

	botgate_dashboard {
		open
	}`

// ServeHTTP implements caddyhttp.MiddlewareHandler. It never calls the next handler.
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	if v := visitOf(r); v != nil {
		v.Unwatch()
	}
	// Only an authentication handler sets this placeholder. No header does.
	user, _ := r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer).GetString("http.auth.user.id")
	if user == "" && !d.Open {
		w.Header().Set("Cache-Control", "no-store")
		http.Error(w, dashboardClosed, http.StatusForbidden)
		return nil
	}
	d.app.start()
	d.page.ServeHTTP(w, r)
	return nil
}

// countsPool passes the counts from one configuration to the next.
var countsPool = caddy.NewUsagePool()

type pooledCounts struct{ *dashboard.Counts }

func (pooledCounts) Destruct() error { return nil }

// counting ties the counts to one configuration's gate and storage.
type counting struct {
	app    *App
	counts *dashboard.Counts

	// keeper is nil until Start.
	keeper atomic.Pointer[persist.Keeper]
}

func newCounting(app *App) (liveCounts, error) {
	c := &counting{app: app}
	pooled, _, err := countsPool.LoadOrNew(dashboardName, func() (caddy.Destructor, error) {
		return pooledCounts{Counts: dashboard.New()}, nil
	})
	if err != nil {
		return nil, err
	}
	c.counts = pooled.(pooledCounts).Counts
	app.gate.Watch(c.counts)
	return c, nil
}

// Start is called before the configuration's first request.
func (c *counting) Start() {
	c.counts.SetDirectory(c)

	storage := &dashboard.Storage{Storage: c.app.ctx.Storage(), Key: "botgate/dashboard/" + nodeName() + ".json", Log: c.app.log}
	c.keeper.Store(c.counts.Keep(storage))
}

func (c *counting) Save() {
	if keeper := c.keeper.Load(); keeper != nil {
		_ = keeper.Flush() // it has warned of a failure
	}
}

func (c *counting) Stop() {
	c.Save() // Requests may have ended since the app was stopped.
	if keeper := c.keeper.Load(); keeper != nil {
		keeper.Stop()
	}
	_, _ = countsPool.Delete(dashboardName) // Destruct cannot fail.
}

func (c *counting) Today() decision.Totals { return c.counts.Today(time.Now()) }

// Catalogue and ListOf implement stats.Directory with the verifier in use, which a new catalogue replaces.

func (c *counting) Catalogue() *bots.Catalogue { return c.app.gate.Verifier().Catalogue() }

func (c *counting) ListOf(addr netip.Addr) (id string, isCDN bool) {
	return c.app.gate.Verifier().ListOf(addr)
}

var (
	_ caddy.Provisioner           = (*Dashboard)(nil)
	_ caddyhttp.MiddlewareHandler = (*Dashboard)(nil)
	_ caddyfile.Unmarshaler       = (*Dashboard)(nil)
)
