package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/traffic/stats"
)

func auditJSON(t *testing.T, args ...string) *stats.Report {
	t.Helper()
	report := new(stats.Report)
	testkit.Must(t, json.Unmarshal([]byte(botgate(t, append([]string{"audit", "--format", "json"}, args...)...)), report))
	return report
}

// caddyfile writes a configuration without running it.
func caddyfile(t *testing.T, c config) string {
	s := newServer(t)
	s.write(c)
	return s.path
}

func TestReplayOfTheAccessLogGivesTheLiveDecisions(t *testing.T) {
	t.Parallel()
	signer := newAgent(t)
	s := start(t, config{
		global:  "log decisions {\ninclude botgate.decisions\noutput file HOME/decisions.log\n}",
		options: signer.asBot(),
		blocks: `:PORT {
			log {
				output file HOME/access.log
			}
			@facets query sort=*
			@beta header X-Beta 1
			botgate {
				deny @beta any !search
				deny /checkout* ai_agent unverified+acme
				throttle @facets any !search 2/h
				throttle search 4/h {
					status 503
				}
			}
			rewrite /old /api/old
			redir /api/moved /
			handle /api/* {
				botgate {
					deny gptbot
				}
			}
			root testdata/site
			file_server
		}`,
	})
	for _, c := range []client{person, googlebot, impostor, gptbot, chatgptUser, {"Google-Agent", "192.0.2.57"}, {"AcmeCrawler/1", "2001:db8::1"}, googlebot.from("198.51.100.241")} {
		for _, target := range []string{"/", "/private/", "/checkout", "/?sort=a", "/?sort=b", "/?sort=c", "/old", "/api/moved", "/robots.txt"} {
			s.get(c, target)
		}
		s.get(c, "/", "X-Beta: 1")
	}
	replayed := sign(t, signer.Signer, s.request(person, "/checkout"))
	s.send(replayed)
	s.send(replayed)
	s.End(os.Interrupt)

	// Against a baseline that refuses nothing, the changes are every refusal with its rule.
	var got, want []string
	report := auditJSON(t, "--config", s.path, "--robots", "testdata/site/robots.txt",
		"--baseline", caddyfile(t, config{rules: "defaults off"}), filepath.Join(s.home, "access.log"))
	for _, c := range report.Changes {
		got = append(got, slices.Repeat([]string{fmt.Sprintln(strings.TrimPrefix(c.Bot, "(people)"), c.Verdict, c.After)}, c.Requests)...)
	}
	for _, r := range parseDecisions(string(testkit.Read(t, filepath.Join(s.home, "decisions.log")))) {
		if r.Status != 0 {
			want = append(want, fmt.Sprintf("%s %s %d (%s)\n", r.Bot, r.Verdict, r.Status, r.Rule))
		}
	}
	testkit.Equal(t, "refusals", fmt.Sprint(slices.Sorted(slices.Values(got))), fmt.Sprint(slices.Sorted(slices.Values(want))))
	testkit.Above(t, "there are many, and search crawlers come first", len(want), 30)
	testkit.Equal(t, "there are many, and search crawlers come first", report.Changes[0].Search, true)

	perBot := func(r *stats.Report) (rows []string) {
		for _, b := range r.Bots {
			rows = append(rows, fmt.Sprintln(b.Bot, b.Requests, b.Verified, b.Unverified, b.Spoofed, b.Reasons, b.RobotsViolations, b.Denied, b.Throttled))
		}
		return rows
	}
	recorded := auditJSON(t, "--offline", filepath.Join(s.home, "decisions.log"))
	testkit.Equal(t, "each bot", fmt.Sprint(perBot(report)), fmt.Sprint(perBot(recorded)))
}

func TestReplayUsesTheLogsClock(t *testing.T) {
	t.Parallel()
	var log string
	for _, at := range []string{"00:00:00", "00:30:00", "01:00:00", "01:00:01"} {
		log += fmt.Sprintf("%s - - [01/Jan/2020:%s +0000] \"GET / HTTP/1.1\" 200 1 \"-\" \"GPTBot\" rt=2.000\n", gptbot.ip, at)
	}
	path := testkit.Write(t, t.TempDir(), "log", log)
	for rules, want := range map[string]int{"throttle gptbot 1/h": 2, "shed gptbot {\nlatency 1s\n}": 1, "shed gptbot {\nlatency 3s\n}": 0} {
		testkit.Equal(t, rules, auditJSON(t, "--config", caddyfile(t, config{rules: rules}), path).Bots[0].Throttled, want)
	}
}

