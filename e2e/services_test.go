package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/testkit/chromium"
)

// These are about outside services that do not behave as one would assume.

func TestCloudflaresPseudoIPv4MakesNoImpostor(t *testing.T) {
	t.Parallel()
	s := start(t, config{})
	s.expectDecision(googlebot.from("245.12.34.56"), "/", "200 googlebot unverified proxy_address")
	s.awaitLog("Pseudo IPv4")

	log := testkit.Write(t, t.TempDir(), "log", logLine(0, googlebot.from("245.12.34.56"), "/"))
	r := auditSample(t, log)
	testkit.Equal(t, "impostors in the audit", len(r.Impostors), 0)
	testkit.Contains(t, fmt.Sprint(r.Warnings), "Pseudo IPv4")
}

func TestEachCDNsOwnHeaderShowsAHop(t *testing.T) {
	t.Parallel()
	s := start(t, config{})
	for _, header := range []string{"Fly-Client-Ip: 192.0.2.1", "Cloudfront-Viewer-Address: 192.0.2.1:4711", "Do-Connecting-Ip: 192.0.2.1"} {
		testkit.Equal(t, header, s.get(googlebot.from("203.0.113.7"), "/", header).status, 429)
	}
}

func TestADNSReplyThatIsCutShortMakesNoImpostor(t *testing.T) {
	t.Parallel()
	resolver := testkit.NewDNS(t)
	resolver.Fail(testkit.CutShort)
	s := start(t, config{options: "resolvers " + resolver.Addr})
	s.expectDecision(client{agent: "Mozilla/5.0 (compatible; YandexBot/3.0)", ip: "203.0.113.51"}, "/", "200 yandexbot unverified dns_error")
}

func TestAListThatNestsWithoutEndLeavesTheServerServing(t *testing.T) {
	t.Parallel()
	var list atomic.Value
	list.Store("192.0.2.1")
	source := upstream(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, list.Load()) })
	s := start(t, config{options: "refresh 1s\nranges google-common-crawlers http://" + source})
	s.awaitList("google-common-crawlers")
	s.expectDecision(googlebot, "/", "200 googlebot verified range")
	list.Store("[[prefix_sets]]\na = " + strings.Repeat("[", 3_000_000))
	s.awaitLog("32 levels deep")
	s.expectDecision(googlebot, "/", "200 googlebot verified range")
}

func behindCloudFront(t *testing.T, rules string) config {
	return config{
		options: "ranges cloudfront " + testkit.Write(t, t.TempDir(), "edges", "203.0.113.200"),
		proxies: "trusted_proxies botgate cloudfront 127.0.0.1/32\ntrusted_proxies_strict",
		rules:   rules,
	}
}

func TestBehindCloudFrontNoRefusalIsOneThatItWouldCache(t *testing.T) {
	t.Parallel()
	s := start(t, behindCloudFront(t, "shed gptbot {\nlatency 1ns\n}\nshed chatgpt-user {\nlatency 1ns\nstatus 503\n}"))
	s.awaitLog("status 503: CloudFront keeps that answer")
	s.mustBrake("googlebot", "--for", "1m")
	s.expect(person, "/", 200)
	s.expect(googlebot, "/", 429)
	s.expect(gptbot, "/", 429)
	s.expect(chatgptUser, "/", 503)

	unnamed := start(t, config{}) // its edges may be trusted by their addresses
	unnamed.mustBrake("googlebot", "--for", "1m")
	unnamed.expect(googlebot, "/", 503)
	testkit.Equal(t, "with CloudFront's header", unnamed.get(googlebot, "/", "X-Amz-Cf-Id: a").status, 429)
}

func TestCloudFrontsUserAgentIsReportedWithThePolicyToUse(t *testing.T) {
	t.Parallel()
	s := start(t, behindCloudFront(t, ""))
	s.expect(client{agent: "Amazon CloudFront", ip: person.ip}, "/", 200, 200)
	s.settle()
	testkit.Equal(t, "warnings", s.Log.Count("origin request policy AllViewer"), 1)
	findings, err := caddy(t, "", "botgate", "doctor", "--config", s.path)
	testkit.Fails(t, err, "checks failed")
	testkit.Contains(t, findings, "FAIL  User-Agent", "AllViewer")
}

func TestChromiumsOwnReportsRaiseNoSignal(t *testing.T) {
	t.Parallel()
	var reports atomic.Int64
	app := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			reports.Add(1)
			return
		}
		w.Header().Set("Content-Security-Policy", "img-src 'none'; report-uri /report")
		fmt.Fprint(w, "<!doctype html><img src=/a>the page")
	})
	s := startTLS(t, "botgate {\ndeny fake_browser\n}\nreverse_proxy "+app)
	tab := chromium.Start(t, chromium.Options{OrdinaryName: true})
	tab.Open("https://localhost:" + s.port())
	testkit.Eventually(t, "the report arrives", func() bool { return reports.Load() > 0 })

	// Chromium sends the Reporting API's reports only under a valid certificate, so this one is made here.
	proxied := start(t, config{rules: "deny fake_browser", site: "respond {botgate.signals}"})
	proxied.get(person, "/", append(chromeHeaders, "X-Forwarded-Proto: https")...)
	for contentType, want := range map[string]string{"application/reports+json": "200 ", "application/json": "403 This"} {
		report := proxied.request(person, "/report", "X-Forwarded-Proto: https", "Content-Type: "+contentType)
		report.Method = http.MethodPost
		r := proxied.send(report)
		testkit.Equal(t, contentType, fmt.Sprintf("%d %.4s", r.status, r.body), want)
	}
}

func TestAServerThatPrefersHTTP1BlamesNoBrowserForIt(t *testing.T) {
	t.Parallel()
	s := startTLS(t, "tls internal {\nalpn http/1.1 h2\n}\nbotgate\nrespond `{http.request.proto} [{botgate.signals}]`")
	tab := chromium.Start(t, chromium.Options{OrdinaryName: true})
	tab.Open("https://localhost:" + s.port())
	tab.WaitFor("HTTP/1.1 []")
}

func TestNodesThatShareAStorageEachKeepTheirOwnBrake(t *testing.T) {
	t.Parallel()
	shared := config{global: "storage file_system " + t.TempDir()}
	a, b := start(t, shared), start(t, shared)
	a.mustBrake("gptbot", "--for", "1h")
	b.mustBrake("googlebot", "--for", "1h")
	b.restart(os.Interrupt)
	a.restart(os.Kill)
	a.expect(gptbot, "/", 503)
	a.expect(googlebot, "/", 200)
	b.expect(gptbot, "/", 200)
	b.expect(googlebot, "/", 503)
}

func TestThePublishedFileNamesThePublicHost(t *testing.T) {
	t.Parallel()
	app := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "Sitemap: https://%s/sitemap.xml\n", r.Header.Get("X-Forwarded-Host"))
	})
	s := start(t, config{rules: "deny ai_training\npublish_robots", site: "reverse_proxy " + app})
	for _, public := range []string{"other.example", "www.example"} {
		r := s.get(googlebot, "/robots.txt", "Host: internal", "X-Forwarded-Host: "+public)
		testkit.Contains(t, r.body, "User-agent: GPTBot", "https://"+public+"/sitemap.xml")
	}
	testkit.Contains(t, s.get(googlebot, "/robots.txt", "Host: www.example:8443").body, "https://www.example:8443/sitemap.xml")
}
