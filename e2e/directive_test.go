package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func TestDecisionLogHasItsFieldsAndCanBeRouted(t *testing.T) {
	t.Parallel()
	s := start(t, config{
		global: "log decisions {\ninclude botgate.decisions\noutput file HOME/decisions.log\n}",
		site:   "rewrite /page /other\n" + withRobots("User-agent: *\nDisallow: /page # no"),
	})
	s.expect(person, "/page", 200)
	r := s.get(client{"GPTBot/1 \"\u009b2J{env.HOME}", gptbot.ip}, "/page?a=%0A", "Host: Site.example")
	var line map[string]json.RawMessage
	testkit.Must(t, json.Unmarshal(testkit.Read(t, filepath.Join(s.home, "decisions.log")), &line))
	delete(line, "ts")
	got, _ := json.Marshal(line)
	testkit.Equal(t, "the line", string(got), `{"action":"deny","bot":"gptbot","class":"common","client_ip":"198.51.100.17","enforced":true,`+
		`"evidence":"198.51.100.16/28","host":"Site.example","level":"info","logger":"botgate.decisions","method":"GET","msg":"decision",`+
		`"operator":"openai","proof":"range","purpose":"ai_training","ref":"`+r.header.Get("Botgate-Ref")+`","robots":"disallowed","robots_rule":"Disallow: /page",`+
		`"rule":"enforce_robots ai seo archive common+other","status":403,"uri":"/page?a=%0A","user_agent":"GPTBot/1 \"\u009b2J{env.HOME}","v":1,"verdict":"verified"}`)
}

func TestObserveModeLogsWhatItWouldRefuse(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "mode observe\nthrottle gptbot 1/h"})
	s.expect(impostor, "/", 200)
	s.expect(gptbot, "/", 200, 200)
	var got []string
	for _, r := range s.decisions(3) {
		got = append(got, fmt.Sprint(r.Action, " ", r.Status, " ", r.Enforced))
	}
	testkit.Equal(t, "lines", fmt.Sprint(got), "[deny 403 false allow 0 false throttle 429 false]")
}

func TestAccessRulesApplyInOrderBeforeTheDefaults(t *testing.T) {
	t.Parallel()
	s := start(t, config{
		rules: "allow /private/faq gptbot\ndeny @old any !search {\nstatus 410\nbody \"Gone for {botgate.verdict}: {header.User-Agent}\"\n}",
		site:  "@old query old=*\n" + withRobots(disallowPrivate),
	})
	s.expect(gptbot, "/private/faq", 200)
	s.expect(gptbot.from(person.ip), "/private/faq", 403)
	s.expect(googlebot, "/?old=1", 200)
	testkit.Equal(t, "body", s.get(client{"{system.os}", person.ip}, "/?old=1").body, "Gone for none: {system.os}")
	testkit.Equal(t, "rule", s.decisions(4)[3].Rule, "deny @old any !search")

	start(t, config{rules: "defaults off", site: withRobots(disallowAll)}).expect(impostor, "/", 200)
}

func TestSearchCrawlerInDoubtGets429(t *testing.T) {
	t.Parallel()
	s := start(t, config{proxies: "protocols h1", rules: "deny unverified", options: "resolvers " + testkit.NewDNS(t).Addr})
	r := s.get(googlebot, "/") // from loopback, which is not a trusted proxy here
	testkit.Equal(t, "answer", fmt.Sprint(r.status, " ", r.header.Get("Retry-After")), "429 60")
	s.expect(gptbot, "/", 403)
	testkit.Equal(t, "metric", s.metric(`botgate_search_doubt_total{cause="proxy_address"}`), 1)
	s.awaitLog("429 in place of a refusal")
}