func TestCommandsTouchNothingLive(t *testing.T) {
	t.Parallel()
	var contacts atomic.Int64
	backend := upstream(t, func(http.ResponseWriter, *http.Request) { contacts.Add(1) })
	dir := t.TempDir()
	s := newServer(t)
	s.write(config{
		global: "storage file_system " + dir + "\nlog {\noutput file " + dir + "/caddy.log\n}", options: "store redis://" + backend,
		blocks: "localhost {\ntls internal\nlog {\noutput file " + dir + "/access.log\n}\nbotgate {\nthrottle search 1/d\n}\nforward_auth " + backend + " {\nuri /\n}\nreverse_proxy " + backend + "\n}",
	})
	cmd := testkit.Command(binary, dir, "botgate", "audit", "--config", s.path, "testdata/access.log")
	out, err := cmd.Output()
	testkit.Must(t, err)
	testkit.Contains(t, string(out), "throttle search 1/d")
	files, _ := os.ReadDir(dir)
	testkit.Equal(t, "files written and upstream requests", fmt.Sprint(files, contacts.Load()), "[] 0")
}

func TestSiteIsChosenByHostName(t *testing.T) {
	t.Parallel()
	path := caddyfile(t, config{blocks: "http://a.example {\nredir https://a.example\n}\na.example:8443 {\nbotgate {\ndeny ai\n}\n}\n*.b.example {\nbotgate\n}"})
	_, err := caddy(t, "", "botgate", "audit", "--config", path, "testdata/access.log")
	testkit.Fails(t, err, "--host")
	for host, want := range map[string]int{"A.example": 110, "www.b.example": 0} {
		testkit.Equal(t, host, auditJSON(t, "--config", path, "--host", host, "testdata/access.log").Bots[0].Denied, want)
	}
	testkit.Contains(t, fmt.Sprint(auditJSON(t, "--config", path, "--host", "c.example", "testdata/access.log").Notes), "no site")
	_, err = caddy(t, "", "botgate", "explain", "--config", path, "--ip", gptbot.ip, "https://c.example/")
	testkit.Fails(t, err, `takes the host "c.example"`)
}

func TestAuditReadsSeveralLogsAndStandardInputAndItsAdviceLoads(t *testing.T) {
	t.Parallel()
	log := string(testkit.Read(t, "../testdata/access.log"))
	out, err := caddy(t, "rubbish\n"+log, "botgate", "audit", "--offline", "--ranges-dir", "testdata/ranges", "--robots", "testdata/site/robots.txt", "testdata/access.log", "-")
	testkit.Must(t, err)
	testkit.Contains(t, out, "1,035 lines, 1 unreadable", "standard input: line 1: not in a known format")

	_, advice, _ := strings.Cut(out, "For your site block\n")
	report := auditJSON(t, "--config", caddyfile(t, config{blocks: ":PORT {" + advice + "}"}), "--robots", "testdata/site/robots.txt", "testdata/access.log")
	testkit.Equal(t, "ClaudeBot's requests denied", report.Bots[3].Bot+fmt.Sprint(report.Bots[3].Denied), "claudebot24")
	testkit.Equal(t, "search refusals", len(report.SearchRefusals), 0)
}

func TestExplainGivesTheLiveLine(t *testing.T) {
	t.Parallel()
	dns := testkit.NewDNS(t)
	dns.Host("203.0.113.2", "crawl-203-0-113-2.googlebot.com")
	s := start(t, config{options: "log_urls whole\nresolvers " + dns.Addr, rules: "robots_file testdata/site/robots.txt\ndeny @beta unlisted", site: "@beta header X-Beta 1\nrespond ok"})
	for _, c := range []client{googlebot.from("203.0.113.2"), impostor, chatgptUser, {"AcmeBot", person.ip}} {
		_, live := s.decide(s.request(c, "/private/?a=b", "X-Beta: 1"))
		live.Ref = "" // only a real refusal has one
		var explained decision.Record
		out := botgate(t, "explain", "--json", "--config", s.path, "--ip", c.ip, "--user-agent", c.agent, "--header", "X-Beta: 1", "http://"+s.addr+"/private/?a=b")
		testkit.Must(t, json.Unmarshal([]byte(out), &explained))
		testkit.Equal(t, c.agent, explained, live)
	}
	testkit.Contains(t, botgate(t, "explain", "--offline", "--resolver", dns.Addr, "--ip", "203.0.113.2", "-A", "Googlebot", "https://a.example"), "verified by dns (crawl-")
}

