package store

import (
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify"
)

var (
	small = limits{
		budgets: shardCount * ways, knownNonces: 4, discoveredNonces: 2, discoveredSigners: 2,
		verified: refusalLimits{records: 40, filterBytes: 512},
		unproven: refusalLimits{records: 8, filterBytes: 128, forgetsWhenFull: true},
	}
	quiet = slog.New(slog.DiscardHandler)
)

func newNode(t *testing.T, server *testkit.Redis) *Shared {
	return nodeAt(t, "redis://"+server.Addr, small)
}

// nodeAt returns a node that has patience, since the machine may be busy.
func nodeAt(t *testing.T, url string, l limits) *Shared {
	s, err := NewShared(newMemory(l), url)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	s.layout.callersClock = true
	s.link.silence = 10 * time.Second
	s.link.timeout = 10 * time.Second
	s.sync.uploadTime = time.Minute
	return s
}

// suite gives a test the store under test.
type suite struct {
	testkit.Clock
	// store returns the same Memory each time, or a new node on the same
	// server, which can know only what the server holds.
	store  func() Store
	brakes func() []Brake
}

func forBothStores(t *testing.T, test func(*testing.T, *suite)) {
	t.Run("memory", func(t *testing.T) {
		m := newMemory(small)
		test(t, &suite{store: func() Store { return m }, brakes: func() []Brake { return *m.Brakes() }})
	})
	t.Run("redis", func(t *testing.T) {
		link, s := newNode(t, testkit.NewRedis(t)).link, new(suite)
		node := func() *Shared {
			n := newShared(newMemory(small), link)
			n.layout.callersClock = true
			return n
		}
		s.store = func() Store { return node() }
		s.brakes = func() []Brake {
			n := node()
			n.Sync(t.Context(), s.Now(), quiet)
			return *n.local.Brakes()
		}
		test(t, s)
		testkit.Must(t, node().Err())
	})
}

func named(name string, interval time.Duration, burst int) Charge {
	return Charge{Budget{Rule: 1, Name: name}, Rate{Interval: interval, Burst: burst}}
}

func fromAddress(n int) Charge {
	return Charge{Budget{Rule: 1, Addr: testkit.Addr(n)}, Rate{Interval: time.Hour, Burst: 3}}
}

func (s *suite) wait(charges ...Charge) time.Duration {
	wait, _ := s.store().Spend(s.Now(), charges)
	return wait
}

func TestBudgetAdmitsItsBurstThenItsRate(t *testing.T) {
	forBothStores(t, func(t *testing.T, s *suite) {
		c := named("a", 10*time.Second, 2)
		testkit.Equal(t, "burst", [3]time.Duration{s.wait(c), s.wait(c), s.wait(c)}, [3]time.Duration{0, 0, 10 * time.Second})
		s.Advance(9 * time.Second)
		testkit.Equal(t, "a second early", s.wait(c), time.Second)
		s.Advance(time.Second)
		testkit.Equal(t, "on time", s.wait(c), 0)
		s.Advance(time.Hour)
		testkit.Equal(t, "after a rest", s.wait(c)+s.wait(c)+s.wait(c), 10*time.Second)
	})
}

func TestRefusedRequestSpendsNothing(t *testing.T) {
	forBothStores(t, func(t *testing.T, s *suite) {
		roomy, short, long := named("roomy", time.Hour, 2), named("short", time.Second, 1), named("long", time.Minute, 1)
		s.wait(roomy, short, long)
		wait, index := s.store().Spend(s.Now(), []Charge{roomy, long, short})
		testkit.Equal(t, "refusal", fmt.Sprint(wait, index), "1m0s 1")
		testkit.Equal(t, "the roomy budget", s.wait(roomy), 0)
	})
}

func TestClockThatStepsBackMintsNothingAndCostsAtMostTheBudget(t *testing.T) {
	forBothStores(t, func(t *testing.T, s *suite) {
		c := named("a", time.Minute, 1)
		s.wait(c)
		s.Advance(-time.Hour)
		testkit.Equal(t, "the wait in the past", s.wait(c), time.Minute)
		s.Advance(time.Minute)
		testkit.Equal(t, "after that wait", s.wait(c), 0)
		testkit.Equal(t, "the next wait", s.wait(c), time.Minute)
	})
}

func TestRaisedRateForgivesWhatTheBudgetOwed(t *testing.T) {
	forBothStores(t, func(t *testing.T, s *suite) {
		s.wait(named("a", 24*time.Hour, 1)) // as under a Crawl-delay that the site then shortens
		testkit.Equal(t, "the wait", s.wait(named("a", time.Second, 1)), time.Second)
	})
}

