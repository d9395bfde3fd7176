// Package netaddr reads addresses, host names and forwarding headers.
//
// Each of these has several spellings. Lists, budgets and logs agree on a client
// or a host only if all use the same one, which is the one that this package
// gives. For example, an IPv4 address is always in its IPv4 form.
package netaddr

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
)

// ParsePrefix reads a prefix or a bare address. Host bits are cleared, and
// IPv4-mapped forms become IPv4.
func ParsePrefix(s string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(s); err == nil {
		return CanonicalPrefix(netip.PrefixFrom(addr, addr.BitLen())), nil
	}
	if p, err := netip.ParsePrefix(s); err == nil {
		return CanonicalPrefix(p), nil
	}
	return netip.Prefix{}, fmt.Errorf("%.60q is not an address or a prefix such as 192.0.2.0/24", s)
}

var addressShape = regexp.MustCompile(`^([\d.]+|[[:xdigit:].]*:[[:xdigit:]:.]*)(/\d*)?$`)

// LooksLikePrefix reports whether s was meant as an address or a prefix. It keeps a
// mistyped one from being taken for a file name.
func LooksLikePrefix(s string) bool { return addressShape.MatchString(s) }

// CanonicalPrefix clears host bits and unmaps.
func CanonicalPrefix(p netip.Prefix) netip.Prefix {
	p = p.Masked()
	if p.Addr().Is4In6() {
		return netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p
}

// Contains reports whether any of the prefixes holds addr.
func Contains(prefixes []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// The networks in which a translator shows an IPv4 client, whose address is the last 32 bits.
var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")    // RFC 6052
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")  // RFC 8215
	translated = netip.MustParsePrefix("::ffff:0:0:0/96") // RFC 2765
	compatible = netip.MustParsePrefix("::/96")           // RFC 4291 section 2.5.5.1
)

// Client returns the one form of a client's address: without a zone, and as IPv4
// if it is IPv4-mapped or came through NAT64 or a like translator.
//
// 6to4 and Teredo addresses stay as they are. They belong to IPv6 clients, and a
// Teredo client can put any IPv4 address in its own.
func Client(addr netip.Addr) netip.Addr {
	if !addr.Is6() {
		return addr
	}
	addr = addr.WithZone("").Unmap()
	b := addr.As16()
	if addr.Is4() || b[0] != 0 || b[12] == 0 { // every network above is in ::/8; ::1 is not 0.0.0.1
		return addr
	}
	// An operator may cut shorter prefixes from localNAT64, which put the IPv4 address elsewhere.
	isLocalNAT64 := localNAT64.Contains(addr) && [4]byte(b[8:12]) == [4]byte{}
	if nat64.Contains(addr) || isLocalNAT64 || translated.Contains(addr) || compatible.Contains(addr) {
		return netip.AddrFrom4([4]byte(b[12:]))
	}
	return addr
}

var (
	carrierNAT = netip.MustParsePrefix("100.64.0.0/10")
	pseudoIPv4 = netip.MustParsePrefix("240.0.0.0/4")
)

// unroutable are the networks, besides the private ones, from which no client on the internet comes.
var unroutable = []netip.Prefix{
	carrierNAT,
	pseudoIPv4,
	localNAT64,
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("fec0::/10"), // site-local, which QEMU and others still hand out
}

// IsPseudoIPv4 reports whether addr is of the kind that Cloudflare can put in place of an IPv6 client's.
func IsPseudoIPv4(addr netip.Addr) bool { return pseudoIPv4.Contains(addr) }

// IsLocal reports whether addr is invalid, or means something only inside one
// network. Documentation ranges are not local.
func IsLocal(addr netip.Addr) bool {
	addr = Client(addr)
	return !addr.IsGlobalUnicast() || addr.IsPrivate() || Contains(unroutable, addr)
}

var localNetworks = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"),
	netip.MustParsePrefix("172.16.0.0/12"),
	netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("127.0.0.0/8"),
	netip.MustParsePrefix("169.254.0.0/16"),
	carrierNAT,
	netip.MustParsePrefix("::1/128"),
	netip.MustParsePrefix("fc00::/7"),
	netip.MustParsePrefix("fe80::/10"),
}

// IsLocalPrefix reports whether all of p lies in one private, loopback or link-local network.
func IsLocalPrefix(p netip.Prefix) bool {
	return slices.ContainsFunc(localNetworks, func(local netip.Prefix) bool {
		return local.Contains(p.Addr()) && local.Bits() <= p.Bits()
	})
}
