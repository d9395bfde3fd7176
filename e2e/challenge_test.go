package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/gate/challenge/challengetest"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/testkit/chromium"
)

// chromeHeaders are all that Chrome sends with a navigation over HTTPS, but for its name.
var chromeHeaders = []string{
	"Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
	"Accept-Language: en-US,en;q=0.9",
	`Sec-Ch-Ua: "Chromium";v="140", "Not=A?Brand";v="24"`, "Sec-Ch-Ua-Mobile: ?0", `Sec-Ch-Ua-Platform: "Linux"`,
	"Sec-Fetch-Dest: document", "Sec-Fetch-Mode: navigate", "Sec-Fetch-Site: none", "Sec-Fetch-User: ?1",
	"Upgrade-Insecure-Requests: 1",
}

func (s *server) awaitPassKey() {
	s.t.Helper()
	testkit.Eventually(s.t, "there is a key for passes", func() bool { return !strings.Contains(s.askAdmin("/botgate/status"), "no_pass_key") })
}

func startChallenging(t *testing.T, c config) *server {
	s := start(t, c)
	s.awaitPassKey()
	return s
}

// navigate asks for a page as a browser would.
func (s *server) navigate(c client, target string, headers ...string) reply {
	return s.get(c, target, slices.Concat(chromeHeaders, headers)...)
}

func cookiesOf(r reply) string {
	var pairs []string
	for _, line := range r.header["Set-Cookie"] {
		pair, _, _ := strings.Cut(line, ";")
		pairs = append(pairs, pair)
	}
	return "Cookie: " + strings.Join(pairs, "; ")
}

// earnPass meets the challenge at a path, and returns the Cookie header that holds the pass.
func (s *server) earnPass(c client, path string, headers ...string) string {
	s.t.Helper()
	page := s.navigate(c, path, headers...)
	testkit.Equal(s.t, "status of the challenge", page.status, 429)
	answer := s.navigate(c, path+challengetest.Solve(s.t, page.body), append(headers, cookiesOf(page))...)
	testkit.Equal(s.t, "answer to the ticket", fmt.Sprint(answer.status, " ", answer.header.Get("Location")), "303 ."+path[strings.LastIndex(path, "/"):])
	return cookiesOf(answer)
}

// startTLS serves a site block on localhost, over HTTPS, with no proxy in front.
func startTLS(t *testing.T, site string) *server {
	s := startChallenging(t, config{proxies: "protocols h1 h2", blocks: "localhost:PORT {\n" + site + "\n}"})
	s.overTLS(true)(gptbot, "/robots.txt")
	return s
}

func TestChromiumIsNeverSuspectAndLibrariesWithItsHeadersAre(t *testing.T) {
	t.Parallel()
	const page = `<!doctype html><link rel=stylesheet href=/style><img src=/image><iframe src=/frame></iframe>` +
		`<script>fetch('/data').then(r => document.body.append('fetched ' + r.status))</script>`
	s := startTLS(t, "botgate {\nchallenge suspect\n}\nheader Content-Type text/html\nrespond / `"+page+"`\nrespond {botgate.browser}")
	url := "https://localhost:" + s.port()

	tab := chromium.Start(t, chromium.Options{OrdinaryName: true})
	for range 3 {
		tab.Open(url + "/")
		tab.WaitFor("fetched 200")
		tab.Open(url + "/other")
		tab.WaitFor("plausible")
	}
	testkit.Equal(t, "challenges of Chromium", s.metric("botgate_challenges_total"), 0)

	for _, http2 := range []bool{true, false} {
		transport := &http.Transport{TLSClientConfig: &tls.Config{ServerName: "localhost", InsecureSkipVerify: true}, ForceAttemptHTTP2: http2}
		t.Cleanup(transport.CloseIdleConnections)
		request := s.request(client{agent: browserAgent}, "/", append(chromeHeaders, "Host: localhost")...)
		request.URL.Scheme = "https"
		library := *s
		library.http = &http.Client{Transport: transport}
		testkit.Equal(t, "Go", library.send(request).status, 429)
	}
	record := s.decisions(3)[1] // the first is of the request that waited for TLS
	testkit.Equal(t, "line", fmt.Sprintln(record.Action, record.Rule, record.Browser, record.Signals), "challenge challenge suspect suspect library_hello\n")

	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("curl is not installed")
	}
	args := []string{"-sk", "-o", os.DevNull, "-w", "%{http_code}", "--resolve", "localhost:" + s.port() + ":127.0.0.1", "-A", browserAgent, url}
	for _, header := range chromeHeaders {
		args = append(args, "-H", header)
	}
	out, _ := exec.Command("curl", args...).Output()
	testkit.Equal(t, "curl", string(out), "429")
}

