package e2e

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy/robots"
)

const publishing = "deny ai_training\npublish_robots"

// disallows asks the published file about a token.
func (s *server) disallows(token, path string) bool {
	r := s.get(person, "/robots.txt")
	testkit.Equal(s.t, "status of robots.txt", r.status, 200)
	return robots.Parse([]byte(r.body)).Group(token).Check(path).Disallowed
}

func TestPublishersRecipe(t *testing.T) {
	t.Parallel()
	backend := upstream(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "\ufeffDisallow: /stray\n"+disallowPrivate)
	})
	block := documented(t, "docs/robots.md", "caddyfile", "publish_robots")
	s := start(t, config{blocks: strings.NewReplacer("example.com", ":PORT", "app:3000", backend).Replace(block)})
	for token, want := range map[string]bool{
		"GPTBot": true, "Google-Extended": true, "Applebot-Extended": true, "__usage_ai-training": true,
		"Googlebot": false, "Applebot": false, "OAI-SearchBot": false,
	} {
		testkit.Equal(t, token+" is disallowed", s.disallows(token, "/stray"), want)
		testkit.Equal(t, token+" is kept from what the site closed", s.disallows(token, "/private"), true)
	}
	body := s.get(person, "/robots.txt").body
	broad := start(t, config{rules: "deny ai\npublish_robots", site: withRobots("")}).get(person, "/robots.txt").body
	for line := range strings.Lines(strings.ToLower(broad)) { // some parsers match a group's name by substring
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), "user-agent: "); ok {
			const crawlers = "googlebot bingbot applebot"
			testkit.Equal(t, name+" is part of a search crawler's name", strings.Contains(crawlers, name), false)
		}
	}
	testkit.Contains(t, body, "Content-Signal", "ai-train=no")
	testkit.Equal(t, "a stranded byte order mark", strings.Contains(body, "\ufeff"), false)
	testkit.Equal(t, "load messages about Gemini", s.Log.Count("Gemini grounding"), 1)
}

func TestEveryoneGetsTheSameBytesWithTheirOwnETag(t *testing.T) {
	t.Parallel()
	var file atomic.Value
	file.Store(disallowPrivate)
	s := start(t, config{rules: publishing, site: "reverse_proxy " + upstream(t, func(w http.ResponseWriter, r *http.Request) {
		testkit.Equal(t, "the visitor's conditions", r.Header.Get("If-None-Match")+r.Header.Get("Range"), "")
		w.Header().Set("Etag", `"site"`)
		w.Header().Set("Content-Encoding", "gzip")
		compressor := gzip.NewWriter(w)
		fmt.Fprint(compressor, file.Load())
		compressor.Close()
	})})
	first := s.get(person, "/robots.txt")
	etag := first.header.Get("Etag")
	testkit.Contains(t, first.body, "GPTBot", disallowPrivate)
	testkit.Equal(t, "length", first.header.Get("Content-Length"), fmt.Sprint(len(first.body)))
	for _, c := range []client{googlebot, gptbot, impostor} {
		r := s.get(c, "/robots.txt", "Range: bytes=0-9", `If-None-Match: "site"`)
		testkit.Equal(t, c.agent, r.body+r.header.Get("Etag"), first.body+etag)
	}
	testkit.Equal(t, "with its ETag", s.get(googlebot, "/robots.txt", "If-None-Match: W/"+etag).status, 304)

	file.Store(disallowPrivate + "\nDisallow: /new")
	testkit.Eventually(t, "the new file is published", func() bool {
		return strings.Contains(s.get(googlebot, "/robots.txt", "If-None-Match: "+etag).body, "/new")
	})
}

func TestRulesAreCheckedAgainstTheSitesOwnFile(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "deny /shop/* gptbot {\nstatus 451\n}\npublish_robots", site: withRobots(disallowPrivate)})
	testkit.Equal(t, "the published file closes it", s.disallows("GPTBot", "/shop/a"), true)
	testkit.Equal(t, "the log's robots", s.expectDecision(gptbot, "/shop/a", "451 gptbot verified range").Robots, "allowed")

	s = start(t, config{rules: "mode observe\n" + publishing, site: withRobots(disallowPrivate)})
	testkit.Equal(t, "under observe", s.get(gptbot, "/robots.txt").body, disallowPrivate)

	s = start(t, config{blocks: ":PORT {\n@public not path /api/*\nbotgate @public {\n" + publishing + "\n}\n" + withRobots(disallowPrivate) + "\n}"})
	testkit.Equal(t, "behind a matcher", s.get(gptbot, "/robots.txt").body, disallowPrivate)
	s.awaitLog("publish_robots does nothing")

	const gated = "handle {\nbotgate {\ndeny /docs/* bingbot\npublish_robots\n}\n" + "respond `" + disallowPrivate + "`\n}\n"
	for _, before := range []string{"handle /docs/open/* {\nrespond open\n}\n", "rewrite /docs/* /public{path}\n"} {
		for _, address := range []string{":PORT", "http://127.0.0.1:PORT"} {
			s = start(t, config{blocks: address + " {\n" + before + gated + "}"})
			testkit.Equal(t, "after "+before, s.disallows("bingbot", "/docs/open/a"), false)
		}
	}
	testkit.Equal(t, "in a sole handle block", start(t, config{blocks: ":PORT {\n" + gated + "}"}).disallows("bingbot", "/docs/a"), true)
}

