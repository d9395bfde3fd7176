package e2e

// These are faults that people have reported against other bot gates.

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func TestInspectionToolIsVerifiedAndReadsGooglebotsGroup(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: withRobots("User-agent: *\nDisallow: /\n\nUser-agent: Googlebot\nAllow: /open")})
	r := s.expectDecision(client{"Mozilla/5.0 (compatible; Google-InspectionTool/1.0)", googlebot.ip}, "/open", "200 google-inspectiontool verified range")
	testkit.Equal(t, "robots", r.Robots+" by "+r.RobotsRule, "allowed by Allow: /open")
}

func TestReverseDNS(t *testing.T) {
	t.Parallel()
	dns := testkit.NewDNS(t)
	dns.Host("203.0.113.2", "crawl-203-0-113-2.googlebot.com")
	dns.Host("203.0.113.6", "host.example")
	dns.Host("203.0.113.6", "msnbot-203-0-113-6.search.msn.com")
	dns.PTR("203.0.113.8", "crawl-203-0-113-8.googlebot.com")
	dns.Host("203.0.113.26", "26.113.0.203.bc.googleusercontent.com")
	s := start(t, config{options: "dns_timeout 10s\nresolvers " + dns.Addr})
	for behaviour, c := range map[string]struct {
		client
		want string
	}{
		"an address missing from the list is confirmed": {googlebot.from("203.0.113.2"), "200 googlebot verified dns"},
		"a second PTR name verifies":                    {client{"bingbot/2.0", "203.0.113.6"}, "200 bingbot verified dns"},
		"a name without a forward record is no proof":   {googlebot.from("203.0.113.8"), "403 googlebot spoofed"},
		"a Google Cloud machine is not Googlebot":       {googlebot.from("203.0.113.26"), "403 googlebot spoofed"},
	} {
		got, _ := s.decide(s.request(c.client, "/"))
		testkit.Equal(t, behaviour, got, c.want)
	}
	testkit.Equal(t, "look-ups that found nothing", s.metric(`botgate_dns_lookups_total{result="none"}`), 1)
}

func TestSilentResolverCostsOneLookupAndRefusesNobody(t *testing.T) {
	t.Parallel()
	dns := testkit.NewDNS(t)
	dns.Fail(testkit.Silent)
	s := start(t, config{options: "dns_timeout 200ms\nresolvers " + dns.Addr})
	var requests sync.WaitGroup
	for range 100 {
		requests.Go(func() { s.expect(impostor, "/", 200) })
	}
	requests.Wait()
	for _, r := range s.decisions(100) {
		testkit.Equal(t, "verdict", r.Verdict+" "+r.Reason, "unverified dns_error")
	}
	testkit.Equal(t, "look-ups", s.awaitFailedLookUps(), 1)
	testkit.Equal(t, "queries", dns.Queries(), sentPerLookUp)
}

func TestRobotsTxtPassesForASpentAndDeniedBot(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "deny /r* gptbot\nthrottle gptbot 1/h"})
	s.expect(gptbot, "/", 200, 429)
	s.expect(gptbot, "/recipes", 403)
	s.expect(gptbot, "/robots.txt", 200, 200)
}

func TestDenyingAllBotsFailsToLoad(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.write(config{rules: "deny bots"})
	_, err := caddy(t, "", "validate", "--config", s.path)
	testkit.Fails(t, err, "Caddyfile:", "deny bots", "googlebot", "bingbot", "!search")
}

func TestOwnersSearchCrawlerIsSparedToo(t *testing.T) {
	t.Parallel()
	s := start(t, config{options: "bot ours {\noperator us\npurpose search\nranges 192.0.2.200\n}", rules: "deny operator:us"})
	s.awaitLog("spared once verified: ours")
	s.expect(client{"Ours/1", "192.0.2.200"}, "/", 200)
}

const disallowAll = "User-agent: *\nDisallow: /"

func TestAdsBotIgnoresTheWildcardUnlessARuleNamesIt(t *testing.T) {
	t.Parallel()
	adsbot := client{"AdsBot-Google (+http://www.google.com/adsbot.html)", "192.0.2.33"}
	start(t, config{site: withRobots(disallowAll)}).expectDecision(adsbot, "/", "200 adsbot-google verified range")
	start(t, config{site: withRobots(disallowAll), rules: "enforce_robots adsbot-google"}).expect(adsbot, "/", 403)
}

