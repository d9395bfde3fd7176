package challenge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/botgate/botgate/internal/persist"
)

const (
	keyFile = "botgate/challenge-keys.json"
	keyLock = "botgate_challenge_keys"

	// A source is visited after its own interval, or after retryInterval if it failed or there is news.
	// Clients can cause news, so retryInterval also bounds the load that they put on storage.
	retryInterval = 2 * time.Second
	// storageInterval is how long a revocation may take to reach a node that shares only storage.
	storageInterval = 10 * time.Second
	// The store is cheap to ask, and may restart empty without any call failing.
	storeInterval = retryInterval

	// headStart is how long one source waits at the start for the other, which may already have a key.
	headStart = 2 * time.Second
	// patience is how long we may be without a key before one is made in memory.
	patience = 5 * time.Second
)

// Storage is the part of Caddy's storage that keys need.
type Storage interface {
	persist.Storage
	Lock(ctx context.Context, name string) error
	Unlock(ctx context.Context, name string) error
}

// Sources are where keys are kept. A key that is found in one is copied to the other,
// so a pass works on every node that shares either.
type Sources struct {
	Storage Storage
	// Share adds keys, perhaps none, to the set in the shared store, and returns the whole set.
	// It is nil if there is no shared store.
	Share func(ctx context.Context, add []string) (all []string, err error)
	Log   *slog.Logger
}

// Run loads the keys, makes one if no source has any, and keeps the sources in step until ctx ends.
// Each source has its own goroutine, so one that hangs holds up neither the other nor any request.
// Runs may overlap, as they do during a reload.
func (k *Keys) Run(ctx context.Context, s Sources) {
	// The order at the start is: read the store, sync storage, sync the store.
	// That way a key is made only if neither has one.
	storeRead := make(chan struct{})
	storageSynced := make(chan struct{})
	var workers sync.WaitGroup
	defer workers.Wait()

	workers.Go(func() {
		if s.Share != nil {
			wait(ctx, storeRead, headStart)
		}
		done := sync.OnceFunc(func() { close(storageSynced) })
		k.keepInStep(ctx, s.Log, "Caddy's storage", storageInterval, func(ctx context.Context) error {
			defer done()
			return k.syncStorage(ctx, s)
		})
	})
	if s.Share != nil {
		workers.Go(func() {
			all, _ := s.Share(ctx, nil) // syncStore reports a failure that lasts
			k.merge(all)
			close(storeRead)
			wait(ctx, storageSynced, 2*headStart)
			k.keepInStep(ctx, s.Log, "the shared store", storeInterval, func(ctx context.Context) error {
				return k.syncStore(ctx, s)
			})
		})
	}

	wait(ctx, nil, patience)
	if ctx.Err() == nil && !k.Ready() {
		k.Generate()
		s.Log.Warn("Caddy's storage does not answer, so the challenge key was made in memory; "+atRisk, "key", keyFile)
	}
}

const atRisk = "passes may not work on other nodes or after a restart"

// wait returns when event is closed, limit has passed or ctx ends.
func wait(ctx context.Context, event <-chan struct{}, limit time.Duration) {
	select {
	case <-event:
	case <-time.After(limit):
	case <-ctx.Done():
	}
}

// keepInStep calls visit until ctx ends. It logs when the source begins to fail, and when it recovers.
func (k *Keys) keepInStep(
	ctx context.Context, log *slog.Logger, source string, interval time.Duration, visit func(context.Context) error,
) {
	var due time.Time
	var seenNews uint64
	keeper := persist.Keeper{
		Every: retryInterval,
		Work: func(ctx context.Context, _ bool) error {
			began, news := time.Now(), k.news.Load()
			if began.Before(due) && news == seenNews {
				return nil
			}
			err := visit(ctx)
			if err == nil {
				due, seenNews = began.Add(interval-retryInterval/2), news
			}
			return err
		},
		OnFailure: func(err error) {
			if !k.Ready() {
				k.Generate()
			}
			log.Warn("cannot keep the challenge key in "+source+", so it is kept in memory; "+atRisk, "error", err.Error())
		},
		OnRecovery: func() { log.Info("the challenge key is now kept in " + source) },
	}
	keeper.Start()
	<-ctx.Done()
	keeper.Stop()
}

func (k *Keys) syncStore(ctx context.Context, s Sources) error {
	all, err := s.Share(ctx, nil)
	if err != nil {
		return err
	}
	k.merge(all)
	missing := k.missingFrom(all)
	if len(missing) == 0 {
		return nil
	}
	all, err = s.Share(ctx, missing)
	k.merge(all)
	return err
}

// syncStorage takes the lock only if there is something to write, so read-only storage that has a key works.
func (k *Keys) syncStorage(ctx context.Context, s Sources) (err error) {
	file := persist.StateFile[[]string]{Storage: s.Storage, Key: keyFile, Version: 1}
	stored, err := k.load(ctx, file, s.Log)
	if err != nil || len(k.missingFrom(stored)) == 0 {
		return err
	}

	if err := s.Storage.Lock(ctx, keyLock); err != nil {
		return fmt.Errorf("locking %s: %w", keyLock, err)
	}
	defer func() { err = errors.Join(err, s.Storage.Unlock(context.WithoutCancel(ctx), keyLock)) }()

	// Another node may have written the file while we waited for the lock.
	stored, err = k.load(ctx, file, s.Log)
	if err != nil {
		return err
	}
	stored = slices.DeleteFunc(append(stored, k.missingFrom(stored)...), func(text string) bool {
		parsed := parseKey(text)
		return parsed != nil && parsed.created < k.revoked.Load()
	})
	if err := file.Save(ctx, stored); err != nil {
		return fmt.Errorf("writing %s: %w", keyFile, err)
	}
	k.merge(stored)
	return nil
}

// load merges the file's keys into ours, and returns them.
func (k *Keys) load(ctx context.Context, file persist.StateFile[[]string], log *slog.Logger) ([]string, error) {
	stored, err := file.Load(ctx, log)
	if err != nil || stored == nil {
		return nil, err
	}
	k.merge(*stored)
	return *stored, nil
}
