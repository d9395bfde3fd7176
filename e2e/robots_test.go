package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

const disallowPrivate = "User-agent: *\nDisallow: /private"

func TestFetchingRobotsTxtLeavesTheVisitorsRequestWhole(t *testing.T) {
	t.Parallel()
	var fetches atomic.Int64
	backend := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		testkit.Equal(t, "the visitor's headers", r.Header.Get("Range")+r.Header.Get("Cookie"), "")
		fmt.Fprint(w, disallowPrivate)
	})
	s := start(t, config{blocks: `:PORT {
		log
		encode gzip
		handle /robots.txt {
			reverse_proxy ` + backend + `
		}
		handle {
			rewrite /index.php
			botgate
			respond "the page"
		}
	}`})
	testkit.Equal(t, "the first visitor's page", s.get(chatgptUser, "/", "Range: bytes=0-1", "Cookie: a=b").body, "the page")
	testkit.Equal(t, "another spelling of the host", s.get(chatgptUser, "/private", "Host: 127.0.0.1.:1").status, 403)
	testkit.Equal(t, "fetches", fetches.Load(), 1)
}

func TestRobotsTxtIsNotFetchedForPeopleNorAccessLogged(t *testing.T) {
	t.Parallel()
	var fetches atomic.Int64
	s := start(t, config{site: "log\nrespond /page ok\nreverse_proxy " + upstream(t, func(http.ResponseWriter, *http.Request) { fetches.Add(1) })})
	s.expect(person, "/page", 200)
	testkit.Equal(t, "fetches for a person", fetches.Load(), 0)
	s.expectDecision(gptbot, "/page", "200 gptbot verified range")
	testkit.Equal(t, "fetches for a bot", fetches.Load(), 1)
	testkit.Equal(t, "lines about robots.txt", s.Log.Count("robots.txt"), 0)
}

func TestRobotsTxtRedirectIsFollowedAndPassesForEveryone(t *testing.T) {
	t.Parallel()
	s := start(t, config{
		rules: "deny /real* any search",
		site:  "redir /robots.txt /real-robots?v=2\nrespond /real-robots `" + disallowPrivate + "`\nrespond ok",
	})
	s.expect(person, "/real-robots?v=2", 200)
	s.expect(person, "/real-robots?v=3", 403)
	s.expect(chatgptUser, "/private", 403)
}

func TestRobotsTxtThatCannotBeReadRefusesNobody(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]string{
		"404":          "respond /robots.txt `" + disallowAll + "` 404",
		"500":          "respond /robots.txt `" + disallowAll + "` 500",
		"aborted":      "abort /robots.txt",
		"a loop":       "redir /robots.txt /robots.txt",
		"another site": "redir /robots.txt https://cdn.example/robots.txt",
		"an app shell": "respond /robots.txt <html></html>",
		"no answer":    "reverse_proxy /robots.txt " + upstream(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }),
	} {
		t.Run(name, func(t *testing.T) {
			start(t, config{site: route + "\nrespond /page ok"}).expect(chatgptUser, "/page", 200, 200)
		})
	}
}

func TestEndlessRobotsTxtIsCutShort(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: "reverse_proxy " + upstream(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, disallowPrivate)
		for range 10_000 {
			fmt.Fprintln(w, strings.Repeat("#", 1000))
		}
	})})
	s.expect(chatgptUser, "/private", 403)
	s.awaitLog("over 500 KiB")
}

func TestLastGoodRobotsTxtOutlastsAReloadAndAnOutage(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: withRobots(disallowPrivate)})
	s.expect(chatgptUser, "/private", 403)
	s.write(config{site: "respond /robots.txt 503\nrespond ok"})
	s.reload()
	s.expect(chatgptUser, "/private", 403)
	s.awaitLog("the last good copy stands")
	s.expect(chatgptUser, "/private", 403)

	s.write(config{site: withRobots("")})
	s.reload()
	testkit.Eventually(t, "the new file is used", func() bool { return s.get(chatgptUser, "/private").status == 200 })
}

func TestEachHostHasItsOwnRobotsTxt(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: "@a host a.example\nrespond @a `" + disallowAll + "`\nrespond ok"})
	testkit.Equal(t, "a.example", s.get(chatgptUser, "/", "Host: A.example:81").status, 403)
	testkit.Equal(t, "b.example", s.get(chatgptUser, "/", "Host: b.example").status, 200)
}

func TestLocalFilesAreRereadWhenTheyChange(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	robots := testkit.Write(t, t.TempDir(), "robots.txt", disallowPrivate)
	testkit.Write(t, dir, "chatgpt-user.csv", chatgptUser.ip)
	s := start(t, config{lists: dir, rules: "robots_file " + robots})
	s.expect(chatgptUser, "/private", 403)

	testkit.Must(t, os.Remove(robots))
	s.awaitLog("keeping the last good copy")
	s.expect(chatgptUser, "/private", 403)
	testkit.Write(t, filepath.Dir(robots), "robots.txt", "")
	testkit.Write(t, dir, "chatgpt-user.csv", person.ip)
	testkit.Eventually(t, "both are reread", func() bool { return s.get(chatgptUser.from(person.ip), "/private").status == 200 })
}

// overTLS sends the server's requests over HTTPS to localhost, whose certificate is Caddy's own.
func (s *server) overTLS(http2 bool) func(client, string) reply {
	s.awaitLog("certificate obtained successfully")
	transport := &http.Transport{TLSClientConfig: &tls.Config{ServerName: "localhost", InsecureSkipVerify: true}, ForceAttemptHTTP2: http2}
	s.t.Cleanup(transport.CloseIdleConnections)
	secure := *s
	secure.http = &http.Client{Transport: transport}
	return func(c client, target string) (r reply) {
		request := s.request(c, target, "Host: localhost")
		request.URL.Scheme = "https"
		testkit.Eventually(s.t, "TLS is served", func() bool {
			r = secure.send(request)
			return r.status != 0
		})
		return r
	}
}

func TestUpstreamIsToldTheSchemeOfTheRobotsTxtFetch(t *testing.T) {
	t.Parallel()
	backend := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Forwarded-Proto") == "https" {
			fmt.Fprint(w, disallowPrivate)
		}
	})
	s := start(t, config{proxies: "strict_sni_host\nprotocols h1 h2", blocks: "localhost:PORT {\nbotgate\nreverse_proxy " + backend + "\n}"})
	testkit.Equal(t, "status", s.overTLS(true)(chatgptUser, "/private").status, 403)
}
