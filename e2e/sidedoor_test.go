package e2e

// These are ways round a rule, and protections that could turn off in silence.

import (
	"compress/gzip"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

const gptbotHeaders = "User-Agent: GPTBot\r\nX-Forwarded-For: 198.51.100.17\r\n\r\n"

func TestQueryEndsAnExemption(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	testkit.Write(t, root, "index.php", "any page")
	s := start(t, config{rules: "deny ai", site: "root " + root + "\ntry_files {path} /index.php?{query}\nfile_server"})
	for _, path := range []string{"/.well-known/acme-challenge/x", "/robots.txt", "/.well-known/http-message-signatures-directory"} {
		s.expect(gptbot, path, 200)
		s.expect(gptbot, path+"?title=Page", 403)
	}
}

func TestPageToWhichEveryUnknownURLRedirectsIsNotExempt(t *testing.T) {
	t.Parallel()
	for target, body := range map[string]string{"/": disallowPrivate, "/login": "<!doctype html><p>Log in", "/start": "ok"} {
		s := start(t, config{rules: "deny ai", site: "@unknown not path " + target + "\nredir @unknown " + target + "\nrespond `" + body + "`"})
		s.expect(gptbot, "/robots.txt", 302)
		s.expect(gptbot, target, 403)
	}
}

func TestNoFormOfTargetTakesABotToAPathThatNginxServes(t *testing.T) {
	t.Parallel()
	backend := testkit.FreeAddr(t)
	testkit.Nginx(t, backend, `server {
		listen `+backend+`;
		location = /robots.txt { return 200 "User-agent: *\nDisallow: /private\n"; }
		location = /private { return 202; }
		location / { return 204; }
	}`)
	for _, rules := range []string{"", "defaults off\ndeny /private ai"} {
		s := start(t, config{rules: rules, site: "reverse_proxy " + backend})
		ask := func(target, headers string) int { return s.raw("GET " + target + " HTTP/1.1\r\nHost: a\r\n" + headers) }
		testkit.Equal(t, "nginx finds the path in an opaque target", ask("x:http://site.test/private", "\r\n"), 202)
		for target, want := range map[string]int{
			"x:http://site.test/private": 400,
			"x:private":                  400,
			"/private?#":                 400,
			"x:/private":                 403,
			"x://site.test/private":      403,
			"HTTP://site.test/private":   403,
			"/a/%2e%2e/private":          403,
			"/a%2f..%2fprivate":          403,
			"///private":                 403,
			"/public":                    204,
		} {
			testkit.Equal(t, rules+" "+target, ask(target, gptbotHeaders), want)
		}
	}
}

func TestMalformedQueryIsReadAsAnUpstreamWould(t *testing.T) {
	t.Parallel()
	s := start(t, config{
		rules: "allow @plain gptbot\nthrottle @facets ai 1/d\ndeny /closed ai",
		site:  "@facets query sort=*\n@plain not query sort=*\nrespond ok",
	})
	s.expect(gptbot, "/?sort=price", 200, 429)
	for _, query := range []string{"sort=price&;", "sort=price&%zz", "a=1;sort=price", "sort=100%", "sort=a;b"} {
		s.expect(gptbot, "/?"+query, 429)
		s.expect(gptbot, "/closed?"+query, 403)
	}
	s.expect(gptbot, "/closed?page=1;2", 200)
	s.expect(gptbot, "/?sort=price"+strings.Repeat("&", 10_000), 400)
}

func TestNoHostEscapesACatchAllSitesRobotsTxt(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: withRobots(disallowAll)})
	testkit.Equal(t, "a Host that is too long", s.get(gptbot, "/", "Host: "+strings.Repeat("a", 260)).status, 400)
	for i := range 400 { // far more than may be fetched at once
		testkit.Equal(t, "an invented Host", s.get(gptbot, "/", fmt.Sprintf("Host: h%d.example", i)).status, 403)
	}
}

func TestRobotsTxtThatAlwaysComesCompressedIsRead(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: "reverse_proxy " + upstream(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		compressor := gzip.NewWriter(w)
		fmt.Fprint(compressor, disallowPrivate)
		compressor.Close()
	})})
	s.expect(gptbot, "/private", 403)
}

func TestWhatHTTPAnswersDoesNotSpoilTheRulesForHTTPS(t *testing.T) {
	t.Parallel()
	for _, status := range []string{"403", "404"} {
		s := start(t, config{site: "@http header X-Forwarded-Proto http\nroute {\nrespond @http " + status + "\n" + withRobots(disallowPrivate) + "\n}"})
		s.get(gptbot, "/private", "X-Forwarded-Proto: http")
		r := s.get(gptbot, "/private", "X-Forwarded-Proto: https")
		testkit.Contains(t, r.body, "robots.txt disallows")
	}
}

