package store

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Brake answers some clients with 503, or challenges them, for a while.
type Brake struct {
	Who   string    `json:"who"`
	Host  string    `json:"host,omitempty"` // "" for every host
	Until time.Time `json:"until"`
	// ChallengeUntil is set in place of Until. So a node of an older release takes
	// the brake for a lifted one, and does not answer every browser with 503.
	ChallengeUntil time.Time `json:"challenge_until,omitzero"`

	// Nodes change brakes while apart, and the latest change wins. So a lifted
	// or shortened brake is kept for as long as the one it replaced could return.
	Changed time.Time `json:"changed"`
	Keep    time.Time `json:"keep"`
}

// Challenges reports whether the brake does that, in place of answering 503.
func (b Brake) Challenges() bool { return !b.ChallengeUntil.IsZero() }

// End is when a brake of either sort ends.
func (b Brake) End() time.Time {
	if b.Challenges() {
		return b.ChallengeUntil
	}
	return b.Until
}

func (b Brake) sameTarget(other Brake) bool { return b.Who == other.Who && b.Host == other.Host }

func (b Brake) equal(other Brake) bool {
	return b.sameTarget(other) && b.Changed.Equal(other.Changed) && b.Until.Equal(other.Until)
}

// brakes is safe for concurrent use. The list is copied on write, since every
// request reads it. Only the owner sets brakes, so it needs no bound.
type brakes struct {
	mu   sync.Mutex
	list atomic.Pointer[[]Brake]
}

// nextVersion dates next so that it wins over every known version of the same brake.
func (b *brakes) nextVersion(now time.Time, next Brake) Brake {
	next.Until = next.Until.UTC()
	next.Changed = now.UTC()
	next.Keep = next.End()
	for _, last := range *b.list.Load() {
		if !last.sameTarget(next) {
			continue
		}
		if last.Keep.After(next.Keep) {
			next.Keep = last.Keep
		}
		if !next.Changed.After(last.Changed) { // another node's clock is ahead
			next.Changed = last.Changed.Add(time.Millisecond)
		}
	}
	return next
}

// merge adds others to the list, and keeps only the latest version of each brake.
func (b *brakes) merge(now time.Time, others []Brake) (changed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	merged := slices.Concat(*b.list.Load(), others)
	slices.SortFunc(merged, func(a, b Brake) int {
		return cmp.Or(
			cmp.Compare(a.Who, b.Who),
			cmp.Compare(a.Host, b.Host),
			b.Changed.Compare(a.Changed), // the latest change comes first
			a.Until.Compare(b.Until),     // in a tie, every node must pick the same one
		)
	})
	merged = slices.CompactFunc(merged, Brake.sameTarget)
	merged = slices.DeleteFunc(merged, func(b Brake) bool { return !b.Keep.After(now) })
	if slices.EqualFunc(merged, *b.list.Load(), Brake.equal) {
		return false
	}
	b.list.Store(&merged)
	return true
}
