package e2e

// These are set-ups in which a real crawler could be wronged.

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

// edge is on the sample list of Cloudflare's addresses, and unknownCDN on no list.
const edge, unknownCDN = "198.51.100.241", "203.0.113.77"

func (c client) through(hops ...string) client {
	return c.from(strings.Join(append([]string{c.ip}, hops...), ", "))
}

// awaitServed asks until the page is served.
func (s *server) awaitServed(c client, target string, before func(), headers ...string) {
	s.t.Helper()
	testkit.Eventually(s.t, target+" is served", func() bool {
		before()
		return s.get(c, target, headers...).status == http.StatusOK
	})
}

func TestCrawlerBehindAnUntrustedHopGets429AndTheOwnerIsTold(t *testing.T) {
	t.Parallel()
	s := start(t, config{})
	s.expect(googlebot.through(unknownCDN), "/", 429)
	s.expect(client{"AdsBot-Google", "192.0.2.33"}.through(unknownCDN), "/", 429)
	s.expect(client{"Google-InspectionTool/1.0", "192.0.2.2"}.through(unknownCDN), "/", 429)
	for _, header := range []string{"X-Real-IP: ", "CF-Connecting-IP: ", "Forwarded: for="} {
		testkit.Equal(t, "a balancer that replaces the chain, and "+header, s.get(googlebot.from(unknownCDN), "/", header+googlebot.ip).status, 429)
		testkit.Equal(t, "an impostor whose own address is in "+header, s.get(impostor, "/", header+impostor.ip).status, 403)
	}
	s.expect(impostor.through("127.0.0.1"), "/", 403)
	s.expect(gptbot.through(unknownCDN), "/", 403)

	testkit.Equal(t, "metric, from the third client on", s.metric(`botgate_search_doubt_total{cause="untrusted_forwarder"}`), 4)
	s.awaitLog(`"hop":"` + unknownCDN)
	testkit.Contains(t, botgate(t, "status", "--config", s.path), unknownCDN)
	testkit.Contains(t, botgate(t, "doctor", "--config", s.path), unknownCDN+", which is not trusted")
}

func TestOneClientsWordOfAHopRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	s := start(t, withDashboard("", "respond ok"))
	alarms := func() string {
		page := s.get(person, "/", "Host: admin.example").body
		s.settle()
		return page + s.Log.String() + botgate(t, "status", "--config", s.path) + botgate(t, "doctor", "--config", s.path)
	}
	for _, header := range []string{"X-Real-IP: ", "X-Real-IP: ", "CF-Connecting-IP: ", "X-Real-IP: "} {
		testkit.Equal(t, "the answer", s.get(impostor, "/", header+googlebot.ip).status, 429)
	}
	s.dashboard("", 4)
	testkit.Lacks(t, alarms(), "Yes:", "Being slowed", "add it to trusted_proxies")
	testkit.Equal(t, "metrics", s.metric("botgate_search_"), 0)

	const proxy = "198.18.0.1"
	s.get(person.through(proxy), "/")
	s.get(person.from("203.0.113.2").through(proxy), "/")
	s.expect(googlebot.through(proxy), "/", 429)
	s.dashboard("", 7)
	testkit.Contains(t, alarms(), "Yes: 1 request slowed", "Being slowed", proxy+" forwarded", proxy+", which is not trusted")
	testkit.Equal(t, "the metric of doubt", s.metric("botgate_search_doubt_total"), 1)
}

func TestDoubtIsLiftedOnlyWhereAClientWithNoNameIsServed(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "max_refusal 1ms\ndeny /closed any !search"})
	hidden := googlebot.through(unknownCDN)
	s.expect(hidden, "/closed", 429)
	s.expect(hidden, "/open", 429)
	s.awaitServed(hidden, "/open", func() {})
	s.expect(hidden, "/closed", 429)
}

func TestOnlyServingThePageEndsItsRefusal(t *testing.T) {
	t.Parallel()
	const rules = "botgate {\nthrottle search 1/d\nmax_refusal 100ms\n}\n"
	const redirects = "@http header X-Forwarded-Proto http\nredir @http https://{host}{uri}\n"
	head := func(s *server) {
		r := s.request(googlebot, "/page")
		r.Method = http.MethodHead
		s.send(r)
	}
	viaHTTP := func(s *server) { s.get(googlebot, "/page", "X-Forwarded-Proto: http") }
	for name, c := range map[string]struct {
		site   string
		before func(*server)
	}{
		"a HEAD":                       {rules + "respond ok", head},
		"a redirect":                   {rules + redirects + "respond ok", viaHTTP},
		"a redirect with no pace rule": {"botgate\n" + redirects + "handle {\n" + rules + "respond ok\n}", viaHTTP},
		"an outer directive":           {"botgate\nerror 404\nhandle_errors {\n" + rules + "respond ok 200\n}", func(*server) {}},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, config{blocks: ":PORT {\n" + c.site + "\n}"})
			s.expect(googlebot, "/first", 200)
			s.expect(googlebot, "/page", 429)
			s.awaitServed(googlebot, "/page", func() { c.before(s) })
			s.expect(googlebot, "/page", 429) // a new refusal has begun
		})
	}
}

