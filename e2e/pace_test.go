package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/testkit"
)

func TestWhoSharesABudget(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "defaults off\nthrottle /bot bots 1/h\nthrottle /operator bots 1/h {\nper operator\n}\nthrottle /site any 5/h {\nper site\nburst 1\n}"})
	s.expect(impostor, "/bot", 200)
	s.expect(client{"OtherBot", impostor.ip}, "/bot", 429)
	s.expect(googlebot, "/bot", 200)
	s.expect(googlebot.from("2001:db8:600::1"), "/bot", 429)
	testkit.Equal(t, "under another Host", s.get(googlebot, "/bot", "Host: other.example").status, 429)

	s.expect(gptbot, "/operator", 200)
	s.expect(chatgptUser, "/operator", 429)
	s.expect(googlebot, "/operator", 200)

	s.expect(gptbot, "/site", 200)
	s.expect(person, "/site", 429)
}

func TestBudgetBelongsToOneSiteBlockUnlessNamed(t *testing.T) {
	t.Parallel()
	s, second, third := newServer(t), newServer(t), newServer(t)
	s.write(config{blocks: fmt.Sprintf(`(gate) {
			botgate {
				throttle gptbot 1/h
			}
		}
		(shared) {
			botgate {
				name shared
				throttle gptbot 1/h
			}
		}
		http://a.example:PORT, http://b.example:%[1]s {
			import gate
		}
		:PORT {
			import gate
		}
		:%[2]s {
			import gate
		}
		http://c.example:PORT {
			import shared
		}
		http://d.example:PORT {
			import shared
		}`, second.port(), third.port())})
	s.run()
	var got []int
	for _, to := range []struct {
		*server
		host string
	}{{s, "a"}, {second, "b"}, {s, "x"}, {third, "x"}, {s, "c"}, {s, "d"}} {
		got = append(got, to.get(gptbot, "/", "Host: "+to.host+".example").status)
	}
	testkit.Equal(t, "statuses", fmt.Sprint(got), "[200 429 200 200 200 429]")
}

func TestCrawlDelayIsAThrottle(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "crawl_delay bots", site: withRobots("User-agent: GPTBot\nCrawl-delay: 600")})
	s.expect(gptbot, "/", 200, 429)
	s.expect(googlebot, "/", 200, 200)
	r := s.decisions(2)[1]
	testkit.Equal(t, "rule and wait", fmt.Sprint(r.Rule, " ", (r.RetryAfter+59)/60), "crawl_delay bots 10")
}

func TestShedCountsRequestsInFlightButNotStreams(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}), make(chan struct{})
	backend := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/slow":
			arrived <- struct{}{}
			<-release
		case "/events":
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintln(w, "data: first")
			_ = http.NewResponseController(w).Flush()
			<-release
			fmt.Fprintln(w, "data: second")
		case "/socket":
			conn, buffer, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			line, _ := buffer.ReadString('\n')
			fmt.Fprint(conn, "echo ", line)
		}
	})
	s := start(t, config{rules: "shed bots {\nconcurrency 2\n}", site: "reverse_proxy " + backend})
	events, err := s.http.Do(s.request(person, "/events"))
	testkit.Must(t, err)
	defer events.Body.Close()
	socket, err := s.http.Do(s.request(person, "/socket", "Connection: Upgrade", "Upgrade: websocket"))
	testkit.Must(t, err)
	defer socket.Body.Close()

	var slow sync.WaitGroup
	for range 2 {
		s.expect(gptbot, "/", 200)
		slow.Go(func() { testkit.Equal(t, "a slow request", s.get(person, "/slow", "Upgrade: websocket").status, 200) })
		<-arrived
	}
	r := s.get(gptbot, "/")
	testkit.Equal(t, "a bot", fmt.Sprint(r.status, " ", r.header.Get("Retry-After")), "503 10")
	s.expect(person, "/", 200)
	close(release)
	slow.Wait()
	s.expect(gptbot, "/", 200)

	fmt.Fprintln(socket.Body.(io.Writer), "hello")
	echo, _ := bufio.NewReader(socket.Body).ReadString('\n')
	stream, _ := io.ReadAll(events.Body)
	testkit.Equal(t, "the streams", echo+string(stream), "echo hello\ndata: first\ndata: second\n")
}

func TestShedByLatencyCountsFailuresToo(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "shed bots {\nlatency 1ns\n}", site: "error 502"})
	s.expect(gptbot, "/", 502, 503)
	s.expect(person, "/", 502)
}

func (s *server) brake(args ...string) (string, error) {
	return caddy(s.t, "", append([]string{"botgate", "brake", "--address", s.admin}, args...)...)
}

