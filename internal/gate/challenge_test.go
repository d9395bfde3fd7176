package gate

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy"
)

func challengeAny(over string) []policy.Rule {
	return []policy.Rule{{Action: policy.Challenge, Who: []string{"any"}, Over: over}}
}

// drain uses up what a rule allows to strangers' pages.
func (n *node) drain(site http.Handler) {
	for i := range 10 {
		n.scraper(site, 50_000+i).status(http.MethodGet, "/", "document")
	}
}

func TestALoneVisitorGetsAHundredImagesAndFetches(t *testing.T) {
	inBubble(t, challengeAny("5/s"), func(t *testing.T, n *node) {
		b := n.browser(new(app), 1)
		testkit.Equal(t, "the page", b.open("/gallery"), 200)
		testkit.Equal(t, "images lost", b.load(100, "/img/a", "image"), 0)
		testkit.Equal(t, "fetches lost", b.load(100, "/gallery?sort=price", "empty"), 0)
		testkit.Equal(t, "challenges", b.challenges, 0)
		testkit.Equal(t, "cookies", len(b.cookies), 0)
	})
}

func TestStandingRisesWithWhatAClientDoes(t *testing.T) {
	inBubble(t, challengeAny("3/h"), func(t *testing.T, n *node) {
		site := new(app)
		standing := func(b *browser, uri, dest string) string {
			_, record := b.ask(http.MethodGet, uri, dest)
			return record.Standing
		}
		b := n.browser(site, 1)
		got := []string{standing(b, "/", "document"), standing(b, "/img/a", "image"), standing(b, "/img/a", "image")}
		n.drain(site)
		late := n.browser(site, 2)
		late.open("/")
		got = append(got, standing(late, "/", "document"), n.googlebot("/").Standing)
		testkit.Equal(t, "standings", fmt.Sprint(got), "[stranger visitor regular passed ]")
	})
}

func TestAPageWorksWholeHoweverItCameIn(t *testing.T) {
	rules := []policy.Rule{{Action: policy.Challenge, Matcher: "/", Who: []string{"any"}, Over: "3/d"}}
	for name, enter := range map[string]func(*browser){
		"after a POST": func(b *browser) { b.status(http.MethodPost, "/form", "document") },
		"with cookies off": func(b *browser) {
			b.keepsCookies = false
			b.open("/")
		},
		"by the button": func(b *browser) {
			b.presses = true
			b.open("/")
		},
		"with a pass that has ended": func(b *browser) {
			b.open("/")
			time.Sleep(2 * time.Hour)
			clear(b.cookies)
		},
	} {
		inBubble(t, rules, func(t *testing.T, n *node) {
			b := n.browser(new(app), 1)
			n.drain(b.site)
			enter(b)
			testkit.Equal(t, name+": images lost", b.load(100, "/img/a", "image"), 0)
			testkit.Equal(t, name+": a download", b.status(http.MethodGet, "/a.zip", "empty"), 200)
			b.userAgent = "AppleCoreMedia/1.0.0.22A3354 (iPhone; U; CPU OS 18_0 like Mac OS X; en_us)"
			clear(b.cookies)
			testkit.Equal(t, name+": a player", b.status(http.MethodGet, "/a.mp4", ""), 200)
		})
	}
}

func TestAReloadMendsAPageThatLostAPart(t *testing.T) {
	rules := []policy.Rule{{Action: policy.Challenge, Matcher: "/api", Who: []string{"any"}, Over: "1/s"}}
	inBubble(t, rules, func(t *testing.T, n *node) {
		b := n.browser(new(app), 1)
		b.open("/unselected")
		testkit.Above(t, "parts lost", b.load(100, "/api", "empty"), 0)
		testkit.Equal(t, "the reload", b.open("/unselected"), 200)
		testkit.Equal(t, "parts lost then", b.load(100, "/api", "empty"), 0)
		b.open("/unselected")
		testkit.Equal(t, "challenges", b.challenges, 1)
	})
}

