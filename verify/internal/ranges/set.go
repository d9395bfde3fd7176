// Package ranges keeps the address lists that operators publish.
package ranges

import (
	"net"
	"net/netip"

	"github.com/yl2chen/cidranger"

	"github.com/botgate/botgate/internal/cidr"
)

// Set is an immutable set of prefixes.
type Set struct {
	prefixes []netip.Prefix
	ranger   cidranger.Ranger
	// occupied has a bit for each IPv4 /16 that a prefix touches. It answers
	// most misses at a tenth of the trie's cost.
	occupied [1 << 16 / 64]uint64
}

type entry struct {
	network net.IPNet
	text    string
}

func (e *entry) Network() net.IPNet { return e.network }

// NewSet indexes prefixes.
func NewSet(prefixes []netip.Prefix) *Set {
	s := &Set{prefixes: prefixes, ranger: cidranger.NewPCTrieRanger()}
	for _, p := range prefixes {
		// cidranger never matches an IPv4-mapped prefix, and can panic on one.
		if p = cidr.Canonical(p); !p.IsValid() {
			continue
		}
		if p.Addr().Is4() {
			first := block(p.Addr())
			for b := first; b < first+1<<max(16-p.Bits(), 0); b++ {
				s.occupied[b/64] |= 1 << (b % 64)
			}
		}
		network := net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
		_ = s.ranger.Insert(&entry{network, p.String()}) // fails only for an invalid network
	}
	return s
}

func block(ipv4 netip.Addr) int {
	octets := ipv4.As4()
	return int(octets[0])<<8 | int(octets[1])
}

// Find returns the narrowest prefix that holds addr. A nil Set is empty.
func (s *Set) Find(addr netip.Addr) (prefix string, ok bool) {
	if s == nil || len(s.prefixes) == 0 {
		return "", false
	}
	if addr.Is4() {
		if b := block(addr); s.occupied[b/64]&(1<<(b%64)) == 0 {
			return "", false
		}
	}
	found, _ := s.ranger.ContainingNetworks(addr.AsSlice()) // an invalid address is in no prefix
	if len(found) == 0 {
		return "", false
	}
	return found[len(found)-1].(*entry).text, true
}