func TestChromiumReachesTheURLThatItAskedFor(t *testing.T) {
	t.Parallel()
	chromium.Start(t, chromium.Options{}) // without Chromium, this skips the counts at the end too
	site := "handle /wiki/* {\nbotgate {\nchallenge any\n}\nreverse_proxy " + echoingApp(t) + "\n}"
	secure, plain := startTLS(t, site), startChallenging(t, config{blocks: ":PORT {\n" + site + "\n}"})
	for name, options := range map[string]chromium.Options{"scripts": {}, "no-scripts": {NoScripts: true}, "no-cookies": {NoCookies: true}} {
		t.Run(name, func(t *testing.T) {
			tab := chromium.Start(t, options)
			for _, origin := range []string{"https://localhost:" + secure.port(), "http://wiki.test:" + plain.port()} {
				tab.SetUserAgent(browserAgent + " " + name) // or it would have the last one's pass, by its address
				const target = "/wiki/Caf%C3%A9?diff=2&old=a+b"
				tab.Open(origin + target + "#History")
				if options.NoScripts {
					tab.WaitFor("Continue")
					tab.Click("#go button")
				}
				tab.WaitFor("app: GET " + target + " ") // so the upstream saw no ticket

				testkit.Equal(t, "the address is as it was", tab.URL(), origin+target+"#History")
			}
		})
	}
	testkit.Equal(t, "passed by work", secure.metric(`botgate_challenges_passed_total{method="work"}`), 2)
	testkit.Equal(t, "passed by the button", secure.metric(`botgate_challenges_passed_total{method="button"}`), 1)
}

func TestChromiumReachesItsURLThroughAProxyThatStripsAPrefix(t *testing.T) {
	t.Parallel()
	chromium.Start(t, chromium.Options{})
	gate := startChallenging(t, config{blocks: ":PORT {\nbotgate {\nchallenge any\n}\nreverse_proxy " + echoingApp(t) + "\n}"})
	front := start(t, config{blocks: ":PORT {\nhandle_path /git/* {\nreverse_proxy 127.0.0.1:" + gate.port() + "\n}\n}"})
	for _, target := range []string{"/", "/tea/", "/tea/a:b%2Fc?page=2"} {
		tab := chromium.Start(t, chromium.Options{})
		tab.SetUserAgent(browserAgent + target)
		asked := "http://wiki.test:" + front.port() + "/git" + target + "#top"
		tab.Open(asked)
		tab.WaitFor("app: GET " + target + " ")
		testkit.Equal(t, "the address", tab.URL(), asked)
	}
	testkit.Equal(t, "challenges", gate.metric(`botgate_challenges_passed_total{method="work"}`), 3)
}

func TestPassSurvivesANewAddressARestartAndASecondNode(t *testing.T) {
	t.Parallel()
	const host = "Host: wiki.example"
	c := config{rules: "challenge any"}
	s := startChallenging(t, c)
	pass := s.earnPass(person, "/page", host)
	testkit.Equal(t, "from another address", s.navigate(person.from("2001:db8::7"), "/other", host, pass).status, 200)
	testkit.Equal(t, "on another host", s.navigate(person, "/other", "Host: other.example", pass).status, 429)
	testkit.Equal(t, "under another name", s.navigate(client{"Mozilla/5.0", person.ip}, "/other", host, pass).status, 429)

	s.reload()
	testkit.Equal(t, "after a reload", s.navigate(person, "/other", host, pass).status, 200)
	s.restart(os.Kill)
	s.awaitPassKey()
	testkit.Equal(t, "after a restart", s.navigate(person, "/other", host, pass).status, 200)

	c.global = "storage file_system " + s.home + "/caddy"
	sameStorage := startChallenging(t, c)
	testkit.Equal(t, "on a node with the same storage", sameStorage.navigate(person, "/other", host, pass).status, 200)
	testkit.Equal(t, "there without it", sameStorage.navigate(person, "/other", host).status, 429)
}

