// Package siterobots keeps each site's robots.txt, so that rules can be checked against it.
//
// The file comes from disk (File), or from the site itself (Source): the gate sends
// a request of its own through the site's handlers, and keeps the answer for ten
// minutes. Requests wait only for a first copy, and the last good copy stands when
// a fetch fails. With no copy there are no rules, so a fault here refuses nobody.
//
// A host that a site block names always has room. A catch-all or wildcard site takes
// any Host that a client invents, so those hosts share one bounded cache.
package siterobots

import (
	"context"
	"crypto/sha256"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"

	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/policy/robots"
)

// The bounds on hosts that no site block names.
const (
	unnamedBytes      = 32 << 20
	unnamedFetches    = 8  // at once
	unnamedFetchRate  = 20 // a second
	unnamedFetchBurst = 100
)

// Copy is what is known of one robots.txt. It is immutable.
type Copy struct {
	// Rules is nil if no fetch has succeeded.
	Rules *robots.File
	body  []byte
	sum   [sha256.Size]byte
	// problem says why the last fetch failed, or what spoils the whole file.
	problem string
	// isWithheld means that the site answers, but not with a file that we can read.
	isWithheld    bool
	variesByAgent bool
	fetched       time.Time
	// keepFor is how long it is used before it is fetched again.
	keepFor time.Duration
	// generation is the configuration that fetched it. A later one may serve another file.
	generation persist.Generation
}

// entry is the state of one Address.
type entry struct {
	current atomic.Pointer[Copy]
	// redirects are the URLs to which /robots.txt leads, and which are therefore exempt.
	redirects atomic.Pointer[[]location]
	flight    persist.Flight
}

// Cache holds the copies of every site, and outlives a configuration. It is safe
// for concurrent use. When the room for unnamed hosts is full, the least used go.
type Cache struct {
	sites persist.Pool[string, *site]

	unnamed  *otter.Cache[unnamedKey, *entry]
	limiter  *rate.Limiter
	fetching chan struct{}
	// Clients can invent hosts, and must not fill the log with them.
	unnamedWarnings, limitWarnings rate.Sometimes
}

type unnamedKey struct {
	site    *site
	address Address
}

// NewCache returns an empty Cache.
func NewCache() *Cache {
	return &Cache{
		unnamed:         otter.Must(&otter.Options[unnamedKey, *entry]{MaximumWeight: unnamedBytes, Weigher: weigh}),
		limiter:         rate.NewLimiter(unnamedFetchRate, unnamedFetchBurst),
		fetching:        make(chan struct{}, unnamedFetches),
		unnamedWarnings: rate.Sometimes{Interval: time.Minute},
		limitWarnings:   rate.Sometimes{Interval: time.Hour},
	}
}

// weigh estimates the bytes that an entry takes.
func weigh(_ unnamedKey, e *entry) uint32 {
	const entryBytes, parsedPerByte = 2 << 10, 11
	if c := e.current.Load(); c != nil {
		return uint32(entryBytes + parsedPerByte*len(c.body))
	}
	return entryBytes
}

// DropBefore forgets the sites that only earlier configurations had.
func (c *Cache) DropBefore(generation persist.Generation) { c.sites.DropBefore(generation) }

// beginUnnamed waits for a turn to fetch an unnamed host, and reports whether one
// came. If so, the caller must call endUnnamed. The limiter bounds how many wait.
func (c *Cache) beginUnnamed(ctx context.Context) bool {
	select {
	case c.fetching <- struct{}{}:
		return true
	case <-ctx.Done():
	case <-time.After(fetchTimeout):
	}
	return false
}

func (c *Cache) endUnnamed() { <-c.fetching }

// site is the state of one site block, which its directives share.
type site struct {
	named atomic.Pointer[map[Address]*entry]
	// redirects is set once a /robots.txt of the site has redirected, and
	// crossesHosts once that led to another host. Most sites never pay to look.
	redirects, crossesHosts atomic.Bool
	// usual is the latest copy of an unnamed host. alike counts the hosts that have
	// had that file, and varies is set once two have differed.
	usual  atomic.Pointer[Copy]
	alike  atomic.Int64
	varies atomic.Bool
}

func newSite() *site {
	s := new(site)
	s.named.Store(new(map[Address]*entry))
	return s
}

// setHosts keeps the copies of the hosts that the site named before, too.
func (s *site) setHosts(hosts []string) {
	before := *s.named.Load()
	named := map[Address]*entry{}
	for _, host := range hosts {
		for _, address := range []Address{{Host: host}, {Host: host, HTTPS: true}} {
			named[address] = before[address]
			if named[address] == nil {
				named[address] = new(entry)
			}
		}
	}
	s.named.Store(&named)
}
