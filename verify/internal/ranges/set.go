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
		network := net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
		_ = s.ranger.Insert(&entry{network, p.String()}) // fails only for an invalid network
	}
	return s
}

// Find returns the narrowest prefix that holds addr. A nil Set is empty.
func (s *Set) Find(addr netip.Addr) (prefix string, ok bool) {
	if s == nil || len(s.prefixes) == 0 {
		return "", false
	}
	found, _ := s.ranger.ContainingNetworks(addr.AsSlice()) // an invalid address is in no prefix
	if len(found) == 0 {
		return "", false
	}
	return found[len(found)-1].(*entry).text, true
}
