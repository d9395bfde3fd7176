package siterobots

import (
	"context"
	"time"
)

// Latest fetches the file now, however new the copy is, and returns its
// bytes: nil if the site has none. While the site fails, they are the last good
// ones. ok is false if there are none to go by.
func (s *Source) Latest(ctx context.Context, now time.Time, address Address, origin Origin) (body []byte, ok bool) {
	e := s.start(now, address, origin, true)
	if e == nil {
		e, _ = s.find(address)
	}
	if e == nil {
		return s.standIn().Body()
	}
	e.flight.Wait(ctx)
	if e.current.Load() == nil && e.redirects.Load() == nil {
		e.flight.Join() // fetchTimeout bounds it, and the site would take as long to answer the crawler
	}
	return e.current.Load().Body()
}

// Body returns the bytes that the site serves, or served before an outage. ok
// is false for a nil Copy, and if the site now answers in a way that we cannot follow.
func (c *Copy) Body() (body []byte, ok bool) {
	if c == nil || c.Rules == nil || c.isWithheld {
		return nil, false
	}
	return c.body, true
}
