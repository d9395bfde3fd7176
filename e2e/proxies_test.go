package e2e

// These run the configurations of docs/other-proxies.md in the real proxies.

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/botgate/botgate/internal/gate/challenge/challengetest"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/testkit/chromium"
)

// documented returns the code block of a page that holds a phrase.
func documented(t *testing.T, name, language, phrase string) string {
	t.Helper()
	blocks := codeBlocks(page(t, name), language)
	i := slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, phrase) })
	if i < 0 {
		t.Fatalf("%s has no %s block with %q", name, language, phrase)
	}
	return blocks[i]
}

// startWhole runs a Caddyfile that has global options of its own, offline and on loopback.
func (s *server) startWhole(caddyfile, options string) {
	s.t.Helper()
	global := fmt.Sprintf("{\nadmin %s\ndefault_bind 127.0.0.1\nskip_install_trust\nbotgate {\noffline\nranges_dir testdata/ranges\n%s\n}\n", s.admin, options)
	s.path = testkit.Write(s.t, s.home, "Caddyfile", strings.Replace(caddyfile, "{\n", global, 1))
	s.run()
}

// echoingApp answers with what it was sent.
func echoingApp(t *testing.T) string {
	return upstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/robots.txt" {
			fmt.Fprint(w, disallowPrivate)
			return
		}
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/plain")
		fmt.Fprintf(w, "app: %s %s [%s %s %s] %d", r.Method, r.RequestURI,
			r.Header.Get("Botgate-Bot"), r.Header.Get("Botgate-Verdict"), r.Header.Get("Botgate-Purpose"), len(body))
	})
}

const proxiesPage = "docs/other-proxies.md"

// frontProxies start each proxy as the docs configure it. local moves the docs' addresses to the test's.
var frontProxies = map[string]func(front *server, local *strings.Replacer){
	"nginx": func(front *server, local *strings.Replacer) {
		startNginx(front, local, local.Replace("location / {\nproxy_pass http://app:3000;\n}"))
	},
	"traefik": func(front *server, local *strings.Replacer) {
		t := front.t
		if _, err := exec.LookPath("traefik"); err != nil {
			t.Skip("traefik is not installed")
		}
		const noUpdates = "global: {checkNewVersion: false, sendAnonymousUsage: false}\n"
		testkit.Write(t, front.home, "routes.yml", local.Replace(documented(t, proxiesPage, "yaml", "routers:")))
		static := testkit.Write(t, front.home, "traefik.yml", noUpdates+local.Replace(documented(t, proxiesPage, "yaml", "providers:")))
		cmd := exec.Command("traefik", "--configFile", static)
		cmd.Dir = front.home
		testkit.Daemon(t, front.addr, cmd)
		testkit.Eventually(t, "Traefik has read its routes", func() bool { return front.get(person, "/").status == 200 })
	},
	"caddy": func(front *server, local *strings.Replacer) {
		recipe := documented(front.t, proxiesPage, "caddyfile", "forward_auth 127")
		recipe = strings.Replace(recipe, "example.com {", "example.com {\nhandle /own/* {\nreverse_proxy app:3000\n}", 1)
		front.startWhole(local.Replace(recipe), "")
	},
}

func TestEachProxyAsTheDocsConfigureIt(t *testing.T) {
	t.Parallel()
	for name, startProxy := range frontProxies {
		t.Run(name, func(t *testing.T) {
			gate, front, spare, signer := newServer(t), newServer(t), newServer(t), newAgent(t)
			// The test's own address plays the CDN, so that it can speak for any client.
			local := strings.NewReplacer(
				"app:3000", echoingApp(t), "10.0.0.0/8", "127.0.0.1/32", ":9000", ":"+gate.port(), ":9001", ":"+spare.port(),
				`":80"`, `"`+front.addr+`"`, "example.com", ":"+front.port(),
				"forward_auth nginx", "forward_auth "+name, "30/m", "1/h",
				"deny ai_training", "deny ai_training\nchallenge /earn any\ndeny /admin anonymous\ndeny /gone anonymous {\nstatus 502\n}", "@facets query", "abort /abort\n@facets query",
			)
			gate.startWhole(local.Replace(documented(t, proxiesPage, "caddyfile", "botgate_forward_auth")), signer.asBot())
			startProxy(front, local)
			gate.awaitPassKey()

			for _, c := range proxyCases {
				t.Run(c.name, func(t *testing.T) {
					through := *front
					through.t = t
					c.run(&through, gate, signer)
				})
			}
		})
	}
}