func TestCrawlerInDoubtIsServedAfterMaxRefusalAndCounted(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "throttle search 1/d\nmax_refusal 50ms"})
	s.expect(googlebot.from(edge), "/first", 200)
	s.expect(googlebot.from(edge), "/page", 429)
	testkit.Equal(t, "refusals", s.metric(`botgate_search_refusals_total{action="throttle"}`), 1)
	testkit.Contains(t, s.askAdmin("/metrics"), `botgate_search_slowed_seconds{bot="googlebot"`)
	s.awaitServed(googlebot.from(edge), "/page", func() {})
}

func TestRetryAfterNeverPointsPastMaxRefusal(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "crawl_delay search\nmax_refusal 1h", site: withRobots("User-agent: *\nCrawl-delay: 86400")})
	s.expect(googlebot, "/", 200)
	testkit.Equal(t, "Retry-After", s.get(googlebot, "/").header.Get("Retry-After"), "3600")
}

func TestTypedNameCannotUseUpACrawlersShareOfASitesBudget(t *testing.T) {
	t.Parallel()
	const rule = "throttle search 30/h {\nper site\n}"
	s := start(t, config{rules: rule})
	typed := client{"msnbot/2.0", person.ip}
	for range 40 {
		s.get(typed, "/")
	}
	s.expect(typed, "/", 429)
	s.expect(googlebot, "/", 200)

	s = start(t, config{rules: rule})
	for range 30 {
		s.expect(googlebot, "/", 200)
	}
	s.expect(googlebot, "/", 429)
	s.expect(typed, "/", 429)
}

func TestTargetOfARobotsTxtRedirectPassesWithAnyQueryAndWhileItIsSlow(t *testing.T) {
	t.Parallel()
	var tokens atomic.Int64
	backend := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/robots.txt":
			http.Redirect(w, r, fmt.Sprint("/files/robots.txt?token=", tokens.Add(1)), http.StatusFound)
		case r.Host == "slow.example" && r.UserAgent() == "botgate":
			<-r.Context().Done()
		default:
			fmt.Fprint(w, disallowPrivate)
		}
	})
	s := start(t, config{rules: "deny ai", site: "reverse_proxy " + backend})
	for _, host := range []string{"Host: quick.example", "Host: slow.example"} {
		target := s.get(gptbot, "/robots.txt", host).header.Get("Location")
		testkit.Equal(t, host+" "+target, s.get(gptbot, target, host).status, 200)
		testkit.Equal(t, host+" another file", s.get(gptbot, "/files/other.txt", host).status, 403)
	}
}

func TestSignatureVerifiesBehindAProxyThatMovesHost(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	const gated = " {\nbotgate\nrespond {botgate.verdict}\n}\n"
	s := start(t, config{options: a.asBot(), blocks: ":PORT" + gated + "http://shop.example:PORT" + gated})
	send := func(signedFor, host string) reply {
		r := sign(t, a.Signer, s.request(person, "/", "Host: "+signedFor, "X-Forwarded-Host: "+signedFor))
		r.Host = host
		return s.send(r)
	}
	testkit.Equal(t, "a moved Host", send("site.example", "backend:8080").body, "verified")
	testkit.Equal(t, "a signature made for another site", send("other.example", "shop.example").status, 403)
}

func TestThrottleThatStarvesSearchCrawlersWarnsOnceForAllSites(t *testing.T) {
	t.Parallel()
	blocks := "(gate) {\nbotgate {\nthrottle bots 1/d\n}\n}\n"
	for i := range 500 {
		blocks += fmt.Sprintf("http://site%d.example:PORT {\nimport gate\n}\n", i)
	}
	testkit.Equal(t, "warnings", start(t, config{blocks: blocks}).Log.Count("all but stops search crawlers"), 1)
}

func TestRedirectOfRobotsTxtThatHasJustBegunIsFollowed(t *testing.T) {
	t.Parallel()
	var moved atomic.Bool
	s := start(t, config{rules: "deny ai", site: "reverse_proxy " + upstream(t, func(w http.ResponseWriter, r *http.Request) {
		if moved.Load() && r.URL.Path == "/robots.txt" {
			http.Redirect(w, r, "/static/robots.txt", http.StatusFound)
		}
	})})
	s.expect(gptbot, "/static/robots.txt", 403)
	moved.Store(true)
	testkit.Eventually(t, "the redirect's target is exempt", func() bool { return s.get(gptbot, "/static/robots.txt").status == 200 })
}
