package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/testkit/chromium"
)

// These are about running the gate from day to day.

func TestEveryRefusalShowsTheReferenceThatIsLogged(t *testing.T) {
	t.Parallel()
	s := startChallenging(t, withDashboard("deny /closed anonymous\ndeny /own anonymous {\nbody \"Quote {botgate.ref}\"\n}\n"+
		"challenge /check any\nthrottle /slow anonymous 1/d", "respond ok"))
	s.get(person, "/slow")
	testkit.Equal(t, "the reference of a page that is served", s.get(person, "/").header.Get("Botgate-Ref"), "")
	for _, target := range []string{"/closed", "/own", "/check", "/slow"} {
		for i, r := range []reply{s.get(person, target), s.navigate(person.from("203.0.113.2"), target), s.navigate(person, target)} {
			if target == "/slow" && i == 1 {
				continue // that address has its budget yet
			}
			ref := r.header.Get("Botgate-Ref")
			testkit.Equal(t, target+": the reference's length", len(ref), 8)
			testkit.Contains(t, r.body, ref)
			s.awaitLog(`"ref":"` + ref + `"`)
			testkit.Eventually(t, "the dashboard finds it", func() bool {
				return strings.Contains(s.get(person, "/?find="+strings.ToLower(ref), "Host: admin.example").body, "127.0.0.1"+target)
			})
		}
	}
}

func TestTheDashboardDoesNotCountItself(t *testing.T) {
	t.Parallel()
	c := withDashboard("protect", "handle_path /admin/* {\n"+basicAuth(t)+"botgate_dashboard\n}\nhandle /staff {\n"+basicAuth(t)+"}\nrespond ok")
	s := start(t, c)
	open := func() string { return s.get(person, "/admin/", "Authorization: Basic YWRtaW46c2VjcmV0").body }
	open()
	testkit.Lacks(t, s.askAdmin("/botgate/status"), "costliest")
	s.expect(person, "/admin/", 401)
	testkit.Contains(t, open(), "No requests yet")
	s.expect(person, "/staff", 401)
	testkit.Equal(t, "refusals, which are the other login's", s.dashboard("", 1).Total.Denied, 1)
}

func TestARemovedThrottleNoLongerShowsAsSlowing(t *testing.T) {
	t.Parallel()
	s := start(t, withDashboard("throttle search 1/d", "respond ok"))
	shown := func() string {
		return s.get(person, "/", "Host: admin.example").body + botgate(t, "status", "--config", s.path) + s.askAdmin("/metrics")
	}
	signs := []string{"Being slowed", "googlebot on 127.0.0.1, by throttle search 1/d, since", "botgate_search_slowed_seconds{"}
	s.expect(googlebot, "/", 200, 429)
	s.dashboard("", 2)
	s.restart(os.Interrupt)
	testkit.Contains(t, shown(), signs...)
	s.write(withDashboard("", "respond ok"))
	s.restart(os.Interrupt)
	testkit.Lacks(t, shown(), signs...)
}

func TestExplainNamesTheRulesThatLetARequestByForNow(t *testing.T) {
	t.Parallel()
	path := caddyfile(t, config{rules: "protect\nchallenge browser {\nover 5/s\n}\nthrottle search 10/m\nshed ai {\nconcurrency 2\n}"})
	explain := func(c client, args ...string) string {
		return botgate(t, append([]string{"explain", "--config", path, "--ip", c.ip, "-A", c.agent}, args...)...)
	}
	page := explain(person, "/page")
	testkit.Contains(t, page, "challenge browser: lets it by for now; past 5/s", "protect: lets it by for now; in an incident", "a stranger is challenged")
	testkit.Lacks(t, page, "none applies", "throttle")
	testkit.Contains(t, explain(person, "-X", "POST", "/form"), "cannot meet a challenge")
	testkit.Contains(t, explain(googlebot, "/"), "throttle search 10/m: lets it by for now; past 10/m", "it waits for a turn")
	testkit.Contains(t, explain(gptbot, "/"), "shed ai: lets it by for now", "503")
	testkit.Contains(t, explain(googlebot, "/robots.txt"), "none applies")
}

func TestDoctorUnderObserveAndWithTwoPorts(t *testing.T) {
	t.Parallel()
	_, other, _ := strings.Cut(testkit.FreeAddr(t), ":")
	site := " {\nbotgate {\nmode observe\ndeny gptbot\npublish_robots\n}\n" + withRobots(disallowPrivate) + "\n}\n"
	s := start(t, config{blocks: ":PORT" + site + ":" + other + site})
	findings := botgate(t, "doctor", "--config", s.path)
	testkit.Contains(t, findings, "mode observe", "at 127.0.0.1:"+s.port()+", got", "at 127.0.0.1:"+other+", got")
	testkit.Lacks(t, findings, "add publish_robots")
}

func TestABrakeThatChallengesWorksUnderTheBareDirective(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: "respond `the site {query}`"})
	_, err := s.brake("ai", "--challenge", "--for", "1h")
	testkit.Fails(t, err, "cannot pass a challenge")
	s.mustBrake("any", "--challenge", "--for", "3d")
	for range 2 {
		s.awaitPassKey()
		testkit.Contains(t, botgate(t, "status", "--config", s.path), "with a challenge")
		record := s.expectDecision(person, "/", "429 none")
		testkit.Equal(t, "the log", fmt.Sprint(record.Action, " ", record.Rule), "challenge brake")
		s.expect(googlebot, "/", 200)
		s.expect(person, "/robots.txt", 200)
		s.restart(os.Interrupt)
	}
	s.awaitPassKey()
	tab := chromium.Start(t, chromium.Options{OrdinaryName: true})
	tab.Open(s.at("a.localhost", "/?a=b"))
	tab.WaitFor("the site a=b")
	testkit.Equal(t, "challenges passed", s.metric("botgate_challenges_passed_total"), 1)

	s.mustBrake("any", "--for", "1h")
	s.expect(person, "/", 503)
	s.mustBrake("--lift", "any")
	s.expect(person, "/", 200)
}

