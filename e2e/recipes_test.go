package e2e

// These run the recipes of the docs.

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

// recipe starts the documented site block that holds a phrase, in front of an app that answers everything.
func recipe(t *testing.T, name, phrase, address string) *server {
	app := upstream(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "app") })
	local := strings.NewReplacer("example.com {", address+" {", "app:3000", app)
	return startChallenging(t, config{blocks: local.Replace(documented(t, name, "caddyfile", phrase))})
}

// swarm sends one request from each of many addresses, and returns how many were served.
func (s *server) swarm(n int, target string) (served int) {
	for i := range n {
		if s.navigate(person.from(testkit.Addr(i).String()), target).status == http.StatusOK {
			served++
		}
	}
	return served
}

func TestTheChallengeExampleBoundsASwarmAndSparesTheRest(t *testing.T) {
	t.Parallel()
	s := recipe(t, "docs/challenge.md", "@costly", ":PORT")
	testkit.Equal(t, "served on a quiet day", s.swarm(5, "/a/b/blame/c"), 5)
	testkit.Eventually(t, "a swarm is challenged", func() bool { return s.swarm(100, "/wiki?diff=1") < 50 })
	testkit.Equal(t, "served elsewhere", s.swarm(100, "/a/b"), 100)
	s.expect(googlebot, "/a/b/blame/c", slices.Repeat([]int{200}, 60)...)
	git := client{"git/2.47", "198.18.0.1"}
	s.expect(git, "/a/b.git/info/refs?service=git-upload-pack", 200)
	testkit.Eventually(t, "git's name is no way past", func() bool { return s.get(git, "/a/b/blame/c").status == 429 })
}

func TestNoRecipeRefusesSearchAWebhookOrAnAdCheck(t *testing.T) {
	t.Parallel()
	stripe := client{"Stripe/1.0 (+https://stripe.com/docs/webhooks)", person.ip}
	adsbot := client{"AdsBot-Google (+http://www.google.com/adsbot.html)", "192.0.2.33"}
	for phrase, refused := range map[string]client{"/checkout": {"Google-Agent", "192.0.2.57"}, "/user/login": gptbot, "throttle seo": gptbot} {
		s := recipe(t, "docs/getting-started.md", phrase, ":PORT")
		s.expect(refused, "/checkout", 403)
		for _, target := range []string{"/checkout?sort=a", "/a/b/commit/c"} {
			s.expect(googlebot, target, slices.Repeat([]int{200}, 60)...)
			s.expect(adsbot, target, slices.Repeat([]int{200}, 60)...)
			post := s.request(stripe, target)
			post.Method = http.MethodPost
			testkit.Equal(t, phrase+": a webhook", s.send(post).status, 200)
		}
	}
}

func TestHTTP2OptOutRecipe(t *testing.T) {
	t.Parallel()
	s := recipe(t, "docs/throttling.md", "status 421", "localhost:PORT")
	http1, http2 := s.overTLS(false), s.overTLS(true)
	testkit.Equal(t, "statuses", [3]int{http2(googlebot, "/").status, http1(googlebot, "/").status, http2(person, "/").status}, [3]int{421, 200, 200})
}

func TestRefusalCarriesTheSitesCORSHeaders(t *testing.T) {
	t.Parallel()
	s := recipe(t, "docs/proxies.md", "Access-Control", ":PORT")
	var r reply
	testkit.Eventually(t, "the budget is spent", func() bool {
		r = s.get(person, "/api/a")
		return r.status == 429
	})
	testkit.Equal(t, "headers", r.header.Get("Access-Control-Allow-Origin")+" "+r.header.Get("Cache-Control"), "https://app.example.com no-store")
}

// behind runs a documented Caddyfile of docs/proxies.md. The PROXY protocol gives each request its peer.
func behind(t *testing.T, phrase, options string) func(peer string, c client) int {
	s := newServer(t)
	app := upstream(t, func(http.ResponseWriter, *http.Request) {})
	const wrapper = "servers {\nlistener_wrappers {\nproxy_protocol {\nallow 127.0.0.1/32\n}\n}"
	local := strings.NewReplacer("example.com", ":"+s.port(), "app:3000", app, "servers {", wrapper)
	s.startWhole(local.Replace(documented(t, "docs/proxies.md", "caddyfile", phrase)), options)
	return func(peer string, c client) int {
		return s.raw(fmt.Sprintf("PROXY TCP4 %s 127.0.0.1 1 80\r\nGET / HTTP/1.1\r\nHost: a\r\nUser-Agent: %s\r\nX-Forwarded-For: %s\r\n\r\n", peer, c.agent, c.ip))
	}
}

func TestCloudflareRecipe(t *testing.T) {
	t.Parallel()
	ask := behind(t, "botgate cloudflare", "")
	testkit.Equal(t, "Googlebot", ask(edge, googlebot), 200)
	testkit.Equal(t, "an impostor", ask(edge, impostor), 403)
	testkit.Equal(t, "an impostor that forges the chain", ask(edge, gptbot.through(impostor.ip)), 403)
	testkit.Equal(t, "one that comes round the CDN", ask(impostor.ip, gptbot), 403)
}

func TestRecipeForACDNInFrontOfABalancer(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	list := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
			fmt.Fprintf(w, `{"addresses": ["%s/32"], "ipv6_addresses": []}`, unknownCDN)
		case <-r.Context().Done():
		}
	})
	ask := behind(t, "botgate fastly", "ranges fastly http://"+list)
	const balancer = "10.0.0.5"
	testkit.Equal(t, "Googlebot, before the list has come", ask(balancer, googlebot.through(unknownCDN)), 200)
	close(release)
	testkit.Eventually(t, "an impostor is refused", func() bool { return ask(balancer, impostor.through(unknownCDN)) == 403 })
	testkit.Equal(t, "Googlebot", ask(balancer, googlebot.through(unknownCDN)), 200)
	testkit.Equal(t, "Googlebot through a hop that is not named", ask(balancer, googlebot.through("203.0.113.78")), 429)
}