func TestImpostorBehindAnUntrustedProxyGets429(t *testing.T) {
	t.Parallel()
	s := start(t, config{proxies: "listener_wrappers {\nproxy_protocol {\nallow 127.0.0.1/32\n}\n}"})
	for header, want := range map[string]int{"Accept: */*": 403, "X-Forwarded-For: 192.0.2.1": 429, "X-Real-IP: 192.0.2.2": 429, "Forwarded: for=192.0.2.3": 429} {
		status := s.raw("PROXY TCP4 203.0.113.9 127.0.0.1 1 80\r\nGET / HTTP/1.1\r\nHost: a\r\nUser-Agent: Googlebot\r\n" + header + "\r\n\r\n")
		testkit.Equal(t, header, status, want)
	}
	testkit.Equal(t, "metric, from the third client on", s.metric(`botgate_search_doubt_total{cause="untrusted_forwarder"}`), 1)
}

func TestTrustedProxysOwnAddressHidesTheClient(t *testing.T) {
	t.Parallel()
	s := start(t, config{proxies: "trusted_proxies static 127.0.0.1/32 203.0.113.9/32"})
	s.expectDecision(impostor, "/", "200 googlebot unverified proxy_address")
	s.expectDecision(impostor.from("203.0.113.10"), "/", "403 googlebot spoofed")
}

func TestMatchersErrorDoesNotReachASearchCrawler(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "throttle @file bots 1/h", site: "@file file /none =404\nrespond ok"})
	s.expect(gptbot, "/", 404)
	s.expect(googlebot, "/", 200)
}

const placeholders = `"{botgate.bot}|{botgate.operator}|{botgate.class}|{botgate.purpose}|{botgate.verdict}|{botgate.proof}|{botgate.reason}|{botgate.signer}"`

func TestPlaceholdersAndMatcherWorkWithOrWithoutTheDirective(t *testing.T) {
	t.Parallel()
	for _, directive := range []string{"", "botgate", "botgate @search", "botgate\nhandle {\nbotgate\n}"} {
		s := start(t, config{blocks: ":PORT {\n" + directive + "\n@search botgate search\nrespond @search " + placeholders + " 201\nrespond " + placeholders + "\n}"})
		for c, want := range map[client]string{
			googlebot:                  "201 googlebot|google|common|search|verified|range||",
			googlebot.from("10.0.0.1"): "200 googlebot|google|common|search|unverified||proxy_address|",
			person:                     "200 ||||none|||",
		} {
			r := s.get(c, "/")
			testkit.Equal(t, directive, fmt.Sprint(r.status, " ", r.body), want)
		}
		s.decisions(2)
		s.settle()
		testkit.Equal(t, directive+": lines", len(s.decisions(2)), 2)
	}
}

func TestEachDirectiveAppliesItsRulesAndOneLineIsLogged(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: "handle /api/* {\nbotgate {\ndeny ai\n}\nrespond api\n}\nrespond ok"})
	s.expect(gptbot, "/", 200)
	s.expect(gptbot, "/api/a", 403)
	s.settle()
	records := s.decisions(2)
	testkit.Equal(t, "lines", fmt.Sprint(len(records), " ", records[1].Rule), "2 deny ai")
}

func TestCustomBots(t *testing.T) {
	t.Parallel()
	dns := testkit.NewDNS(t)
	dns.Host("203.0.113.3", "a.probe.example")
	list := testkit.Write(t, t.TempDir(), "probe.txt", "203.0.113.2")
	s := start(t, config{
		options: "dns_timeout 10s\nresolvers " + dns.Addr + `
			bot Probe {
				user_agent AcmeProbe
				operator Acme
				purpose monitoring
				robots_token Pinger
				ranges 10.0.0.0/8 ` + list + `
				rdns .Probe.example.
			}
			bot gptbot {
				ranges 203.0.113.4
				mismatch_is_fake off
			}`,
		rules: "deny /admin operator:acme",
		site:  withRobots("User-agent: Pinger\nDisallow: /private"),
	})
	for ip, want := range map[string]string{
		"10.1.2.3": "200 probe verified range", "203.0.113.2": "200 probe verified range", "203.0.113.3": "200 probe verified dns", "203.0.113.4": "403 probe spoofed",
	} {
		s.expectDecision(client{"AcmeProbe/1", ip}, "/", want)
	}
	s.expect(client{"AcmeProbe/1", "10.1.2.3"}, "/admin", 403)
	s.expect(client{"AcmeProbe/1", "10.1.2.3"}, "/private", 403)
	s.expectDecision(gptbot, "/", "200 gptbot verified range")
	s.expectDecision(gptbot.from("203.0.113.4"), "/", "200 gptbot verified range")
	s.expectDecision(gptbot.from("203.0.113.5"), "/", "200 gptbot unverified no_match")
}

