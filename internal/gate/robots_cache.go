package gate

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"

	"github.com/botgate/botgate/policy/robots"
)

const (
	robotsTTL   = 10 * time.Minute
	robotsRetry = 10 * time.Second
	// robotsWait is how long the first fetch may hold up requests.
	robotsWait = 2 * time.Second

	// A catch-all or wildcard site takes any Host, so those hosts share bounds.
	hostCacheBytes = 32 << 20
	maxHostFetches = 8
	hostFetchRate  = 20 // a second
	hostFetchBurst = 100
	maxHostLength  = 253
)

// robotsCopy is what one fetch left.
type robotsCopy struct {
	file      *robots.File // nil if no fetch has succeeded
	bytes     int
	redirects []location
	failed    bool
	due       time.Time
	// generation is the configuration that fetched it; a new one may serve another file.
	generation uint64
}

type location struct{ host, uri string }

type hostRobots struct {
	current atomic.Pointer[robotsCopy]

	mu sync.Mutex
	// fetch is set while one is in progress, and is done when it is no longer worth waiting for.
	fetch context.Context
}

// siteRobots holds the robots.txt of each host that a site block names.
type siteRobots struct {
	named atomic.Pointer[map[string]*hostRobots]
	// redirected is set once a /robots.txt of the site has redirected, and
	// crossHost once that led to another host. Most sites never pay to look.
	redirected, crossHost atomic.Bool
}

func newSiteRobots() *siteRobots {
	s := new(siteRobots)
	s.named.Store(new(map[string]*hostRobots))
	return s
}

func (s *siteRobots) name(hosts []string) {
	before, named := *s.named.Load(), map[string]*hostRobots{}
	for _, host := range hosts {
		if named[host] = before[host]; named[host] == nil {
			named[host] = new(hostRobots)
		}
	}
	s.named.Store(&named)
}

// hostCache holds the robots.txt of the hosts that no site block names. When it
// is full the least used go, and while fetches are at their limit a new host
// has no copy, so nobody is refused for it.
type hostCache struct {
	entries  *otter.Cache[hostKey, *hostRobots]
	limiter  *rate.Limiter
	slots    chan struct{}
	warnings rate.Sometimes
}

type hostKey struct {
	site *siteRobots
	host string
}

func newHostCache() *hostCache {
	return &hostCache{
		limiter:  rate.NewLimiter(hostFetchRate, hostFetchBurst),
		warnings: rate.Sometimes{Interval: time.Minute},
		slots:    make(chan struct{}, maxHostFetches),
		entries: otter.Must(&otter.Options[hostKey, *hostRobots]{
			MaximumWeight: hostCacheBytes,
			Weigher: func(_ hostKey, h *hostRobots) uint32 {
				const entryBytes, parsedPerByte = 2 << 10, 10
				if c := h.current.Load(); c != nil {
					return uint32(entryBytes + parsedPerByte*c.bytes)
				}
				return entryBytes
			},
		}),
	}
}

func (c *hostCache) acquire(now time.Time) bool {
	select {
	case c.slots <- struct{}{}:
		if c.limiter.AllowN(now, 1) {
			return true
		}
		<-c.slots
	default:
	}
	return false
}

func (s *Site) findRobots(host string) (h *hostRobots, isNamed bool) {
	if h = (*s.robots.named.Load())[host]; h != nil {
		return h, true
	}
	h, _ = s.gate.state.hosts.entries.GetIfPresent(hostKey{s.robots, host})
	return h, false
}

func (s *Site) isFresh(c *robotsCopy, now time.Time) bool {
	return c != nil && c.generation >= s.gate.generation && now.Before(c.due)
}

// peekRobots returns the copy at hand, or nil.
func (s *Site) peekRobots(host string) *robotsCopy {
	if h, _ := s.findRobots(host); h != nil {
		return h.current.Load()
	}
	return nil
}

