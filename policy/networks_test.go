package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/netaddr/geo"
	"github.com/botgate/botgate/internal/testkit"
)

// at is a Location. Its office is that of autonomous system 64500.
type at geo.Place

func (a at) Place() geo.Place              { return geo.Place(a) }
func (a at) InNetwork(string) (bool, bool) { return a.ASN == 64500, a.ASN != 0 }

var (
	cloud   = at{ASN: 14061, Country: "us"}
	office  = at{ASN: 64500, Country: "de"}
	unknown = at{}
)

func TestNetworkWords(t *testing.T) {
	const fence = "deny any !country:de !search"
	for _, c := range []struct {
		rules, client string
		at            at
		status        int
	}{
		{"deny asn:AS14061", "", cloud, 403},
		{"deny asn:14061", "", office, 0},
		{"deny hosting", "slackbot unverified no_method", cloud, 403},
		{"deny hosting", "gptbot verified", cloud, 0},
		{"deny ai+hosting", "gptbot verified", cloud, 403},
		{"deny ai+hosting", "gptbot verified", office, 0},
		{"deny ai+hosting", "", cloud, 0},
		{"deny Country:US", "", cloud, 403},
		{"deny country:us", "", unknown, 0},
		{"deny country:us", "googlebot verified", cloud, 0},
		{"deny country:us", "googlebot unverified dns_error", cloud, 0},
		{"deny country:us", "bingbot unverified no_method", cloud, 0},
		{"deny country:us+hosting", "googlebot verified", cloud, 0},
		{"deny googlebot+country:us", "googlebot verified", cloud, 403},
		{"deny search+country:de any", "googlebot verified", cloud, 0},
		{fence, "", cloud, 403},
		{fence, "", office, 0},
		{fence, "", unknown, 0},
		{fence, "googlebot verified", cloud, 0},
		{"allow network:office; deny any !search", "", office, 0},
		{"allow network:office; deny any !search", "googlebot spoofed", office, 0},
		{"allow network:office; deny any !search", "", unknown, 403},
		{"allow any !hosting; deny any !search", "", office, 0},
		{"allow any !hosting; deny any !search", "", unknown, 403},
	} {
		p, err := compile(c.rules)
		testkit.Must(t, err)
		f := facts(c.client, "/", "")
		f.Client.Location = c.at
		testkit.Equal(t, fmt.Sprint(c), p.Decide(f).Status, c.status)
	}
}

func TestANetworkTermMayMatchAnyoneAtLoad(t *testing.T) {
	for _, rules := range []string{
		"deny any !country:de", "deny any !country:us", "deny bots+hosting", "deny any+asn:64500",
		"allow search+country:us; deny bots", "allow any !hosting; deny any",
	} {
		_, err := compile(rules)
		testkit.Fails(t, err, "could refuse verified search crawlers")
	}
	for rules, warns := range map[string]bool{"deny hosting": true, "deny browser+hosting": true, "deny ai+hosting": false, "challenge hosting": false} {
		p, err := compile(rules)
		testkit.Must(t, err)
		testkit.Equal(t, rules+" warns of VPNs", strings.Contains(fmt.Sprint(p.Warnings()), "VPNs"), warns)
	}
}

func TestBadNetworkWordsSayWhatToWrite(t *testing.T) {
	known := vocabulary.WithNetworks(Networks{HasGeo: true, Names: []string{"office"}})
	for word, want := range map[string]string{
		"country:uk": `did you mean "gb"`, "country:deu": `did you mean "de"`, "country:eu": "two-letter", "country:": "two-letter",
		"country:de,at": "country:de country:at", "asn:0": "asn:14061", "asn:99999999999": "asn:14061", "AS14061": "asn:AS14061",
		"country:germany": `"germany"; a country is`, "country:de+country:at": "can never match",
		"network:ofice": `did you mean "office"`, "hostng": `did you mean "hosting"`,
	} {
		_, err := known.Parse([]string{word}, ToRefuse)
		testkit.Fails(t, err, want)
	}
	for word, want := range map[string]string{"hosting": "origin-asn.mmdb", "country:xk": "user-country.mmdb", "network:lab": "network lab <"} {
		_, err := vocabulary.WithNetworks(Networks{}).Parse([]string{word}, ToRefuse)
		testkit.Fails(t, err, want)
	}
	testkit.AtLeast(t, "countries", len(countryCodes()), 249)
}