// chat is a webhook's receiver. It hands over the text of each message.
func chat(t *testing.T) (url string, messages <-chan string) {
	received := make(chan string, 100)
	return "http://" + upstream(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var message struct{ Text string }
		_ = json.Unmarshal(body, &message)
		received <- message.Text
	}) + "/hooks/SECRET", received
}

func awaitMessage(t *testing.T, messages <-chan string) string {
	t.Helper()
	testkit.Eventually(t, "a message comes", func() bool { return len(messages) > 0 })
	return <-messages
}

func TestARefusedSearchCrawlerIsToldToTheChatAndToCaddysEvents(t *testing.T) {
	t.Parallel()
	url, messages := chat(t)
	s := start(t, config{global: "debug", options: "notify " + url, rules: "deny googlebot"})
	ref := s.get(googlebot, "/").header.Get("Botgate-Ref")
	testkit.Contains(t, awaitMessage(t, messages), "The real googlebot was refused with 403", "`deny googlebot`", ref)
	s.awaitLog(`"name":"botgate_search_refused"`) // the events app logs each event

	s.write(config{options: "notify http://" + testkit.FreeAddr(t) + "/hooks/SECRET", rules: "deny /a googlebot"})
	s.reload()
	s.expect(googlebot, "/a", 403)
	s.awaitLog("a message was not delivered")
	status := botgate(t, "status", "--config", s.path)
	testkit.Contains(t, status, "1 delivered, 1 waiting", "connection refused")
	testkit.Lacks(t, status+s.Log.String(), "SECRET")

	for option, want := range map[string]string{"chat.example/SECRET": "not a URL", "{env.NOT_SET}": "env.NOT_SET"} {
		_, err := caddy(t, "", "validate", "--config", caddyfile(t, config{options: "notify " + option}))
		testkit.Fails(t, err, "Caddyfile:", "notify", want)
		testkit.Lacks(t, fmt.Sprint(err), "SECRET")
	}
}

func TestAProtectedSiteKeepsItsNameWhenAReloadAddsAnother(t *testing.T) {
	t.Parallel()
	const app = "handle {\nbotgate {\nprotect\n}\nrespond ok\n}\n"
	const static = "handle /static/* {\nbotgate {\nprotect\n}\nrespond ok\n}\n"
	s := start(t, config{blocks: ":PORT {\n" + app + "}"})
	for _, handles := range []string{static + app, static} {
		s.write(config{blocks: ":PORT {\n" + handles + "}"})
		s.reload()
	}
	metrics := s.askAdmin("/metrics")
	testkit.Contains(t, metrics, `botgate_protecting{site="`+s.addr+` (2)"}`)
	testkit.Lacks(t, metrics, `botgate_protecting{site="`+s.addr+`"}`)
}

func TestVersionNamesBotgateAndCaddy(t *testing.T) {
	t.Parallel()
	version := regexp.MustCompile(`^botgate \S.*\nCaddy (\S+)\n$`).FindStringSubmatch(botgate(t, "version"))
	testkit.Equal(t, "parts of the answer", len(version), 2)
	testkit.Contains(t, page(t, "go.mod"), "caddy/v2 "+version[1]+"\n")
}

func TestTheDashboardsControlsAgreeWithItsFigures(t *testing.T) {
	t.Parallel()
	s := start(t, withDashboard("deny /a* anonymous", "respond ok"))
	s.get(person, "/"+strings.Repeat("a", 400), "Host: a.example")
	s.get(person, "/", "Host: b.example")
	s.dashboard("", 2)
	tab := chromium.Start(t, chromium.Options{})
	const chooseHost = "host.value = 'a.example', host.dispatchEvent(new Event('change'))"
	tab.Open(s.at("admin.example", "/"))
	tab.WaitFor("Who is crawling")
	testkit.Equal(t, "beside a long URL, the rule has room", tab.Eval("document.querySelector('#recent td.rule').offsetWidth > 150"), "true")

	tab.Eval(chooseHost)
	tab.Click("form button")
	tab.WaitForQuery("?since=24h&host=a.example")
	tab.Leave("history.back()")
	tab.WaitForQuery("")
	tab.WaitUntil(`host.value == ""`) // all hosts, as in the figures

	tab.Eval(chooseHost)
	tab.Click(".tabs a:last-child")
	tab.WaitForQuery("?since=7d&host=a.example")

	tab.Eval("getSelection().selectAllChildren(document.querySelector('h1')), document.dispatchEvent(new Event('visibilitychange'))")
	tab.WaitFor("while text is selected")
}

func TestABlockMayDefineItsOwnMatchers(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "@one path /one\n@two {\npath /two\nquery a=*\n}\ndeny @one anonymous\ndeny @two anonymous"})
	for target, want := range map[string]int{"/one": 403, "/two": 200, "/two?a=1": 403} {
		s.expect(person, target, want)
	}
	for rules, want := range map[string]string{
		"@a path /a\n@a path /b": "already defines @a",
		"deny @a ai\n@a path /a": "above this line",
		"@a":                     "matches nothing yet",
		"@a paht /a":             "paht",
	} {
		_, err := caddy(t, "", "adapt", "--config", caddyfile(t, config{rules: rules}))
		testkit.Fails(t, err, "Caddyfile:", want)
	}
}
