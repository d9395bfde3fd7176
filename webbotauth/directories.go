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

	"github.com/botgate/botgate/internal/persist"
)

const (
	// Keys are kept for the directory's max-age, within these bounds.
	minKeyTTL     = time.Minute
	defaultKeyTTL = time.Hour
	maxKeyTTL     = 24 * time.Hour
	// maxStaleness is how long keys outlast an outage of their directory.
	maxStaleness = 30 * 24 * time.Hour
	// refetchGap is the least time between fetches caused by unknown key ids.
	refetchGap = 15 * time.Second
	// The pause after a failure doubles between these bounds.
	minBackoff = 5 * time.Second
	maxBackoff = 5 * time.Minute

	// These bound the discovered directories: those whose URL a client chose.
	maxDiscovered        = 512
	maxDiscoveryFetches  = 8
	discoveriesPerSecond = 5
	discoveryBurst       = 20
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

	mu                 sync.Mutex
	pinned, discovered map[string]*directory // by URL
	discoveryFetches   int                   // in progress
	limiter            *rate.Limiter
}

// directory is what is known of one URL. Directories.mu guards it.
type directory struct {
	agent  Agent
	pinned bool

	keys Keys
	etag string
	err  error // of the last fetch

	fetched, used time.Time
	due           time.Time // when it may next be fetched, for age or after a failure
	refetched     time.Time // when an unknown key id last caused a fetch
	backoff       time.Duration

	// fetch is nil unless one is in progress.
	fetch *persist.Flight
}

// NewDirectories returns an empty cache.
func NewDirectories(reach Reach) *Directories {
	return &Directories{
		client:     reach.client(),
		now:        time.Now,
		pinned:     map[string]*directory{},
		discovered: map[string]*directory{},
		limiter:    rate.NewLimiter(discoveriesPerSecond, discoveryBurst),
	}
}

// Key implements KeySource. A failed fetch leaves the known keys in place; a
// successful one replaces them.
func (d *Directories) Key(ctx context.Context, agent Agent, keyID string) (Key, error) {
	return d.key(ctx, agent, keyID, false)
}

// Pinned is Key for a URL that configuration names. No flood of other URLs can
// evict it or delay its fetch.
func (d *Directories) Pinned(ctx context.Context, agent Agent, keyID string) (Key, error) {
	return d.key(ctx, agent, keyID, true)
}

func (d *Directories) key(ctx context.Context, agent Agent, keyID string, pinned bool) (Key, error) {
	dir, awaited := d.prepare(ctx, agent, keyID, pinned)
	if dir == nil {
		return Key{}, errBusy
	}
	if awaited != nil {
		awaited.Wait(ctx)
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
		return Key{}, fmt.Errorf("%s has not answered yet", agent.URL)
	}
	return Key{}, fmt.Errorf("%s does not list the key", agent.URL)
}

// prepare starts a fetch if one is needed. It returns the directory, or nil if
// the bounds leave no room for it, and the fetch to wait for, or nil.
func (d *Directories) prepare(ctx context.Context, agent Agent, keyID string, pinned bool) (*directory, *persist.Flight) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.now()
	cache := d.discovered
	if pinned {
		cache = d.pinned
	}
	dir, cached := cache[agent.URL]
	if !cached {
		dir = &directory{agent: agent, pinned: pinned}
	}
	dir.used = now

	_, listed := dir.keys.Find(keyID)
	due := !now.Before(dir.due)
	mayBeNew := !listed && dir.err == nil && now.Sub(dir.refetched) >= refetchGap
	if dir.fetch == nil && (due || mayBeNew) {
		if !pinned && (d.discoveryFetches >= maxDiscoveryFetches || !d.limiter.AllowN(now, 1)) {
			return cache[agent.URL], nil
		}
		if !due {
			dir.refetched = now
		}
		if !cached && !pinned {
			d.makeRoomLocked()
		}
		cache[agent.URL] = dir
		d.startFetchLocked(context.WithoutCancel(ctx), dir)
	}

	// A request with a known key waits only to learn whether an old copy still
	// holds. During an outage it does not wait at all.
	if listed && (!due || dir.err != nil) {
		return dir, nil
	}
	return dir, dir.fetch
}

func (d *Directories) makeRoomLocked() {
	if len(d.discovered) < maxDiscovered {
		return
	}
	var leastUseful *directory
	for _, dir := range d.discovered {
		if dir.fetch == nil && (leastUseful == nil || dir.lessUsefulThan(leastUseful)) {
			leastUseful = dir
		}
	}
	delete(d.discovered, leastUseful.agent.URL) // only a few are being fetched, so there is one
}

func (dir *directory) lessUsefulThan(other *directory) bool {
	isEmpty := len(dir.keys) == 0
	if isEmpty != (len(other.keys) == 0) {
		return isEmpty
	}
	return dir.used.Before(other.used)
}

func (d *Directories) startFetchLocked(ctx context.Context, dir *directory) {
	if !dir.pinned {
		d.discoveryFetches++
	}
	etag := dir.etag
	dir.fetch = new(persist.Flight)
	dir.fetch.Start(keyWait, func(func()) {
		result := fetch(ctx, d.client, dir.agent.URL, etag)
		d.mu.Lock()
		defer d.mu.Unlock()
		if !dir.pinned {
			d.discoveryFetches--
		}
		dir.update(result, d.now())
	})
}

func (dir *directory) update(result fetchResult, now time.Time) {
	dir.fetch = nil
	dir.err = result.err
	if result.err != nil {
		dir.backoff = min(max(2*dir.backoff, minBackoff), maxBackoff)
		jittered := dir.backoff - rand.N(dir.backoff/4) //nolint:gosec // jitter is no secret
		dir.due = now.Add(min(max(jittered, result.pause), maxBackoff))
		return
	}
	if result.keys != nil {
		dir.keys = result.keys
		dir.etag = result.etag
	}
	dir.fetched = now
	dir.backoff = 0
	dir.due = now.Add(min(max(result.pause, minKeyTTL), maxKeyTTL))
}

// DirectoryStatus describes one signer's directory.
type DirectoryStatus struct {
	Agent Agent
	// Keys is how many usable keys are known.
	Keys int
	// Fetched is when the directory last answered, or zero if it never has.
	Fetched time.Time
	// Err is the error of the last fetch.
	Err error
}

// Status describes the pinned directories whose first fetch has ended, in no order.
func (d *Directories) Status() []DirectoryStatus {
	d.mu.Lock()
	defer d.mu.Unlock()
	var all []DirectoryStatus
	for _, dir := range d.pinned {
		if dir.err != nil || !dir.fetched.IsZero() {
			all = append(all, DirectoryStatus{Agent: dir.agent, Keys: len(dir.keys), Fetched: dir.fetched, Err: dir.err})
		}
	}
	return all
}

// Check fetches a directory now, and describes it. It neither reads nor changes
// the cache, and it is outside the cache's bounds.
func (d *Directories) Check(ctx context.Context, agent Agent) DirectoryStatus {
	result := fetch(ctx, d.client, agent.URL, "")
	if result.err != nil {
		return DirectoryStatus{Agent: agent, Err: result.err}
	}
	return DirectoryStatus{Agent: agent, Keys: len(result.keys), Fetched: d.now()}
}
