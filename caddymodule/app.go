// Package caddymodule plugs the gate into Caddy: the app, the handler, the
// request matcher, their Caddyfile forms, the admin routes and the commands.
package caddymodule

import (
	"errors"
	"fmt"
	"sync"

	"github.com/caddyserver/caddy/v2"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/store"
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
	// Web Bot Auth settings.
	Signatures Signatures `json:"signatures,omitzero"`
	// A redis:// or rediss:// URL, which may hold placeholders, through which
	// several nodes share state. Default: this node's memory.
	Store string `json:"store,omitempty"`
	// Where a Caddyfile names each file, for error messages.
	Positions map[string]string `json:"positions,omitempty"`

	ctx      caddy.Context
	gate     *gate.Gate
	handlers []*Handler
	dry      *dryRunSettings // nil in a server
	starting sync.Once
	acquired []poolKey

	warnedOfProxies bool
}

// CaddyModule returns the Caddy module information.
func (*App) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: appName, New: func() caddy.Module { return new(App) }}
}

// pool carries state from one configuration to the next.
var pool = caddy.NewUsagePool()

// poolKey is the zero value for the process's state, else the URL of a store.
type poolKey struct{ storeURL string }

type pooledState struct{ *gate.State }

func (pooledState) Destruct() error { return nil }

type pooledStore struct{ *store.Shared }

func (p pooledStore) Destruct() error { return p.Close() }

// Provision reads local files. It does not use the network, since caddy validate runs it.
func (a *App) Provision(ctx caddy.Context) error {
	a.ctx = ctx
	config, err := a.gateConfig()
	if err != nil {
		return err
	}
	if a.dry, _ = ctx.Value(dryRunKey{}).(*dryRunSettings); a.dry != nil {
		config.Verify.Log, config.Now = a.dry.log, a.dry.now
	} else if err := a.goLive(&config); err != nil {
		return err
	}
	if a.gate, err = gate.New(config); err != nil {
		return locate(err, a.Positions)
	}
	for _, collector := range a.gate.Collectors() {
		if err := ctx.GetMetricsRegistry().Register(collector); err != nil {
			return err
		}
	}
	return nil
}

// goLive connects the gate to Caddy's logs and storage, and to what earlier configurations left.
func (a *App) goLive(config *gate.Config) error {
	storage := a.ctx.Storage()
	config.Verify.Log, config.Verify.Storage = a.ctx.Slogger(), storage
	config.Decisions = a.ctx.Logger().Named("decisions")
	config.StorageID = fmt.Sprintf("%T", storage)
	if named, ok := storage.(fmt.Stringer); ok {
		config.StorageID = named.String()
	}

	state, err := acquire(a, poolKey{}, func() (pooledState, error) { return pooledState{gate.NewState()}, nil })
	if config.State = state.State; err != nil || a.Store == "" {
		return err
	}
	url, err := storeURL(a.Store)
	if err != nil {
		return locate(err, a.Positions)
	}
	shared, err := acquire(a, poolKey{url}, func() (pooledStore, error) {
		shared, err := store.NewShared(state.Memory, url)
		return pooledStore{shared}, err
	})
	config.Shared = shared.Shared
	return err
}

func acquire[T caddy.Destructor](a *App, key poolKey, create func() (T, error)) (value T, err error) {
	pooled, _, err := pool.LoadOrNew(key, func() (caddy.Destructor, error) { return create() })
	if err != nil {
		return value, err
	}
	a.acquired = append(a.acquired, key)
	return pooled.(T), nil
}

// Start begins the background work.
func (a *App) Start() error {
	a.start()
	return nil
}

// start is also called for every request, since Caddy may start its servers first.
func (a *App) start() {
	a.starting.Do(func() {
		for _, s := range a.sites() { // a matcher does not know its server
			a.checkProxyTrust(s.server)
		}
		a.bindSites()
		a.gate.Start()
	})
}

// Stop does nothing: servers may still be serving, so Cleanup does the work.
func (a *App) Stop() error { return nil }

// Cleanup ends the background work, and releases only what Provision acquired.
func (a *App) Cleanup() error {
	if a.gate != nil {
		a.gate.Stop()
	}
	var errs []error
	for _, key := range a.acquired {
		_, err := pool.Delete(key)
		errs = append(errs, err)
	}
	a.acquired = nil
	return errors.Join(errs...)
}

func appOf(ctx caddy.Context) (*App, error) {
	app, err := ctx.App(appName)
	if err != nil {
		return nil, err
	}
	return app.(*App), nil
}

// warn reports a setting that is allowed, but probably not meant.
func (a *App) warn(message string) {
	if a.dry != nil {
		a.dry.log.Warn(message)
	} else {
		a.ctx.Logger().Warn(message)
	}
}

var (
	_ caddy.App          = (*App)(nil)
	_ caddy.Provisioner  = (*App)(nil)
	_ caddy.CleanerUpper = (*App)(nil)
)