func TestEachKindOfPreferenceIsEnforcedAndLogged(t *testing.T) {
	t.Parallel()
	agent := client{"Google-Agent", "192.0.2.57"}
	for line, file := range map[string]string{
		"Disallow: /":                            "User-agent: __usage_ai-training\nDisallow: /",
		"Content-Signal: search=no, ai-train=no": "User-agent: *\nContent-Signal: search=no, ai-train=no",
		"Content-Usage: train-ai=n":              "User-agent: *\nContent-Usage: train-ai=n",
	} {
		s := start(t, config{rules: "enforce_preferences /enforced/* bots", site: withRobots(file)})
		testkit.Contains(t, s.expectDecision(gptbot, "/enforced/a", "403 gptbot verified range").Preference, line)
		testkit.Contains(t, s.expectDecision(gptbot, "/a", "200 gptbot verified range").Preference, line)
		s.expect(googlebot, "/enforced/a", 200)
		s.expect(chatgptUser, "/enforced/a", 200)
	}

	const noInput = "User-agent: *\nContent-Signal: ai-input=no"
	s := start(t, config{rules: "enforce_preferences /named ai_agent {\nstatus 451\n}\nenforce_preferences ai", site: withRobots(noInput)})
	s.expect(chatgptUser, "/", 403)
	s.expect(agent, "/", 200)
	s.expect(agent, "/named", 451)
	out := botgate(t, "explain", "--config", s.path, "--robots", testkit.Write(t, s.home, "robots.txt", noInput), "--ip", chatgptUser.ip, "-A", chatgptUser.agent, "/")
	testkit.Contains(t, out, `line 2, "Content-Signal: ai-input=no"`, "enforce_preferences ai", "403")
}

func TestCommandsListWhereTheFileAndTheRulesDisagree(t *testing.T) {
	t.Parallel()
	const file = "User-agent: AhrefsBot\nDisallow:\n\n" + disallowPrivate
	path := testkit.Write(t, t.TempDir(), "robots.txt", file)
	s := start(t, config{rules: "allow chatgpt-user\ndeny ai_training ahrefsbot", site: withRobots(file)})
	for _, out := range []string{botgate(t, "robots", "--config", s.path, path), botgate(t, "doctor", "--config", s.path)} {
		testkit.Contains(t, out, "allow chatgpt-user", "ahrefsbot", "Google-Extended")
	}
	_, err := caddy(t, "", "botgate", "robots", "--config", s.path, "--published")
	testkit.Fails(t, err, "publish_robots")

	s.write(config{rules: "deny @old seo\ndeny ai_training\npublish_robots {\nexcept Google-Extended\n}", site: "@old query old=*\n" + withRobots(file)})
	s.reload()
	published := botgate(t, "robots", "--config", s.path, "--published", path)
	testkit.Equal(t, "the file that is served", s.get(person, "/robots.txt").body, published)
	testkit.Equal(t, "the excepted token", strings.Contains(published, "Google-Extended"), false)
	testkit.Contains(t, botgate(t, "robots", "--config", s.path), "leaves out", "deny @old seo")
}

func TestAdviceOfTheRobotsCommandLoadsWithoutAWarning(t *testing.T) {
	t.Parallel()
	out := botgate(t, "robots", testkit.Write(t, t.TempDir(), "robots.txt", "User-agent: *\nDisallow: /*?"))
	_, rest, found := strings.Cut(out, "enforce_robots ")
	advice, _, _ := strings.Cut(rest, "\n")
	testkit.Equal(t, "there is advice", found, true)
	s := start(t, config{rules: "enforce_robots " + advice, site: withRobots("User-agent: *\nDisallow: /*?")})
	testkit.Equal(t, "warnings", s.Log.Count("this also refuses"), 0)
	s.expect(client{"AdsBot-Google", "192.0.2.33"}, "/?a=b", 200)
}
