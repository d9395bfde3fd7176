package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/testkit/chromium"
	"github.com/botgate/botgate/internal/traffic/stats"
)

// withDashboard has the dashboard on a host of its own, so that its requests are not counted.
func withDashboard(rules, site string) config {
	return config{blocks: "http://admin.example:PORT {\nlog_skip\nbotgate_dashboard {\nopen\n}\n}\n" +
		":PORT {\nbotgate {\n" + rules + "\n}\n" + site + "\n}"}
}

// dashboard waits until the dashboard has counted some requests, which it does just after their answers.
func (s *server) dashboard(query string, requests int) *stats.Report {
	s.t.Helper()
	var r *stats.Report
	testkit.Eventually(s.t, fmt.Sprint("the dashboard has ", requests, " requests"), func() bool {
		r = new(stats.Report)
		testkit.Must(s.t, json.Unmarshal([]byte(s.get(person, "/?format=json&"+query, "Host: admin.example").body), r))
		return r.Requests == requests
	})
	return r
}

// comparablePart leaves out of a report what depends on clocks, on the way of reading, or on queries.
func comparablePart(t *testing.T, r *stats.Report) string {
	encoded, err := json.Marshal(r)
	testkit.Must(t, err)
	var tree any
	testkit.Must(t, json.Unmarshal(encoded, &tree))
	var prune func(node any)
	prune = func(node any) {
		switch node := node.(type) {
		case []any:
			for _, child := range node {
				prune(child)
			}
		case map[string]any:
			for name := range strings.FieldsSeq("lines notes advice from to first last timeline timeline_start " +
				"timeline_step_seconds upstream_seconds longest_seconds example") {
				delete(node, name)
			}
			for _, child := range node {
				prune(child)
			}
		}
	}
	prune(tree)
	encoded, _ = json.Marshal(tree)
	return string(encoded)
}

func TestDashboardAgreesWithTheAuditOfTheServersLogs(t *testing.T) {
	t.Parallel()
	c := withDashboard("deny /admin* ai\nthrottle /slow search 1/h", `log {
			output file HOME/access.log
		}
		respond /locked "no" 403
		root testdata/site
		file_server`)
	c.global = "log decisions {\ninclude botgate.decisions\noutput file HOME/decisions.log\n}"
	s := start(t, c)
	sent := 0
	for _, host := range []string{"Host: a.example", "Host: b.example"} {
		for _, who := range []client{person, googlebot, impostor, gptbot, {"TeaBot/1", "2001:db8::1"}, person.from(gptbot.ip)} {
			for _, target := range []string{"/", "/private/", "/admin", "/slow", "/slow", "/locked", "/missing"} {
				s.get(who, target, host, "Referer: https://chatgpt.com/")
				sent++
			}
		}
	}
	for i := range 30 {
		s.get(gptbot, fmt.Sprint("/?colour=", i), "Host: a.example")
		sent++
	}
	all, one := s.dashboard("", sent), s.dashboard("host=b.example", 42)
	testkit.Equal(t, "it has findings of each kind", min(len(all.Impostors), len(all.Violations), len(all.SearchRefusals),
		len(all.Traps), len(all.Unlisted), len(all.Disguised), len(all.Referrals)) > 0, true)
	s.End(os.Interrupt)

	logs := []string{filepath.Join(s.home, "decisions.log"), filepath.Join(s.home, "access.log")}
	testkit.Equal(t, "all hosts", comparablePart(t, all), comparablePart(t, auditSample(t, logs...)))
	testkit.Equal(t, "one host", comparablePart(t, one), comparablePart(t, auditSample(t, append(logs, "--site", "b.example")...)))
}

func TestDashboardAdvisesProtectAlthoughAnotherBlockHasIt(t *testing.T) {
	t.Parallel()
	blocks := func(wikisRules string) config {
		return config{blocks: "http://admin.example:PORT {\nbotgate_dashboard {\nopen\n}\n}\n" +
			":PORT {\nhandle /shop/* {\nbotgate {\nprotect\n}\n}\nhandle {\nbotgate {\n" + wikisRules + "\n}\n}\nrespond ok\n}"}
	}
	s := start(t, blocks("deny seo"))
	const requests = 600
	for i := range requests {
		s.get(person.from(testkit.Addr(i).String()), fmt.Sprint("/wiki/Page", i))
	}
	testkit.Contains(t, fmt.Sprint(s.dashboard("", requests).Advice), "protect]")

	s.write(blocks("protect"))
	s.reload()
	testkit.Lacks(t, fmt.Sprint(s.dashboard("", requests).Advice), "protect")
}