func (s *server) mustBrake(args ...string) {
	s.t.Helper()
	_, err := s.brake(args...)
	testkit.Must(s.t, err)
}

func TestBrakeSurvivesARestartAndIsLifted(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "allow gptbot"})
	s.mustBrake("AI", "search", "--for", "2h")
	s.mustBrake("any", "--for", "2h", "--host", "Closed.example")
	s.restart(os.Kill)
	r := s.expectDecision(gptbot, "/", "503 gptbot verified range")
	testkit.Equal(t, "line", fmt.Sprint(r.Action, " ", r.Rule, " ", r.RetryAfter), "throttle brake 3600")
	s.expect(googlebot, "/", 503)
	s.expect(googlebot, "/robots.txt", 200)
	s.expect(person, "/", 200)
	testkit.Equal(t, "a person on the closed host", s.get(person, "/", "Host: closed.example:80").status, 503)

	testkit.Contains(t, botgate(t, "status", "--config", s.path), "ai search on every host until", "google-common-crawlers", "googlebot on 127.0.0.1, by brake")
	var status decision.Status
	testkit.Must(t, json.Unmarshal([]byte(botgate(t, "status", "--json", "--address", s.admin)), &status))
	testkit.Equal(t, "brakes and slowed crawlers", [2]int{len(status.Brakes), len(status.Slowed)}, [2]int{2, 1})
	testkit.Contains(t, s.askAdmin("/metrics"), `botgate_search_slowed_seconds{bot="googlebot",host="127.0.0.1"}`, "botgate_brakes 2")

	s.mustBrake("--lift", "search", "ai")
	s.restart(os.Kill)
	s.expect(gptbot, "/", 200)
}

func TestBrakeExpiresByItself(t *testing.T) {
	t.Parallel()
	s := start(t, config{})
	s.mustBrake("gptbot", "--for", "50ms")
	testkit.Eventually(t, "the brake has expired", func() bool { return s.get(gptbot, "/").status == 200 })
	testkit.Equal(t, "brakes", s.askAdmin("/botgate/brakes"), "[]\n")
}

func TestBadBrakesAreRefused(t *testing.T) {
	t.Parallel()
	s := start(t, config{})
	for args, want := range map[string]string{
		"bots --for 49h":     "at most 48h",
		"gogglebot --for 1h": `did you mean "googlebot"`,
		"ai":                 "--for",
		"ai --for soon":      "not a duration",
		"--lift ai":          "no brake is set",
		"ai --for 1h --address " + testkit.FreeAddr(t): "is Caddy running",
	} {
		_, err := s.brake(strings.Fields(args)...)
		testkit.Fails(t, err, want)
	}
	s.mustBrake("bots", "!claimed+search", "--for", "7d")
}

func TestMaxRefusalHoldsAcrossARestart(t *testing.T) {
	t.Parallel()
	c := config{rules: "throttle search 1/d"}
	s := start(t, c)
	s.expect(googlebot, "/first", 200)
	s.expect(googlebot, "/page", 429)
	c.rules += "\nmax_refusal 1ms\n}\nbotgate {\nmax_refusal 1ms\nthrottle search 1/d"
	s.write(c)
	s.restart(os.Interrupt)
	s.expect(googlebot, "/first", 200) // budgets in memory start full
	testkit.Equal(t, "rule", s.expectDecision(googlebot, "/page", "200 googlebot verified range").Rule, "max_refusal")
}

func TestCorruptStateIsSetAsideAndCaddyStarts(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	testkit.Write(t, s.home, "caddy/botgate/state.json", `{"version": 99}`)
	s.write(config{})
	s.run()
	s.mustBrake("ai", "--for", "1h")
	s.awaitLog("set aside")
	aside, _ := filepath.Glob(filepath.Join(s.home, "caddy/botgate/state.json.unreadable-*"))
	testkit.Equal(t, "what was set aside", string(testkit.Read(t, aside[0])), `{"version": 99}`)
}

func TestASlowUploadShedsNobody(t *testing.T) {
	t.Parallel()
	s := start(t, config{rules: "shed bots {\nlatency 2s\n}", site: "reverse_proxy " + echoingApp(t)})
	body, sender := io.Pipe()
	time.AfterFunc(2500*time.Millisecond, func() { _ = sender.Close() }) // the binary keeps its own clock
	go fmt.Fprint(sender, "abc")
	upload := s.request(person, "/")
	upload.Method = http.MethodPost
	upload.Body = body
	testkit.Contains(t, s.send(upload).body, "] 3")
	s.expect(googlebot, "/", 200)
}
