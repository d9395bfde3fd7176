package siterobots

import (
	"context"
	"crypto/sha256"
	"time"
)

// latestFor is how long a copy counts as the latest. Anyone can ask for
// robots.txt, so this is what bounds the fetches that they can cause.
const latestFor = 2 * time.Second

// Latest returns a copy of this very address that is at most two seconds old, or
// the last one if no fetch is allowed now. It returns nil if there is none.
func (s *Source) Latest(ctx context.Context, now time.Time, address Address, origin Origin) *Copy {
	e := s.start(now, address, origin, latestFor)
	if e == nil {
		e, _ = s.find(address)
	}
	if e == nil {
		return nil
	}
	e.flight.Wait(ctx)
	if e.current.Load() == nil && e.redirects.Load() == nil {
		e.flight.Finish(ctx) // the site would take as long to answer the crawler
	}
	return e.current.Load()
}

// Body returns the bytes that the site serves, or served before an outage: nil if
// it has no file. ok is false for a nil Copy, and if the site now answers in a way
// that we cannot follow.
func (c *Copy) Body() (body []byte, ok bool) {
	if c == nil || c.Rules == nil || c.isWithheld {
		return nil, false
	}
	return c.body, true
}

// Sum returns the hash of the body.
func (c *Copy) Sum() [sha256.Size]byte { return c.sum }

// MayBeOnlyForUs reports whether the file closes the site to Googlebot, and may
// not be the one that Googlebot is given. Some apps shut out every bot that they do not know.
func (c *Copy) MayBeOnlyForUs() bool {
	return c.variesByAgent && c.Rules.Group("Googlebot").Check("/").Disallowed
}

// ShutsOut reports whether the file disallows every URL to the bot with these names.
func (c *Copy) ShutsOut(names []string) bool {
	return c.Rules.Group(names...).CheckAll("/").Disallowed
}
