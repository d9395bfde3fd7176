// Package cidr parses and classifies network addresses.
package cidr

import (
	"fmt"
	"net/netip"
	"slices"
)

// Parse reads a prefix or a bare address. Host bits are cleared, and
// IPv4-mapped forms become IPv4.
func Parse(s string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return Canonical(netip.PrefixFrom(addr, addr.BitLen())), nil
	}
	if p, err := netip.ParsePrefix(s); err == nil {
		return Canonical(p), nil
	}
	return netip.Prefix{}, fmt.Errorf("%.60q is not an address or a prefix such as 192.0.2.0/24", s)
}

// Canonical clears host bits and unmaps.
func Canonical(p netip.Prefix) netip.Prefix {
	if p = p.Masked(); p.Addr().Is4In6() {
		return netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p
}

// Contains reports whether any of the prefixes holds addr.
func Contains(prefixes []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(addr) })
}

var carrierNAT = netip.MustParsePrefix("100.64.0.0/10")

// Local reports whether addr is invalid, or means something only inside one
// network. Documentation ranges are not local.
func Local(addr netip.Addr) bool {
	addr = addr.Unmap()
	return !addr.IsGlobalUnicast() || addr.IsPrivate() || carrierNAT.Contains(addr)
}