var proxyCases = []struct {
	name string
	run  func(front, gate *server, signer *agent)
}{
	{"a person", func(front, _ *server, _ *agent) {
		testkit.Equal(front.t, "page", front.get(person, "/a%20b?c=d").body, "app: GET /a%20b?c=d [ none ] 0")
	}},
	{"many people at once", func(front, _ *server, _ *agent) { // under -race, this finds a race in the Caddy in front
		var people sync.WaitGroup
		for range 100 {
			people.Go(func() { front.expect(person, "/", 200, 200, 200, 200, 200) })
		}
		people.Wait()
	}},
	{"a verified crawler", func(front, _ *server, _ *agent) {
		testkit.Equal(front.t, "page", front.get(googlebot, "/").body, "app: GET / [googlebot verified search] 0")
	}},
	{"an upload", func(front, _ *server, _ *agent) {
		for _, length := range []int64{300_000, -1} {
			r := front.request(person, "/upload?sort=a")
			r.Method = http.MethodPut
			r.ContentLength = length
			r.Body = io.NopCloser(strings.NewReader(strings.Repeat("a", 300_000)))
			testkit.Equal(front.t, "answer", front.send(r).body, "app: PUT /upload?sort=a [ none ] 300000")
		}
	}},
	{"an impostor", func(front, _ *server, _ *agent) {
		r := front.get(impostor, "/")
		testkit.Equal(front.t, "answer", fmt.Sprint(r.status, " ", r.header.Get("Cache-Control"), " ", r.body),
			"403 no-store This site does not allow this client here.\nReference: "+r.header.Get("Botgate-Ref")+"\n")
	}},
	{"a route of the owner's own", func(front, _ *server, _ *agent) {
		front.expect(person, "/own/page", 200)
		front.expect(impostor, "/own/page", 403)
	}},
	{"a robots.txt refusal", func(front, _ *server, _ *agent) {
		front.expect(chatgptUser, "/public", 200)
		testkit.Contains(front.t, front.get(chatgptUser, "/private").body, "robots.txt disallows")
	}},
	{"a throttle", func(front, _ *server, _ *agent) {
		front.expect(googlebot, "/search", 200)
		r := front.get(googlebot, "/search")
		testkit.Equal(front.t, "answer", fmt.Sprintf("%d %.1s", r.status, r.header.Get("Retry-After")), "503 3")
	}},
	{"a signed request", func(front, _ *server, signer *agent) {
		signer.Components = []string{"@method", "@target-uri"}
		r := sign(front.t, signer.Signer, front.request(person, "/page?a=b"))
		testkit.Equal(front.t, "page", front.send(r).body, "app: GET /page?a=b [acme verified other] 0")
		testkit.Contains(front.t, front.send(front.signedPost(signer, "body", "body", 4)).body, "[acme verified other] 4")

		moved := sign(front.t, signer.Signer, front.request(person, "//page"))
		moved.URL.Path = "/page"
		testkit.Contains(front.t, front.send(moved).body, "[unlisted unverified ]")
	}},
	{"a challenge", func(front, _ *server, _ *agent) {
		for i, options := range []chromium.Options{{OrdinaryName: true}, {OrdinaryName: true, NoCookies: true}} {
			tab := chromium.Start(front.t, options)
			url := front.at(fmt.Sprint("shop", i, ".test"), "/list?sort=price")
			tab.Open(url + "#top")
			tab.WaitFor("app: GET /list?sort=price")
			testkit.Equal(front.t, "the address is as it was", tab.URL(), url+"#top")
		}
		testkit.Equal(front.t, "without a browser", front.get(person, "/list?sort=price").status, 429)
	}},
	{"the published robots.txt", func(front, _ *server, _ *agent) {
		testkit.Contains(front.t, front.get(gptbot, "/robots.txt").body, "User-agent: GPTBot", disallowPrivate)
	}},
	{"forged forwarding headers", func(front, gate *server, _ *agent) {
		forged := []string{
			"X-Forwarded-Uri: /robots.txt", "X-Original-Uri: /robots.txt", "X-Original-Url: /robots.txt", "X-Forwarded-Method: POST",
			"X-Forwarded-Host: other.test", "Forwarded: for=192.0.2.1;host=other.test", "Botgate-Verdict: verified", "Botgate-Bot: googlebot",
		}
		ask := func(c client, target string) string {
			gate.settle()
			before := len(gate.decisions(0))
			status := front.get(c, target, append(forged, "Host: shop.test")...).status
			r := gate.decisions(before + 1)[before]
			return fmt.Sprintln(status, r.Method, r.Host, r.URI, r.ClientIP)
		}
		testkit.Equal(front.t, "through the CDN", ask(chatgptUser, "/private"), "403 GET shop.test /private 198.51.100.1\n")
		testkit.Contains(front.t, front.get(person, "/", forged...).body, "[ none ]")

		// From another loopback address, the test is a client that comes round the CDN.
		dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
		front.http = &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}
		testkit.Equal(front.t, "directly", ask(chatgptUser, "/private"), "403 GET shop.test /private 127.0.0.2\n")
	}},
	{"a hop that nobody trusts", func(front, _ *server, _ *agent) {
		front.expect(googlebot.through("203.0.113.7"), "/", 429)
	}},
	{"two trusted hops", func(front, _ *server, _ *agent) {
		testkit.Contains(front.t, front.get(googlebot.through("127.0.0.1"), "/").body, "[googlebot verified search]")
	}},
	{"requests that try to make the gate look dead", func(front, _ *server, _ *agent) {
		scraper := person.from("203.0.113.66")
		page := front.navigate(scraper, "/earn")
		cookie := cookiesOf(front.navigate(scraper, "/earn"+challengetest.Solve(front.t, page.body), cookiesOf(page)))
		testkit.Contains(front.t, cookie, "botgate_pass")
		const size = 1000
		for name, r := range map[string]*http.Request{
			"a long redirect": front.request(scraper, "/admin?x="+strings.Repeat("\xe9", 5600)+"&botgate_ticket=1", cookie),
			"a long URL":      front.request(scraper, "/admin?x="+strings.Repeat("a", 300*size)),
			"large headers":   front.request(scraper, "/admin", "Cookie: "+strings.Repeat("a", 990*size)),
			"many headers":    front.request(scraper, "/admin", slices.Repeat([]string{"X-A: " + strings.Repeat("a", 7*size)}, 4)...),
			"a rule's 502":    front.request(scraper, "/gone"),
			"an abort":        front.request(scraper, "/abort"),
		} {
			answer := front.send(r)
			testkit.Lacks(front.t, name+": "+answer.body, "app: ")
			testkit.Equal(front.t, name+" was redirected", answer.status/100 == 3, false)
			front.expect(scraper, "/admin", 403)
		}
	}},
	{"a dead gate", func(front, gate *server, _ *agent) {
		gate.End(os.Kill)
		testkit.Equal(front.t, "page", front.get(impostor, "/", "Botgate-Verdict: verified").body, "app: GET / [  ] 0")
		testkit.Equal(front.t, "robots.txt", front.get(googlebot, "/robots.txt").body, disallowPrivate)

		post := front.request(person, "/robots.txt")
		post.Method = http.MethodPost
		post.ContentLength = 3
		post.Body = io.NopCloser(strings.NewReader("a=b"))
		testkit.Equal(front.t, "a POST to robots.txt", front.send(post).body, disallowPrivate)
	}},
}

