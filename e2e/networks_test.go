package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/testkit/mmdb"
)

var (
	atHome  = person.from("203.0.113.1")
	inCloud = person.from("203.0.113.200")
)

// world puts every bot of testdata/ranges in an American cloud.
func world(homeCountry string) string {
	cloud := mmdb.Place(14061, "Cloud <b>", "US")
	return string(mmdb.Write(map[string]mmdb.Value{
		"192.0.2.0/24": cloud, "198.51.100.0/24": cloud, "203.0.113.128/25": cloud, "2001:db8::/32": cloud,
		"203.0.113.0/25": mmdb.Place(64500, "Home", homeCountry),
	}))
}

func geoOption(t *testing.T) string {
	return "geo " + testkit.Write(t, t.TempDir(), "geo.mmdb", world("DE"))
}

// networkRecipe starts the site block of a recipe, with files of our own for its global options.
func networkRecipe(t *testing.T, phrase, options string) *server {
	_, site, _ := strings.Cut(documented(t, "docs/networks.md", "caddyfile", phrase), "example.com {")
	s := startChallenging(t, config{options: options, blocks: ":PORT {" + strings.Replace(site, "reverse_proxy app:3000", "respond ok", 1)})
	testkit.Lacks(t, s.Log.String(), "this also refuses", "VPNs")
	return s
}

func TestOfficeRecipe(t *testing.T) {
	t.Parallel()
	list := testkit.Write(t, t.TempDir(), "branches.txt", "\ufeff# Branches\r\n203.0.113.200\r\n")
	s := networkRecipe(t, "network:office", "network Office 10.0.0.0/8 2001:db8:aa::/48\nnetwork office "+list)
	for _, addr := range []string{"10.1.2.3", "2001:db8:aa::1", inCloud.ip} {
		s.expect(gptbot.from(addr), "/", 200)
	}
	s.expect(gptbot, "/", 403)
	testkit.Contains(t, botgate(t, "status", "--config", s.path), "network:office/1")

	testkit.Must(t, os.WriteFile(list, nil, 0o600))
	testkit.Eventually(t, "the emptied list lets nobody in", func() bool { return s.get(gptbot.from(inCloud.ip), "/").status == 403 })
}

func TestHostingRecipe(t *testing.T) {
	t.Parallel()
	s := networkRecipe(t, "challenge hosting", geoOption(t))
	testkit.Equal(t, "at home", s.navigate(atHome, "/").status, 200)
	testkit.Equal(t, "in the cloud", s.navigate(inCloud, "/").status, 429)
	s.expect(googlebot, "/", 200)
	s.expect(client{"Slackbot-LinkExpanding 1.0", inCloud.ip}, "/", 200)
	s.awaitLog(`"asn":14061,"country":"us","verdict":"none"`)
}

func TestFenceRecipe(t *testing.T) {
	t.Parallel()
	s := networkRecipe(t, "!country:de", geoOption(t))
	for c, want := range map[client]int{
		atHome: 200, googlebot: 200, person.from("198.18.0.1"): 200,
		inCloud: 403, person.from("2001:db8:f::1"): 403, person.from("64:ff9b::cb00:71c8"): 403, googlebot.from(inCloud.ip): 403,
	} {
		s.expect(c, "/", want)
	}
	s.expect(inCloud, "/robots.txt", 200)
	for agent, want := range map[string]int{"GitHub-Hookshot/044aadd": 200, "PayPal IPN ( https://www.paypal.com/ipn )": 200, browserAgent: 403} {
		post := s.request(client{agent, inCloud.ip}, "/hook")
		post.Method = http.MethodPost
		testkit.Equal(t, "a POST from "+agent, s.send(post).status, want)
	}
	testkit.Equal(t, "with a forwarding header of its own", s.get(inCloud, "/", "X-Real-Ip: "+atHome.ip).status, 403)
	testkit.Contains(t, botgate(t, "explain", "--config", s.path, "--ip", inCloud.ip, "--user-agent", browserAgent, "/"), "AS14061 Cloud <b>, us", "403")
}