func basicAuth(t *testing.T) string {
	hash, err := caddy(t, "", "hash-password", "--plaintext", "secret", "--bcrypt-cost", "4")
	testkit.Must(t, err)
	return "basic_auth {\nadmin " + hash + "}\n"
}

func TestDashboardIsShownOnlyToWhomCaddyHasAuthenticated(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: "handle /guarded* {\nbotgate_dashboard\n" + basicAuth(t) + "}\nbotgate_dashboard /bare\nrespond ok"})
	credentials := func(text string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(text))
	}

	for _, header := range []string{
		"Accept: */*", credentials("admin:secret"), "Remote-User: admin", "X-Forwarded-User: admin", "Http.auth.user.id: admin",
	} {
		r := s.get(person.from("127.0.0.1"), "/bare?format=json&open=1", header)
		testkit.Equal(t, header, r.status, http.StatusForbidden)
		testkit.Contains(t, r.body, "basic_auth", "open")
	}
	testkit.Equal(t, "a wrong password", s.get(person, "/guarded", credentials("admin:guess")).status, http.StatusUnauthorized)
	testkit.Contains(t, s.get(person, "/guarded/any/path", credentials("admin:secret")).body, "Who is crawling")

	for site, want := range map[string]string{
		"botgate_dashboard open":             "a line of its own",
		"botgate_dashboard {\npublic\n}":     "the only one is open",
		"botgate_dashboard {\nopen false\n}": "open takes no value",
	} {
		_, err := caddy(t, "", "adapt", "--config", caddyfile(t, config{site: site}))
		testkit.Fails(t, err, want)
	}
}

func TestDashboardsCountsSurviveReloadsAndRestarts(t *testing.T) {
	t.Parallel()
	s := start(t, withDashboard("", "respond ok"))
	s.get(impostor, "/first?token=secret")
	s.reload()
	testkit.Eventually(t, "the new server answers", func() bool { return s.get(googlebot, "/").status == 200 })
	s.dashboard("", 2)
	s.restart(os.Interrupt)
	s.get(person, "/")
	s.dashboard("since=7d", 3)
	testkit.Contains(t, s.get(person, "/", "Host: admin.example").body, "impostor of googlebot", "/first?token=~")
	testkit.Contains(t, botgate(t, "status", "--address", s.admin), "3 requests, 2 of them from bots and 1 from impostors")

	s.End(os.Interrupt)
	files, _ := filepath.Glob(filepath.Join(s.home, "caddy/botgate/dashboard/*.json"))
	testkit.Equal(t, "files", len(files), 1)
	testkit.Must(t, os.WriteFile(files[0], []byte(`{"version":99}`), 0o600))
	s.run()
	s.awaitLog("set aside")
	s.dashboard("", 0)

	s.write(config{})
	s.reload()
	testkit.Equal(t, "without the directive, status has totals", strings.Contains(botgate(t, "status", "--address", s.admin), "Today"), false)
}

