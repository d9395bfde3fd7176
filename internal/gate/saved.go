package gate

import (
	"context"
	"sync"
	"time"

	"github.com/botgate/botgate/internal/statefile"
	"github.com/botgate/botgate/internal/store"
)

const (
	stateKey       = "botgate/state.json"
	stateVersion   = 1
	storageTimeout = 10 * time.Second
)

// stateDocument is what a restart must not lose.
type stateDocument struct {
	store.Snapshot
	Slowed []Spell `json:"slowed"`
}

// savedState tracks the document in Caddy's storage.
type savedState struct {
	mu sync.Mutex
	// restoredFrom is the storage whose document has been read, and so may be replaced.
	restoredFrom *string
	version      uint64
	due          time.Time
	failing      bool
}

func (g *Gate) stateFile() statefile.File[stateDocument] {
	return statefile.File[stateDocument]{Storage: g.config.Verify.Storage, Key: stateKey, Version: stateVersion}
}

func (g *Gate) restore() {
	g.withStorage(func(context.Context) error { return nil })
}

// withStorage runs use once the saved document has been merged into memory.
func (g *Gate) withStorage(use func(context.Context) error) {
	if g.config.Verify.Storage == nil {
		return
	}
	saved := &g.state.saved
	saved.mu.Lock()
	defer saved.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), storageTimeout)
	defer cancel()

	err := g.restoreLocked(ctx)
	if err == nil {
		err = use(ctx)
	}
	if err != nil && !saved.failing {
		g.log.Warn("cannot keep state in Caddy's storage, so a restart would forget brakes and refusals; trying again", "error", err.Error())
	}
	saved.failing = err != nil
}

func (g *Gate) restoreLocked(ctx context.Context) error {
	saved := &g.state.saved
	if saved.restoredFrom != nil && *saved.restoredFrom == g.config.StorageID {
		return nil
	}
	document, err := g.stateFile().Load(ctx, g.log)
	if err != nil {
		return err
	}
	saved.restoredFrom, saved.version = new(g.config.StorageID), 0
	if document != nil {
		g.state.Memory.Restore(g.Now(), document.Snapshot)
		for _, spell := range document.Slowed {
			g.state.spells.extend(spell)
		}
	}
	return nil
}

// save writes the document now, if it has changed.
func (g *Gate) save() { g.withStorage(g.saveLocked) }

func (g *Gate) saveIfDue() {
	g.withStorage(func(ctx context.Context) error {
		if time.Now().Before(g.state.saved.due) {
			return nil
		}
		return g.saveLocked(ctx)
	})
}

func (g *Gate) saveLocked(ctx context.Context) error {
	saved := &g.state.saved
	slowed, version := g.state.spells.current(g.Now())
	if version += g.state.Memory.Version(); version == saved.version {
		return nil
	}
	document := stateDocument{g.state.Memory.Snapshot(), slowed}
	if err := g.stateFile().Save(ctx, document); err != nil {
		return err
	}
	// A larger document is written less often: at most every 50 seconds.
	const refusalsPerSecond = 10_000
	saved.version, saved.due = version, time.Now().Add(time.Duration(len(document.Refusals))*time.Second/refusalsPerSecond)
	return nil
}