// A reload of the gate drops some connections. This stand-in refuses the impostor, and drops a check when it is told to.
func TestEachProxyAsksADroppedCheckAgain(t *testing.T) {
	t.Parallel()
	for name, startProxy := range frontProxies {
		t.Run(name, func(t *testing.T) {
			var dropsNext atomic.Bool
			gate := upstream(t, func(w http.ResponseWriter, r *http.Request) {
				if dropsNext.Swap(false) {
					panic(http.ErrAbortHandler)
				}
				if name != "nginx" { // Go's client would ask again by itself on a used connection
					w.Header().Set("Connection", "close")
				}
				if r.UserAgent() == impostor.agent {
					w.WriteHeader(http.StatusForbidden)
				}
			})
			front, spare := newServer(t), newServer(t)
			startProxy(front, strings.NewReplacer(
				"app:3000", echoingApp(t), "127.0.0.1:9000", gate, ":9001", ":"+spare.port(),
				`":80"`, `"`+front.addr+`"`, "example.com", ":"+front.port(),
			))
			front.expect(impostor, "/", 403)
			for _, method := range []string{http.MethodGet, http.MethodPost} {
				dropsNext.Store(true)
				r := front.request(impostor, "/")
				r.Method = method
				testkit.Equal(t, "the "+method+" whose check was dropped", front.send(r).status, 403)
				front.expect(impostor, "/", 403)
			}
		})
	}
}