func TestAHiddenAddressIsNeitherRefusedNorAllowed(t *testing.T) {
	t.Parallel()
	const rules = "allow /in network:ours\ndeny /in anonymous\ndeny /out network:ours"
	s := start(t, config{options: "network ours 127.0.0.0/8", proxies: "protocols h1", rules: rules})
	s.expect(person, "/in", 403)
	s.expect(person, "/out", 200)

	cdn := start(t, config{options: geoOption(t), proxies: "trusted_proxies static 127.0.0.1/32 203.0.113.200/32", rules: "deny country:us"})
	cdn.expect(inCloud, "/", 200)
	cdn.expect(person.from("203.0.113.201"), "/", 403)
}

func TestADatabaseIsSwappedUnderLoad(t *testing.T) {
	t.Parallel()
	path := testkit.Write(t, t.TempDir(), "geo.mmdb", world("DE"))
	s := start(t, config{options: "geo " + path, rules: "deny country:us", site: "respond {botgate.asn},{botgate.country}"})
	var done atomic.Bool
	var load sync.WaitGroup
	for range 2 {
		load.Go(func() {
			for i := 0; i < 50_000 && !done.Load(); i++ {
				s.expect(atHome, "/", 200)
				s.expect(inCloud, "/", 403)
			}
		})
	}
	defer load.Wait()
	defer done.Store(true)

	testkit.Must(t, os.WriteFile(path, []byte(world("FR")[:500]), 0o600))
	testkit.Eventually(t, "the failure is counted", func() bool { return s.metric("botgate_geo_failures_total") > 0 })
	testkit.Equal(t, "the last good copy", s.get(atHome, "/").body, "64500,de")
	testkit.Must(t, os.WriteFile(path, []byte(world("FR")), 0o600))
	testkit.Eventually(t, "the new copy is in use", func() bool { return s.get(atHome, "/").body == "64500,fr" })
}

func TestTheOwnerIsToldOfAFieldThatNoDatabaseHas(t *testing.T) {
	t.Parallel()
	countries := mmdb.Write(map[string]mmdb.Value{"192.0.2.0/24": mmdb.Map(map[string]mmdb.Value{"country_code": mmdb.Text("US")})})
	s := start(t, config{options: "geo " + testkit.Write(t, t.TempDir(), "geo.mmdb", string(countries)), rules: "throttle hosting 1/s"})
	s.awaitLog("no geo database has autonomous systems")
	out, err := caddy(t, "", "botgate", "doctor", "--config", s.path)
	testkit.Fails(t, err)
	testkit.Contains(t, fmt.Sprint(out, err), "ok    geo: ", "FAIL  geo: no geo database has", "origin-asn.mmdb")
}

func TestNetworksAreNamedByTheirOwner(t *testing.T) {
	t.Parallel()
	option := geoOption(t)
	s := start(t, config{options: option, site: "botgate_dashboard /botgate {\nopen\n}\n@cloud botgate hosting\nrespond @cloud cloud\nrespond ok"})
	testkit.Equal(t, "the matcher", s.get(person.from("192.0.2.200"), "/").body+s.get(atHome, "/").body, "cloudok")
	testkit.Contains(t, s.get(person, "/botgate").body, "192.0.2.0/24 (AS14061 Cloud &lt;b&gt;, us)")

	log := testkit.Write(t, t.TempDir(), "access.log", `192.0.2.200 - - [01/Dec/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "`+browserAgent+"\"\n")
	testkit.Contains(t, botgate(t, "audit", "--offline", "--geo", strings.TrimPrefix(option, "geo "), log), "AS14061 Cloud <b>, us")
}

