package store

import (
	"hash/maphash"
	"math"
	"slices"
	"sync"
	"time"
)

const (
	shardCount = 256
	ways       = 16
	firstSets  = 3
)

// budgets is a set-associative table of 16 bytes a budget, in shards that each
// have a lock and grow on demand. A map would take twice the room, and could
// not choose what to forget: a full set here drops the budget nearest to full,
// so a flood of new addresses does not forgive a heavy user.
// It is safe for concurrent use.
type budgets struct {
	seed    maphash.Seed
	epoch   time.Time // offsets from it use the monotonic clock
	maxSets int
	// The first half is for addresses, the second for names.
	shards [2 * shardCount]shard
}

type shard struct {
	mu   sync.Mutex
	sets []set
}

type set [ways]slot

type slot struct {
	key    uint64 // 0 if unused
	fullAt time.Duration
}

// neverSpent is the state of a budget that the table does not hold.
const neverSpent = time.Duration(math.MinInt64)

// location says where a budget is kept.
type location struct {
	shard int
	key   uint64
}

func (b *budgets) locate(budget *Budget) location {
	// Hashing the parts that are in use is faster than hashing the struct.
	var hash uint64
	firstShard := 0
	if budget.Name != "" {
		hash = maphash.String(b.seed, budget.Name)
		firstShard = shardCount
	} else {
		addr := budget.Addr.As16()
		hash = maphash.Bytes(b.seed, addr[:])
	}
	const spread = 0x9e3779b97f4a7c15      // an odd number, which turns close rule ids into distant ones
	key := (hash ^ budget.Rule*spread) | 1 // never 0, which marks an unused slot
	return location{shard: firstShard + int(key>>56), key: key}
}

func (b *budgets) spend(at time.Time, charges []Charge) (wait time.Duration, index int) {
	return b.spendAll(at.Sub(b.epoch), charges)
}

// refund undoes one spend.
func (b *budgets) refund(charge *Charge) {
	at := b.locate(&charge.Budget)
	shard := &b.shards[at.shard]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if shard.sets == nil {
		return
	}
	if found := shard.setOf(at.key).place(at.key); found.key == at.key {
		found.fullAt -= charge.Interval
	}
}

// exhaust makes a budget admit nothing for a time, as the shared store has said.
func (b *budgets) exhaust(at time.Time, charge *Charge, wait time.Duration) {
	now := at.Sub(b.epoch)
	place := b.locate(&charge.Budget)
	shard := &b.shards[place.shard]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	shard.put(slot{key: place.key, fullAt: now + wait + charge.Capacity() - charge.Interval}, now, b.maxSets)
}

func (b *budgets) spendAll(now time.Duration, charges []Charge) (longest time.Duration, index int) {
	locations := make([]location, 0, 4)
	locked := make([]int, 0, 4)
	for i := range charges {
		at := b.locate(&charges[i].Budget)
		locations = append(locations, at)
		locked = append(locked, at.shard)
	}
	slices.Sort(locked) // everyone locks in the same order, so there is no deadlock
	locked = slices.Compact(locked)
	for _, i := range locked {
		b.shards[i].mu.Lock()
	}
	defer func() {
		for _, i := range locked {
			b.shards[i].mu.Unlock()
		}
	}()

	updated := make([]slot, 0, 4)
	for i, at := range locations {
		fullAt, wait := charges[i].Take(b.shards[at.shard].get(at.key, charges[i].Rate, now), now)
		updated = append(updated, slot{key: at.key, fullAt: fullAt})
		if wait > longest {
			longest = wait
			index = i
		}
	}
	if longest > 0 {
		return longest, index
	}
	for i, at := range locations {
		b.shards[at.shard].put(updated[i], now, b.maxSets)
	}
	return 0, 0
}

func (s *shard) setOf(key uint64) *set { return &s.sets[(key>>1)%uint64(len(s.sets))] }

// get returns when a budget is full again.
func (s *shard) get(key uint64, rate Rate, now time.Duration) time.Duration {
	if s.sets == nil {
		return neverSpent
	}
	found := s.setOf(key).place(key)
	if found.key != key {
		return neverSpent
	}
	found.fullAt = rate.Settle(found.fullAt, now)
	return found.fullAt
}

// place returns the slot that holds key, else an unused one, else the one
// whose budget is nearest to full.
func (s *set) place(key uint64) *slot {
	fullest := &s[0]
	for i := range s {
		if s[i].key == key || s[i].key == 0 { // slots fill from the front, and never empty
			return &s[i]
		}
		if s[i].fullAt < fullest.fullAt {
			fullest = &s[i]
		}
	}
	return fullest
}

// put stores a budget. The shard grows, if it may, before it overwrites a budget
// that is not yet full again.
func (s *shard) put(entry slot, now time.Duration, maxSets int) {
	if s.sets == nil {
		s.sets = make([]set, min(firstSets, maxSets))
	}
	target := s.setOf(entry.key).place(entry.key)
	for target.key != 0 && target.key != entry.key && target.fullAt > now && 2*len(s.sets) <= maxSets {
		s.double()
		target = s.setOf(entry.key).place(entry.key)
	}
	*target = entry
}

// double splits every set in two, so nothing is lost.
func (s *shard) double() {
	old := s.sets
	s.sets = make([]set, 2*len(old))
	for i := range old {
		for _, entry := range old[i] {
			if entry.key != 0 {
				*s.setOf(entry.key).place(entry.key) = entry
			}
		}
	}
}
