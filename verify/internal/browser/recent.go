package browser

import (
	"hash/maphash"
	"sync/atomic"
)

// recent remembers what recent User-Agents claim. Most traffic repeats a few, and
// between requests the parser falls out of the CPU's cache. A slot is found by a
// hash that clients cannot predict, and the newer claim replaces the older.
var recent [1 << 10]atomic.Uint64

var recentSeed = maphash.MakeSeed()

// A slot holds the upper bits of the hash, and a packed claim in the lower.
const (
	claimBits = 24
	claimMask = 1<<claimBits - 1
	// maxPacked is the largest part of a version that fits in a slot.
	maxPacked = 1<<10 - 1
)

// claimOf is parseClaim with a memory.
func claimOf(userAgent string) claim {
	hash := maphash.String(recentSeed, userAgent)
	slot := &recent[hash%uint64(len(recent))]
	if held := slot.Load(); held&^claimMask == hash&^claimMask {
		return unpack(held)
	}
	c := parseClaim(userAgent)
	if c.version.major <= maxPacked && c.version.minor <= maxPacked {
		slot.Store(hash&^claimMask | c.pack())
	}
	return c
}

const (
	headlessBit   = 1 << 22
	impossibleBit = 1 << 23
)

func (c claim) pack() uint64 {
	packed := uint64(c.version.major) | uint64(c.version.minor)<<10 | uint64(c.engine)<<20
	if c.headless {
		packed |= headlessBit
	}
	if c.impossible {
		packed |= impossibleBit
	}
	return packed
}

func unpack(packed uint64) claim {
	return claim{
		version:    version{major: int(packed & maxPacked), minor: int(packed >> 10 & maxPacked)},
		engine:     engine(packed >> 20 & 3),
		headless:   packed&headlessBit != 0,
		impossible: packed&impossibleBit != 0,
	}
}
