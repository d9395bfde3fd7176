package persist

import (
	"context"
	"encoding/json"
	"time"
)

const storedVersion = 1

// stored is a downloaded edition in storage: the members of a storedHeader,
// and one more that holds the value.
type stored map[string]json.RawMessage

type storedHeader struct {
	Fetched      time.Time `json:"fetched"`
	ETag         string    `json:"etag,omitempty"`
	LastModified string    `json:"last_modified,omitempty"`
	Unconfirmed  bool      `json:"unconfirmed,omitempty"`
}

func (s Source[T]) encode(e *Edition[T]) (stored, error) {
	header, err := json.Marshal(storedHeader{
		Fetched:      e.fetched,
		ETag:         e.etag,
		LastModified: e.lastModified,
		Unconfirmed:  e.Unconfirmed,
	})
	if err != nil {
		return nil, err
	}
	var document stored
	if err := json.Unmarshal(header, &document); err != nil {
		return nil, err
	}
	document[s.Field], err = s.Marshal(e.Value)
	return document, err
}

func (s Source[T]) decode(document stored) (*Edition[T], error) {
	text, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	// A copy without a date counts as very old, not as a file that never ages.
	header := storedHeader{Fetched: time.Unix(0, 0)}
	if err := json.Unmarshal(text, &header); err != nil {
		return nil, err
	}
	value, err := s.Unmarshal(document[s.Field])
	if err != nil {
		return nil, err
	}
	return &Edition[T]{
		Value:        value,
		Unconfirmed:  header.Unconfirmed,
		fetched:      header.Fetched,
		etag:         header.ETag,
		lastModified: header.LastModified,
	}, nil
}

func (u *Updater[T]) fileOf(c *Copy[T]) StateFile[stored] {
	return StateFile[stored]{Storage: u.Storage, Key: c.source.Key, Version: storedVersion}
}

// Restore reads what an earlier run stored for the named copies. It waits at
// most a second, and the reading goes on after that.
func (u *Updater[T]) Restore(ids ...string) {
	ctx := context.Background()
	for _, id := range ids {
		u.startRestore(ctx, u.Copies[id])
	}
	for _, id := range ids {
		u.Copies[id].restoring.Wait(ctx)
	}
}

// startRestore reads storage in the background, once. If that fails, each download tries again.
func (u *Updater[T]) startRestore(ctx context.Context, c *Copy[T]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if u.Storage == nil || c.file != nil || c.restoreBegun {
		return
	}
	c.restoreBegun = true
	c.restoring.Start(patience, func(func()) { u.restore(ctx, c) })
}

func (u *Updater[T]) restore(ctx context.Context, c *Copy[T]) {
	c.storageMu.Lock()
	defer c.storageMu.Unlock()
	if u.Storage == nil || c.restored.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	document, err := u.fileOf(c).Load(ctx, u.Log)
	if err != nil {
		u.Log.Warn("cannot read a stored "+u.Noun, "error", err.Error())
		return
	}
	c.restored.Store(true)
	if document == nil {
		return
	}
	edition, err := c.source.decode(*document)
	if err != nil {
		u.Log.Warn("a stored "+u.Noun+" is unusable; downloading it again", "key", c.source.Key, "error", err.Error())
		return
	}
	if c.current.CompareAndSwap(nil, edition) {
		c.mu.Lock()
		c.tried = edition.fetched
		c.mu.Unlock()
	}
}

func (u *Updater[T]) save(ctx context.Context, c *Copy[T], e *Edition[T]) {
	if u.Storage == nil || !c.restored.Load() {
		return
	}
	// A download that has arrived is worth keeping even if Caddy is stopping.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), downloadTimeout)
	defer cancel()
	document, err := c.source.encode(e)
	if err == nil {
		err = u.fileOf(c).Save(ctx, document)
	}
	if err != nil {
		u.Log.Warn("cannot store a downloaded "+u.Noun+"; a restart will fetch it again", "error", err.Error())
	}
}
