package netaddr

import "net/netip"

// Network returns the first address of the network that holds addr.
func Network(addr netip.Addr, ipv4Bits, ipv6Bits int) netip.Addr {
	bits := ipv4Bits
	if addr.Is6() {
		bits = ipv6Bits
	}
	return netip.PrefixFrom(addr, bits).Masked().Addr()
}
