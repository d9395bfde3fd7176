package caddymodule

import (
	"errors"
	"fmt"

	"github.com/caddyserver/caddy/v2"

	"github.com/botgate/botgate/caddymodule/internal/telemetry"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/store"
)

// processState is what passes from one configuration to the next.
type processState struct {
	gate     *gate.State
	counters *telemetry.Counters
	// budgetNumbers is by rule key.
	budgetNumbers persist.Pool[string, *numbering]
}

func newProcessState() *processState {
	return &processState{gate: gate.NewState(), counters: telemetry.NewCounters()}
}

func (*processState) Destruct() error { return nil }

// storeConnection closes when the last configuration that uses it ends.
type storeConnection struct{ *store.Shared }

func (c storeConnection) Destruct() error { return c.Close() }

// pool holds the processState under the zero key, and each storeConnection under its URL.
var pool = caddy.NewUsagePool()

type poolKey struct{ storeURL string }

// connect joins a gate to Caddy's logs and storage, and to what earlier configurations left.
func (a *App) connect(config *gate.Config) error {
	var err error
	a.process, err = acquire(a, poolKey{}, func() (*processState, error) { return newProcessState(), nil })
	if err != nil {
		return err
	}
	config.State = a.process.gate
	config.FetchRobots = true

	config.Verify.Log = a.ctx.Slogger()
	config.Sinks = append(config.Sinks, a.process.counters)
	if log, isOn := telemetry.NewLog(a.ctx.Logger().Named("decisions")); isOn {
		config.Sinks = append(config.Sinks, log)
	}

	storage := a.ctx.Storage()
	config.Verify.Storage = storage
	config.KeyStorage = storage
	config.Node = nodeName()
	config.StorageID = fmt.Sprintf("%T", storage)
	if named, ok := storage.(fmt.Stringer); ok {
		config.StorageID = named.String()
	}
	if err := a.connectReceivers(config); err != nil {
		return err
	}
	config.Shared, err = a.connectStore()
	return err
}

// nodeName tells this node from others that share its storage. Caddy keeps the id in its data directory.
func nodeName() string {
	id, err := caddy.InstanceID()
	if err != nil {
		return "node"
	}
	return id.String()
}

// connectStore returns nil without the store option.
func (a *App) connectStore() (*store.Shared, error) {
	if a.Store == "" {
		return nil, nil
	}
	url, err := storeURL(a.Store)
	if err != nil {
		return nil, at(a.Positions["store:"], err)
	}
	connection, err := acquire(a, poolKey{url}, func() (storeConnection, error) {
		shared, err := store.NewShared(a.process.gate.Memory, url)
		return storeConnection{shared}, err
	})
	return connection.Shared, err
}

func acquire[T caddy.Destructor](a *App, key poolKey, create func() (T, error)) (value T, err error) {
	pooled, _, err := pool.LoadOrNew(key, func() (caddy.Destructor, error) { return create() })
	if err != nil {
		return value, err
	}
	a.acquired = append(a.acquired, key)
	return pooled.(T), nil
}

func (a *App) release() error {
	var errs []error
	for _, key := range a.acquired {
		_, err := pool.Delete(key)
		errs = append(errs, err)
	}
	a.acquired = nil
	return errors.Join(errs...)
}
