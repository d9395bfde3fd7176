package dashboard

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/botgate/botgate/internal/persist"
)

// savedVersion changes with the JSON form of saved, or of a stats.Tally.
const savedVersion = 1

type saved struct {
	Periods history   `json:"periods"`
	Recent  []refusal `json:"recent"`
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
	// turn holds a token while storage is in use. A storage that hangs keeps it,
	// and so holds up one goroutine and no more.
	turn chan struct{}
	// loaded means that the file has been read. Until then it must not be replaced.
	loaded bool
}

// Run reads the saved counts, and then saves the counts every few minutes until ctx ends.
func (c *Counts) Run(ctx context.Context, storage *Storage) {
	ticker := time.NewTicker(liveLength - time.Second) // A little early, so that two tallies never finish between ticks.
	defer ticker.Stop()
	for {
		c.catchUp(time.Now()) // Sync does this too, but not while storage fails.
		c.Sync(ctx, storage, time.Now())
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// Sync adds the saved counts to these, if that has not been done, and then saves
// what is new. It waits a few seconds at most, and warns of a failure.
func (c *Counts) Sync(ctx context.Context, storage *Storage, now time.Time) {
	const patience = 3 * time.Second
	wait, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	done := make(chan error, 1)
	select {
	case c.disk.turn <- struct{}{}:
		go func() {
			defer func() { <-c.disk.turn }()
			done <- c.sync(ctx, storage, now)
		}()
	case <-wait.Done():
	}
	var err error
	select {
	case err = <-done:
	case <-wait.Done():
		err = errors.New("storage does not answer")
	}
	if err != nil && ctx.Err() == nil {
		storage.Log.Warn("the dashboard's counts are not saved, so a restart would lose the latest; trying again soon",
			"key", storage.Key, "error", err.Error())
	}
}

func (c *Counts) sync(ctx context.Context, storage *Storage, now time.Time) error {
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
	all := slices.Concat(stored.Recent, c.recent.all())
	c.recent = recentRefusals{}
	for _, f := range all {
		*c.recent.next() = f
	}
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
	document.Recent = c.recent.all()
	return document, c.changes
}
