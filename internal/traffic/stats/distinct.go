package stats

import (
	"math"
	"slices"
)

// ExactDistinct is how many different addresses or URLs are counted exactly.
// A larger count is an estimate, usually within 5%.
const ExactDistinct = 512

// distinct counts different things in 2 KiB, by keeping the smallest of their
// hashes in order. The denser those lie, the more things there are. This is the
// "k minimum values" sketch; unlike HyperLogLog it can also compare two sets.
type distinct []uint32

func (d *distinct) add(hash uint64) {
	h := uint32(hash >> 32)
	if h > d.limit() {
		return
	}
	i, found := slices.BinarySearch(*d, h)
	if !found {
		*d = slices.Insert((*d)[:min(len(*d), ExactDistinct-1)], i, h)
	}
}

// limit returns the hash up to which nothing has been forgotten.
func (d distinct) limit() uint32 {
	if len(d) < ExactDistinct {
		return math.MaxUint32
	}
	return d[len(d)-1]
}

func (d distinct) count() int {
	if len(d) < ExactDistinct {
		return len(d)
	}
	return int((ExactDistinct - 1) * float64(math.MaxUint32) / float64(max(d.limit(), 1)))
}

func (d distinct) plus(other distinct) distinct {
	all := slices.Concat(d, other)
	slices.Sort(all)
	all = slices.Compact(all)
	return slices.Clone(all[:min(len(all), ExactDistinct)])
}

// shareIn estimates the share of d's things that are in other too.
func (d distinct) shareIn(other distinct) float64 {
	var compared, shared float64
	for _, h := range d {
		if h > other.limit() {
			break
		}
		compared++
		if _, found := slices.BinarySearch(other, h); found {
			shared++
		}
	}
	return shared / max(compared, 1)
}
