package dashboard

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/traffic/report"
)

// aroundRef matches what people copy along with a reference: the page's label, in any language, and a full stop.
var aroundRef = regexp.MustCompile(`^[^:]+:|^\pL{5,}\s|\.$`)

// search finds the refusals with a reference, or from an address or a prefix.
func (c *Counts) search(text string) *report.Search {
	const mostShown = 50
	s := &report.Search{Text: text, Kept: keptRefusals}
	var found recentRefusals
	if prefix, ok := parseNetwork(text); ok {
		found = c.find(func(f *report.Refusal) bool { return prefix.Contains(f.Addr) })
		s.Command = grepLog(`"` + commonStart(prefix))
	} else if ref, ok := decision.ParseRef(aroundRef.ReplaceAllString(text, "")); ok {
		found = c.find(func(f *report.Refusal) bool { return f.Ref == ref })
		s.Command = grepLog(ref)
	} else {
		s.Problem = fmt.Sprintf("%.60q is neither a reference nor an address. "+
			"Give the eight characters at the foot of the visitor's page, such as 7K2M9QXD, or 203.0.113.9, or 2001:db8::/48.", text)
	}
	s.Found = found.latestOfEachSort(mostShown).newestFirst()
	s.More = len(found) - len(s.Found)
	return s
}

// parseNetwork also takes an address as a server's log has it, with brackets or a port.
func parseNetwork(text string) (netip.Prefix, bool) {
	if addr := netaddr.ParseAddr(text); addr.IsValid() {
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked(), err == nil
}

func grepLog(text string) string {
	return "journalctl -u caddy | grep botgate.decisions | grep -F '" + text + "'"
}

// commonStart returns text with which the log writes every address of a prefix. Some of its neighbours may start so too.
func commonStart(prefix netip.Prefix) string {
	text := prefix.Addr().String()
	if prefix.IsSingleIP() {
		return text + `"`
	}
	separator, bitsEach := ".", 8
	if prefix.Addr().Is6() {
		separator, bitsEach = ":", 16
	}
	var start strings.Builder
	for i, part := range strings.Split(text, separator) {
		mayBeLeftOut := prefix.Addr().Is6() && (part == "" || part == "0")
		if i == prefix.Bits()/bitsEach || mayBeLeftOut {
			break
		}
		start.WriteString(part + separator)
	}
	return start.String()
}
