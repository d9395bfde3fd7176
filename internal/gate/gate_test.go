package gate

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
)

// node is one Caddy, on a fake clock.
type node struct {
	*Gate
	t       testing.TB
	clock   testkit.Clock
	log     testkit.Log
	storage testkit.Storage
	state   *State
	rules   []policy.Rule
	site    *Site
	origin  http.Handler
}

func newNode(t testing.TB, rules ...policy.Rule) *node {
	n := &node{t: t, storage: testkit.Storage(t.TempDir()), state: NewState(), rules: rules}
	n.reload()
	t.Cleanup(func() { n.Stop() })
	return n
}

// reload follows Caddy's order: the new gate starts before the old one stops.
func (n *node) reload() {
	old := n.Gate
	g, err := New(Config{State: n.state, Now: n.clock.Now, Verify: verify.Config{
		Offline: true, RangesDir: filepath.Join(testkit.Root(), "testdata/ranges"), Storage: n.storage, Log: n.log.Logger(), Now: n.clock.Now,
	}})
	testkit.Must(n.t, err)
	rules, err := policy.New(g.Vocabulary, append(n.rules, policy.Defaults()...))
	testkit.Must(n.t, err)
	n.site, err = g.NewSite(SiteConfig{Policy: rules})
	testkit.Must(n.t, err)
	var keys []string
	for _, rule := range rules.Rules() {
		keys = append(keys, rule.String())
	}
	n.site.Bind(Binding{Hosts: []string{"site.example"}, RuleKeys: keys})
	n.Gate = g
	if g.Start(); old != nil {
		old.Stop()
	}
}

func (n *node) restart() {
	n.Stop()
	n.Gate, n.state = nil, NewState()
	n.reload()
}

func (n *node) InScope(*policy.Rule) bool { return false }
func (n *node) Err() error                { return nil }
func (n *node) Origin() http.Handler      { return n.origin }

func (n *node) visit(userAgent, ip, uri string) *Visit {
	return &Visit{Request: verify.Request{Time: n.clock.Now(), UserAgent: userAgent, Addr: netip.MustParseAddr(ip)}, Host: "site.example", Method: "GET", URI: uri}
}

func (n *node) serve(v *Visit) Decision {
	n.Identify(n.t.Context(), v)
	d, err := n.site.Decide(n.t.Context(), v, n)
	testkit.Must(n.t, err)
	if !d.Stops() && n.site.Sheds() {
		n.site.Leave(v.Time, false)
	}
	n.Finish(v)
	return d
}

func (n *node) googlebot(uri string) Decision { return n.serve(n.visit("Googlebot", "192.0.2.1", uri)) }

func throttleSearch(rate string) policy.Rule {
	return policy.Rule{Action: policy.Throttle, Who: []string{"search"}, Rate: rate}
}

func TestThirtyDaysAtTenTimesTheBudgetRefuseNoURLPastMaxRefusal(t *testing.T) {
	const perHour, urls = 200, 400
	n := newNode(t, throttleSearch("20/h"))
	random := rand.New(rand.NewPCG(1, 2))
	firstRefused := map[string]time.Time{}
	var longest time.Duration
	counts := map[string]int{}
	for request := range 30 * 24 * perHour {
		n.clock.Advance(time.Hour / perHour)
		switch {
		case request%9973 == 0:
			n.restart()
			counts["restarts"]++
		case request%3001 == 0:
			n.reload()
			counts["reloads"]++
		case request%50_000 == 0:
			_, err := n.Brake([]string{"search"}, "", MaxRefusalLimit)
			testkit.Must(t, err)
		}

		uri := fmt.Sprint("/", random.IntN(1+random.IntN(urls))) // some are asked for rarely
		d := n.googlebot(uri)
		counts[fmt.Sprint(d.Status, " ", d.Rule)]++
		if since, ok := firstRefused[uri]; !d.Refuses() {
			delete(firstRefused, uri)
		} else if ok {
			longest = max(longest, n.clock.Now().Sub(since))
		} else {
			firstRefused[uri] = n.clock.Now()
		}
	}
	t.Logf("the latest refusal came %s after a URL's first; %v", longest, counts)
	testkit.Equal(t, "the latest refusal is just within max_refusal", 11*time.Hour < longest && longest < defaultMaxRefusal, true)
	testkit.Equal(t, "most requests are refused", counts["429 throttle search 20/h"] > 90_000 && counts["503 brake"] > 10_000, true)
}

func TestRetryAfterIsTheWaitRoundedUp(t *testing.T) {
	n := newNode(t, throttleSearch("1/m"))
	n.googlebot("/")
	n.clock.Advance(1500 * time.Millisecond)
	testkit.Equal(t, "Retry-After", n.googlebot("/").RetryAfter, 59)
	n.clock.Advance(59 * time.Second)
	testkit.Equal(t, "status after that long", n.googlebot("/").Status, 0)
}

