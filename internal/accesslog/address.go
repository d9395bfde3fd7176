package accesslog

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/cidr"
	"github.com/botgate/botgate/internal/decision"
)

// crossedOut matches an address such as 192.0.2.x or 2001:db8:xxxx::.
var crossedOut = regexp.MustCompile(`(?i)^(\d+(\.\d+)*(\.[x*]+)+|[0-9a-f:]+:[x*][x*:]*)$`)

// clientHeaders name the client where X-Forwarded-For is missing. They are in lower case.
var clientHeaders = []string{
	"forwarded", "x-real-ip", "cf-connecting-ip", "true-client-ip", "fastly-client-ip", "fly-client-ip",
	"cloudfront-viewer-address", "x-azure-clientip", "incap-client-ip", "x-sucuri-clientip",
}

// forwardedFor turns the Forwarded header of RFC 7239 into a plain list. Any other value stays as it is.
func forwardedFor(value string) string {
	if !strings.Contains(value, "=") {
		return value
	}
	var hops []string
	for pair := range strings.FieldsFuncSeq(strings.ToLower(value), func(r rune) bool { return r == ',' || r == ';' }) {
		if hop, ok := strings.CutPrefix(strings.TrimSpace(pair), "for="); ok {
			hops = append(hops, strings.Trim(hop, `"`))
		}
	}
	return strings.Join(hops, ", ")
}

// pseudoIPv4 holds the addresses that Cloudflare can put in place of IPv6 ones.
var pseudoIPv4 = netip.MustParsePrefix("240.0.0.0/4")

// parseAddr takes an address with or without a port.
func parseAddr(s string) netip.Addr {
	if s == "" {
		return netip.Addr{}
	}
	bare := s
	if s[0] == '[' || s[len(s)-1] == ']' {
		bare = strings.Trim(s, "[]")
	}
	addr, err := netip.ParseAddr(bare)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(s)
		addr = withPort.Addr()
	}
	return cidr.Client(addr)
}

// lastHop splits a list such as "client, proxy1, proxy2" before its last element.
func lastHop(list string) (before, last string) {
	i := lastIndexOfRare(list, ',')
	return list[:max(i, 0)], strings.TrimSpace(list[i+1:])
}

// setClient reads the field for the client's address. If that is a list, only
// its last element was seen by a server. The rest is the client's own word.
func (e *Entry) setClient(field string) {
	before, last := lastHop(field)
	if before != "" {
		e.Forwarded = before
	}
	e.Addr = parseAddr(last)
	switch {
	case e.Addr.IsValid():
	case crossedOut.MatchString(last):
		e.Doubt = decision.MaskedAddress
	case strings.Contains(last, "."), last == "localhost":
		e.Doubt = decision.HostName
	default:
		e.Doubt = decision.NoAddress
	}
}

// FindClient sets Addr to the client's address, as Caddy's strict mode would: it
// reads the forwarded field from the right, and stops at the first address that
// is not a trusted proxy. If the field goes on to name another address, the
// entry is in doubt.
func (e *Entry) FindClient(trusted func(netip.Addr) bool) {
	hops := e.Forwarded
	if hops == "" {
		return
	}
	if e.Detail != nil && e.Decision == nil && trusted(e.Detail.Peer) && (e.Doubt != "" || !e.Detail.clientIsNamed) {
		// Start again. A log filter may have spoiled client_ip, or a Caddy that is not strict taken a forged one.
		e.Addr = e.Detail.Peer
		e.Doubt = ""
	}
	hops = hopsBefore(hops, e.Addr)
	for hops != "" {
		before, last := lastHop(hops)
		hops = before
		hop := parseAddr(last)
		if !hop.IsValid() || hop == e.Addr {
			continue
		}
		if !e.Addr.IsValid() || !trusted(e.Addr) {
			if e.Doubt == "" {
				e.Doubt = decision.UntrustedForwarder
			}
			return
		}
		e.Addr = hop
		e.Doubt = ""
		if pseudoIPv4.Contains(hop) {
			e.Doubt = decision.MaskedAddress
		}
		if e.Detail != nil {
			e.Detail.Resolved = true
		}
	}
}

// hopsBefore returns the part of a list that is left of addr, or the whole list
// if addr is not in it. A server that trusts its proxy logs an address from the list.
func hopsBefore(list string, addr netip.Addr) string {
	for rest := list; rest != "" && addr.IsValid(); {
		before, last := lastHop(rest)
		if parseAddr(last) == addr {
			return before
		}
		rest = before
	}
	return list
}

// endsInZeros reports whether a mask may have cleared the low bits of addr.
func endsInZeros(addr netip.Addr) bool {
	bytes := addr.As16()
	if addr.Is4() {
		return bytes[15] == 0
	}
	return [8]byte(bytes[8:]) == [8]byte{}
}

// markMasked finds the masked addresses among neighbouring lines. One real
// address in 256 ends in zero, so it takes a run of several different ones, or
// lines that have no other kind.
func markMasked(entries []Entry) {
	const convincing = 3
	var run []*Entry
	var different []netip.Addr
	sawWhole := false
	endRun := func() {
		if len(different) >= convincing || !sawWhole {
			for _, e := range run {
				e.Doubt = decision.MaskedAddress
			}
		}
		run = run[:0]
		different = different[:0]
	}
	for i := range entries {
		e := &entries[i]
		switch {
		case sawWhole && len(run) == 0 && !endsInZeros(e.Addr): // Most lines are such, and change nothing.
		case cidr.Local(e.Addr) || e.DecisionOnly:
		case endsInZeros(e.Addr):
			run = append(run, e)
			if len(different) < convincing && !slices.Contains(different, e.Addr) {
				different = append(different, e.Addr)
			}
		default:
			sawWhole = true
			endRun()
		}
	}
	endRun()
}
