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
	_    [32]byte // a cache line each
}

type set [ways]slot

type slot struct {
	key    uint64 // 0 if unused
	fullAt time.Duration
}

// neverSpent is the state of a budget that the table does not hold.
const neverSpent = time.Duration(math.MinInt64)

func (b *budgets) spend(at time.Time, charges []Charge) (wait time.Duration, index int) {
	now := at.Sub(b.epoch)
	keys, locked := make([]uint64, 0, 4), make([]int, 0, 4)
	for _, c := range charges {
		key := maphash.Comparable(b.seed, c.Budget) | 1
		keys, locked = append(keys, key), append(locked, shardOf(c, key))
	}
	slices.Sort(locked) // one order, so no deadlock
	locked = slices.Compact(locked)
	for _, i := range locked {
		b.shards[i].mu.Lock()
	}
	defer func() {
		for _, i := range locked {
			b.shards[i].mu.Unlock()
		}
	}()

	next := make([]time.Duration, 0, 4)
	for i, c := range charges {
		fullAt, w := c.Take(b.shards[shardOf(c, keys[i])].get(keys[i]), now)
		if next = append(next, fullAt); w > wait {
			wait, index = w, i
		}
	}
	for i := 0; wait == 0 && i < len(charges); i++ {
		b.shards[shardOf(charges[i], keys[i])].put(slot{keys[i], next[i]}, now, b.maxSets)
	}
	return wait, index
}

func shardOf(c Charge, key uint64) int {
	i := int(key >> 56)
	if c.Name != "" {
		i += shardCount
	}
	return i
}

func (s *shard) setOf(key uint64) *set { return &s.sets[(key>>1)%uint64(len(s.sets))] }

func (s *shard) get(key uint64) time.Duration {
	if s.sets != nil {
		if found := s.setOf(key).place(key); found.key == key {
			return found.fullAt
		}
	}
	return neverSpent
}

// place returns the slot that holds key, else the one that is least missed.
func (s *set) place(key uint64) *slot {
	cheapest := &s[0]
	for i := range s {
		if s[i].key == key || s[i].key == 0 { // slots fill from the front, and never empty
			return &s[i]
		}
		if s[i].fullAt < cheapest.fullAt {
			cheapest = &s[i]
		}
	}
	return cheapest
}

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
