package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/webbotauth"
)

const quietDecisions = "log quiet {\ninclude botgate.decisions\noutput discard\n}"

// load sends requests from several goroutines while during runs, and counts them by status.
func load(t *testing.T, send func(i int) int, during func(progress func())) map[int]int {
	const workers, most = 4, 500_000
	var sent atomic.Int64
	var done atomic.Bool
	var mu sync.Mutex
	var running sync.WaitGroup
	statuses := map[int]int{}
	for range workers {
		running.Go(func() {
			for !done.Load() && sent.Load() < most {
				status := send(int(sent.Add(1)))
				mu.Lock()
				statuses[status]++
				mu.Unlock()
			}
		})
	}
	func() {
		defer running.Wait()
		defer done.Store(true)
		during(func() {
			goal := min(sent.Load()+50, most)
			testkit.Eventually(t, "more requests are sent", func() bool { return sent.Load() >= goal })
		})
	}()
	return statuses
}

func (s *server) goroutines() float64 { return s.metric("go_goroutines") }

func TestHundredReloadsUnderLoadLoseNoBudgetAndLeakNoGoroutine(t *testing.T) {
	t.Parallel()
	list := upstream(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, gptbot.ip) })
	s := start(t, config{
		global:  quietDecisions,
		options: "ranges gptbot http://" + list + "\nresolvers " + testkit.NewDNS(t).Addr,
		rules:   "throttle googlebot 25/d\nshed ai {\nconcurrency 50\nlatency 1m\n}", site: withRobots(disallowPrivate),
	})
	before := s.goroutines()
	var admitted atomic.Int64
	statuses := load(t, func(i int) int {
		c := []client{googlebot, gptbot, impostor, person}[i%4]
		status := s.get(c, "/").status
		if c == googlebot && status == 200 {
			admitted.Add(1)
		}
		return status
	}, func(progress func()) {
		for range 100 {
			s.reload()
			progress()
		}
	})
	t.Log(statuses) // 0 is a connection that Caddy closed as it reloaded
	testkit.Equal(t, "Googlebot's requests admitted", admitted.Load(), 25)
	testkit.Equal(t, "5xx answers", statuses[500]+statuses[502]+statuses[503], 0)
	s.http.CloseIdleConnections()
	testkit.Eventually(t, fmt.Sprint("goroutines are back near ", before), func() bool { return s.goroutines() <= before+5 })
}

// flood sends n requests, 64 at a time, while people and a listed crawler must be served.
func (s *server) flood(n int, request func(i int) *http.Request) {
	before := s.goroutines()
	var next atomic.Int64
	var running sync.WaitGroup
	for range 64 {
		running.Go(func() {
			for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
				if status := s.send(request(i)).status; status != 200 && status != 403 {
					s.t.Errorf("request %d of the flood got %d", i, status)
				}
			}
		})
	}
	for int(next.Load()) < n {
		s.expect(person, "/", 200)
		s.expect(googlebot, "/", 200)
		// Two for each connection and look-up, and a few for each fetch.
		if added := s.goroutines() - before; added > 800 {
			s.t.Errorf("the flood added %v goroutines", added)
		}
	}
	running.Wait()
}

// sentPerLookUp is how often one look-up sends its query to a silent resolver.
const sentPerLookUp = 3

// awaitFailedLookUps waits until a look-up has given up, and returns how many have.
// A look-up outlasts the requests that wait for it, and resends its query meanwhile.
func (s *server) awaitFailedLookUps() (failed float64) {
	testkit.Eventually(s.t, "a look-up gives up", func() bool {
		failed = s.metric(`botgate_dns_lookups_total{result="error"}`)
		return failed > 0
	})
	return failed
}

func TestFloodOfImpostorsAsksAtMostOncePerAddressAndKeepsProofs(t *testing.T) {
	t.Parallel()
	dns := testkit.NewDNS(t)
	dns.Host("203.0.113.2", "crawl-203-0-113-2.googlebot.com")
	s := start(t, config{global: quietDecisions, options: "dns_timeout 500ms\nresolvers " + dns.Addr, site: "respond {botgate.verdict}"})
	s.expect(googlebot.from("203.0.113.2"), "/", 200)
	dns.Fail(testkit.Silent)
	s.flood(400, func(i int) *http.Request { return s.request(googlebot.from(testkit.Addr(i/2).String()), "/") })
	s.awaitFailedLookUps()
	testkit.Equal(t, "most queries for one address", dns.MostQueries(), sentPerLookUp)
	testkit.Equal(t, "the crawler that DNS proved", s.get(googlebot.from("203.0.113.2"), "/").body, "verified")
}

// slowServer holds every request until the test ends, and counts them.
func slowServer(t *testing.T, held *atomic.Int64) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		held.Add(1)
		defer held.Add(-1)
		select {
		case <-r.Context().Done():
		case <-t.Context().Done():
		}
	}
}

func TestFloodOfHostsCausesFewFetchesAndKeepsTheRealHostsRules(t *testing.T) {
	t.Parallel()
	var held atomic.Int64
	s := start(t, config{global: quietDecisions, site: `@invented {
			host *.example
			path /robots.txt
		}
		route {
			reverse_proxy @invented ` + upstream(t, slowServer(t, &held)) + "\n" + withRobots(disallowPrivate) + "\n}"})
	s.expect(chatgptUser, "/private", 403)
	s.flood(2000, func(i int) *http.Request { return s.request(gptbot, "/", fmt.Sprintf("Host: h%d.example", i)) })
	testkit.AtMost(t, "at most eight fetches at once", held.Load(), 8)
	s.expect(chatgptUser, "/private", 403)
}

func TestFloodOfSignerURLsCausesFewFetchesAndSparesKnownSigners(t *testing.T) {
	t.Parallel()
	known, invented := newAgent(t), newAgent(t)
	s := start(t, config{global: quietDecisions, options: known.options("discover any"), rules: "allow " + known.Agent, site: "respond {botgate.verdict}"})
	s.flood(2000, func(i int) *http.Request {
		return sign(t, webbotauth.Signer{Key: invented.Key, Agent: fmt.Sprint(invented.Agent, "/", i)}, s.request(person, "/"))
	})
	testkit.Below(t, "far fewer fetches than URLs", invented.fetches.Load(), 400)
	testkit.Equal(t, "the known signer", s.send(sign(t, known.Signer, s.request(person, "/"))).body, "signed")
}