func TestPassWorksOnANodeThatSharesOnlyTheStore(t *testing.T) {
	t.Parallel()
	const host = "Host: wiki.example"
	c := config{rules: "challenge any", options: "store redis://" + testkit.NewRedis(t).Addr}
	a, b := startChallenging(t, c), startChallenging(t, c)
	pass := a.earnPass(person, "/page", host)
	testkit.Eventually(t, "the other node takes the pass", func() bool { return b.navigate(person, "/page", host, pass).status == 200 })
}

func TestWhoIsNeverChallenged(t *testing.T) {
	t.Parallel()
	s := startChallenging(t, config{rules: "allow /open any\nchallenge any\nchallenge /costly/* any"})
	s.expect(person, "/page", 429)
	s.expect(client{"AcmeBot/1.0", person.ip}, "/page", 429)
	for _, c := range []client{googlebot, gptbot, googlebot.from(edge), person.from(googlebot.ip)} {
		s.expect(c, "/page", 200)
	}
	s.expect(person.from(gptbot.ip), "/page", 429)
	for _, target := range []string{"/open", "/robots.txt", "/feed.xml", "/sitemap.xml", "/favicon.ico", "/.well-known/a", "/a.git/info/refs?service=git-upload-pack"} {
		s.expect(person, target, 200)
	}

	s.expect(person, "/costly/feed.xml", 429)
	post := s.request(person, "/page")
	post.Method = http.MethodPost
	testkit.Equal(t, "a POST", s.send(post).status, 200)

	// A crawler's name and a forwarding header earn neither the page nor a challenge.
	_, record := s.decide(s.request(googlebot.through(unknownCDN), "/page"))
	testkit.Equal(t, "a crawler behind an untrusted hop", answerOf(record), "throttle 429 true")
}

func TestNobodyIsChallengedUntilTheAllowanceIsSpent(t *testing.T) {
	t.Parallel()
	s := startChallenging(t, config{rules: "challenge any {\nover 3/h\nstatus 503\nbody \"Busy <b>{header.X-Note}</b>\"\n}\nthrottle any 2/h"})
	for i := range 3 {
		s.expect(person.from(testkit.Addr(i).String()), "/", 200)
	}
	s.expect(person, "/", 503, 503, 503)
	r := s.navigate(person, "/", "X-Note: <script>")
	testkit.Contains(t, r.body, "Busy &lt;b&gt;&lt;script&gt;")
	pass := cookiesOf(s.navigate(person, "/"+challengetest.Solve(t, r.body), cookiesOf(r)))

	// The challenged requests have spent nothing of the throttle's budget.
	for _, want := range []int{200, 200, 429} {
		testkit.Equal(t, "with a pass", s.navigate(person, "/", pass).status, want)
	}
}

func TestBadTicketOrCookieGetsAFreshChallenge(t *testing.T) {
	t.Parallel()
	s := startChallenging(t, config{rules: "challenge any"})
	page := s.navigate(person, "/a")
	ticket := challengetest.Solve(t, page.body)
	name, _, _ := strings.Cut(ticket, "=")
	cookie, _, _ := strings.Cut(s.earnPass(person.from("198.18.0.1"), "/a"), "=")
	for what, r := range map[string]reply{
		"another page's ticket": s.navigate(person, "//evil.example/"+ticket, cookiesOf(page)),
		"another host's":        s.navigate(person, "/a"+ticket, cookiesOf(page), "Host: other.example"),
		"a changed ticket":      s.navigate(person, "/a"+ticket+"1", cookiesOf(page)),
		"an oversized ticket":   s.navigate(person, "/a"+name+"="+strings.Repeat("A", 6000)),
		"a forged cookie":       s.navigate(person, "/a", cookie+"=AAAA"),
		"an oversized cookie":   s.navigate(person, "/a", cookie+"="+strings.Repeat("A", 6000)),
	} {
		testkit.Equal(t, what, fmt.Sprint(r.status, r.header["Location"]), "429 []")
	}
}

