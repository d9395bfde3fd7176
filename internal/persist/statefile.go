package persist

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
)

// Storage is the part of Caddy's storage that state needs.
// Load returns fs.ErrNotExist for an absent key.
type Storage interface {
	Load(ctx context.Context, key string) ([]byte, error)
	Store(ctx context.Context, key string, value []byte) error
	Delete(ctx context.Context, key string) error
}

// StateFile is one document of type T.
type StateFile[T any] struct {
	Storage Storage
	Key     string
	Version int
}

type envelope[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// Load returns the document, or nil if there is none. One that is corrupt or of
// another version is moved aside with a warning. After an error the document
// may still be there, so the caller must not Save.
func (f StateFile[T]) Load(ctx context.Context, log *slog.Logger) (*T, error) {
	raw, err := f.Storage.Load(ctx, f.Key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", f.Key, err)
	}
	document, cause := f.decode(raw)
	if cause == nil {
		return document, nil
	}

	// Named by content, so that a second bad file cannot replace the first.
	sum := sha256.Sum256(raw)
	aside := fmt.Sprintf("%s.unreadable-%x", f.Key, sum[:6])
	if err := f.Storage.Store(ctx, aside, raw); err != nil {
		return nil, fmt.Errorf("setting aside %s (%w): %w", f.Key, cause, err)
	}
	log.Warn("state file is unreadable and was set aside; carrying on without it",
		"key", f.Key, "moved_to", aside, "error", cause.Error())
	return nil, f.Storage.Delete(ctx, f.Key)
}

func (f StateFile[T]) decode(raw []byte) (*T, error) {
	var outer envelope[json.RawMessage]
	if err := json.Unmarshal(raw, &outer); err != nil {
		return nil, fmt.Errorf("corrupt: %w", err)
	}
	if outer.Version != f.Version {
		return nil, fmt.Errorf("format version %d, but this release reads version %d", outer.Version, f.Version)
	}
	document := new(T)
	if err := json.Unmarshal(outer.Data, document); err != nil {
		return nil, fmt.Errorf("corrupt: %w", err)
	}
	return document, nil
}

// Save replaces the document.
func (f StateFile[T]) Save(ctx context.Context, document T) error {
	raw, err := json.Marshal(envelope[T]{Version: f.Version, Data: document})
	if err != nil {
		return err
	}
	return f.Storage.Store(ctx, f.Key, raw)
}
