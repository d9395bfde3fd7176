package ranges

import (
	"net/netip"
	"sync/atomic"

	"github.com/botgate/botgate/internal/persist"
)

// Screen tells at one look that an address is in none of some lists, which is so
// for most people's. It takes 16 KiB, and is safe for concurrent use.
type Screen struct {
	lists  []*List
	merged atomic.Pointer[mergedBlocks]
}

// mergedBlocks has the occupied blocks of every list, and the editions that they came from.
type mergedBlocks struct {
	editions []*persist.Edition[*Set]
	occupied blocks
}

// NewScreen returns the screen of some lists.
func NewScreen(lists []*List) *Screen { return &Screen{lists: lists} }

// MayHold is false only if no list's current edition holds addr.
func (s *Screen) MayHold(addr netip.Addr) bool {
	m := s.merged.Load()
	if m == nil || !areCurrent(s.lists, m.editions) {
		m = s.merge()
	}
	return m.occupied.has(block(addr))
}

func (s *Screen) merge() *mergedBlocks {
	m := new(mergedBlocks)
	for _, list := range s.lists {
		edition := list.Current()
		m.editions = append(m.editions, edition)
		if edition == nil || edition.Value == nil {
			continue
		}
		for i := range m.occupied {
			m.occupied[i] |= edition.Value.occupied[i]
		}
	}
	s.merged.Store(m)
	return m
}
