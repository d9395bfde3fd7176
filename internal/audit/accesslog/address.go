package accesslog

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
)

// crossedOut matches an address such as 192.0.2.x or 2001:db8:xxxx::.
var crossedOut = regexp.MustCompile(`(?i)^(\d+(\.\d+)*(\.[x*]+)+|[0-9a-f:]+:[x*][x*:]*)$`)

// lastHop splits a list such as "client, proxy1, proxy2" before its last element.
func lastHop(list string) (before, last string) {
	i := strings.LastIndexByte(list, ',')
	return list[:max(i, 0)], strings.TrimSpace(list[i+1:])
}

// setClient reads the field for the client's address. If that is a list, only
// its last element was seen by a server. The rest is the client's own word.
func (e *Entry) setClient(field string) {
	before, last := lastHop(field)
	if before != "" {
		e.Hops.Chain = before
	}
	e.Addr = netaddr.ParseAddr(last)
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

// FindClient sets Addr to the client's address, as Caddy's strict mode would. If
// the log shows a hop beyond that address, the entry is in doubt.
func (e *Entry) FindClient(trusted func(netip.Addr) bool) {
	if e.Hops == (netaddr.Hops{}) {
		return
	}
	if e.Detail != nil && e.Decision == nil && trusted(e.Detail.Peer) && (e.Doubt != "" || !e.Detail.clientIsNamed) {
		// Start again. A log filter may have spoiled client_ip, or a Caddy that is not strict taken a forged one.
		e.Addr = e.Detail.Peer
		e.Doubt = ""
	}
	e.skipTrustedHops(trusted)
	if e.Doubt == "" && e.Hops.GoBeyond(e.Addr, e.ProxyTest(trusted)) {
		e.Doubt = decision.UntrustedForwarder
	}
}

// skipTrustedHops reads the forwarded field from the right, up to the first address that is not trusted.
func (e *Entry) skipTrustedHops(trusted func(netip.Addr) bool) {
	hops := hopsBefore(cmp.Or(e.Hops.Chain, e.Hops.Named), e.Addr)
	for hops != "" && e.Addr.IsValid() && trusted(e.Addr) {
		before, last := lastHop(hops)
		hops = before
		hop := netaddr.ParseAddr(last)
		if !hop.IsValid() || hop == e.Addr {
			continue
		}
		e.Addr = hop
		e.Doubt = ""
		if e.Detail != nil {
			e.Detail.Resolved = true
		}
	}
}

// ProxyTest returns what the live gate knew of the site's proxies, or nil if the
// request came from none of them. Only Caddy's log shows that it did not.
func (e *Entry) ProxyTest(trusted func(netip.Addr) bool) func(netip.Addr) bool {
	if e.Detail == nil || !e.Detail.Resolved {
		return trusted
	}
	peer := e.Detail.Peer
	if e.Addr == peer && !trusted(peer) {
		return nil
	}
	return func(addr netip.Addr) bool { return addr == peer || trusted(addr) }
}

// hopsBefore returns the part of a list that is left of addr, or the whole list
// if addr is not in it. A server that trusts its proxy logs an address from the list.
func hopsBefore(list string, addr netip.Addr) string {
	for rest := list; rest != "" && addr.IsValid(); {
		before, last := lastHop(rest)
		if netaddr.ParseAddr(last) == addr {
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
		case netaddr.IsLocal(e.Addr) || e.DecisionOnly:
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
