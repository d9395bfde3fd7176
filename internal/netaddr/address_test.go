package netaddr

import (
	"net/netip"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func TestClientHasOneForm(t *testing.T) {
	for given, want := range map[string]string{
		"192.0.2.1":                        "192.0.2.1",
		"::ffff:192.0.2.1":                 "192.0.2.1",
		"::ffff:0:192.0.2.1":               "192.0.2.1",
		"::192.0.2.1":                      "192.0.2.1",
		"64:ff9b::192.0.2.1%eth0":          "192.0.2.1",
		"64:ff9b:1:fffe::192.0.2.1":        "192.0.2.1",
		"64:ff9b:1:0:c0:2:100:0":           "64:ff9b:1:0:c0:2:100:0",
		"64:ff9b:2::c000:201":              "64:ff9b:2::c000:201",
		"2002:c000:201::1":                 "2002:c000:201::1",
		"2001:db8::c000:201":               "2001:db8::c000:201",
		"2001:0:c633:6401:0:0:3fff:fdfe%1": "2001:0:c633:6401::3fff:fdfe",
		"::1":                              "::1",
		"::":                               "::",
	} {
		addr := netip.MustParseAddr(given)
		testkit.Equal(t, given, Client(addr).String(), want)
		testkit.Equal(t, "allocations for "+given, testing.AllocsPerRun(10, func() { Client(addr) }), 0)
	}
	testkit.Equal(t, "no address", Client(netip.Addr{}), netip.Addr{})
}

func TestTranslatedAddressIsLocalUnlessItShowsAPublicClient(t *testing.T) {
	for given, want := range map[string]bool{
		"64:ff9b::192.0.2.1":     false,
		"64:ff9b::10.0.0.1":      true,
		"64:ff9b:1:0:c0:2:100:0": true,
	} {
		testkit.Equal(t, given, IsLocal(netip.MustParseAddr(given)), want)
	}
}
