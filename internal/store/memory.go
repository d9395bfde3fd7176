package store

import (
	"crypto/rand"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/verify"
)

// Memory is the Store of one node. It is safe for concurrent use, and
// defaultLimits bounds it.
type Memory struct {
	brakes    brakes
	verified  *refusalTable
	unproven  *refusalTable
	budgets   budgets
	limits    limits
	nonces    nonces
	slowed    slowPeriods
	incidents incidents
	version   atomic.Uint64
	savers    savers
}

// NewMemory returns an empty store.
func NewMemory() *Memory { return newMemory(defaultLimits) }

func newMemory(l limits) *Memory {
	seed := maphash.MakeSeed()
	m := &Memory{
		limits:   l,
		budgets:  budgets{seed: seed, epoch: time.Now(), maxSets: max(l.budgets/shardCount/ways, 1)},
		nonces:   nonces{seed: seed, known: map[string]*nonceSet{}, discovered: map[string]*nonceSet{}},
		verified: newRefusalTable(l.verified),
		unproven: newRefusalTable(l.unproven),
		slowed:   slowPeriods{periods: map[botOnHost]decision.SlowPeriod{}},
	}
	m.brakes.list.Store(new([]Brake))
	m.savers.writer = rand.Text()
	return m
}

// Spend implements Store.
func (m *Memory) Spend(now time.Time, charges []Charge) (time.Duration, int) {
	return m.budgets.spend(now, charges)
}

// Refund gives back what Spend took.
func (m *Memory) Refund(charges []Charge) {
	for i := range charges {
		m.budgets.refund(&charges[i])
	}
}

// FirstUse implements Store.
func (m *Memory) FirstUse(now time.Time, nonce verify.Nonce) bool {
	return m.nonces.firstUse(now, nonce, m.limits)
}

func (m *Memory) refusals(unproven bool) *refusalTable {
	if unproven {
		return m.unproven
	}
	return m.verified
}

// Refused implements Store.
func (m *Memory) Refused(now time.Time, page Page) (since time.Time, recorded bool) {
	found := m.refuse(now, page)
	return time.UnixMilli(found.earliest), !found.guessed
}

func (m *Memory) refuse(now time.Time, page Page) refusal {
	found, changed := m.refusals(page.unproven).refuse(now, page.hash)
	m.touch(changed)
	return found
}

// HasRefusals is false when Served has nothing to forget. It takes no lock.
func (m *Memory) HasRefusals() bool { return m.verified.inUse.Load() || m.unproven.inUse.Load() }

// Served implements Store.
func (m *Memory) Served(now time.Time, page Page) {
	table := m.refusals(page.unproven)
	if table.inUse.Load() {
		m.touch(table.serve(now, page.hash))
	}
}

// RefusalUsage says how full the records are: verified crawlers' first, then unproven ones'.
func (m *Memory) RefusalUsage(now time.Time) []decision.RefusalUsage {
	return []decision.RefusalUsage{m.verified.usage(now, "verified"), m.unproven.usage(now, "unproven")}
}

// SetBrake implements Store.
func (m *Memory) SetBrake(now time.Time, brake Brake) {
	m.mergeBrakes(now, []Brake{m.brakes.nextVersion(now, brake)})
}

func (m *Memory) mergeBrakes(now time.Time, others []Brake) { m.touch(m.brakes.merge(now, others)) }

// Brakes returns the brakes, some of which may have ended. The pointer changes
// when they do; the slice must not be modified.
func (m *Memory) Brakes() *[]Brake { return m.brakes.list.Load() }

// NoteSlowed records that a search crawler was slowed on a host. It returns the
// length of that decision.SlowPeriod before and after.
func (m *Memory) NoteSlowed(now time.Time, bot, host, rule string) (before, after time.Duration) {
	return m.extendSlowed(decision.SlowPeriod{Bot: bot, Host: host, Rule: rule, Since: now, Last: now})
}

func (m *Memory) extendSlowed(period decision.SlowPeriod) (before, after time.Duration) {
	before, after, worthSaving := m.slowed.extend(period)
	m.touch(worthSaving)
	return before, after
}

// Slowed returns the periods that are going on, longest first.
func (m *Memory) Slowed(now time.Time) []decision.SlowPeriod { return m.slowed.current(now) }

// Version changes whenever there is something new to save.
func (m *Memory) Version() uint64 { return m.version.Load() }

func (m *Memory) touch(changed bool) {
	if changed {
		m.version.Add(1)
	}
}