func TestCommandsWaitForTheirLists(t *testing.T) {
	t.Parallel()
	list := upstream(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, person.ip) })
	path := caddyfile(t, config{options: "ranges gptbot http://" + list})
	testkit.Contains(t, botgate(t, "explain", "--config", path, "--ip", person.ip, "-A", "GPTBot", "/"), "verified by range")
}

func TestBotsListsWhomASelectorReaches(t *testing.T) {
	t.Parallel()
	out := botgate(t, "bots", "operator:openai", "!claimed+ads")
	testkit.Equal(t, "rows", strings.Count(out, "\n"), 5)
	testkit.Contains(t, out, "list gptbot", "signature https://chatgpt.com")
	testkit.Contains(t, botgate(t, "bots", "google-extended"), "only a robots.txt token", "Documentation: https://")
	testkit.Contains(t, botgate(t, "bots", "--config", caddyfile(t, config{options: "bot acme"}), "acme"), "special", "nothing")
}

func TestDoctorNamesEachFaultAndItsFix(t *testing.T) {
	t.Parallel()
	dns := testkit.NewDNS(t)
	silent, err := caddy(t, "", "botgate", "doctor", "--offline", "--resolver", dns.Addr)
	testkit.Fails(t, err, "checks failed: 1")
	testkit.Contains(t, silent, "FAIL  resolvers") // it answers, but confirms no crawler

	dns.Host("66.249.66.1", "crawl-66-249-66-1.googlebot.com")
	healthy := start(t, config{options: "resolvers " + dns.Addr, site: withRobots("User-agent: *\nDisalow: /a")})
	testkit.Contains(t, botgate(t, "doctor", "--config", healthy.path, "http://"+healthy.addr), "ok    proxy trust", "ok    resolvers", "ok    lists", `line 2: "disalow"`)

	dns.Fail(5) // REFUSED
	failing := upstream(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	out, err := caddy(t, "", "botgate", "doctor", "http://"+failing, "--config", caddyfile(t, config{
		proxies: "trusted_proxies static 127.0.0.1/32",
		options: "resolvers " + dns.Addr + "\nranges gptbot http://" + failing + "\nstore redis://" + testkit.FreeAddr(t),
	}))
	testkit.Fails(t, err, "checks failed: 5")
	testkit.Contains(t, out, "fix: add trusted_proxies_strict", "REFUSED", "gptbot: not loaded", "FAIL  store", "FAIL  robots.txt")
}

func TestEveryCommandHasAnExampleAndNamesItsErrors(t *testing.T) {
	t.Parallel()
	for command := range strings.FieldsSeq("audit explain bots robots doctor brake status keygen sign") {
		testkit.Contains(t, botgate(t, command, "--help"), "Examples:\n  caddy botgate "+command)
	}
	utf16 := testkit.Write(t, t.TempDir(), "robots.txt", testkit.AsSaved(disallowAll)["UTF-16"])
	empty := testkit.Write(t, t.TempDir(), "Caddyfile", "\n")
	for args, want := range map[string]string{
		"adit":                                            "unknown command",
		"audit --offline missing.log":                     "missing.log",
		"audit --offline go.mod":                          "known formats",
		"audit --offline --format xml -":                  "html, json, text",
		"audit --offline --since yesterday -":             "such as 24h",
		"audit --offline --baseline go.mod -":             "give both",
		"audit --offline --output " + utf16 + " " + utf16: "would overwrite",
		"explain --offline --ip nowhere /":                "not an address",
		"explain --offline --ip 192.0.2.1 page":           "not a URL",
		"explain --offline --ip 192.0.2.1 -H a /":         "Name: value",
		"bots gogglebot":                                  "did you mean",
		"robots":                                          "one robots.txt file",
		"robots " + utf16:                                 "save it as UTF-8",
		"doctor --offline --config missing":               "missing",
		"bots --config " + empty:                          "Caddyfile is empty",
		"sign --agent https://a.example --key go.mod https://a.example": "invalid character",
		"sign https://a.example": "--agent",
	} {
		_, err := caddy(t, "", append([]string{"botgate"}, strings.Fields(args)...)...)
		testkit.Fails(t, err, want)
	}
}
