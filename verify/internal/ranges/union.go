package ranges

import (
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/botgate/botgate/internal/persist"
)

// Union is some fixed prefixes and the last good copies of some lists, as one
// slice. It is safe for concurrent use.
type Union struct {
	fixed  []netip.Prefix
	lists  []*List
	merged atomic.Pointer[merged]
}

// merged is a Union's prefixes, and the edition of each list that they came from.
type merged struct {
	prefixes []netip.Prefix
	editions []*persist.Edition[*Set]
}

// NewUnion returns the union of fixed and lists.
func NewUnion(fixed []netip.Prefix, lists []*List) *Union {
	u := &Union{fixed: fixed, lists: lists}
	u.merge()
	return u
}

// Prefixes returns the current prefixes, which must not be modified. It
// allocates only when a list has changed.
func (u *Union) Prefixes() []netip.Prefix {
	m := u.merged.Load()
	if !areCurrent(u.lists, m.editions) {
		m = u.merge()
	}
	return m.prefixes
}

// areCurrent reports whether each list still has the edition that it had.
func areCurrent(lists []*List, editions []*persist.Edition[*Set]) bool {
	for i, list := range lists {
		if list.Current() != editions[i] {
			return false
		}
	}
	return true
}

func (u *Union) merge() *merged {
	m := &merged{prefixes: slices.Clone(u.fixed)}
	for _, list := range u.lists {
		edition := list.Current()
		m.editions = append(m.editions, edition)
		if edition != nil {
			m.prefixes = append(m.prefixes, edition.Value.prefixes...)
		}
	}
	u.merged.Store(m)
	return m
}
