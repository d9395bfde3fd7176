package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/testkit/apps"
	"github.com/botgate/botgate/internal/testkit/chromium"
	"github.com/botgate/botgate/internal/testkit/visitor"
)

// protecting starts a documented recipe in front of an application.
func protecting(t *testing.T, phrase, app, options string) *server {
	local := strings.NewReplacer("example.com {", ":PORT {", "app:3000", app)
	block := local.Replace(documented(t, "docs/getting-started.md", "caddyfile", phrase))
	return startChallenging(t, config{options: options, blocks: block + "\nhttp://admin.example:PORT {\nbotgate_dashboard {\nopen\n}\n}"})
}

// overload starts a swarm that grows until it causes an incident, however fast the machine is. It ends with the test.
func (s *server) overload(uri func(i int) string) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 3*time.Minute)
	var swarm sync.WaitGroup
	var sent atomic.Int64
	s.t.Cleanup(func() {
		cancel()
		swarm.Wait()
	})
	for range 20 {
		swarm.Go(func() {
			visitor.Arrivals(ctx, 60, func(int) {
				i := int(sent.Add(1))
				(&visitor.Visitor{T: s.t, Site: s.addr, Addr: visitor.Addr(i)}).Open(http.MethodGet, uri(i))
			})
		})
		for range 30 {
			if time.Sleep(100 * time.Millisecond); s.metric("botgate_protecting") == 1 {
				return
			}
		}
	}
	s.t.Fatal("no incident began")
}

func (s *server) expectChallenged(uri string) {
	s.t.Helper()
	testkit.Eventually(s.t, "a stranger is challenged", func() bool {
		return (&visitor.Visitor{T: s.t, Site: s.addr, Addr: "198.18.9.9"}).Open(http.MethodGet, uri).IsChallenged
	})
}

func smallRepository(t *testing.T) string {
	dir := t.TempDir()
	apps.Git(t, dir, "init", "-b", "main")
	for i := range 5 {
		testkit.Write(t, dir, "tea.go", strings.Repeat(fmt.Sprintf("func brew%d() string { return \"tea\" }\n", i), 200))
		apps.Git(t, dir, "add", ".")
		apps.Git(t, dir, "commit", "-m", "Brew")
	}
	return dir
}

// The tests of real applications are not parallel, since each overloads the machine.
func TestForgeRecipeInASwarm(t *testing.T) {
	gitea := apps.StartGitea(t, smallRepository(t))
	hook, messages := chat(t)
	s := protecting(t, "/user/login", gitea.Addr, "notify "+hook)
	earlier := s.get(gptbot, "/ann/project").header.Get("Botgate-Ref")
	blame := func(i int) string { return "/ann/project/blame/commit/" + gitea.Commits[i%5] + "/tea.go" }
	s.navigate(person, "/user/login")
	wrong := s.request(person, "/user/login?user_name=ann&password=wrong")
	wrong.Method = http.MethodPost
	testkit.Lacks(t, fmt.Sprint(s.send(wrong).header), "botgate_member")
	tab := chromium.Start(t, chromium.Options{OrdinaryName: true})
	tab.Open(s.at("127.0.0.1", "/user/login"))
	tab.WaitFor("Sign In")
	tab.Leave(`user_name.value = "` + apps.User + `", password.value = "` + apps.Password + `", password.form.submit()`)
	tab.WaitFor("Repositories")

	s.overload(blame)
	s.expectChallenged(blame(0))
	passed := s.metric("botgate_challenges_passed_total")
	tab.Open(s.at("127.0.0.1", blame(1)))
	tab.WaitFor("brew3")
	tab.Open(s.at("127.0.0.1", "/ann/project/issues/new"))
	tab.WaitFor("Create Issue")
	tab.Leave(`issue_title.value = "The kettle leaks", issue_title.form.requestSubmit()`)
	tab.WaitFor("The kettle leaks #1")
	testkit.Equal(t, "challenges that the member met", s.metric("botgate_challenges_passed_total"), passed)

	clone := t.TempDir()
	apps.Git(t, clone, "clone", "http://"+apps.User+":"+gitea.Token+"@"+s.addr+"/ann/project.git", ".")
	apps.Git(t, clone, "commit", "--allow-empty", "-m", "Pour")
	apps.Git(t, clone, "push")
	testkit.Contains(t, s.get(client{"tea/0.9", "198.18.0.1"}, "/api/v1/repos/ann/project/commits", "Authorization: token "+gitea.Token).body, "Pour")
	s.expect(client{"Miniflux/2.2", "198.18.0.2"}, "/ann/project.rss", 200)
	s.expect(client{"Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)", "198.18.0.3"}, blame(0), 200)
	s.expect(googlebot, blame(0), 200)
	testkit.Contains(t, botgate(t, "status", "--config", s.path), "protecting since", "/ann/project/blame/commit/…: from browsers")
	testkit.Contains(t, awaitMessage(t, messages), "is overloaded")
	tab.Open(s.at("admin.example", "/"))
	tab.WaitFor("protecting since")
	testkit.Contains(t, tab.Eval("now.innerText"), "/ann/project/blame/commit/…", "Members and regulars there", "challenged or refused")
	testkit.Equal(t, "it is on the first screen", tab.Eval("now.getBoundingClientRect().bottom < innerHeight"), "true")
	tab.Eval(`document.querySelector("[name=find]").value = "` + earlier + `"`)
	tab.Click("[role=search] button")
	tab.WaitFor("403, by deny ai_training")
	testkit.Contains(t, s.Log.String(), `"standing":"stranger","action":"challenge","rule":"protect","kind":"/ann/project/blame/commit/…"`)
}

