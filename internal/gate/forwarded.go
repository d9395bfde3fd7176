package gate

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/cidr"
)

// clientHeaders are the headers in which proxies and CDNs name their client. We
// never believe them. They only show that the address we judged may be a proxy's.
var clientHeaders = []string{
	"X-Forwarded-For", "Forwarded", "X-Real-Ip",
	"Cf-Connecting-Ip", "True-Client-Ip", "Fastly-Client-Ip", "X-Azure-Clientip", "Incap-Client-Ip", "X-Sucuri-Clientip",
}

// showsFurtherHop reports whether the request names a hop beyond its client address.
func (in *Input) showsFurtherHop() bool {
	if in.Known != nil && in.Known.Forwarded {
		return true
	}
	if in.IsProxy == nil {
		return slices.ContainsFunc(clientHeaders, func(name string) bool { return in.Header[name] != nil })
	}
	// Each proxy appends its own client, so the hops right of ours are nearer to us.
	chain := addressesIn(in.Header["X-Forwarded-For"])
	var nearer []netip.Addr
	if i := slices.Index(chain, in.Addr); i >= 0 {
		nearer = chain[i:]
	}
	for _, name := range clientHeaders {
		for _, addr := range addressesIn(in.Header[name]) {
			if addr != in.Addr && !slices.Contains(nearer, addr) && !in.IsProxy(addr) {
				return true
			}
		}
	}
	return false
}

// addressesIn finds the first addresses in a header's lines. A client can send any number.
func addressesIn(lines []string) []netip.Addr {
	const most = 32
	var found []netip.Addr
	isSeparator := func(r rune) bool { return r == ',' || r == ';' || r == ' ' }
	for word := range strings.FieldsFuncSeq(strings.Join(lines, ","), isSeparator) {
		// The Forwarded header has pairs, of which only "for" names a client.
		word = strings.Trim(strings.TrimPrefix(strings.ToLower(word), "for="), `"`)
		addr, err := netip.ParseAddr(strings.Trim(word, "[]"))
		if err != nil {
			withPort, _ := netip.ParseAddrPort(word)
			addr = withPort.Addr()
		}
		if addr.IsValid() {
			found = append(found, cidr.Client(addr))
		}
		if len(found) == most {
			break
		}
	}
	return found
}
