package siterobots

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/policy/robots"
)

const (
	// KeepFor is how long a copy is used before it is fetched again.
	KeepFor = 10 * time.Minute
	// RetryAfter is how soon a failed fetch is tried again.
	RetryAfter = 10 * time.Second
	// patience is how long the first fetch may hold up requests.
	patience = 2 * time.Second
)

// Owner is the configuration on whose behalf files are fetched.
type Owner struct {
	Generation persist.Generation
	// Life ends with the configuration, and ends its fetches.
	Life context.Context
	Log  *slog.Logger
}

// Origin is a request that can lead us to its site.
type Origin interface {
	// Origin returns the site as a handler that outlives the request.
	Origin() http.Handler
}

// Source fetches the robots.txt of one site block. It is safe for concurrent use.
type Source struct {
	owner Owner
	cache *Cache
	site  *site
}

// Source returns the source for a site block. id must be the same in every
// configuration that has the block.
func (c *Cache) Source(owner Owner, id string, hosts []string) *Source {
	site := c.sites.Get(owner.Generation, id, newSite)
	site.setHosts(hosts)
	return &Source{owner: owner, cache: c, site: site}
}

// find returns nil for an unnamed host that has not been fetched.
func (s *Source) find(address Address) (e *entry, isNamed bool) {
	if named := (*s.site.named.Load())[address]; named != nil {
		return named, true
	}
	e, _ = s.cache.unnamed.GetIfPresent(unnamedKey{s.site, address})
	return e, false
}

func (s *Source) isFresh(c *Copy, now time.Time, maxAge time.Duration) bool {
	return c != nil && c.generation >= s.owner.Generation && now.Sub(c.fetched).Abs() < min(c.keepFor, maxAge)
}

// Load returns the copy at hand, or nil. It refreshes an old copy in the
// background, and waits briefly for a first one.
func (s *Source) Load(ctx context.Context, now time.Time, address Address, origin Origin) *Copy {
	e, _ := s.find(address)
	var last *Copy
	if e != nil {
		last = e.current.Load()
	}
	if s.isFresh(last, now, KeepFor) {
		return last
	}
	// Twice, because a reload cancels the fetch that the first try may have joined.
	for range 2 {
		e = s.start(now, address, origin, KeepFor)
		switch {
		case last != nil:
			return last
		case e == nil && address != address.plain():
			return s.Load(ctx, now, address.plain(), origin)
		case e == nil:
			s.warnOfLimit()
			return nil
		}
		e.flight.Wait(ctx)
		if first := e.current.Load(); first != nil || e.flight.Running() {
			return first
		}
	}
	return nil
}

// Universal returns the file that the site gives to any Host, or nil if it is not
// known to do so. Without it, a bot could escape robots.txt by inventing hosts
// faster than we may fetch them.
func (s *Source) Universal() *Copy {
	const convincing = unnamedFetchBurst / 2
	if s.site.varies.Load() || s.site.alike.Load() < convincing {
		return nil
	}
	return s.site.usual.Load()
}

func (s *Source) warnOfLimit() {
	if s.Universal() != nil {
		return
	}
	s.cache.limitWarnings.Do(func() {
		s.owner.Log.Warn("robots.txt: new Host names arrive faster than their files can be fetched, so some are not checked; " +
			"name the site's hosts in its block, or give the rules in robots_file")
	})
}

// start makes sure that a fetch is in progress, unless the copy is younger than
// maxAge. It returns nil if the bounds allow none.
func (s *Source) start(now time.Time, address Address, origin Origin, maxAge time.Duration) *entry {
	e, isNamed := s.find(address)
	if e != nil && (e.flight.Running() || s.isFresh(e.current.Load(), now, maxAge)) || s.owner.Life.Err() != nil {
		return e
	}

	// These must not keep the request's memory.
	address.Host = strings.Clone(address.Host)
	address.Port = strings.Clone(address.Port)
	address.ForwardedHost = strings.Clone(address.ForwardedHost)
	key := unnamedKey{s.site, address}
	if !isNamed {
		isTooLong := max(len(address.Host), len(address.Port), len(address.ForwardedHost)) > netaddr.MaxHostLength
		if isTooLong || !s.cache.limiter.AllowN(now, 1) {
			return nil
		}
		e, _ = s.cache.unnamed.SetIfAbsent(key, new(entry))
	}

	handler := origin.Origin()
	e.flight.Start(patience, func(func()) {
		switch {
		case s.isFresh(e.current.Load(), now, maxAge): // another request got here first
		case isNamed:
			s.refresh(now, address, e, handler)
		case s.cache.beginUnnamed(s.owner.Life):
			defer s.cache.endUnnamed()
			s.refresh(now, address, e, handler)
			s.cache.unnamed.Set(key, e) // weighs it again
		}
	})
	return e
}

