package gate

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy"
)

var protect = []policy.Rule{{Action: policy.Protect}}

// twoWorkers takes 100 ms for a page under /costly, and 5 ms for all else. It vouches for whoever asks for /login.
type twoWorkers chan struct{}

func (workers twoWorkers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Body != nil {
		_, _ = io.ReadAll(r.Body)
	}
	workers <- struct{}{}
	time.Sleep(5 * time.Millisecond)
	if strings.HasPrefix(r.RequestURI, "/costly") {
		time.Sleep(95 * time.Millisecond)
	}
	<-workers
	if r.RequestURI == "/login" {
		w.Header().Set(memberHeader, "1")
		w.Header().Set("Cache-Control", "public, max-age=60, s-maxage=600")
	}
	fmt.Fprint(w, "page")
}

// duringASwarm has a quiet minute, and then runs a test ten seconds into a swarm of five times the site's capacity.
func duringASwarm(n *node, site http.Handler, scrape func(*browser, string), test func()) {
	arrivals(2, time.Minute, func(i int) { n.browser(site, 1000+i).open([]string{"/", "/costly/1"}[i%2]) })
	var swarm sync.WaitGroup
	swarm.Go(func() {
		arrivals(100, 40*time.Second, func(i int) { scrape(n.scraper(site, i), fmt.Sprint("/costly/", i)) })
	})
	time.Sleep(10 * time.Second)
	test()
	swarm.Wait()
}

func asStranger(b *browser, uri string) { b.status(http.MethodGet, uri, "document") }

// becomeReader loads a page and a part, and so need not pass a challenge. They come at once, as from a cache.
func becomeReader(b *browser) {
	b.site = answerWith(http.StatusOK)
	b.status(http.MethodGet, "/", "document")
	b.status(http.MethodGet, "/a.css", "style")
}

func TestWhatEachClientGetsInAnIncident(t *testing.T) {
	rules := append([]policy.Rule{{Action: policy.Allow, Who: []string{"claimed+uptimerobot"}}}, protect...)
	inBubble(t, rules, func(t *testing.T, n *node) {
		site := make(twoWorkers, 2)
		regular, member := n.browser(site, 1), n.browser(site, 2)
		regular.open("/")
		regular.load(1, "/a.css", "style")
		member.open("/login")
		testkit.Equal(t, "cookies on a quiet day", len(regular.cookies), 0)
		member.addr = "198.18.0.1"

		duringASwarm(n, site, asStranger, func() {
			got := func(b *browser, method, uri, dest string) string {
				w, r := b.ask(method, uri, dest)
				return strings.Join(strings.Fields(fmt.Sprintln(w.Code, r.Action, r.Standing, r.Kind)), " ")
			}
			named := func(number int, userAgent, addr string) *browser {
				b := n.browser(site, number)
				b.userAgent, b.addr = userAgent, cmp.Or(addr, b.addr)
				return b
			}
			testkit.Equal(t, "a regular", got(regular, "GET", "/costly/1", "document"), "200 allow regular")
			testkit.Equal(t, "a member elsewhere", got(member, "POST", "/costly/1", "document"), "200 allow member")
			testkit.Equal(t, "a newcomer", got(n.browser(site, 3), "GET", "/costly/1", "document"), "429 challenge stranger /costly/*")
			testkit.Equal(t, "its form", got(n.browser(site, 3), "POST", "/costly/1", "document"), "429 throttle stranger /costly/*")
			testkit.Equal(t, "its cheap page", got(n.browser(site, 3), "GET", "/", "document"), "200 allow stranger")
			testkit.Equal(t, "once it has passed", n.browser(site, 3).open("/costly/1"), 200)
			testkit.Equal(t, "Googlebot", got(named(4, "Googlebot", "192.0.2.1"), "GET", "/costly/1", "document"), "200 allow")
			testkit.Equal(t, "curl", got(named(5, "curl/8", ""), "GET", "/costly/1", ""), "200 allow stranger")
			for i := range 30 { // a link has been posted
				testkit.Equal(t, "a preview", named(10+i, "Mastodon/4.3 (+https://social.example/)", "").status("GET", "/costly/1", ""), 200)
			}

			n.reload()
			testkit.Equal(t, "after a reload", got(n.browser(site, 6), "GET", "/costly/1", "document"), "429 challenge stranger /costly/*")
			testkit.Contains(t, n.Status().Protect[0].Incident.Against(), "/costly/* from browsers")
		})
		time.Sleep(3 * time.Minute)
		testkit.Equal(t, "warnings", [2]int{n.log.Count("incident has begun"), n.log.Count("incident has ended")}, [2]int{1, 1})
	})
}

func TestUnderObserveAnIncidentHoldsNobody(t *testing.T) {
	inBubble(t, protect, func(t *testing.T, n *node) {
		n.observe = true
		n.reload()
		site := make(twoWorkers, 2)
		duringASwarm(n, site, asStranger, func() {
			w, record := n.browser(site, 1).ask(http.MethodGet, "/costly/1", "document")
			testkit.Equal(t, "a newcomer", fmt.Sprintln(w.Code, record.Action, record.Enforced, record.Waited), "200 challenge false 0s\n")
		})
		testkit.Contains(t, n.log.String(), "but for mode observe")
	})
}

