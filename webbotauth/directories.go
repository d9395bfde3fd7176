package webbotauth

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// Keys are kept for the directory's max-age, within these bounds.
	minKeyTTL, defaultKeyTTL, maxKeyTTL = time.Minute, time.Hour, 24 * time.Hour
	// maxStaleness is how long keys outlast an outage of their directory.
	maxStaleness = 30 * 24 * time.Hour
	// refetchGap is the least time between fetches caused by unknown key ids.
	refetchGap = 15 * time.Second
	// The pause after a failure doubles between these bounds.
	minBackoff, maxBackoff = 5 * time.Second, 5 * time.Minute

	maxStrangers       = 512
	maxStrangerFetches = 8
	strangerFetchRate  = 5 // a second
	strangerFetchBurst = 20
)

var errBusy = errors.New("too many key fetches")

// Directories is a KeySource that fetches and caches signers' directories. It
// is safe for concurrent use.
//
// A client chooses the URLs, so they share bounds: 512 are cached, and they are
// fetched 8 at once and 5 a second. When the cache is full, the URL unused for
// longest goes, those without keys first. [Directories.Pinned] is outside these bounds.
type Directories struct {
	client *http.Client
	now    func() time.Time

	mu                sync.Mutex
	pinned, strangers map[string]*directory
	fetching          int // for strangers
	limiter           *rate.Limiter
}

type directory struct {
	keys Keys
	etag string
	err  error // of the last fetch

	fetched, used time.Time
	due           time.Time // when it may next be fetched, for age or after a failure
	refetched     time.Time // when an unknown key id last caused a fetch
	backoff       time.Duration

	// fetch is set while one is in progress, and is done when it is no longer worth waiting for.
	fetch context.Context
}

// NewDirectories returns an empty cache.
func NewDirectories(reach Reach) *Directories {
	return &Directories{
		client: reach.client(), now: time.Now,
		pinned: map[string]*directory{}, strangers: map[string]*directory{},
		limiter: rate.NewLimiter(strangerFetchRate, strangerFetchBurst),
	}
}

// Key implements KeySource. A failed fetch leaves the known keys in place; a
// successful one replaces them.
func (d *Directories) Key(ctx context.Context, agent Agent, keyID string) (Key, error) {
	return d.key(ctx, agent.URL, keyID, false)
}

// Pinned is Key for a URL that configuration names. No flood of other URLs can
// evict it or delay its fetch.
func (d *Directories) Pinned(ctx context.Context, agent Agent, keyID string) (Key, error) {
	return d.key(ctx, agent.URL, keyID, true)
}

func (d *Directories) key(ctx context.Context, url, keyID string, pinned bool) (Key, error) {
	dir, wait := d.prepare(ctx, url, keyID, pinned)
	if dir == nil {
		return Key{}, errBusy
	}
	if wait != nil {
		select {
		case <-wait.Done():
		case <-ctx.Done():
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	key, ok := dir.keys.Find(keyID)
	switch {
	case ok && d.now().Sub(dir.fetched) < maxStaleness:
		return key, nil
	case dir.err != nil:
		return Key{}, dir.err
	case dir.fetch != nil:
		return Key{}, fmt.Errorf("%s has not answered yet", url)
	}
	return Key{}, fmt.Errorf("%s does not list the key", url)
}

// prepare starts a fetch if one is called for, and returns what to wait for, if anything.
func (d *Directories) prepare(ctx context.Context, url, keyID string, pinned bool) (*directory, context.Context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now, cache := d.now(), d.strangers
	if pinned {
		cache = d.pinned
	}
	dir, cached := cache[url]
	if !cached {
		dir = new(directory)
	}
	dir.used = now

	_, listed := dir.keys.Find(keyID)
	due := !now.Before(dir.due)
	mayBeNew := !listed && dir.err == nil && now.Sub(dir.refetched) >= refetchGap
	if dir.fetch == nil && (due || mayBeNew) {
		if !pinned && (d.fetching >= maxStrangerFetches || !d.limiter.AllowN(now, 1)) {
			return cache[url], nil
		}
		if !due {
			dir.refetched = now
		}
		if !cached && !pinned {
			d.makeRoomLocked()
		}
		cache[url] = dir
		d.startLocked(context.WithoutCancel(ctx), url, dir, pinned)
	}

	// A request with a known key waits only to learn whether an old copy still
	// holds, and not even for that during an outage.
	if listed && (!due || dir.err != nil) {
		return dir, nil
	}
	return dir, dir.fetch
}

func (d *Directories) makeRoomLocked() {
	if len(d.strangers) < maxStrangers {
		return
	}
	var victim *directory
	var victimURL string
	for url, dir := range d.strangers {
		if dir.fetch == nil && (victim == nil || dir.lessUsefulThan(victim)) {
			victim, victimURL = dir, url
		}
	}
	delete(d.strangers, victimURL)
}

func (dir *directory) lessUsefulThan(other *directory) bool {
	if isEmpty := len(dir.keys) == 0; isEmpty != (len(other.keys) == 0) {
		return isEmpty
	}
	return dir.used.Before(other.used)
}

func (d *Directories) startLocked(ctx context.Context, url string, dir *directory, pinned bool) {
	var done context.CancelFunc
	dir.fetch, done = context.WithTimeout(context.Background(), keyWait)
	if !pinned {
		d.fetching++
	}
	etag := dir.etag
	go func() {
		defer done()
		f := fetch(ctx, d.client, url, etag)
		d.mu.Lock()
		defer d.mu.Unlock()
		if !pinned {
			d.fetching--
		}
		dir.update(f, d.now())
	}()
}

func (dir *directory) update(f fetched, now time.Time) {
	dir.fetch, dir.err = nil, f.err
	if f.err != nil {
		dir.backoff = min(max(2*dir.backoff, minBackoff), maxBackoff)
		jittered := dir.backoff - rand.N(dir.backoff/4) //nolint:gosec // jitter is no secret
		dir.due = now.Add(min(max(jittered, f.pause), maxBackoff))
		return
	}
	if f.keys != nil {
		dir.keys, dir.etag = f.keys, f.etag
	}
	dir.fetched, dir.backoff = now, 0
	dir.due = now.Add(min(max(f.pause, minKeyTTL), maxKeyTTL))
}