func TestMappedAddressIsItsIPv4Address(t *testing.T) {
	t.Parallel()
	r := start(t, config{}).expectDecision(googlebot.from("::ffff:"+googlebot.ip), "/", "200 googlebot verified range")
	testkit.Equal(t, "client_ip", r.ClientIP.String(), googlebot.ip)
}

func TestOneIPv6NetworkHasOneBudget(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "throttle any 10/m"})
	statuses := map[int]int{}
	for i := range 100 {
		statuses[s.get(person.from(fmt.Sprintf("2001:db8:1:2::%x", i+1)), "/").status]++
	}
	testkit.Equal(t, "statuses", fmt.Sprint(statuses), "map[200:10 429:90]")
	s.expect(person.from("2001:db8:1:3::1"), "/", 200)
}

func TestCDNEdgeHidesTheClientAndWarnsOnce(t *testing.T) {
	t.Parallel()
	s := start(t, config{})
	for range 3 {
		s.expectDecision(googlebot.from("198.51.100.241"), "/", "200 googlebot unverified proxy_address")
	}
	testkit.Equal(t, "warnings", s.Log.Count("trusted_proxies static"), 1)
}

func TestLooseProxyTrustWarnsAtStart(t *testing.T) {
	t.Parallel()
	const loose = "trusted_proxies static 127.0.0.1/32"
	for c, want := range map[config]int{
		{proxies: loose}: 1,
		{proxies: loose, blocks: ":PORT {\n@b botgate search\nrespond @b hello\n}"}: 1,
		{proxies: loose + "\nclient_ip_headers CF-Connecting-IP"}:                   0,
		{proxies: "protocols h1"}: 0,
	} {
		testkit.Equal(t, fmt.Sprint("warnings for ", c), start(t, c).Log.Count("without trusted_proxies_strict"), want)
	}
}

func TestRefusalSurvivesHeaderAndHandleErrors(t *testing.T) {
	t.Parallel()
	s := start(t, config{
		rules: "throttle gptbot 1/h {\nstatus 503\n}",
		site:  "header >Cache-Control max-age=3600\nhandle_errors {\nredir * /sorry\n}\nrespond ok",
	})
	s.expect(gptbot, "/", 200)
	for c, want := range map[client]string{impostor: "403 no-store ", gptbot: "503 no-store 3", person: "200 max-age=3600 "} {
		r := s.get(c, "/")
		testkit.Equal(t, c.agent, fmt.Sprintf("%d %s %.1s%s", r.status, r.header.Get("Cache-Control"), r.header.Get("Retry-After"), r.header.Get("X-Robots-Tag")), want)
	}
}

func TestIMessageIsNoImpostor(t *testing.T) {
	t.Parallel()
	imessage := client{"Mozilla/5.0 (Macintosh) Safari/601.2.4 facebookexternalhit/1.1 Facebot Twitterbot/1.0", person.ip}
	start(t, config{}).expectDecision(imessage, "/", "200 imessage unverified no_method")
}

func TestRobotsNamesMatchWholeTokens(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: withRobots("User-agent: Code\nUser-agent: MJ12bot\nUser-agent: Acme\nDisallow: /")})
	s.expect(client{"tool/1 (+https://codeberg.org/x)", person.ip}, "/", 200)
	s.expect(client{"Acme/1 (+https://codeberg.org/x)", person.ip}, "/", 403)
	s.expect(client{"Mozilla/5.0 (compatible; MJ12bot/v1.4.8; http://mj12bot.com/)", person.ip}, "/", 403)
}

func TestWildcardStopsAIFetchersButNotReadersToolsOrPeople(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: withRobots(disallowAll)})
	for _, c := range []client{
		{"Mozilla/5.0 (compatible; Miniflux/2.2; +https://miniflux.app)", person.ip}, {"FeedFetcher-Google", "192.0.2.49"},
		{"Google-Site-Verification/1.0", "192.0.2.49"}, {"git/2.47.0", person.ip}, {"curl/8.9.1", person.ip}, person, googlebot,
	} {
		s.expect(c, "/page", 200)
	}
	s.expect(client{"Google-Agent", "192.0.2.57"}, "/page", 403)
	s.expect(chatgptUser, "/page", 403)
}

