package e2e

// These follow one request through several directives, matchers and reloads.

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/webbotauth"
)

// signedPost signs one body, and sends another. A length of -1 sends it in chunks.
func (s *server) signedPost(a *agent, signed, sent string, length int64) *http.Request {
	digest, err := webbotauth.ContentDigest(strings.NewReader(signed))
	testkit.Must(s.t, err)
	r := s.request(person, "/", "Content-Digest: "+digest)
	r.Method = http.MethodPost
	r.ContentLength = length
	if sent != "" {
		r.Body = io.NopCloser(strings.NewReader(sent))
	}
	return sign(s.t, a.Signer, r)
}

func answerOf(r decision.Record) string { return fmt.Sprint(r.Action, " ", r.Status, " ", r.Enforced) }

func TestMatcherAloneLogsThatItRefusedNothing(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	s := start(t, config{options: a.asBot(), blocks: ":PORT {\n@acme botgate acme\nrespond @acme 201\nrespond ok\n}"})
	got, record := s.decide(s.signedPost(a, "body", "", 0))
	testkit.Equal(t, "decision", got, "200 unlisted spoofed bad_signature invalid")
	testkit.Equal(t, "answer", answerOf(record), "allow 0 true")
}

func TestObserveRefusesNothingWhateverIsWrong(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	echo := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Write(body)
	})
	s := start(t, config{options: a.asBot(), blocks: `:PORT {
		@m botgate bots
		@file file /none =404
		botgate @m {
			mode observe
			throttle @file bots 1/s
		}
		reverse_proxy ` + echo + "\n}"})

	got, record := s.decide(s.signedPost(a, "signed", "", 0))
	testkit.Equal(t, "a missing body", got+", "+answerOf(record), "200 unlisted spoofed bad_signature invalid, deny 400 false")
	testkit.Equal(t, "a wrong body", s.send(s.signedPost(a, "signed", "other", 5)).body, "other")
	s.expect(gptbot, "/", 200) // the rule's matcher fails with 404
	testkit.Equal(t, "a target that is no path", s.raw("GET x:/a#b HTTP/1.1\r\nHost: a\r\nUser-Agent: GPTBot\r\n\r\n"), 200)
}

func TestWrongBodyThatAMatcherReadsNeverReachesTheUpstream(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	var arrived atomic.Int64
	backend := upstream(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			arrived.Add(1)
		}
	})
	const reads = "@reads expression `{http.request.body}.contains('never')`\n"
	for _, c := range []config{
		{site: reads + "respond @reads 418\nreverse_proxy " + backend},
		{rules: "deny @reads any !search", site: reads + "reverse_proxy " + backend},
	} {
		c.options = a.asBot()
		s := start(t, c)
		arrived.Store(0)
		got, _ := s.decide(s.signedPost(a, "signed", "forged", -1))
		testkit.Equal(t, "the wrong body", got, "400 unlisted spoofed bad_signature invalid")
		testkit.Equal(t, "the right body", s.send(s.signedPost(a, "signed", "signed", -1)).status, 200)
		testkit.Equal(t, "bodies that arrived", arrived.Load(), 1)
	}
}

func TestRequestThatReachesAnErrorRouteIsLoggedOnce(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: "error 404\nhandle_errors {\nbotgate /deep/* {\ndeny ai\n}\nrespond gone 404\n}"})
	s.expectDecision(gptbot, "/deep/a", "403 gptbot verified range")
	s.expectDecision(gptbot, "/a", "404 gptbot verified range")
	s.settle()
	records := s.decisions(2)
	testkit.Equal(t, "lines", fmt.Sprint(len(records), ", ", answerOf(records[0]), ", ", answerOf(records[1])), "2, deny 403 true, allow 0 true")
}

func TestTemplatesOwnRequestIsNotAVisitor(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	testkit.Write(t, root, "robots.txt", disallowPrivate)
	testkit.Write(t, root, "page.html", `page with {{httpInclude "/private/part.html"}}`)
	testkit.Write(t, root, "private/part.html", "a part")
	s := start(t, config{rules: "deny unverified", site: "root " + root + "\ntemplates\nfile_server"})
	for _, c := range []client{gptbot, googlebot} {
		testkit.Equal(t, c.agent, s.get(c, "/page.html").body, "page with a part")
	}
	s.settle()
	testkit.Equal(t, "lines", len(s.decisions(2)), 2)

	// The PROXY protocol lets a client have the very address that such a request has.
	s = start(t, config{proxies: "listener_wrappers {\nproxy_protocol {\nallow 127.0.0.1/32\n}\n}", rules: "deny gptbot"})
	posing := "PROXY TCP4 127.0.0.1 127.0.0.1 10000 80\r\nGET / HTTP/1.1\r\nHost: a\r\nUser-Agent: GPTBot\r\nCaddy-Templates-Include: 1\r\n\r\n"
	testkit.Equal(t, "a client that poses as one", s.raw(posing), 403)
}

func TestBudgetStaysWithItsDirectiveWhenAnotherIsAddedBeforeIt(t *testing.T) {
	t.Parallel()
	const gated = " {\nbotgate {\nthrottle gptbot 1/h\n}\nrespond ok\n}\n"
	added, first, second := newServer(t), newServer(t), newServer(t)
	sites := ":" + first.port() + gated + ":PORT" + gated
	second.write(config{blocks: sites})
	second.run()
	second.expect(gptbot, "/", 200, 429)
	second.write(config{blocks: ":" + added.port() + gated + sites})
	second.reload()
	second.expect(gptbot, "/", 429)
	first.expect(gptbot, "/", 200)
	added.expect(gptbot, "/", 200)

	s := start(t, config{blocks: ":PORT {\nhandle /b" + gated + "}"})
	s.expect(gptbot, "/b", 200, 429)
	s.write(config{blocks: ":PORT {\nhandle /longer" + gated + "handle /b" + gated + "}"})
	s.reload()
	s.expect(gptbot, "/b", 429)
	s.expect(gptbot, "/longer", 200)
}

func TestVerdictWithoutABotIsReplayedAsAPerson(t *testing.T) {
	t.Parallel()
	const line = `{"ts":1790000000,"logger":"botgate.decisions","msg":"decision","v":1,"host":"a","method":"GET","uri":"/",` +
		`"client_ip":"192.0.2.1","verdict":"verified","action":"allow","enforced":true}` + "\n"
	log := testkit.Write(t, t.TempDir(), "decisions.log", line+strings.Replace(line, "1790000000", "1790000001", 1))
	report := auditJSON(t, "--config", caddyfile(t, config{rules: "throttle any 1/m"}), log)
	testkit.Equal(t, "requests, and those throttled", [2]int{report.People.Requests, report.People.Throttled}, [2]int{2, 1})
}

func TestRobotsTxtFetchEndsWithItsConfiguration(t *testing.T) {
	t.Parallel()
	var held atomic.Int64
	s := start(t, config{site: "reverse_proxy /robots.txt " + upstream(t, slowServer(t, &held))})
	conn, err := net.Dial("tcp", s.addr)
	testkit.Must(t, err)
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nUser-Agent: GPTBot\r\n\r\n")
	testkit.Eventually(t, "the fetch has begun", func() bool { return held.Load() == 1 })
	conn.Close()

	s.write(config{site: withRobots(disallowAll)})
	s.reload()
	s.reload()
	s.expect(gptbot, "/", 403) // by the new file, not after the old fetch's time is up
	testkit.Eventually(t, "the old fetch has ended", func() bool { return held.Load() == 0 })
	testkit.Equal(t, "warnings", s.Log.Count("robots.txt: "), 0)
}
