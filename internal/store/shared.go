package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/botgate/botgate/verify"
)

// Shared is a Store that several nodes share through Valkey or Redis. Each node
// also writes to its own Memory, and carries on from that while the server is
// slow or down. It is safe for concurrent use.
type Shared struct {
	local  *Memory
	link   *link
	layout layout
	// aloneSince is the time of the first refusal that the server has missed, or 0.
	aloneSince atomic.Int64

	syncing sync.Mutex
	sync    syncState
}

// NewShared returns a store on the server at a redis:// or rediss:// URL. It
// does not connect until it is used.
func NewShared(local *Memory, url string) (*Shared, error) {
	link, err := newLink(url)
	if err != nil {
		return nil, err
	}
	return newShared(local, link), nil
}

func newShared(local *Memory, link *link) *Shared {
	return &Shared{
		local:  local,
		link:   link,
		layout: layout{prefix: livePrefix, limits: local.limits},
		sync:   syncState{check: newCheck(), uploadTime: uploadTime},
	}
}

// Close ends the connections. Later calls are answered from memory.
func (s *Shared) Close() error { return s.link.close() }

// Err returns why the server is not in use, or nil.
func (s *Shared) Err() error { return s.link.err() }

// Spend implements Store.
func (s *Shared) Spend(now time.Time, charges []Charge) (wait time.Duration, index int) {
	result, ok := s.link.ask(s.layout.spend(now, charges))
	if !ok {
		return s.local.Spend(now, charges)
	}
	wait = time.Duration(result[0]) * time.Microsecond
	index = int(result[1])

	// Memory follows the server, so that an outage does not begin with a full budget.
	if wait == 0 {
		s.local.Spend(now, charges)
	} else {
		s.local.budgets.exhaust(now, &charges[index], wait)
	}
	return wait, index
}

// FirstUse implements Store.
func (s *Shared) FirstUse(now time.Time, nonce verify.Nonce) bool {
	if !s.local.FirstUse(now, nonce) {
		return false
	}
	result, ok := s.link.ask(s.layout.firstUse(now, nonce))
	return !ok || result[0] == 1
}

// Refused implements Store.
func (s *Shared) Refused(now time.Time, page Page) (since time.Time, recorded bool) {
	for range 2 { // again if our own record turns out to be out of date
		ours := []pageRefusal{{hash: page.hash, refusal: s.local.refuse(now, page)}}
		result, ok := s.link.ask(s.layout.refused(now, page.unproven, ours))
		if !ok {
			break
		}
		s.adoptRefusals(now, page.unproven, ours, result)
		if result[0] != servedSince {
			return time.UnixMilli(result[0]), !ours[0].guessed
		}
	}
	return s.refuseAlone(now, page)
}

// refuseAlone answers from memory, and leaves the refusal for Sync to upload.
func (s *Shared) refuseAlone(now time.Time, page Page) (since time.Time, recorded bool) {
	since, recorded = s.local.Refused(now, page)
	if since.UnixMilli() < now.UnixMilli() {
		// Another node may have served the page meanwhile. Our record would then be
		// dropped as out of date, and today's refusal must outlive it.
		s.local.refusals(page.unproven).addToFilter(now, page.hash)
		s.local.touch(true)
	}
	s.aloneSince.CompareAndSwap(0, now.UnixMilli())
	return since, recorded
}

// servedSince is the server's answer for a page that another node has served
// since this one refused it.
const servedSince = -1

// adoptRefusals brings this node's records into line with the server's answers.
func (s *Shared) adoptRefusals(now time.Time, unproven bool, ours []pageRefusal, theirs []int64) {
	table := s.local.refusals(unproven)
	for i, page := range ours {
		since := theirs[i]
		switch {
		case since == servedSince:
			s.local.touch(table.serve(now, page.hash))
		case since < page.earliest:
			s.local.touch(table.backdate(now, page.hash, since))
		}
	}
}

// Served implements Store.
func (s *Shared) Served(now time.Time, page Page) {
	s.local.Served(now, page)
	s.link.ask(s.layout.served(now, page))
}

// SetBrake implements Store. A brake set during an outage is shared afterwards.
func (s *Shared) SetBrake(now time.Time, brake Brake) {
	s.syncBrakes(context.Background(), now) // so that this change follows other nodes' latest
	s.local.SetBrake(now, brake)
	s.syncBrakes(context.Background(), now)
}
