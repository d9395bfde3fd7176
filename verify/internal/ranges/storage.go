package ranges

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"time"

	"github.com/botgate/botgate/internal/statefile"
)

const storedVersion = 1

// stored is a downloaded list in Caddy's storage.
type stored struct {
	Fetched      time.Time      `json:"fetched"`
	ETag         string         `json:"etag,omitempty"`
	LastModified string         `json:"last_modified,omitempty"`
	Prefixes     []netip.Prefix `json:"prefixes"`
}

// fileOf names the document by its source, so that a list that is pointed
// elsewhere does not inherit the old addresses.
func (u *Updater) fileOf(l *List) statefile.File[stored] {
	sum := sha256.Sum256([]byte(l.source.Location + "\n" + l.source.Service))
	return statefile.File[stored]{Storage: u.Storage, Key: fmt.Sprintf("botgate/lists/%x.json", sum[:8]), Version: storedVersion}
}

// restore reads the copy of an earlier run, once.
func (u *Updater) restore(ctx context.Context, l *List) {
	if u.Storage == nil || l.restored {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	document, err := u.fileOf(l).Load(ctx, u.Log)
	if err != nil {
		u.Log.Warn("cannot read a stored address list", "error", err.Error())
		return
	}
	l.restored = true
	if document == nil || l.current.Load() != nil {
		return
	}
	if prefixes, err := vet(document.Prefixes); err == nil {
		l.current.Store(&edition{NewSet(prefixes), document.Fetched, document.ETag, document.LastModified})
		l.mu.Lock()
		l.tried = document.Fetched
		l.mu.Unlock()
	}
}

func (u *Updater) save(ctx context.Context, l *List, e *edition) {
	if u.Storage == nil || !l.restored {
		return
	}
	// A list that has arrived is worth keeping even if Caddy is stopping.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), downloadTimeout)
	defer cancel()
	if err := u.fileOf(l).Save(ctx, stored{e.fetched, e.etag, e.lastModified, e.set.prefixes}); err != nil {
		u.Log.Warn("cannot store an address list; a restart will fetch it again", "error", err.Error())
	}
}