func TestJSONConfigOffersTheSame(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.path = testkit.Write(t, s.home, "caddy.json", fmt.Sprintf(`{"admin": {"listen": %q}, "apps": {
		"botgate": {"offline": true, "bots": {"gptbot": {"ranges": ["127.0.0.1"]}}},
		"http": {"servers": {"a": {"listen": [%q], "routes": [
			{"handle": [{"handler": "botgate", "rules": [
				{"action": "deny", "match": [{"path": ["/shop"]}], "who": ["ai"], "status": 451},
				{"action": "throttle", "who": ["ai"], "rate": "1/h"}]}]},
			{"match": [{"botgate": {"who": ["gptbot"]}}], "handle": [{"handler": "static_response", "status_code": 201}]}]}}}}}`, s.admin, s.addr))
	s.run()
	s.expect(gptbot, "/shop", 451)
	s.expect(gptbot, "/", 201, 429)
	testkit.Contains(t, botgate(t, "explain", "--config", s.path, "--ip", "127.0.0.1", "-A", "GPTBot", "/shop"), "deny @match ai", "451")
}

func TestGitCloneWorks(t *testing.T) {
	t.Parallel()
	git, err := exec.LookPath("git")
	if err != nil {
		t.Skip("git is not installed")
	}
	dir := t.TempDir()
	run := func(args ...string) {
		out, err := exec.Command(git, append([]string{"-C", dir, "-c", "user.name=a", "-c", "user.email=a@example.com"}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("git %v: %s", args, out)
		}
	}
	testkit.Write(t, dir, "origin/file", "content")
	run("init", "origin")
	run("-C", "origin", "add", ".")
	run("-C", "origin", "commit", "-m", "first")
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}}
	s := start(t, config{
		rules: "deny bots !search\nshed bots {\nconcurrency 1\n}",
		site:  "respond /robots.txt `" + disallowAll + "`\nreverse_proxy " + upstream(t, backend.ServeHTTP),
	})
	run("clone", "http://"+s.addr+"/origin/.git", "copy")
	testkit.Equal(t, "the file", string(testkit.Read(t, filepath.Join(dir, "copy", "file"))), "content")
}

// raw sends bytes as they are, and returns the status, or 0 if there is no answer.
func (s *server) raw(request string) int {
	conn, err := net.Dial("tcp", s.addr)
	testkit.Must(s.t, err)
	defer conn.Close()
	fmt.Fprint(conn, request)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestOddRequestsAreAnswered(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "throttle any 1000/s", site: withRobots(disallowPrivate)})
	const bot = "User-Agent: GPTBot\r\nX-Forwarded-For: 198.51.100.17\r\n\r\n"
	for request, want := range map[string]int{
		"GET http://a.example/private HTTP/1.1\r\nHost: b\r\n":             403,
		"GET /private HTTP/1.0\r\n":                                        403,
		"GET /private/\xff\xfe HTTP/1.1\r\nHost: [::1]:80\r\n":             403,
		"CONNECT a.example:443 HTTP/1.1\r\nHost: a\r\n":                    200,
		"GET /" + strings.Repeat("%2F", 4000) + " HTTP/1.1\r\nHost: a\r\n": 200,
		"GET / HTTP/1.1\r\nHost: " + strings.Repeat("a", 8000) + "\r\n":    400,
	} {
		testkit.Equal(t, fmt.Sprintf("%.50q", request), s.raw(request+bot), want)
	}
}