func TestOwnerIsToldWhenAnOriginLockKeepsOurOwnFetchOut(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: "@direct not header X-Origin-Key secret\nroute {\nrespond @direct 403\n" + withRobots(disallowPrivate) + "\n}"})
	out, err := caddy(t, "", "botgate", "doctor", "--config", s.path)
	testkit.Fails(t, err, "checks failed: 1")
	const cause = "it answered 403 to botgate's own request"
	testkit.Contains(t, out, cause, "robots_file")

	testkit.Equal(t, "status", s.get(gptbot, "/private", "X-Origin-Key: secret").status, 200)
	s.awaitLog(cause)
	testkit.Contains(t, botgate(t, "status", "--config", s.path), "http://127.0.0.1/robots.txt", cause)
	testkit.Equal(t, "metric", s.metric("botgate_robots_problems"), 1)
}

func TestBrakeWorksOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	s := start(t, config{blocks: "http://a.test:PORT {\nbotgate\n}\nhttp://watched.example:PORT {\nbotgate {\nmode observe\n}\n}"})
	for args, want := range map[string]string{
		"ai --host b.test":          "no site with the botgate directive takes the host b.test",
		"ai --host https://a.test/": "not a host name",
		"ai --host watched.example": "mode observe",
		"https://agent.example":     "does not name the signer",
	} {
		_, err := s.brake(append(strings.Fields(args), "--for", "1h")...)
		testkit.Fails(t, err, want)
	}
	s.mustBrake("ai", "--for", "1h", "--host", "*.test")
	testkit.Equal(t, "under a wildcard", s.get(gptbot, "/", "Host: a.test").status, 503)

	unwritable := newServer(t)
	testkit.Write(t, unwritable.home, "caddy/botgate", "a file in place of the directory")
	unwritable.write(config{})
	unwritable.run()
	out, err := unwritable.brake("ai", "--for", "1h")
	testkit.Must(t, err)
	testkit.Contains(t, out, "Braking", "Warning: ", "restart")
	unwritable.expect(gptbot, "/", 503)
}

func TestDoctorFindsADirectiveThatNeverRuns(t *testing.T) {
	t.Parallel()
	for site, isDead := range map[string]bool{
		"route {\nreverse_proxy app:3000\nbotgate\n}":                                      true,
		"handle {\nfile_server\n}\nroute {\nbotgate\n}":                                    true,
		"route {\nhandle /api/* {\nrespond a\n}\nhandle /api/v1/* {\nbotgate\n}\n}":        true,
		"@a method GET\n@b method GET\nhandle @a {\nrespond a\n}\nhandle @b {\nbotgate\n}": true,
		"route {\nreverse_proxy /api/* app:3000\nbotgate\n}":                               false,
		"handle /api/* {\nrespond a\n}\nhandle {\nbotgate\nfile_server\n}":                 false,
		"handle /api/* {\nheader A b\n}\nhandle {\nrespond a\n}\nroute {\nbotgate\n}":      false,
		"botgate\nreverse_proxy app:3000":                                                  false,
	} {
		out, err := caddy(t, "", "botgate", "doctor", "--config", caddyfile(t, config{blocks: ":PORT {\n" + site + "\n}"}))
		testkit.Equal(t, site, err != nil && strings.Contains(out, "this botgate never runs"), isDead)
	}
}

func TestOwnerIsToldWhenAKnownSignersDirectoryFails(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	s := start(t, config{options: a.asBot()})
	testkit.Contains(t, botgate(t, "doctor", "--config", s.path), "ok    signers")
	a.body.Store("")
	s.expectSigned("a request", a.Signer, person, "200 unlisted unverified key_unavailable unverified")
	testkit.Eventually(t, "a warning names the signer", func() bool {
		return regexp.MustCompile(`"level":"warn".*` + a.Agent).MatchString(s.Log.String())
	})
	testkit.Contains(t, botgate(t, "status", "--config", s.path), a.Agent, "answered 503")
	out, err := caddy(t, "", "botgate", "doctor", "--config", s.path)
	testkit.Fails(t, err, "checks failed: 1")
	testkit.Contains(t, out, "FAIL  signers", "answered 503")
}

func TestDoctorNamesWhyAStoreCannotRunTheScripts(t *testing.T) {
	t.Parallel()
	store := testkit.NewRedis(t, "--cluster-enabled", "yes")
	out, err := caddy(t, "", "botgate", "doctor", "--config", caddyfile(t, config{options: "store redis://" + store.Addr}))
	testkit.Fails(t, err, "checks failed: 1")
	testkit.Contains(t, strings.ToLower(out), "fail  store", "cluster")
}
