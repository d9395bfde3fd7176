package netaddr

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func hopsOf(lines string) Hops {
	header := http.Header{}
	for line := range strings.Lines(lines) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		header.Add(name, value)
	}
	return ReadHops(header)
}

func TestAHopBeyondTheClientIsNoticedBehindATrustedProxy(t *testing.T) {
	client := netip.MustParseAddr("2001:db8::7")
	for lines, want := range map[string]bool{
		"":                             false,
		"X-Forwarded-For: 2001:db8::7": false,
		"X-Forwarded-For: 2001:db8::7, 192.0.2.9":                false,
		"X-Forwarded-For: 2001:db8::7\nX-Real-IP: 10.0.0.1":      false,
		"Cloudfront-Viewer-Address: 2001:db8::7:4711":            false,
		`Forwarded: for="[2001:db8::7]:80";by=192.0.2.9`:         false,
		"X-Forwarded-For: nonsense, 2001:db8::7":                 false,
		"X-Forwarded-For: 192.0.2.1, 2001:db8::7":                true,
		"X-Forwarded-For: unknown, 2001:db8::7":                  true,
		"X-Forwarded-For: 2001:db8::7\nFly-Client-IP: 192.0.2.1": true,
		"Cloudfront-Viewer-Address: 192.0.2.1:4711":              true,
		"Cloudfront-Viewer-Address: 2001:db8:0:0:0:0:0:1:4711":   true,
		"Forwarded: for=_hidden":                                 true,
	} {
		testkit.Equal(t, lines, hopsOf(lines).GoBeyond(client, netip.Addr.IsPrivate), want)
	}
}

func TestAnyForwardingHeaderFromAnUntrustedPeerIsASignOfAHop(t *testing.T) {
	peer := netip.MustParseAddr("203.0.113.7")
	testkit.Equal(t, "no header", hopsOf("Accept: */*").GoBeyond(peer, nil), false)
	for _, name := range append([]string{ChainHeader}, ClientHeaders...) {
		testkit.Equal(t, name, hopsOf(name+": 203.0.113.7:80").GoBeyond(peer, nil), true)
	}
}
