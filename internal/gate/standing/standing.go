// Package standing remembers what each client has done on a host: that it was
// served a page, loaded a part of one, passed a challenge, or was vouched for.
// It sets no cookie, and keeps only keyed hashes, in this node's memory.
//
// A client is an address, or an IPv6 /64, with a User-Agent. Its address alone has
// a record too, because a media player or a download manager fetches the parts
// of a browser's page under a name of its own.
package standing

import (
	"hash/maphash"
	"net/netip"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
)

// How long each standing lasts.
const (
	VisitorFor = 12 * time.Hour
	PassedFor  = time.Hour
	RegularFor = 7 * 24 * time.Hour
	MemberFor  = 30 * 24 * time.Hour
)

// MaxCredit is how many requests a client may owe. See Borrow.
const MaxCredit = 4

// Client names one client of one host.
type Client struct{ own, address key }

// Pass is what a client without cookies keeps of its pass. The zero Pass is none.
type Pass struct {
	ID uint32
	// Method is the caller's number for how it was earned.
	Method uint8
	// IsAway means that it was earned in another network.
	IsAway bool
}

// History is what is known of a client.
type History struct {
	// IsVisitor means that it was served a page. NearVisitor means that some client at its address was.
	IsVisitor, NearVisitor bool
	// RegularSince is when it first loaded a part of a page, or zero.
	RegularSince time.Time
	IsMember     bool
	// Pass is its own, and NearPass the latest at its address.
	Pass, NearPass Pass
	// LostPart means that a part of a page was refused to it.
	LostPart bool
}

// Client returns the name under which the table knows a client.
func (t *Table) Client(host string, addr netip.Addr, userAgent string) Client {
	type atHost struct {
		host string
		addr netip.Addr
	}
	type named struct {
		atHost
		userAgent string
	}
	at := atHost{host: host, addr: netaddr.Network(addr, 32, 64)}
	return Client{own: key(maphash.Comparable(t.seed, named{at, userAgent})), address: key(maphash.Comparable(t.seed, at))}
}

// Look returns a client's history.
func (t *Table) Look(now time.Time, c Client) History {
	at := stampOf(now)
	own, address := t.get(c.own), t.get(c.address)
	h := History{
		IsVisitor:   own.visitorUntil > at,
		NearVisitor: address.visitorUntil > at,
		IsMember:    own.memberUntil > at,
		Pass:        own.passAt(at),
		NearPass:    address.passAt(at),
		LostPart:    own.flags&lostPart != 0 || address.flags&lostPart != 0,
	}
	if own.regularUntil > at {
		h.RegularSince = time.Unix(int64(own.regularSince), 0)
	}
	return h
}

// Reader returns whom a part is put down to: the client if it was served a page
// itself, and else its address. So a new User-Agent earns no new bounds.
func (c Client) Reader(h History) Client {
	if h.IsVisitor || !h.NearVisitor {
		return c
	}
	return Client{own: c.address, address: c.address}
}

// ID returns a number that is the same for one client's requests.
func (c Client) ID() uint64 { return uint64(c.own) }

// ServedPage makes a client a visitor. If the page was one that could have been challenged, that renews its credit.
func (t *Table) ServedPage(now time.Time, c Client, renewsCredit bool) {
	t.updateBoth(now, c, func(r *record) {
		r.visitorUntil = stampOf(now.Add(VisitorFor))
		if renewsCredit {
			r.lost = 0
		}
	})
}

// LoadedPart makes a visitor a regular.
func (t *Table) LoadedPart(now time.Time, c Client) {
	t.update(now, c.own, func(r *record) {
		if r.regularUntil <= stampOf(now) {
			r.regularSince = stampOf(now)
		}
		r.regularUntil = stampOf(now.Add(RegularFor))
	})
}

// Passed notes a pass until some time, for a client that may keep no cookies.
func (t *Table) Passed(now time.Time, c Client, pass Pass, until time.Time) {
	t.updateBoth(now, c, func(r *record) {
		r.passedUntil = stampOf(until)
		r.passID = pass.ID
		r.method = pass.Method
		r.flags = 0
		if pass.IsAway {
			r.flags = isAway
		}
	})
}

// Vouch makes a client a member.
func (t *Table) Vouch(now time.Time, c Client) {
	t.update(now, c.own, func(r *record) { r.memberUntil = stampOf(now.Add(MemberFor)) })
}

// LosePart notes that a part was refused, until Challenged is called.
func (t *Table) LosePart(now time.Time, c Client) {
	t.update(now, c.own, func(r *record) { r.flags |= lostPart })
}

// Challenged notes that a client was shown a challenge because it had lost a part.
func (t *Table) Challenged(now time.Time, c Client) {
	t.updateBoth(now, c, func(r *record) { r.flags &^= lostPart })
}

// Borrow lets a request by on the client's word that it is a cheap one. A client
// may have MaxCredit such requests that are unanswered, or that turned out not to
// be cheap. If it has, mayWait says whether an answer could still free one.
func (t *Table) Borrow(now time.Time, c Client) (isLent, mayWait bool) {
	t.update(now, c.own, func(r *record) {
		isLent = r.borrowed+r.lost < MaxCredit
		mayWait = r.borrowed > 0
		if isLent {
			r.borrowed++
		}
	})
	return isLent, mayWait
}

// Repay ends what Borrow began. Credit for a request that was not cheap is lost until the client's next page.
func (t *Table) Repay(now time.Time, c Client, wasCheap bool) {
	t.update(now, c.own, func(r *record) {
		r.borrowed = max(r.borrowed, 1) - 1 // the record may have been forgotten in between
		if !wasCheap {
			r.lost = min(r.lost+1, MaxCredit)
		}
	})
}