func TestACMEChallengePassesWhenEveryoneIsDenied(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "deny any search"})
	s.expect(person, "/.well-known/acme-challenge/x", 200)
	s.expect(person, "/.well-known/acme-challenge/../../x", 403)
	post := s.request(person, "/robots.txt")
	post.Method = http.MethodPost
	testkit.Equal(t, "POST /robots.txt", s.send(post).status, 403)
}

func TestBudgetsAndCountersSurviveAReload(t *testing.T) {
	t.Parallel()
	const throttled = `botgate_decisions_total{action="throttle",bot="gptbot",enforced="true",verdict="verified"}`
	const rule, matcher = "throttle @ai ai 1/h", "@ai botgate ai\nrespond ok"
	s := start(t, config{rules: rule, site: matcher})
	s.expect(gptbot, "/", 200, 429)
	s.write(config{rules: "deny seo\nthrottle seo 1/h\n" + rule, site: matcher})
	s.reload()
	s.expect(gptbot, "/", 429)
	testkit.Equal(t, "throttled", s.metric(throttled), 2)

	s.write(config{rules: rule + "\nrobots_file missing.txt", site: matcher})
	testkit.Contains(t, s.tryReload().body, "missing.txt")
	s.write(config{rules: rule, site: matcher})
	s.reload()
	s.expect(gptbot, "/", 429)

	s.write(config{rules: "throttle ai 2/h"})
	s.reload()
	s.expect(gptbot, "/", 200, 200, 429)
}

func TestListServerThatHangsThenSendsRubbish(t *testing.T) {
	t.Parallel()
	var body atomic.Value
	body.Store(googlebot.ip)
	release := make(chan struct{})
	lists := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
			fmt.Fprint(w, body.Load())
		case <-r.Context().Done():
		}
	})
	s := start(t, config{options: "refresh 1s\nranges google-common-crawlers http://" + lists})
	s.expectDecision(googlebot, "/", "200 googlebot unverified list_unavailable")
	s.reload() // must not wait for the download either
	close(release)
	s.awaitList("google-common-crawlers")
	for rubbish, cause := range map[string]string{"<html>502</html>": "HTML page", `{"prefixes": []}`: "the list is empty"} {
		body.Store(rubbish)
		s.awaitLog(cause)
		s.expectDecision(googlebot, "/", "200 googlebot verified range")
	}
	testkit.AtLeast(t, "failures are counted", s.metric(`botgate_list_failures_total{list="google-common-crawlers"}`), 2)

	s.restart(os.Kill)
	testkit.Eventually(t, "the stored list loads", func() bool { return s.metric(`botgate_list_prefixes{list="google-common-crawlers"}`) == 1 })
	s.expectDecision(googlebot, "/", "200 googlebot verified range")
}

func TestOtherSpellingsOfADisallowedPathAreRefused(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: "root testdata/site\nfile_server"})
	for _, target := range []string{"/private/", "//private/", "/%70rivate/", "/robots.txt/../private/", "/private%2F"} {
		s.expect(chatgptUser, target, 403)
		testkit.Below(t, "Caddy serves "+target+" to a person", s.get(person, target).status, 400)
	}
}

func TestUnverifiableSearchNameEarnsNoException(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "throttle any !search 10/m"})
	s.expect(client{"YisouSpider", person.ip}, "/", append(slices.Repeat([]int{200}, 10), 429)...)
	s.expect(googlebot, "/", slices.Repeat([]int{200}, 12)...)
}

func TestCrawlDelayThatJoinsTwoGroupsIsPointedOut(t *testing.T) {
	t.Parallel()
	path := testkit.Write(t, t.TempDir(), "robots.txt", "User-agent: bingbot\nCrawl-delay: 30\nUser-agent: AhrefsBot\nDisallow: /\n")
	out := botgate(t, "robots", path)
	testkit.Contains(t, out, "bingbot (line 1): the home page is disallowed", "line 3: the Crawl-delay on line 2 does not end its group")
	testkit.Equal(t, "AhrefsBot's group is listed", strings.Contains(out, "AhrefsBot (line 3)"), true)
}
