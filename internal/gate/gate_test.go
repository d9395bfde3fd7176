package gate

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/robots/siterobots"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify/bots"
)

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
			_, err := n.Brake(BrakeOrder{Who: []string{"search"}, For: MaxRefusalLimit})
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
	testkit.Below(t, "the latest refusal is just within max_refusal", 11*time.Hour, longest)
	testkit.Below(t, "the latest refusal is just within max_refusal", longest, defaultMaxRefusal)
	testkit.Above(t, "most requests are refused", counts["429 throttle search 20/h"], 90_000)
	testkit.Above(t, "most requests are refused", counts["503 brake"], 10_000)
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
	n.clock.Advance(90 * time.Minute)
	testkit.Equal(t, "spells after a rest", len(n.Status().Slowed), 0)
}

func TestShedRecoversWhenOnlyBotsKnockAndSpendsNoBudget(t *testing.T) {
	n := newNode(t, throttleSearch("1/d"), policy.Rule{Action: policy.Shed, Who: []string{"bots"}, Latency: time.Second, Concurrency: 1})
	n.send(n.input("Firefox", "203.0.113.1", "/"), nil, func(http.ResponseWriter, *http.Request) {
		testkit.Equal(t, "while one is in flight", n.googlebot("/").Status, 503)
		n.clock.Advance(2 * time.Second)
	})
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
	forged := n.input("Googlebot", "192.0.2.1", "/")
	forged.EarlyData = true
	testkit.Equal(t, "doubt", n.serve(forged).Doubt, "proxy_address")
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
	for _, wait := range []time.Duration{0, 9 * time.Minute, time.Minute, 0, siterobots.RetryAfter, 0} {
		n.clock.Advance(wait)
		status := n.serve(n.input("GPTBot", "198.51.100.17", "/")).Status
		n.directive.robots.Join(siterobots.Address{Host: "site.example"})
		got = append(got, fmt.Sprint(status, "/", fetches.Load()))
	}
	testkit.Equal(t, "statuses and fetches", strings.Join(got, " "), "403/1 403/1 403/2 403/2 403/3 0/3")
}

func TestStateOfVersion1Opens(t *testing.T) {
	n := newNode(t, throttleSearch("1/d"))
	n.Stop()
	n.storage = testkit.Storage(t.TempDir())
	testkit.Write(t, string(n.storage.(testkit.Storage)), "botgate/state.json", string(testkit.Read(t, filepath.Join(testkit.Root(), "testdata/formats/state-v1.json"))))
	n.Gate, n.state = nil, NewState()
	n.reload()
	testkit.Equal(t, "slowed for", n.Status().Slowed[0].Length(), time.Hour)
	testkit.Equal(t, "a page refused 13 hours ago", n.googlebot("/old").Rule, "max_refusal")
	testkit.Equal(t, "another page", n.googlebot("/new").Rule, "brake")
}

func TestStorageThatCannotBeReadIsNotOverwritten(t *testing.T) {
	n := newNode(t)
	n.Stop()
	dir := t.TempDir()
	n.storage = unreadable{testkit.Storage(dir)}
	n.Gate, n.state = nil, NewState()
	n.reload()
	brake, err := n.Brake(BrakeOrder{Who: []string{"search"}, For: time.Hour})
	testkit.Must(t, err)
	testkit.Contains(t, fmt.Sprint(brake.Warnings), "restart")
	testkit.Equal(t, "the brake works from memory", n.googlebot("/").Status, 503)
	testkit.Equal(t, "warnings", n.log.Count("cannot keep state"), 1)
	written, _ := os.ReadDir(dir)
	testkit.Equal(t, "files written", len(written), 0)
}

// unreadable is a storage that can only be written.
type unreadable struct{ testkit.Storage }

func (unreadable) Load(context.Context, string) ([]byte, error) { return nil, fs.ErrPermission }

// BenchmarkParallel shows, with -cpu 1,2, whether cores wait for each other.
func BenchmarkParallel(b *testing.B) {
	for _, c := range []struct{ name, userAgent, ip string }{
		{"one crawler, one budget", "Googlebot", "192.0.2.1"},
		{"a budget for each address", "AcmeBot", ""},
	} {
		b.Run(c.name, func(b *testing.B) {
			n := newNode(b, policy.Rule{Action: policy.Throttle, Who: []string{"bots"}, Rate: "1000000/s", Burst: 1 << 40})

			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for template := n.input(c.userAgent, cmp.Or(c.ip, "::"), "/"); pb.Next(); {
					v := *template
					if c.ip == "" {
						v.Addr = testkit.Addr(rand.IntN(10_000))
					}
					if record := n.serve(&v); record.Refuses() {
						b.Error(record)
					}
				}
			})
		})
	}
}

func TestPeopleAreIgnoredAgainWhenTheirBrakeExpires(t *testing.T) {
	n := newNode(t)
	person := http.Header{"User-Agent": {"Firefox"}}
	_, err := n.Brake(BrakeOrder{Who: []string{"any"}, For: time.Hour})
	testkit.Must(t, err)
	testkit.Equal(t, "while it lasts", n.directive.Ignores(person), false)
	n.clock.Advance(time.Hour)
	testkit.Equal(t, "afterwards", n.directive.Ignores(person), true)
}

func TestObserveStartsNoClock(t *testing.T) {
	n := newNode(t, throttleSearch("1/d"))
	passes := func() (count int) {
		for i := range 1000 {
			if !n.googlebot(fmt.Sprint("/", i)).Refuses() {
				count++
			}
		}
		return count
	}
	n.observe = true
	n.reload()
	testkit.Equal(t, "would pass under observe", passes(), 1)
	n.clock.Advance(defaultMaxRefusal)
	n.observe = false
	n.reload()
	testkit.Equal(t, "pass once it is enforced", passes(), 0)
}

func TestServerErrorDoesNotEndARefusal(t *testing.T) {
	n := newNode(t, throttleSearch("1/d"))
	n.googlebot("/first")
	n.googlebot("/page")
	n.clock.Advance(defaultMaxRefusal)
	for _, status := range []int{502, 301, 200} {
		testkit.Equal(t, fmt.Sprint("rule before a ", status), n.serveWith(n.input("Googlebot", "192.0.2.1", "/page"), status).Rule, "max_refusal")
	}
	testkit.Equal(t, "status once it has been served", n.googlebot("/page").Status, 429)
}

func TestIdenticalRuleListsAreCompiledOnce(t *testing.T) {
	compiler := NewCompiler(bots.Builtin(), policy.Networks{}, false)
	compile := func(source string, status int) *policy.Policy {
		p, err := compiler.Compile([]policy.Rule{{Action: policy.Deny, Who: []string{"ai"}, Status: status, Source: source}})
		testkit.Must(t, err)
		return p
	}
	testkit.Equal(t, "the same rules on another line", compile("a:1", 403) == compile("a:2", 403), true)
	testkit.Equal(t, "another option", compile("a:1", 403) == compile("a:1", 404), false)
}