// tricks are what a swarm's client may try, each with what it may get a second under "over 5/s".
var tricks = []struct {
	name      string
	perSecond int
	try       func(b *browser)
}{
	{"pages", 5, func(b *browser) { b.status(http.MethodGet, "/costly", "document") }},
	{"no headers", 5, func(b *browser) { b.status(http.MethodGet, "/costly", "") }},
	{"POST", 5, func(b *browser) { b.status(http.MethodPost, "/costly", "document") }},
	{"OPTIONS", 5, func(b *browser) { b.status(http.MethodOptions, "/costly", "") }},
	{"get, as a tool", 5, func(b *browser) {
		b.userAgent = "Acme/1"
		b.status("get", "/costly", "")
	}},
	{"a feed", 5, func(b *browser) { b.status(http.MethodGet, "/costly/feed", "") }},
	{"git", 5, func(b *browser) { b.status(http.MethodGet, "/costly/HEAD", "document") }},
	{"an icon", 5, func(b *browser) { b.status(http.MethodGet, "/costly/x.ico", "image") }},
	{"Googlebot in doubt", 5, func(b *browser) {
		b.userAgent, b.addr = "Googlebot", "10.0.0.1"
		b.status(http.MethodGet, "/costly", "")
	}},
	{"the button", 10, func(b *browser) {
		b.presses = true
		b.open("/costly")
		b.open("/costly")
	}},
	{"false images", 55, func(b *browser) {
		b.status(http.MethodGet, "/costly", "document")
		b.load(8, "/costly", "image")
	}},
	{"false fetches, under new names", 55, func(b *browser) {
		b.status(http.MethodGet, "/costly", "document")
		for i := range 20 {
			b.userAgent = fmt.Sprint("Player/", i)
			b.status(http.MethodGet, "/costly", "empty")
		}
	}},
}

func TestEveryTrickIsBounded(t *testing.T) {
	for _, trick := range tricks {
		inBubble(t, challengeAny("5/s"), func(t *testing.T, n *node) {
			site, began := new(app), time.Now()
			arrivals(100, 20*time.Second, func(i int) { trick.try(n.scraper(site, i)) })
			allowed := trick.perSecond * int(time.Since(began).Seconds()+2)
			if trick.perSecond > 50 {
				allowed += 50 * overdraft
			}
			testkit.AtMost(t, trick.name, int(site.costly.Load()), allowed)
			testkit.AtLeast(t, trick.name, site.costly.Load(), 100)
		})
	}
}

// The property test mixes rules, people and swarms.
func TestNoServedPageLosesAPartAndNoSwarmPassesTheSum(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 1))
		over := []int{5, 10, 20}[random.IntN(3)]
		rules := []policy.Rule{{
			Action:  policy.Challenge,
			Matcher: []string{"", "/"}[random.IntN(2)],
			Who:     []string{"any"},
			Over:    fmt.Sprint(over, "/s"),
		}}
		if random.IntN(2) == 0 {
			rules = append(rules, policy.Rule{Action: policy.Challenge, Matcher: "/costly", Who: []string{"browser"}, Over: "50/s"})
		}
		used := random.Perm(len(tricks))[:1+random.IntN(5)]
		const people = 15
		var plans [people]struct{ images, fetches, settings int }
		for i := range plans {
			plans[i].images, plans[i].fetches, plans[i].settings = random.IntN(120), random.IntN(6), random.IntN(4)
		}

		inBubble(t, rules, func(t *testing.T, n *node) {
			site, began := new(app), time.Now()
			var swarm sync.WaitGroup
			swarm.Go(func() {
				arrivals(100, 15*time.Second, func(i int) { tricks[used[i%len(used)]].try(n.scraper(site, i)) })
			})
			arrivals(1, people*time.Second, func(i int) {
				b, plan := n.browser(site, i), plans[i]
				b.keepsCookies = plan.settings > 0
				what := fmt.Sprintf("seed %d, person %d: ", seed, i)
				testkit.Equal(t, what+"the page", b.open("/costly/page"), 200)
				testkit.Equal(t, what+"images lost", b.load(plan.images, "/img/a", "image"), 0)
				if b.load(plan.fetches, "/costly/data", "empty") > 0 { // the swarm's parts have used up what they share
					testkit.Equal(t, what+"challenges before a fetch was lost", b.challenges, 0)
					b.open("/costly/page")
					testkit.Equal(t, what+"fetches lost after a reload", b.load(plan.fetches, "/costly/data", "empty"), 0)
				}
			})
			swarm.Wait()
			sum := 15*over*int(time.Since(began).Seconds()+1) + 10*over*overdraft
			testkit.AtMost(t, fmt.Sprint("seed ", seed, ": what the swarm got"), int(site.costly.Load()), sum)
		})
	}
}