func TestWikiRecipeInASwarm(t *testing.T) {
	s := protecting(t, "UserID", apps.StartMediaWiki(t), "")
	history := func(i int) string { return fmt.Sprint("/index.php?title=Tea_", i%apps.Articles, "&action=history") }
	for _, target := range []string{"Special:UserLogin", "Special:UserLogout", "Tea_1&action=edit"} {
		testkit.Lacks(t, fmt.Sprint(s.navigate(person, "/index.php?title="+target).header), "botgate_member")
	}
	tab := chromium.Start(t, chromium.Options{OrdinaryName: true})
	tab.Open(s.at("127.0.0.1", "/index.php?title=Special:UserLogin"))
	tab.WaitFor("Log in")
	tab.Leave(`wpName1.value = "` + apps.User + `", wpPassword1.value = "` + apps.Password + `", wpLoginAttempt.click()`)
	tab.WaitFor("Log out")

	s.overload(history)
	s.expectChallenged(history(0))
	tab.Open(s.at("127.0.0.1", "/index.php?title=Tea_1&action=edit"))
	tab.WaitFor("Editing Tea 1")
	tab.Leave(`wpTextbox1.value = "Served in a swarm", wpSummary.value = "Pour", wpSave.click()`)
	testkit.Eventually(t, "the edit is saved", func() bool { return strings.Contains(s.get(googlebot, history(1)).body, "Pour") })
	tab.Open(s.at("127.0.0.1", history(1)))
	tab.WaitFor("Pour")
	testkit.Equal(t, "challenges that the member met", s.metric("botgate_challenges_passed_total"), 0)
	s.expect(client{"Miniflux/2.2", "198.18.0.2"}, "/api.php?action=feedrecentchanges&limit=2", 200)
}

func TestVouchAndTheMemberWord(t *testing.T) {
	t.Parallel()
	app := "reverse_proxy " + upstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("header") {
			w.Header().Set("Botgate-Member", "1")
		}
		if r.URL.Query().Has("ok") {
			w.WriteHeader(http.StatusSeeOther)
		}
	})
	s := startChallenging(t, config{rules: "deny /inner anonymous !member\nvouch /login {\nstatus 303\n}", site: "rewrite /login /index.php\n" + app})
	for i, c := range []struct {
		target string
		then   int
	}{{"/login", 403}, {"/other?ok", 403}, {"/login?ok", 200}, {"/?header", 200}} {
		who := person.from(testkit.Addr(i).String())
		r := s.get(who, c.target)
		testkit.Equal(t, "the header that the client sees", r.header.Get("Botgate-Member"), "")
		testkit.Equal(t, "by address, after "+c.target, s.get(who, "/inner").status, c.then)
		testkit.Equal(t, "by cookie, after "+c.target, s.get(person, "/inner", cookiesOf(r)).status, c.then)
	}
	testkit.Equal(t, "under the bare directive", start(t, config{site: app}).get(person, "/?header").header.Get("Botgate-Member"), "")
}

func TestProtectAndVouchSayHowToBeWritten(t *testing.T) {
	t.Parallel()
	for c, want := range map[config]string{
		{rules: "protect ai"}:                                                  "finds out by itself",
		{rules: "protect {\nover 5/s\n}"}:                                      "takes no block",
		{rules: "vouch /login"}:                                                "a member of everyone",
		{rules: "protect", site: "botgate_forward_auth nginx"}:                 "As an upstream",
		{rules: "protect /a /b"}:                                               "protect @name",
		{rules: "vouch /login 303"}:                                            "in a block",
		{rules: "vouch {\nstatus 200\n}"}:                                      "the login's path",
		{rules: "vouch /login {\nstatus 999\n}"}:                               "not an HTTP status",
		{rules: "vouch {\nheader Set-Cookie: *id=*\n}"}:                        "without a colon",
		{rules: "vouch /login status 303", site: "botgate_forward_auth nginx"}: "As an upstream",
	} {
		_, err := caddy(t, "", "validate", "--config", caddyfile(t, c))
		testkit.Fails(t, err, "Caddyfile:", want)
	}
}