func TestSignalsInPlaceholdersMatchersBrakesAndExplain(t *testing.T) {
	t.Parallel()
	for _, blocks := range []string{
		":PORT {\nbotgate\nrespond {botgate.browser}:{botgate.signals}\n}",
		":PORT {\n@fake botgate fake_browser\nrespond @fake fake:headless\nrespond plausible:\n}",
	} {
		s := start(t, config{blocks: blocks})
		testkit.Equal(t, "a browser", s.navigate(person, "/").body, "plausible:")
		testkit.Equal(t, "a headless one", s.navigate(client{strings.Replace(browserAgent, "Chrome", "HeadlessChrome", 1), person.ip}, "/").body, "fake:headless")
	}

	s := start(t, config{})
	const https = "X-Forwarded-Proto: https"
	s.mustBrake("fake_browser", "--for", "1h")
	testkit.Equal(t, "before the proxy has passed on the headers", s.get(person, "/", https).status, 200)
	testkit.Equal(t, "a browser", s.navigate(person, "/", https).status, 200)
	testkit.Equal(t, "afterwards", s.get(person, "/", https).status, 503)

	path := caddyfile(t, config{rules: "challenge suspect"})
	explain := []string{"explain", "--config", path, "--ip", person.ip, "-A", browserAgent, "https://a.example/"}
	testkit.Contains(t, botgate(t, explain...), "plausible", "allow: ")
	testkit.Contains(t, botgate(t, append(explain, "-H", "Accept: */*")...), "fake: no_fetch_metadata", "challenge: 429")
}

func TestBudgetForEachNetworkAndEachHost(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "throttle /network any 1/h {\nper network\n}\nthrottle /host any 1/h {\nper site\neach_host\n}"})
	var got []int
	for _, ip := range []string{"203.0.113.1", "203.0.113.200", "203.0.114.1", "2001:db8:1:1::1", "2001:db8:1:2::1", "2001:db8:2::1"} {
		got = append(got, s.get(person.from(ip), "/network").status)
	}
	for _, host := range []string{"a.example", "A.example.:80", "b.example"} {
		got = append(got, s.get(person, "/host", "Host: "+host).status)
	}
	testkit.Equal(t, "statuses", fmt.Sprint(got), "[200 429 200 200 429 200 200 429 200]")
}

func TestASpentPassIsRenewedAndPartsSpendNothing(t *testing.T) {
	t.Parallel()
	s := startChallenging(t, config{rules: "challenge any {\nbudget 3/d\n}"})
	pass := s.earnPass(person, "/")
	var got []int
	for range 4 {
		got = append(got, s.navigate(person, "/", pass).status, s.get(person, "/image.png", pass).status)
	}
	testkit.Equal(t, "four pages, each with an image", fmt.Sprint(got), "[200 200 200 200 200 200 429 200]")
	testkit.Equal(t, "with a new pass", s.navigate(person, "/", s.earnPass(person, "/")).status, 200)
}

func TestWithoutStorageAKeyIsMadeInMemory(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	testkit.Write(t, s.home, "caddy/botgate", "a file in place of the directory")
	s.write(config{rules: "challenge any"})
	s.run()
	s.awaitLog("kept in memory")
	testkit.Equal(t, "with a pass", s.navigate(person, "/", s.earnPass(person, "/")).status, 200)
}

func TestRevokeEndsPassesOnEveryNode(t *testing.T) {
	t.Parallel()
	const host = "Host: wiki.example"
	c := config{rules: "challenge any", options: "store redis://" + testkit.NewRedis(t).Addr, site: "respond {botgate.standing}"}
	a, b := startChallenging(t, c), startChallenging(t, c)
	pass := b.earnPass(person, "/page", host)
	testkit.Eventually(t, "the other node takes the pass", func() bool { return a.navigate(person, "/page", host, pass).body == "passed" })
	testkit.Contains(t, botgate(t, "passes", "--revoke", "--config", a.path), "Revoked")
	testkit.Equal(t, "on that node", a.navigate(person, "/page", host, pass).status, 429)
	testkit.Eventually(t, "the other node ends it", func() bool { return b.navigate(person, "/page", host, pass).status == 429 })
	testkit.Equal(t, "the log's standing", a.decisions(1)[0].Standing != "", true)
}

func TestABadPageFileFailsToLoadWithItsLine(t *testing.T) {
	t.Parallel()
	for _, option := range []string{"logo", "css", "messages"} {
		for _, file := range []string{"missing", testkit.Write(t, t.TempDir(), "bad", "</style>")} {
			_, err := caddy(t, "", "validate", "--config", caddyfile(t, config{rules: "page {\n" + option + " " + file + "\n}"}))
			testkit.Fails(t, err, "Caddyfile:21: ", file)
		}
	}
}