// refresh fetches the file. On a failure, the rules of the last copy stand.
func (s *Source) refresh(now time.Time, address Address, e *entry, origin http.Handler) {
	last := e.current.Load()
	f := &fetcher{origin: origin}
	body, err := s.fetch(address, e, f)
	if s.owner.Life.Err() != nil {
		return // the next configuration asks again
	}

	next := &Copy{generation: s.owner.Generation, fetched: now}
	if err == nil {
		next.Rules = last.parse(body)
		next.body = body
		next.problem = wholeFileMistake(next.Rules)
		next.keepFor = KeepFor
		next.variesByAgent = f.variesByAgent
	} else {
		if last != nil {
			next.Rules = last.Rules
			next.body = last.body
		}
		next.problem = err.Error() + "; the last good copy stands, and with none nobody is refused"
		next.keepFor = RetryAfter
		next.isWithheld = !errors.As(err, new(outage))
	}
	next.sum = sha256.Sum256(next.body)
	e.current.Store(next)

	_, isNamed := s.find(address)
	if err == nil && !isNamed && address == address.plain() {
		s.site.noteUsual(next, last == nil)
	}
	if next.problem != "" && (last == nil || last.problem != next.problem) {
		s.warn(address, isNamed, next.problem)
	}
}

// parse reuses the copy's rules if the file has not changed.
func (c *Copy) parse(body []byte) *robots.File {
	if c != nil && c.Rules != nil && bytes.Equal(c.body, body) {
		return c.Rules
	}
	return robots.Parse(body)
}

func (s *site) noteUsual(c *Copy, isNewHost bool) {
	if isNewHost {
		s.alike.Add(1)
	}
	before := s.usual.Swap(c)
	if before != nil && before.generation == c.generation && !bytes.Equal(before.body, c.body) {
		s.varies.Store(true)
	}
}

func (s *Source) warn(address Address, isNamed bool, problem string) {
	write := func() { s.owner.Log.Warn("robots.txt: "+problem, "host", printable.Text(address.Host)) }
	if isNamed {
		write()
	} else {
		s.cache.unnamedWarnings.Do(write)
	}
}

// fetch also learns which URLs /robots.txt leads to.
func (s *Source) fetch(address Address, e *entry, f *fetcher) ([]byte, error) {
	known := e.redirects.Load()
	isFirst := e.current.Load() == nil
	var seen []location
	f.isOnSite = func(host string) bool { return s.isOnSite(address, host) }
	f.onRedirect = func(l location) {
		s.site.redirects.Store(true)
		s.site.crossesHosts.CompareAndSwap(false, l.host != address.Host)
		if !l.isHomePage() {
			seen = append(seen, l)
		}
		if isFirst { // a crawler may be following the same redirect right now
			e.redirects.Store(new(slices.Clone(seen)))
		}
	}
	body, err := f.fetch(s.owner.Life, address)

	exempt := slices.Clone(seen)
	if !looksLikeRobots(body) {
		// After a failure, what an earlier fetch showed to be a robots.txt stays one.
		exempt = slices.DeleteFunc(exempt, func(l location) bool {
			wasExempt := err != nil && known != nil && slices.Contains(*known, l)
			return !l.isNamedRobots() && !wasExempt
		})
	}
	if err != nil && len(seen) == 0 {
		return nil, err
	}
	e.redirects.Store(&exempt)
	return body, err
}

func (s *Source) isOnSite(address Address, other string) bool {
	isNamed := (*s.site.named.Load())[Address{Host: other}] != nil
	return isNamed || other == address.Host || other == "www."+address.Host || "www."+other == address.Host
}

// IsRedirectTarget reports whether /robots.txt, on this host or another of the
// site's, is known to lead to a URL, and to find a robots.txt there.
func (s *Source) IsRedirectTarget(host, uri string) bool {
	if !s.site.redirects.Load() {
		return false
	}
	request := location{host: netaddr.CanonicalHost(host), uri: uri}
	hosts := []string{request.host}
	if s.site.crossesHosts.Load() {
		hosts = append(hosts, "www."+request.host, strings.TrimPrefix(request.host, "www."))
		for _, e := range *s.site.named.Load() {
			if e.leadsTo(request) {
				return true
			}
		}
	}
	for _, host := range hosts {
		plain, _ := s.find(Address{Host: host})
		secure, _ := s.find(Address{Host: host, HTTPS: true})
		if plain.leadsTo(request) || secure.leadsTo(request) {
			return true
		}
	}
	return false
}

func (e *entry) leadsTo(request location) bool {
	if e == nil {
		return false
	}
	redirects := e.redirects.Load()
	return redirects != nil && slices.ContainsFunc(*redirects, func(l location) bool { return l.covers(request) })
}