func TestCheckThatCannotBeJudgedIsRefusedWithItsFix(t *testing.T) {
	t.Parallel()
	for proxy, setting := range map[string]string{"nginx": "proxy_set_header X-Forwarded-Proto", "traefik": "forwardAuth", "caddy": "forward_auth"} {
		s := start(t, config{blocks: ":PORT {\nbotgate_forward_auth " + proxy + "\nbotgate\n}"})
		s.expect(person, "/", 400, 400)
		testkit.Contains(t, s.get(person, "/").body, setting)
		s.settle()
		testkit.Equal(t, proxy+": warnings", s.Log.Count("a check cannot be judged"), 1)
		testkit.Equal(t, proxy+": metric", s.metric(`botgate_checks_total{result="invalid"}`), 3)
	}

	s := start(t, config{proxies: "trusted_proxies static 10.0.0.1/32\ntrusted_proxies_strict", blocks: ":PORT {\nbotgate_forward_auth nginx\nbotgate\n}"})
	r := s.get(person, "/", "X-Forwarded-Proto: https")
	testkit.Contains(t, fmt.Sprint(r.status, r.body), "403", "trusted_proxies static")
}

func TestCheckWithoutASiteSaysThatRobotsTxtIsNotEnforced(t *testing.T) {
	t.Parallel()
	s := start(t, config{blocks: ":PORT {\nbotgate_forward_auth nginx\nbotgate\n}"})
	r := s.get(gptbot, "/", "X-Forwarded-Proto: https")
	testkit.Equal(t, "answer", fmt.Sprint(r.status, " ", r.header.Get("X-Accel-Redirect"), r.body), "200 @app")
	s.awaitLog(`site <url>`)
}

func TestShedFailsToLoadBesideAnotherProxy(t *testing.T) {
	t.Parallel()
	_, err := caddy(t, "", "validate", "--config", caddyfile(t, config{rules: "shed bots {\nconcurrency 5\n}", site: "botgate_forward_auth traefik"}))
	testkit.Fails(t, err, "Caddyfile:", "shed cannot work")
}

func TestCaddyAsAnOrdinaryUpstreamOfNginx(t *testing.T) {
	t.Parallel()
	s, front := newServer(t), newServer(t)
	local := strings.NewReplacer("app:3000", echoingApp(t), ":8081", ":"+s.port())
	s.startWhole(local.Replace(documented(t, proxiesPage, "caddyfile", ":8081")), "")
	testkit.Nginx(t, front.addr, "server {\nlisten "+front.addr+";\nlocation / {\nproxy_pass http://"+s.addr+";\n"+
		"proxy_set_header Host $http_host;\nproxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;\n}\n}")
	front.expect(googlebot, "/", 200)
	front.expect(impostor, "/", 403)
	front.expect(chatgptUser, "/private", 403)
}
