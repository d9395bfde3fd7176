package store

import (
	"math"
	"math/bits"
	"slices"
)

const (
	bitsPerPage = 4
	// fullFilter is the share of set bits at which a filter counts as full. It
	// then holds 4.5% of the pages that were never added.
	fullFilter = 0.46
)

// filter is a Bloom filter of refused pages. It may hold a page that was never
// added, and never loses one that was. It keeps no time for each page, only the
// range of all their times. The zero filter is empty.
//
// scripts/refusals.lua keeps the same filter in the server, bit for bit.
type filter struct {
	Bits []byte `json:"bits"`
	// Earliest and Latest bound the pages' first refusals, in Unix milliseconds.
	Earliest int64 `json:"earliest"`
	Latest   int64 `json:"latest"`

	ones int // how many bits are set
}

// bitOf returns the place of a page's nth bit. It works on decimal digits,
// because Lua gets the hash as text and has no 64-bit integers.
func (f *filter) bitOf(hash, n uint64) (index uint64, mask byte) {
	const nineDigits = 1_000_000_000
	first := hash % nineDigits
	step := hash/nineDigits%nineDigits + 1
	bit := (first + n*step) % uint64(8*len(f.Bits))
	return bit / 8, 0x80 >> (bit % 8)
}

func (f *filter) isEmpty() bool { return len(f.Bits) == 0 }

func (f *filter) isFull() bool {
	return !f.isEmpty() && float64(f.ones) >= fullFilter*float64(8*len(f.Bits))
}

// usage estimates how many pages the filter holds, as a share of a full one's.
func (f *filter) usage() float64 {
	if f.isEmpty() {
		return 0
	}
	set := float64(f.ones) / float64(8*len(f.Bits))
	return min(math.Log(1-set)/math.Log(1-fullFilter), 1)
}

func (f *filter) holds(hash uint64) bool {
	if f.isEmpty() {
		return false
	}
	for n := range uint64(bitsPerPage) {
		index, mask := f.bitOf(hash, n)
		if f.Bits[index]&mask == 0 {
			return false
		}
	}
	return true
}

// widen makes the filter's range of times include another range. An empty
// filter gets size bytes.
func (f *filter) widen(earliest, latest int64, size int) {
	if f.isEmpty() {
		*f = filter{Bits: make([]byte, size), Earliest: earliest, Latest: latest}
	}
	f.Earliest = min(f.Earliest, earliest)
	f.Latest = max(f.Latest, latest)
}

func (f *filter) add(hash uint64, since int64, size int) {
	f.widen(since, since, size)
	for n := range uint64(bitsPerPage) {
		index, mask := f.bitOf(hash, n)
		if f.Bits[index]&mask == 0 {
			f.Bits[index] |= mask
			f.ones++
		}
	}
}

// merge adds the pages of another filter of the same size.
func (f *filter) merge(other filter) {
	f.widen(other.Earliest, other.Latest, len(other.Bits))
	f.ones = 0
	for i, b := range other.Bits {
		f.Bits[i] |= b
		f.ones += bits.OnesCount8(f.Bits[i])
	}
}

func (f *filter) clone() filter {
	clone := *f
	clone.Bits = slices.Clone(f.Bits)
	return clone
}