func TestBrakeOnAddressesAndNetworks(t *testing.T) {
	t.Parallel()
	s := start(t, config{options: geoOption(t)})
	botgate(t, "brake", "192.0.2.77/24", "2001:DB8::1", "asn:64500", "--for", "1h", "--config", s.path)
	s.restart(os.Interrupt)
	for c, want := range map[client]int{
		person.from("192.0.2.200"): 503, person.from("2001:db8::1"): 503, atHome: 503, googlebot: 200, inCloud: 200,
	} {
		s.expect(c, "/", want)
	}
	botgate(t, "brake", "--lift", "asn:AS64500", "192.0.2.0/24", "2001:db8::1", "--config", s.path)
	s.expect(person.from("192.0.2.200"), "/", 200)
	_, err := caddy(t, "", "botgate", "brake", "192.0.2.300", "--for", "1h", "--config", s.path)
	testkit.Fails(t, err, "not an address or a prefix")
}

func TestBadNetworkOptionsNameTheirLine(t *testing.T) {
	t.Parallel()
	for c, want := range map[config]string{
		{rules: "deny asn:14061"}:                    "geo https://",
		{options: "geo /no/such.mmdb"}:               "no such file",
		{options: "geo http://geo.example/a.mmdb"}:   "plain HTTP",
		{options: "network office /no/such.txt"}:     "no such file",
		{options: "network office 192.0.2.0/33"}:     "not an address or a prefix",
		{options: "network 10.0.0.0/8 192.0.2.0/24"}: "cannot name a network",
	} {
		_, err := caddy(t, "", "validate", "--config", caddyfile(t, c))
		testkit.Fails(t, err, "Caddyfile:", want)
	}
}

func TestFail2banRecipe(t *testing.T) {
	t.Parallel()
	program, err := exec.LookPath("fail2ban-regex")
	if err != nil {
		t.Skip("fail2ban-regex is not installed")
	}
	_, site, _ := strings.Cut(documented(t, "docs/networks.md", "caddyfile", "@probe"), "example.com {")
	site = strings.NewReplacer("reverse_proxy app:3000", "respond ok", "botgate {", "botgate {\ndeny /other anonymous\nchallenge /costly any").Replace(site)
	s := startChallenging(t, config{
		options: geoOption(t), blocks: ":PORT {" + site,
		global: "log decisions {\ninclude botgate.decisions\noutput file HOME/decisions.log\n}",
	})
	const forged = `","client_ip":"198.18.6.6","verdict":"none","action":"deny","rule":"deny @probe anonymous","status":403,"enforced":true}`
	s.expect(inCloud, "/.env", 403)
	s.expect(googlebot.from("2001:db8:f::1"), "/app/.git/config", 403)
	s.expect(client{`x` + forged + `\`, "198.18.0.1"}, "/.env", 403)
	for _, agent := range []string{"curl/8.5.0", "zgrab/0.x", "EvilBot/1.0"} {
		s.expect(client{agent, "198.18.0.2"}, "/.env", 403)
	}
	s.expect(client{"verified", "198.18.0.3"}, "/.env", 403)

	testkit.Equal(t, "an image on another site", s.get(atHome, "/.env", "Sec-Fetch-Site: cross-site").status, 200)
	testkit.Equal(t, "through an unknown hop", s.get(impostor, "/.env", "X-Real-Ip: 192.0.2.1").status, http.StatusTooManyRequests)
	testkit.Equal(t, "a challenge", s.navigate(atHome, "/costly").status, http.StatusTooManyRequests)
	s.expect(googlebot, "/.env", 200)
	s.expect(googlebot.from("10.0.0.1"), "/.env", 200)
	s.expect(client{"Slackbot-LinkExpanding 1.0", "198.18.0.4"}, "/.env", 200)
	s.expect(client{forged, "198.18.0.5"}, "/other", 403)

	log := filepath.Join(s.home, "decisions.log")
	testkit.Eventually(t, "the last line is written", func() bool { return strings.Contains(string(testkit.Read(t, log)), "198.18.0.5") })
	out, err := exec.CommandContext(t.Context(), program, "--usedns=no", "-o", "ip", log, filepath.Join(testkit.Root(), "docs/fail2ban.conf")).Output()
	testkit.Must(t, err)
	banned := slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
	testkit.Equal(t, "banned", strings.Join(banned, " "), "198.18.0.1 198.18.0.2 198.18.0.3 2001:db8:f::1 203.0.113.200")
}
