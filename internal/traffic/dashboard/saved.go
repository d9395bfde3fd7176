package dashboard

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/traffic/report"
)

// savedVersion changes with the JSON form of saved, or of a stats.Tally.
const savedVersion = 1

type saved struct {
	Periods history          `json:"periods"`
	Recent  []report.Refusal `json:"recent"`
}

// Storage is where a configuration keeps the counts.
type Storage struct {
	persist.Storage
	// Key names this node's file.
	Key string
	Log *slog.Logger

	// savedChanges is Counts.changes as of the last save here. A reload may bring another storage.
	savedChanges int
}

// disk is what Counts knows of its file.
type disk struct {
	// mu is held while storage is in use.
	mu sync.Mutex
	// loaded means that the file has been read. Until then it must not be replaced.
	loaded bool
}

// Keep reads the saved counts, and then saves the counts every few minutes, until the keeper is stopped.
func (c *Counts) Keep(storage *Storage) *persist.Keeper {
	keeper := &persist.Keeper{
		Work:  func(ctx context.Context, _ bool) error { return c.sync(ctx, storage, time.Now()) },
		Every: liveLength - time.Second, // a little early, so that two tallies never finish between saves
		OnFailure: func(err error) {
			storage.Log.Warn("the dashboard's counts are not saved, so a restart would lose the latest; trying again soon",
				"key", storage.Key, "error", err.Error())
		},
	}
	keeper.Start()
	return keeper
}

// sync adds the saved counts to these, if that has not been done, and then saves what is new.
func (c *Counts) sync(ctx context.Context, storage *Storage, now time.Time) error {
	c.disk.mu.Lock()
	defer c.disk.mu.Unlock()
	file := persist.StateFile[saved]{Storage: storage, Key: storage.Key, Version: savedVersion}
	if !c.disk.loaded {
		stored, err := file.Load(ctx, storage.Log)
		if err != nil {
			return err
		}
		c.disk.loaded = true
		if stored != nil {
			c.restore(stored)
		}
	}

	document, changes := c.snapshot(now)
	if changes == storage.savedChanges {
		return nil
	}
	if err := file.Save(ctx, document); err != nil {
		return err
	}
	storage.savedChanges = changes
	return nil
}

// restore adds saved counts to those of the requests that came while they were read.
func (c *Counts) restore(stored *saved) {
	c.historyMu.Lock()
	defer c.historyMu.Unlock()
	c.changes++
	newer := c.history
	c.history = history{}
	for _, p := range periods {
		c.history[p.name] = stored.Periods[p.name]
		for _, s := range newer[p.name] {
			c.history.addTo(p, s.Start, s.Tally.open())
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	var earlier recentRefusals
	for i := range stored.Recent {
		earlier = append(earlier, &stored.Recent[i])
	}
	c.recent = slices.Concat(earlier, c.recent)
}

func (c *Counts) snapshot(now time.Time) (document saved, changes int) {
	c.historyMu.Lock()
	defer c.historyMu.Unlock()
	c.file(now)
	document.Periods = maps.Clone(c.history)
	for name, list := range document.Periods {
		document.Periods[name] = slices.Clone(list)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.recent {
		document.Recent = append(document.Recent, *f)
	}
	return document, c.changes
}