func TestNoAllowanceUsesUpAnother(t *testing.T) {
	inBubble(t, challengeAny("5/s"), func(t *testing.T, n *node) {
		site := new(app)
		var swarm sync.WaitGroup
		swarm.Go(func() {
			arrivals(200, 5*time.Second, func(i int) {
				n.scraper(site, i).status(http.MethodGet, "/", "document")
				n.scraper(site, i).status(http.MethodPost, "/", "")
			})
		})
		arrivals(2, 5*time.Second, func(i int) {
			testkit.Equal(t, "a feed reader under a browser's name", n.browser(site, i).status(http.MethodGet, "/rss.php", ""), 200)
			testkit.Equal(t, "Googlebot in doubt", n.serve(n.input("Googlebot", "10.0.0.1", "/")).Status, 0)
			w, _ := n.send(&Input{Time: time.Now(), UserAgent: "git/2", Method: http.MethodPost, URI: "/push", Header: http.Header{}},
				strings.NewReader("pack"), site.ServeHTTP)
			testkit.Equal(t, "git's POST", w.Code, 200)
		})
		swarm.Wait()
	})
}

func TestMaxRefusalCoversACrawlerInDoubt(t *testing.T) {
	n := newNode(t, challengeAny("")...)
	ask := func() (last decision.Record) {
		for i := range 10 {
			last = n.serve(n.input("Googlebot", "10.0.0.1", fmt.Sprint("/", i)))
		}
		return last
	}
	first := ask()
	testkit.Equal(t, "past the allowance", fmt.Sprintln(first.Action, first.Status, first.RetryAfter), "throttle 429 1\n")
	n.clock.Advance(defaultMaxRefusal)
	testkit.Equal(t, "after 12 hours", ask().Rule, "max_refusal")
}

func TestTheBurstIsOneSecondsWorth(t *testing.T) {
	for over, want := range map[string]int{"5/s": 5, "600/m": 10, "100/h": 3} {
		n := newNode(t, challengeAny(over)...)
		served := 0
		for i := range 100 {
			if n.serve(n.input(firefox, testkit.Addr(i).String(), "/")).Status == 0 {
				served++
			}
		}
		testkit.Equal(t, over, served, want)
	}
}

func TestAThrottledClientSpendsNoAllowance(t *testing.T) {
	rules := append(challengeAny("2/s"), policy.Rule{Action: policy.Throttle, Who: []string{"anonymous"}, Rate: "30/m"})
	inBubble(t, rules, func(t *testing.T, n *node) {
		site := new(app)
		arrivals(50, time.Minute, func(i int) {
			n.browser(site, 0).status(http.MethodGet, "/", "document")
			if i > 50*30 && i%50 == 25 {
				testkit.Equal(t, "someone else", n.browser(site, i).status(http.MethodGet, "/", "document"), 200)
			}
		})
	})
}

func TestAPassDoesNotTravelFar(t *testing.T) {
	rules := []policy.Rule{{Action: policy.Challenge, Who: []string{"any"}, Budget: "200/d"}}
	inBubble(t, rules, func(t *testing.T, n *node) {
		home := n.browser(new(app), 1)
		home.open("/")
		pages := func(at func(i int) string) (served int) {
			for i := range 300 {
				b := *home
				b.addr = at(i)
				if b.status(http.MethodGet, "/", "document") == 200 {
					served++
				}
			}
			return served
		}
		testkit.Equal(t, "pages from all over", pages(func(i int) string { return n.browser(nil, 2+i).addr }), 10)
		testkit.Equal(t, "pages from next door", pages(func(int) string { return "20.0.1.77" }), 189)
	})
}

func TestRevokingEndsPassesByCookieAndByAddress(t *testing.T) {
	inBubble(t, challengeAny(""), func(t *testing.T, n *node) {
		b := n.browser(new(app), 1)
		b.open("/")
		_, err := n.RevokePasses()
		testkit.Must(t, err)
		testkit.Equal(t, "the next page", b.open("/"), 200)
		testkit.Equal(t, "challenges", b.challenges, 2)
	})
}

func TestOneAddressCannotBreakOthersPages(t *testing.T) {
	inBubble(t, challengeAny("1/s"), func(t *testing.T, n *node) {
		site := new(app)
		var flood sync.WaitGroup
		flood.Go(func() {
			arrivals(30, 30*time.Second, func(int) { n.scraper(site, 0).status(http.MethodPost, "/login", "document") })
		})
		arrivals(0.5, 30*time.Second, func(i int) {
			b := n.browser(site, i)
			b.open("/")
			testkit.Equal(t, "parts lost", b.load(30, "/img/a", "image")+b.load(3, "/data", "empty"), 0)
		})
		flood.Wait()
		testkit.AtMost(t, "the flood's requests served", site.costly.Load(), 200)
	})
}
