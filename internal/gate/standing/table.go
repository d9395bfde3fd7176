package standing

import (
	"cmp"
	"hash/maphash"
	"sync"
	"time"
)

// Each half of the table has 2^15 sets of 8 records of 32 bytes, which is 8 MiB.
const (
	setCount  = 1 << 15
	ways      = 8
	lockCount = 256
)

// Table holds the records in 16 MiB, in two halves. Every record starts in the
// recent half, where a full set forgets whoever was served a page longest ago.
// Regulars and members move to the kept half if it has room. Nothing there is
// forgotten before its time, so no swarm can push them out.
//
// A Table is safe for concurrent use.
type Table struct {
	seed maphash.Seed
	// A lock guards both halves of the sets whose number ends like its own.
	locks        [lockCount]sync.Mutex
	recent, kept [setCount][ways]record
}

// key is a keyed hash. Its low bits choose a set, and its high bits find a record there.
type key uint64

func (k key) set() int    { return int(k % setCount) }
func (k key) tag() uint32 { return uint32(k>>32) | 1 } // never 0, which marks an unused record

// stamp is a time in Unix seconds.
type stamp uint32

func stampOf(t time.Time) stamp { return stamp(t.Unix()) }

type record struct {
	tag                        uint32
	visitorUntil               stamp
	regularSince, regularUntil stamp
	memberUntil                stamp
	passedUntil                stamp
	passID                     uint32
	method, flags              uint8
	// borrowed and lost are what the client owes of its credit.
	borrowed, lost uint8
}

// The flags of a record.
const (
	isAway = 1 << iota
	lostPart
)

func (r *record) passAt(now stamp) Pass {
	if r.passedUntil <= now {
		return Pass{}
	}
	return Pass{ID: r.passID, Method: r.method, IsAway: r.flags&isAway != 0}
}

func (r *record) deservesKeeping(now stamp) bool { return max(r.regularUntil, r.memberUntil) > now }

// lastActive ranks the recent records. One that only lost a part comes last.
func (r *record) lastActive() int64 {
	return max(int64(r.visitorUntil)-int64(VisitorFor.Seconds()), int64(r.passedUntil), int64(min(r.tag, 1)))
}

// New returns an empty table.
func New() *Table { return &Table{seed: maphash.MakeSeed()} }

func find(set *[ways]record, k key) *record {
	for i := range set {
		if set[i].tag == k.tag() {
			return &set[i]
		}
	}
	return nil
}

func (t *Table) lock(set int) *sync.Mutex { return &t.locks[set%lockCount] }

// get returns the zero record for an unknown key.
func (t *Table) get(k key) record {
	t.lock(k.set()).Lock()
	defer t.lock(k.set()).Unlock()
	if r := cmp.Or(find(&t.kept[k.set()], k), find(&t.recent[k.set()], k)); r != nil {
		return *r
	}
	return record{}
}

func (t *Table) updateBoth(now time.Time, c Client, change func(*record)) {
	t.update(now, c.own, change)
	t.update(now, c.address, change)
}

// update changes a record, which it adds if need be.
func (t *Table) update(now time.Time, k key, change func(*record)) {
	t.lock(k.set()).Lock()
	defer t.lock(k.set()).Unlock()
	recent, kept := &t.recent[k.set()], &t.kept[k.set()]
	if r := find(kept, k); r != nil {
		change(r)
		return
	}
	r := find(recent, k)
	if r == nil {
		r = leastActive(recent)
		*r = record{tag: k.tag()}
	}
	change(r)
	for i := 0; i < ways && r.deservesKeeping(stampOf(now)); i++ {
		if !kept[i].deservesKeeping(stampOf(now)) {
			kept[i], *r = *r, kept[i]
		}
	}
}

func leastActive(set *[ways]record) *record {
	least := &set[0]
	for i := range set {
		if set[i].lastActive() < least.lastActive() {
			least = &set[i]
		}
	}
	return least
}

// Revoke ends every pass and membership.
func (t *Table) Revoke() {
	for set := range setCount {
		t.lock(set).Lock()
		for i := range ways {
			for _, r := range []*record{&t.recent[set][i], &t.kept[set][i]} {
				r.passedUntil = 0
				r.memberUntil = 0
			}
		}
		t.lock(set).Unlock()
	}
}