func TestConcurrentRequestsShareOneBudget(t *testing.T) {
	forBothStores(t, func(t *testing.T, s *suite) {
		a, b := named("a", time.Hour, 50), named("b", time.Hour, 80)
		var admitted atomic.Int64
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() {
				if s.wait([][]Charge{{a, b}, {b, a}}[i%2]...) == 0 {
					admitted.Add(1)
				}
			})
		}
		callers.Wait()
		testkit.Equal(t, "admitted", admitted.Load(), 50)
	})
}

func TestFloodOfAddressesResetsNeitherABotNorAHeavyUser(t *testing.T) {
	forBothStores(t, func(t *testing.T, s *suite) {
		bot, heavy := named("a", time.Second, 1), fromAddress(0)
		s.wait(bot)
		for range 3 {
			s.wait(heavy)
		}
		for i := 1; i < 3*small.budgets; i += 8 {
			var flood []Charge
			for j := range 8 {
				flood = append(flood, fromAddress(i+j))
			}
			testkit.Equal(t, "new addresses' wait", s.wait(flood...), 0)
		}
		testkit.Equal(t, "waits", [2]time.Duration{s.wait(bot), s.wait(heavy)}, [2]time.Duration{time.Second, time.Hour})
		if shared, ok := s.store().(*Shared); ok {
			testkit.Equal(t, "budgets held", shared.link.clients.Load().Requests.ZCard(t.Context(), livePrefix+addressBudgetsKey).Val(), int64(small.budgets))
		}
	})
}

func (s *suite) firstUse(signer, value string) bool {
	s.Advance(time.Millisecond)
	return s.store().FirstUse(s.Now(), verify.Nonce{Signer: signer, Known: signer == "known", Value: value, Until: s.Now().Add(time.Minute)})
}

func TestNonceIsGoodOnceUntilItExpires(t *testing.T) {
	forBothStores(t, func(t *testing.T, s *suite) {
		testkit.Equal(t, "uses", [3]bool{s.firstUse("known", "n"), s.firstUse("known", "n"), s.firstUse("other", "n")}, [3]bool{true, false, true})
		s.Advance(time.Minute)
		testkit.Equal(t, "after it expired", s.firstUse("known", "n"), true)
	})
}

func TestSignerPushesOutOnlyItsOwnNonces(t *testing.T) {
	forBothStores(t, func(t *testing.T, s *suite) {
		s.firstUse("known", "n")
		s.firstUse("quiet", "n")
		for i := range 20 {
			s.firstUse("loud", fmt.Sprint(i))
			s.firstUse(fmt.Sprint("new", i), "n")
		}
		testkit.Equal(t, "replays pass", s.firstUse("known", "n") || s.firstUse("quiet", "n") || s.firstUse("loud", "19"), false)
		testkit.Equal(t, "the bounds hold", s.firstUse("loud", "0") && s.firstUse("new5", "n"), true)
		s.Advance(2 * time.Minute)
		testkit.Equal(t, "room for a stranger again", [2]bool{s.firstUse("late", "n"), s.firstUse("late", "n")}, [2]bool{true, false})
	})
}

func pageNumber(n int) Page { return PageOf("googlebot", "a.example", "/"+strconv.Itoa(n)) }

func refusedFor(store Store, now time.Time, page Page) time.Duration {
	since, _ := store.Refused(now, page)
	return now.Sub(since)
}

func TestRefusalIsRememberedUntilThePageIsServed(t *testing.T) {
	forBothStores(t, func(t *testing.T, s *suite) {
		page := PageOf("googlebot", "a.example", "/")
		s.store().Refused(s.Now(), page)
		s.Advance(30 * 24 * time.Hour)
		testkit.Equal(t, "a month on", refusedFor(s.store(), s.Now(), page), 30*24*time.Hour)
		testkit.Equal(t, "another page", refusedFor(s.store(), s.Now(), pageNumber(1)), 0)
		s.store().Served(s.Now(), page)
		s.Advance(time.Hour)
		testkit.Equal(t, "once served", refusedFor(s.store(), s.Now(), page), 0)
	})
}

func TestBrakeIsReplacedAndLifted(t *testing.T) {
	forBothStores(t, func(t *testing.T, s *suite) {
		for _, d := range []time.Duration{time.Hour, time.Minute, 0} {
			s.store().SetBrake(s.Now(), Brake{Who: "ai", Until: s.Now().Add(d)})
			testkit.Equal(t, "brakes", len(s.brakes()), 1)
			testkit.Equal(t, "time left", s.brakes()[0].Until.Sub(s.Now()), d)
		}
		s.Advance(time.Hour)
		s.store().SetBrake(s.Now(), Brake{Who: "seo", Until: s.Now().Add(time.Hour)})
		testkit.Equal(t, "brakes once the first could not return", len(s.brakes()), 1)
	})
}