func TestAPersonWithoutATurnGetsAPageThatAsksAgain(t *testing.T) {
	inBubble(t, protect, func(t *testing.T, n *node) {
		site := make(twoWorkers, 2)
		duringASwarm(n, site, func(b *browser, uri string) {
			becomeReader(b)
			b.site = site
			asStranger(b, uri)
		}, func() {
			b := n.browser(site, 1)
			for range 3 { // the first is challenged, and the swarm ranks above a client that has only passed
				b.open("/costly/1")
			}
			w, record := b.ask(http.MethodGet, "/costly/1", "document")
			testkit.Equal(t, "the record", fmt.Sprintln(record.Action, record.Status, record.Waited.Round(time.Second)), "throttle 429 5s\n")
			_, record = n.browser(site, 2).ask(http.MethodGet, "/", "document")
			testkit.Below(t, "the site's time for another page, though the cache's answers are quick", record.Response.Duration, time.Second)
			_, next, _ := strings.Cut(w.Header().Get("Refresh"), "url=")
			again, _ := b.ask(http.MethodGet, "/costly/1"+next, "document")
			testkit.Equal(t, "where it leads", again.Header().Get("Location"), "./1")
			testkit.Lacks(t, fmt.Sprint(again.Header()), "botgate_pass")
		})
	})
}

func TestAMemberIsNotRefusedWhileABacklogIsWorkedOff(t *testing.T) {
	inBubble(t, protect, func(t *testing.T, n *node) {
		site := make(twoWorkers, 2)
		member := n.browser(site, 1)
		member.open("/login")
		arrivals(2, time.Minute, func(i int) { n.browser(site, 1000+i).open("/costly/1") })
		var burst sync.WaitGroup
		for i := range 300 { // fifteen seconds of work
			burst.Go(func() { asStranger(n.scraper(site, i), "/costly/1") })
		}
		time.Sleep(2 * time.Second)
		testkit.Equal(t, "a stranger", n.browser(site, 2).status(http.MethodGet, "/costly/1", "document"), 429)
		testkit.Equal(t, "the member", member.status(http.MethodGet, "/costly/1", "document"), 200)
		burst.Wait()
	})
}

func TestASlowClientHoldsNoTurn(t *testing.T) {
	inBubble(t, protect, func(t *testing.T, n *node) {
		site := make(twoWorkers, 2)
		var uploads sync.WaitGroup
		duringASwarm(n, site, asStranger, func() {
			for i := range 20 {
				b := n.browser(site, i)
				b.open("/")
				in := n.input(b.userAgent, b.addr, "/costly/1")
				in.Method = http.MethodPost
				in.Header.Set("Sec-Fetch-Dest", "document")
				uploads.Go(func() { n.send(in, readerFunc(func() { time.Sleep(25 * time.Second) }), site.ServeHTTP) })
			}
			time.Sleep(5 * time.Second)
			began := time.Now()
			testkit.Equal(t, "a newcomer", n.browser(site, 99).open("/costly/1"), 200)
			testkit.Below(t, "its time", time.Since(began), time.Second)
		})
		uploads.Wait()
	})
}

func TestASearchCrawlerThatIsToBlameIsOnlySlowed(t *testing.T) {
	for _, addr := range []string{"192.0.2.1", "10.0.0.1"} { // verified, and in doubt
		inBubble(t, protect, func(t *testing.T, n *node) {
			n.directive.MaxRefusal = 20 * time.Second
			var answers sync.Map
			duringASwarm(n, make(twoWorkers, 2), func(b *browser, _ string) {
				b.userAgent, b.addr = "Mozilla/5.0 (compatible; Googlebot/2.1)", addr
				w, record := b.ask(http.MethodGet, "/costly/1", "document")
				answers.Store(fmt.Sprint(w.Code, " ", record.Action), true)
			}, func() {})
			var seen []string
			for answer := range answers.Range {
				seen = append(seen, fmt.Sprint(answer))
			}
			testkit.Equal(t, "answers to "+addr, fmt.Sprint(slices.Sorted(slices.Values(seen))), "[200 allow 429 throttle]")
		})
	}
}

func TestAVouchingAnswerIsPrivateAndMakesAMember(t *testing.T) {
	rules := []policy.Rule{{Action: policy.Challenge, Matcher: "/costly", Who: []string{"any"}, Budget: "2/d"}}
	inBubble(t, rules, func(t *testing.T, n *node) {
		b := n.browser(make(twoWorkers, 2), 1)
		w, _ := b.ask(http.MethodGet, "/login", "document")
		testkit.Equal(t, "its headers", fmt.Sprint(w.Header()[memberHeader], w.Header()["Cache-Control"]), "[] [private, max-age=60]")
		b.keep(w)
		again, _ := b.ask(http.MethodGet, "/login", "document")
		testkit.Equal(t, "cookies set again", len(again.Header()["Set-Cookie"]), 0)
		for range 21 {
			b.open("/costly/1")
		}
		testkit.Equal(t, "challenges in ten budgets and one more page", b.challenges, 1)

		_, err := n.RevokePasses()
		testkit.Must(t, err)
		_, record := b.ask(http.MethodGet, "/", "document")
		testkit.Equal(t, "after a revocation", record.Standing, "visitor")
	})
}
