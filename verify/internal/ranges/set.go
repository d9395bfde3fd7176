// Package ranges keeps the address lists that bots' operators and CDNs publish.
//
// A list is parsed by its content into a [Set], and package persist keeps the
// last good one. An address in a list is proof. An address outside it is disproof
// only while the list is recent and known to be complete; see [Usable].
package ranges

import (
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/yl2chen/cidranger"

	"github.com/botgate/botgate/internal/netaddr"
)

// Set is a fixed set of prefixes. It is safe for concurrent use.
//
// The trie takes 500 bytes a prefix, and a larger heap slows every request. So
// it is built only once an address may be in it, and single addresses, which
// are nearly half of all entries, stay out of it.
type Set struct {
	prefixes []netip.Prefix // sorted
	trie     func() cidranger.Ranger
	// occupied has the blocks that a prefix touches.
	occupied blocks
}

// NewSet returns nil, which is an empty Set, if there are no prefixes.
func NewSet(prefixes []netip.Prefix) *Set {
	if len(prefixes) == 0 {
		return nil
	}
	s := &Set{prefixes: make([]netip.Prefix, 0, len(prefixes))}
	for _, p := range prefixes {
		// cidranger never matches an IPv4-mapped prefix, and can panic on one.
		p = netaddr.CanonicalPrefix(p)
		if !p.IsValid() {
			continue
		}
		s.prefixes = append(s.prefixes, p)
		for i := range 1 << max(16-p.Bits(), 0) {
			s.occupied.add(block(p.Addr()) + i)
		}
	}
	slices.SortFunc(s.prefixes, netip.Prefix.Compare)
	s.trie = sync.OnceValue(s.buildTrie)
	return s
}

// Prefixes returns the set's prefixes in order. They must not be modified.
func (s *Set) Prefixes() []netip.Prefix {
	if s == nil {
		return nil
	}
	return s.prefixes
}

// blocks is a set of /16s, with a bit for each.
type blocks [2 << 16 / 64]uint64

func (s *blocks) add(block int)      { s[block/64] |= 1 << (block % 64) }
func (s *blocks) has(block int) bool { return s[block/64]&(1<<(block%64)) != 0 }

// block numbers the /16s of IPv4, then those of IPv6.
func block(addr netip.Addr) int {
	b := addr.As16()
	if addr.Is4() {
		return int(b[12])<<8 | int(b[13])
	}
	return 1<<16 | int(b[0])<<8 | int(b[1])
}

func (s *Set) buildTrie() cidranger.Ranger {
	trie := cidranger.NewPCTrieRanger()
	for _, p := range s.prefixes {
		if !p.IsSingleIP() {
			network := net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
			_ = trie.Insert(cidranger.NewBasicRangerEntry(network)) // fails only for an invalid network
		}
	}
	return trie
}

// Find returns the narrowest prefix that holds addr.
func (s *Set) Find(addr netip.Addr) (prefix string, ok bool) {
	if s == nil || !s.occupied.has(block(addr)) {
		return "", false
	}

	single := netip.PrefixFrom(addr, addr.BitLen())
	if _, ok := slices.BinarySearchFunc(s.prefixes, single, netip.Prefix.Compare); ok {
		return single.String(), true
	}
	found, _ := s.trie().ContainingNetworks(addr.AsSlice()) // an invalid address is in no prefix
	if len(found) == 0 {
		return "", false
	}
	network := found[len(found)-1].Network()
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(addr, bits).Masked().String(), true
}