// loadRobots is peekRobots that also refreshes an old copy, and waits for a first one.
func (s *Site) loadRobots(ctx context.Context, v *Visit, exchange Exchange) *robotsCopy {
	now, host := v.Time, HostName(v.Host)
	last := s.peekRobots(host)
	if s.isFresh(last, now) {
		return last
	}
	origin := exchange.Origin()
	if origin == nil || len(host) > maxHostLength {
		return last
	}
	h, wait := s.startRobots(now, host, origin)
	if last != nil || h == nil {
		return last
	}
	if wait != nil {
		select {
		case <-wait.Done():
		case <-ctx.Done():
		}
	}
	return h.current.Load()
}

// startRobots makes sure that a fetch is in progress, if the bounds allow one.
func (s *Site) startRobots(now time.Time, host string, origin http.Handler) (*hostRobots, context.Context) {
	hosts, key := s.gate.state.hosts, hostKey{s.robots, strings.Clone(host)}
	h, isNamed := s.findRobots(host)
	if h != nil {
		if wait := h.inProgress(); wait != nil {
			return h, wait
		}
	}
	release := func() {}
	if !isNamed {
		if !hosts.acquire(now) {
			return h, nil
		}
		release = func() { <-hosts.slots }
		h, _ = hosts.entries.SetIfAbsent(key, new(hostRobots))
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	last := h.current.Load()
	if h.fetch != nil || s.isFresh(last, now) {
		release() // another request got here first
		return h, h.fetch
	}
	var done context.CancelFunc
	h.fetch, done = context.WithTimeout(context.Background(), robotsWait)
	go func() {
		defer done()
		defer release()
		h.current.Store(s.refreshRobots(now, key.host, origin, last, isNamed))
		if !isNamed {
			hosts.entries.Set(key, h) // weighs it again
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.fetch = nil
	}()
	return h, h.fetch
}

func (h *hostRobots) inProgress() context.Context {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.fetch
}

// refreshRobots returns the copy that follows last. On a failure, last's rules stand.
func (s *Site) refreshRobots(now time.Time, host string, origin http.Handler, last *robotsCopy, isNamed bool) *robotsCopy {
	sameSite := func(other string) bool {
		return other == host || other == "www."+host || "www."+other == host || (*s.robots.named.Load())[other] != nil
	}
	body, redirects, err := fetchRobots(origin, host, sameSite)
	for _, l := range redirects {
		s.robots.redirected.Store(true)
		s.robots.crossHost.CompareAndSwap(false, l.host != host)
	}
	next := robotsCopy{redirects: redirects}
	if last != nil && err != nil {
		next = *last
	}
	next.generation, next.failed = s.gate.generation, err != nil

	warn := func(problem string) {
		write := func() { s.gate.log.Warn("robots.txt: "+problem, "host", host) }
		if isNamed {
			write()
		} else { // clients can invent hosts, and must not fill the log with them
			s.gate.state.hosts.warnings.Do(write)
		}
	}
	if err != nil {
		next.due = now.Add(robotsRetry)
		if last == nil || !last.failed {
			warn(err.Error() + "; the last good copy stands, and with none nobody is refused")
		}
		return &next
	}
	next.file, next.bytes, next.due = robots.Parse(body), len(body), now.Add(robotsTTL)
	if problem := wholeFileMistake(next.file); problem != "" && (last == nil || last.file == nil || wholeFileMistake(last.file) != problem) {
		warn(problem)
	}
	return &next
}

// isRobotsRedirect reports whether /robots.txt, on this host or another of the
// site's, is known to lead to the visit's URL.
func (s *Site) isRobotsRedirect(v *Visit) bool {
	if !s.robots.redirected.Load() {
		return false
	}
	target := location{HostName(v.Host), v.URI}
	if own := s.peekRobots(target.host); own != nil && slices.Contains(own.redirects, target) {
		return true
	}
	if s.robots.crossHost.Load() {
		for _, h := range *s.robots.named.Load() {
			if c := h.current.Load(); c != nil && slices.Contains(c.redirects, target) {
				return true
			}
		}
	}
	return false
}