func TestDashboardInChromium(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: "handle /botgate {\nbotgate_dashboard\n" + basicAuth(t) + "}\nrespond ok"})
	s.get(googlebot, "/", "Host: a.example")
	s.get(client{googlebot.agent, impostor.ip}, "/<img/src=x/onerror=document.title='attacked'>", "Host: a.example")
	tab := chromium.Start(t, chromium.Options{Width: 390, Height: 700})
	tab.Open("http://admin:secret@site.test:" + s.port() + "/botgate")
	tab.WaitFor("No. None was refused or slowed.")
	testkit.Equal(t, "the policy lets the style in", tab.Eval("getComputedStyle(document.querySelector('main')).display"), "flex")
	testkit.Equal(t, "it fits a phone", tab.Eval("document.documentElement.scrollWidth <= innerWidth"), "true")
	testkit.Equal(t, "images and other resources", tab.Eval("document.images.length + performance.getEntriesByType('resource').length"), "0")

	tab.Click("#answer a")
	tab.WaitFor("Some unproven addresses")

	// A refresh brings new counts, and keeps the open row, the focus and the place.
	const place = "document.querySelector('#bots').getBoundingClientRect().top"
	tab.Eval("document.querySelector('#bot-googlebot summary').focus()")
	before := tab.Eval(place)
	s.get(gptbot, "/", "Host: a.example")
	testkit.Eventually(t, "the page shows the new bot", func() bool {
		tab.Eval("document.dispatchEvent(new Event('visibilitychange'))")
		return tab.Eval("!!document.querySelector('#bot-gptbot')") == "true"
	})
	testkit.Equal(t, "the focused row is open", tab.Eval("document.activeElement.parentElement.matches('#bot-googlebot[open]')"), "true")
	testkit.Equal(t, "the reader's place, to a pixel", tab.Eval("Math.abs("+place+" - ("+before+")) <= 1"), "true")

	tab.Eval("scrollTo(0, 0)")
	tab.Eval("document.querySelector('#host').value = 'a.example'")
	tab.Click("form button")
	tab.WaitForQuery("?since=24h&host=a.example")
	tab.WaitFor("Who is crawling")
	tab.Click(".tabs a")
	tab.WaitForQuery("?since=1h&host=a.example")
	tab.WaitFor("Each column is 1 min")

	s.End(os.Interrupt)
	tab.Eval("document.dispatchEvent(new Event('visibilitychange'))")
	tab.WaitFor("Not up to date")
}

func TestChallengesGivenAndPassedAreCountedLiveAndInTheLogs(t *testing.T) {
	t.Parallel()
	c := withDashboard("challenge any", "log {\noutput file HOME/access.log\n}\nrespond ok")
	c.global = "log decisions {\ninclude botgate.decisions\noutput file HOME/decisions.log\n}"
	s := startChallenging(t, c)
	s.navigate(person, "/")
	s.earnPass(person, "/page")
	live := s.dashboard("", 3)
	s.End(os.Interrupt)
	logged := auditSample(t, filepath.Join(s.home, "decisions.log"), filepath.Join(s.home, "access.log"))
	for name, r := range map[string]*stats.Report{"live": live, "logged": logged} {
		testkit.Equal(t, name+": requests, given and passed", [3]int{r.Requests, r.Total.Challenged, r.Total.Passed}, [3]int{3, 2, 1})
	}
}

func TestDashboardCountsAPersonOnceHoweverManyDirectivesTheyMeet(t *testing.T) {
	t.Parallel()
	s := start(t, withDashboard("", `handle /twice {
			botgate
			respond ok
		}
		handle /refused {
			botgate {
				deny anonymous
			}
		}
		handle /matched {
			@browser botgate browser
			respond @browser ok
		}
		error /failed* 502
		handle_errors {
			handle /failed/refused {
				botgate {
					deny anonymous
				}
			}
			respond sorry
		}
		respond ok`))
	for i, c := range []struct {
		target         string
		status, denied int
	}{
		{"/once", 200, 0}, {"/twice", 200, 0}, {"/matched", 200, 0}, {"/failed", 502, 0},
		{"/refused", 403, 1}, {"/failed/refused", 403, 2}, {"/once", 200, 2},
	} {
		testkit.Equal(t, c.target, s.get(person, c.target).status, c.status)
		testkit.Equal(t, "denied after "+c.target, s.dashboard("", i+1).Total.Denied, c.denied)
	}
}

func TestDashboardCountsTheStatusThatWasSentWhenSomethingFails(t *testing.T) {
	t.Parallel()
	backend := upstream(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100000")
		w.Write(make([]byte, 10_000))
	})
	s := start(t, withDashboard("", `error /down/* 503
		reverse_proxy `+backend+`
		handle_errors {
			botgate
			error /down/twice 404
			respond /down/mended "ok" 202
		}`))
	s.expect(googlebot, "/down/twice", 503)
	s.expect(googlebot, "/down/unhandled", 503)
	s.expect(googlebot, "/down/mended", 202)
	for _, c := range []client{googlebot, person} {
		response, err := s.http.Do(s.request(c, "/broken"))
		testkit.Must(t, err)
		_, err = io.ReadAll(response.Body)
		response.Body.Close()
		testkit.Fails(t, err, "unexpected EOF")
	}
	r := s.dashboard("", 5)
	testkit.Equal(t, "Googlebot's statuses", fmt.Sprint(r.Bots[0].Statuses), "map[200:1 202:1 503:2]")
	testkit.Equal(t, "bytes", r.Total.Bytes, 20_002)
}