func TestTwoHoursOfSlowingWarnOnce(t *testing.T) {
	n := newNode(t, throttleSearch("1/d"))
	slowFor := func(minutes int) {
		for range minutes / 10 {
			n.googlebot("/")
			n.googlebot("/")
			n.clock.Advance(10 * time.Minute)
		}
	}
	slowFor(70)
	n.restart()
	slowFor(60)
	testkit.Equal(t, "warnings at two hours", n.log.Count("over two hours"), 0)
	slowFor(60)
	testkit.Equal(t, "warnings at three", n.log.Count("over two hours"), 1)
	testkit.Equal(t, "slowed for", n.Status().Slowed[0].Length(), 3*time.Hour)
	n.clock.Advance(slowedGap)
	testkit.Equal(t, "spells after a rest", len(n.Status().Slowed), 0)
}

func TestShedRecoversWhenOnlyBotsKnockAndSpendsNoBudget(t *testing.T) {
	n := newNode(t, throttleSearch("1/d"), policy.Rule{Action: policy.Shed, Who: []string{"bots"}, Latency: time.Second, Concurrency: 1})
	n.site.Enter()
	testkit.Equal(t, "while one is in flight", n.googlebot("/").Status, 503)
	began := n.clock.Now()
	n.clock.Advance(2 * time.Second)
	n.site.Leave(began, false)
	n.reload()
	for range 10 {
		testkit.Equal(t, "after a slow response", n.googlebot("/").Status, 503)
		n.clock.Advance(time.Second)
	}
	for _, want := range []int{0, 429, 429} { // a refusal by the budget leaves nothing in flight
		testkit.Equal(t, "once it is forgotten", n.googlebot("/").Status, want)
	}
}

func TestEarlyDataProvesNoAddress(t *testing.T) {
	n := newNode(t, throttleSearch("1/d"))
	forged := n.visit("Googlebot", "192.0.2.1", "/")
	forged.EarlyData = true
	n.serve(forged)
	testkit.Equal(t, "in doubt", forged.Identity.InDoubt(), true)
	testkit.Equal(t, "the real crawler's status", n.googlebot("/").Status, 0)
}

func TestRobotsTxtIsRefreshedInTheBackgroundAfterTenMinutes(t *testing.T) {
	n := newNode(t)
	var fetches atomic.Int64
	n.origin = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		switch fetches.Add(1) {
		case 1:
			fmt.Fprint(w, "User-agent: *\nDisallow: /")
		case 2:
			panic(http.ErrAbortHandler)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	})
	var got []string
	for _, wait := range []time.Duration{0, 9 * time.Minute, time.Minute, 0, robotsRetry, 0} {
		n.clock.Advance(wait)
		status := n.serve(n.visit("GPTBot", "198.51.100.17", "/")).Status
		if h, _ := n.site.findRobots("site.example"); h.inProgress() != nil {
			testkit.Eventually(t, "the fetch ends", func() bool { return h.inProgress() == nil })
		}
		got = append(got, fmt.Sprint(status, "/", fetches.Load()))
	}
	testkit.Equal(t, "statuses and fetches", strings.Join(got, " "), "403/1 403/1 403/2 403/2 403/3 0/3")
}

func TestStateOfVersion1Opens(t *testing.T) {
	n := newNode(t, throttleSearch("1/d"))
	n.Stop()
	testkit.Write(t, string(n.storage), stateKey, string(testkit.Read(t, filepath.Join(testkit.Root(), "testdata/formats/state-v1.json"))))
	n.Gate, n.state = nil, NewState()
	n.reload()
	testkit.Equal(t, "slowed for", n.Status().Slowed[0].Length(), time.Hour)
	testkit.Equal(t, "a page refused 13 hours ago", n.googlebot("/old").Rule, "max_refusal")
	testkit.Equal(t, "another page", n.googlebot("/new").Rule, "brake")
}

func TestStorageThatCannotBeReadIsNotOverwritten(t *testing.T) {
	n := newNode(t)
	n.Stop()
	n.storage = testkit.Storage(testkit.Write(t, t.TempDir(), "a file, not a directory", ""))
	n.Gate, n.state = nil, NewState()
	n.reload()
	_, err := n.Brake([]string{"search"}, "", time.Hour)
	testkit.Must(t, err)
	testkit.Equal(t, "the brake works from memory", n.googlebot("/").Status, 503)
	testkit.Equal(t, "warnings", n.log.Count("cannot keep state"), 1)
	testkit.Equal(t, "may be written", n.state.saved.restoredFrom, nil)
}

// BenchmarkParallel shows, with -cpu 1,2, whether cores wait for each other.
func BenchmarkParallel(b *testing.B) {
	for _, c := range []struct{ name, userAgent, ip string }{
		{"one crawler, one budget", "Googlebot", "192.0.2.1"},
		{"a budget for each address", "AcmeBot", ""},
	} {
		b.Run(c.name, func(b *testing.B) {
			n := newNode(b, policy.Rule{Action: policy.Throttle, Who: []string{"bots"}, Rate: "1000000/s", Burst: 1 << 40})
			n.origin = http.NotFoundHandler()
			ctx := b.Context()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for template := n.visit(c.userAgent, cmp.Or(c.ip, "::"), "/"); pb.Next(); {
					v := *template
					if c.ip == "" {
						v.Addr = testkit.Addr(rand.IntN(10_000))
					}
					n.Identify(ctx, &v)
					if d, _ := n.site.Decide(ctx, &v, n); d.Refuses() {
						b.Error(d)
					}
					n.Finish(&v)
				}
			})
		})
	}
}
