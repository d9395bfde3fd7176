package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

var fakeYandex = client{"Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)", "203.0.113.9"}

func TestGoogleBotsMayStrayBetweenPoolsButGooglebotMayNot(t *testing.T) {
	t.Parallel()
	const common, special, fetcher, outside = "192.0.2.1", "192.0.2.33", "192.0.2.49", "203.0.113.9"
	s := start(t, config{})
	for c, want := range map[client]string{
		{"FeedFetcher-Google", special}:       "200 feedfetcher-google verified range",
		{"Mediapartners-Google", common}:      "200 mediapartners-google verified range",
		{"APIs-Google", fetcher}:              "200 apis-google unverified no_match",
		{"APIs-Google", outside}:              "200 apis-google unverified no_match",
		{"AdsBot-Google", common}:             "200 adsbot-google unverified no_match",
		{"Storebot-Google", fetcher}:          "200 storebot-google unverified no_match",
		{"Google-Site-Verification", special}: "200 google-site-verification unverified no_match",
		{"Google-Agent", fetcher}:             "200 google-agent unverified no_match",
		{"Gwene/1.0 Googlebot", outside}:      "200 gwene unverified no_method",
		{"AdsBot-Google", outside}:            "403 adsbot-google spoofed",
		{"FeedFetcher-Google", outside}:       "403 feedfetcher-google spoofed",
		googlebot.from(fetcher):               "403 googlebot spoofed",
	} {
		s.expectDecision(c, "/", want)
	}
}

func TestCrawlerThroughNAT64IsJudgedByItsIPv4Address(t *testing.T) {
	t.Parallel()
	s := start(t, config{})
	s.expectDecision(googlebot.from("64:ff9b::192.0.2.1"), "/", "200 googlebot verified range")
	s.expectDecision(googlebot.from("64:ff9b:1::192.0.2.1"), "/", "200 googlebot verified range")
	s.expectDecision(googlebot.from("64:ff9b::203.0.113.9"), "/", "403 googlebot spoofed")
	s.expectDecision(googlebot.from("2001:db8::192.0.2.1"), "/", "403 googlebot spoofed")
}

func TestResolverThatDoesNotRecurseDisprovesNobody(t *testing.T) {
	t.Parallel()
	dns := testkit.NewDNS(t)
	dns.Fail(testkit.NotRecursive)
	s := start(t, config{options: "resolvers " + dns.Addr})
	s.expectDecision(fakeYandex, "/", "200 yandexbot unverified dns_error")
}

func TestSlowResolversStillCatchAnImpostor(t *testing.T) {
	t.Parallel()
	first, second := testkit.NewDNS(t), testkit.NewDNS(t)
	first.Delay(600 * time.Millisecond)
	second.Delay(600 * time.Millisecond)
	s := start(t, config{options: "resolvers " + first.Addr + " " + second.Addr})
	testkit.Eventually(t, "the impostor is refused", func() bool { return s.get(fakeYandex, "/").status == http.StatusForbidden })
}

func TestLostDNSPacketIsSentAgain(t *testing.T) {
	t.Parallel()
	dns := testkit.NewDNS(t)
	dns.Lose(1)
	s := start(t, config{options: "dns_timeout 10s\nresolvers " + dns.Addr})
	s.expectDecision(fakeYandex, "/", "403 yandexbot spoofed")
}

func TestNetworkWithASilentReverseZoneCannotHideOtherImpostors(t *testing.T) {
	t.Parallel()
	dns := testkit.NewDNS(t)
	dns.Silence("ip6.arpa.")
	s := start(t, config{options: "dns_timeout 1m\nresolvers " + dns.Addr})
	var flood sync.WaitGroup
	defer flood.Wait()
	defer s.End(os.Kill) // it ends the requests that still wait
	const requests, share = 300, 128
	for i := range requests {
		flood.Go(func() { s.get(fakeYandex.from(fmt.Sprintf("2001:db8:bad::%x", i+1)), "/") })
	}
	testkit.Eventually(t, "the network has used its share", func() bool {
		return s.metric(`botgate_dns_lookups_total{result="busy"}`) == requests-share
	})
	s.expect(fakeYandex, "/", http.StatusForbidden)
}

func TestListThatWasCutShortDisprovesNobodyAndIsFetchedAfresh(t *testing.T) {
	t.Parallel()
	var lines atomic.Int64
	lines.Store(11)
	list := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("If-None-Match") != "" {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		w.Header().Set("ETag", `"whole"`)
		w.Header().Set("Transfer-Encoding", "identity") // only the closed connection ends the body
		for i := range lines.Load() {
			fmt.Fprintf(w, "2001:db8:d0c::%x\n", i+1)
		}
	})
	duck := client{"DuckDuckBot/1.1", "2001:db8:d0c::c8"}
	source := "ranges duckduckbot http://" + list
	s := start(t, config{options: source})
	testkit.Eventually(t, "the list is stored", func() bool {
		stored, _ := os.ReadDir(s.home + "/caddy/botgate/lists")
		return len(stored) > 0 && strings.HasSuffix(stored[0].Name(), ".json")
	})
	s.expectDecision(duck, "/", "200 duckduckbot unverified list_unavailable")

	lines.Store(200)
	s.write(config{options: source + "\nrefresh 1s"})
	s.restart(os.Interrupt)
	testkit.Eventually(t, "an impostor is refused", func() bool {
		s.expect(duck, "/", http.StatusOK)
		return s.get(duck.from(impostor.ip), "/").status == http.StatusForbidden
	})
	s.expectDecision(duck, "/", "200 duckduckbot verified range")
}

func TestIncompleteListDoesNotDisproveWhileDNSIsOff(t *testing.T) {
	t.Parallel()
	list := testkit.Write(t, t.TempDir(), "applebot.txt", "198.51.100.64/28")
	apple := client{"Applebot/0.1", impostor.ip}
	s := start(t, config{options: "ranges applebot " + list})
	s.expectDecision(apple, "/", "200 applebot unverified no_match")
	s.expectDecision(client{"bingbot/2.0", impostor.ip}, "/", "403 bingbot spoofed")

	s.write(config{options: "ranges applebot " + list + "\nresolvers " + testkit.NewDNS(t).Addr})
	s.reload()
	s.expectDecision(apple, "/", "403 applebot spoofed")
}

func TestKnownSignerWhoseDirectoryFailsIsLogged(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	a.body.Store("")
	s := start(t, config{options: a.asBot()})
	got, _ := s.decide(sign(t, a.Signer, s.request(person, "/")))
	testkit.Equal(t, "decision", got, "200 unlisted unverified key_unavailable unverified")
	s.awaitLog("its signatures cannot be verified")
}
