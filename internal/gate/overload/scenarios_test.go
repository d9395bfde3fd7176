package overload

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/testkit"
)

var seeds = flag.Int("seeds", 1, "how many worlds to try each scenario in")

// tally is what one group of clients got.
type tally struct {
	asked, served, broken, challenged int
	times                             []time.Duration
}

func (t *tally) add(v visit) {
	t.asked++
	t.times = append(t.times, v.took)
	for _, count := range []struct {
		n  *int
		is bool
	}{{&t.served, v.isServed}, {&t.broken, v.isBroken}, {&t.challenged, v.isChallenged}} {
		if count.is {
			*count.n++
		}
	}
}

func (t *tally) percent(n int) float64 { return 100 * float64(n) / float64(t.asked) }

func (t *tally) p90() time.Duration {
	slices.Sort(t.times)
	return t.times[len(t.times)*9/10]
}

// town is a world with its everyday traffic, which takes about a seventh of what the site can do.
type town struct {
	*world
	judgeFrom time.Duration
	// busyness multiplies the everyday traffic.
	busyness                   float64
	people, regulars, cheapest tally
	googlebot, polls, tools    tally
}

func newTown(seed uint64, workers int) *town {
	t := &town{world: newWorld(seed, workers), judgeFrom: math.MaxInt64, busyness: 1}
	rate := func(perWorker float64) func() float64 {
		return func() float64 { return perWorker * float64(workers) * t.busyness }
	}
	regulars := make([]*client, 10*workers)
	for i := range regulars {
		regulars[i] = t.person()
		regulars[i].readSince = epoch.Add(-time.Hour)
	}
	t.arrivals(rate(1), func() { t.read(regulars[t.random.IntN(len(regulars))], &t.regulars) })
	t.arrivals(rate(0.7), func() { t.read(t.person(), new(tally)) })

	crawler, reader, curl := t.newClient("googlebot"), t.newClient("miniflux"), t.newClient("curl")
	crawler.isProven = true
	t.arrivals(rate(0.1), func() { t.open(crawler, t.costly[0], 0, t.into(&t.googlebot)) })
	t.arrivals(rate(0.05), func() { t.fetch(reader, shape{"/feed", 30 * time.Millisecond}, &t.tools) })
	t.arrivals(rate(0.05), func() { t.fetch(curl, t.costly[0], &t.tools) })
	t.arrivals(rate(0.2), func() {
		poller := *regulars[t.random.IntN(len(regulars))]
		poller.isVisitor = true
		t.fetch(&poller, shape{"/poll?since=#", 0}, &t.polls)
	})
	return t
}

func (t *town) person() *client {
	c := t.newClient("browsers")
	c.solves = true
	return c
}

// into counts a visit that begins now, if it is time to judge.
func (t *town) into(tallies ...*tally) func(visit) {
	if t.now < t.judgeFrom {
		tallies = nil
	}
	return func(v visit) {
		for _, one := range tallies {
			one.add(v)
		}
	}
}

func (t *town) fetch(c *client, s shape, group *tally) {
	count := t.into(group)
	t.ask(c, t.url(s), s.cost, Other, func(verdict Verdict) { count(visit{isServed: verdict == Go}) })
}

// read has a person open a cheap page, or one of the kind that a swarm wants.
func (t *town) read(c *client, group *tally) {
	const parts = 4
	page, count := t.costly[0], t.into(&t.people, group)
	if t.random.IntN(3) > 0 {
		page, count = t.cheap[t.random.IntN(2)], t.into(&t.people, group, &t.cheapest)
	}
	isJudged := t.now >= t.judgeFrom
	t.open(c, page, parts, func(v visit) {
		if v.isServed && isJudged {
			t.worked += page.cost + parts*t.asset.cost
		}
		count(v)
	})
}

// swarm asks for some times what the site can do, for a while.
func (t *town) swarm(times float64, length time.Duration, page func() shape, send func(*client, shape)) {
	end := t.now + length
	next := page()
	t.arrivals(func() float64 {
		if t.now >= end {
			return 0
		}
		next = page()
		return times * float64(t.workers) / next.cost.Seconds()
	}, func() { send(t.newClient("browsers"), next) })
}

func (t *town) scrape(c *client, page shape) { t.open(c, page, 0, func(visit) {}) }

func (t *town) solve(c *client, page shape) {
	c.solves = true
	t.scrape(c, page)
}

func (t *town) oneKind() shape   { return t.costly[0] }
func (t *town) heavyKind() shape { return t.heavy }

// must says what a scenario must hold.
type must struct {
	isQuiet bool
	// everyone means that newcomers are served too.
	everyone, mayChallengeAnywhere, mayRefuseTools bool
	p90                                            time.Duration
}

var scenarios = []struct {
	name    string
	isCold  bool
	trouble func(t *town, length time.Duration)
	must    must
}{
	{name: "quiet", must: must{isQuiet: true}, trouble: func(t *town, _ time.Duration) {
		t.open(t.person(), t.cheap[0], 100, func(visit) {})
		t.after(5*time.Second, func() { t.open(t.person(), shape{"/export", 10 * time.Second}, 0, func(visit) {}) })
	}},
	{name: "slow database", must: must{isQuiet: true}, trouble: func(t *town, _ time.Duration) { t.slowness = 6 }},
	{name: "swarm", must: must{everyone: true}, trouble: func(t *town, length time.Duration) { t.swarm(5, length, t.oneKind, t.scrape) }},
	{name: "cores", must: must{everyone: true}, trouble: func(t *town, length time.Duration) {
		t.sharesCores = true
		t.swarm(5, length, t.oneKind, t.scrape)
	}},
	{name: "heavy", must: must{everyone: true}, trouble: func(t *town, length time.Duration) { t.swarm(2.25, length, t.heavyKind, t.scrape) }},
	{name: "moving", must: must{everyone: true}, trouble: func(t *town, length time.Duration) {
		began := t.now
		t.swarm(5, length, func() shape { return t.costly[int((t.now-began)/(7*time.Second))%len(t.costly)] }, func(c *client, page shape) {
			t.ask(c, t.url(page), page.cost, []Sort{Page, Other}[t.random.IntN(2)], func(Verdict) {})
		})
	}},
	{name: "impatient", must: must{everyone: true}, trouble: func(t *town, length time.Duration) {
		t.swarm(5, length, t.oneKind, func(c *client, page shape) {
			c.patience = 60 * time.Millisecond
			t.scrape(c, page)
		})
	}},
	{name: "cold", isCold: true, must: must{everyone: true}, trouble: func(t *town, length time.Duration) { t.swarm(5, length, t.oneKind, t.scrape) }},
	{name: "names", must: must{everyone: true, mayRefuseTools: true}, trouble: func(t *town, length time.Duration) {
		t.swarm(5, length, t.oneKind, func(c *client, page shape) {
			c.family = []string{t.word(50), t.word(1 << 30), "browsers", "googlebot in doubt"}[t.random.IntN(4)]
			c.isProven = c.family == "browsers"
			t.scrape(c, page)
		})
	}},
	{name: "everywhere", must: must{everyone: true, mayChallengeAnywhere: true}, trouble: func(t *town, length time.Duration) {
		all := slices.Concat(t.cheap, t.costly)
		t.swarm(5, length, func() shape { return all[t.random.IntN(len(all))] }, t.scrape)
	}},
	{name: "thinly spread", must: must{everyone: true, mayChallengeAnywhere: true}, trouble: func(t *town, length time.Duration) {
		t.swarm(5, length, func() shape {
			return shape{"/" + t.word(10) + "/" + t.word(10) + "/" + t.word(20), 100 * time.Millisecond}
		}, t.scrape)
	}},
	{name: "solving", trouble: func(t *town, length time.Duration) { t.swarm(2, length, t.oneKind, t.solve) }},
	{name: "solving, heavy", must: must{p90: 3 * time.Second}, trouble: func(t *town, length time.Duration) { t.swarm(2, length, t.heavyKind, t.solve) }},
	{name: "solving fleet", must: must{everyone: true}, trouble: func(t *town, length time.Duration) {
		t.swarm(2, length, t.oneKind, func(c *client, page shape) {
			c.network = 30_000 + t.random.Uint64N(3)
			t.solve(c, page)
		})
	}},
}

// eachSite runs a test for sites of each size. A large one has as many requests in less time.
func eachSite(t *testing.T, test func(t *testing.T, town *town, length time.Duration)) {
	for workers, length := range map[int]time.Duration{1: 5 * time.Minute, 4: 2 * time.Minute, 200: 25 * time.Second} {
		for seed := range *seeds {
			t.Run(fmt.Sprintf("%d workers, seed %d", workers, seed), func(t *testing.T) {
				t.Parallel()
				test(t, newTown(uint64(seed*1000+workers), workers), length)
			})
		}
	}
}

func TestScenarios(t *testing.T) {
	for _, scenario := range scenarios {
		t.Run(scenario.name, func(t *testing.T) {
			eachSite(t, func(t *testing.T, town *town, length time.Duration) {
				if !scenario.isCold {
					town.run(length + 30*time.Second)
				}
				town.judgeFrom = town.now + town.grace(scenario.name)
				scenario.trouble(town, length)
				town.run(length)
				town.judgeFrom = math.MaxInt64
				town.busyness = 0 // only the answers are still to come
				town.run(30 * time.Second)
				town.check(t, scenario.must)
			})
		})
	}
}

// grace is the time from the start of the trouble until it is judged. On a single worker,
// the few heavy requests that it takes to see a swarm are half a minute's work.
func (t *town) grace(scenario string) time.Duration {
	if t.workers == 1 && strings.Contains(scenario, "heavy") {
		return 45 * time.Second
	}
	return 10 * time.Second
}

func (t *town) check(test *testing.T, must must) {
	if must.isQuiet {
		testkit.Equal(test, "requests held", t.held, 0)
		testkit.Equal(test, "incidents", len(t.incidents), 0)
		return
	}
	served := map[string]*tally{"regulars": &t.regulars, "cheap pages": &t.cheapest, "Googlebot": &t.googlebot, "polls": &t.polls}
	timed := &t.regulars
	if must.everyone {
		served["people"], timed = &t.people, &t.people
	}
	if !must.mayRefuseTools {
		served["tools"] = &t.tools
	}
	for name, group := range served {
		testkit.AtLeast(test, "percent served of "+name, group.percent(group.served), 99)
	}
	testkit.Below(test, "p90", timed.p90(), cmp.Or(must.p90, time.Second))
	if !must.mayChallengeAnywhere {
		testkit.Below(test, "percent of cheap pages challenged", t.cheapest.percent(t.cheapest.challenged), 5)
	}
}

func TestACrowd(t *testing.T) {
	eachSite(t, func(t *testing.T, town *town, length time.Duration) {
		town.run(length + 30*time.Second)
		town.judgeFrom = town.now + 10*time.Second
		perPage := (town.cheap[0].cost+town.cheap[1].cost+town.costly[0].cost)/3 + 4*town.asset.cost
		town.arrivals(func() float64 { return float64(town.workers) * (1.3/perPage.Seconds() - 1.7) }, func() { town.read(town.person(), new(tally)) })
		town.run(length)
		testkit.AtLeast(t, "percent of regulars served", town.regulars.percent(town.regulars.served), 99)
		testkit.AtLeast(t, "share of what the site can do", town.worked.Seconds()/(length.Seconds()-10)/float64(town.workers), 0.7)
		testkit.Equal(t, "broken pages", town.people.broken, 0)
	})
}

func TestASwarmThatComesAndGoesIsOneIncident(t *testing.T) {
	eachSite(t, func(t *testing.T, town *town, length time.Duration) {
		town.run(length + 30*time.Second)
		town.judgeFrom = town.now + 10*time.Second
		wave := min(length/2, 30*time.Second)
		for range 6 {
			if town.workers > 100 {
				town.busyness = 0.2 // or this would take a minute
			}
			town.swarm(5, wave, town.oneKind, town.scrape)
			town.run(wave + 30*time.Second)
		}
		town.check(t, must{everyone: true})
		for end := town.now + 9*time.Minute; town.now < end && len(town.incidents) < 2; {
			town.run(time.Second)
		}
		testkit.Equal(t, "starts and ends", len(town.incidents), 2)
	})
}

func TestAnIncidentEndsThoughNothingWasKnownToBeUsual(t *testing.T) {
	town := newTown(1, 4)
	town.swarm(5, time.Minute, town.oneKind, town.scrape)
	town.run(11 * time.Minute)
	testkit.Equal(t, "starts and ends", len(town.incidents), 2)
}

func TestASwarmNeverBecomesWhatIsUsual(t *testing.T) {
	for _, uptime := range []time.Duration{0, 10 * time.Second, time.Minute, time.Hour} {
		town := newTown(1, 4)
		town.run(uptime)
		for wave := 1; wave <= 3; wave++ {
			town.swarm(5, 2*time.Minute, town.oneKind, town.scrape)
			town.run(time.Minute)
			blamed := town.gate.Status(town.time()).Incident.Flows[0]
			testkit.Equal(t, "the costliest kind", town.gate.Status(town.time()).Costliest[0].Kind, blamed.Kind)
			testkit.Below(t, fmt.Sprint("after ", uptime, ", the usual rate in wave ", wave), blamed.Usual, 4) // people ask 2.3 a second
			town.run(12 * time.Minute)
			testkit.Equal(t, "starts and ends", len(town.incidents), 2*wave)
		}
	}
}

func TestAnIncidentCountsAPageAsServedOnlyOnceItIsAnswered(t *testing.T) {
	town := newTown(1, 4)
	town.run(time.Minute)
	town.swarm(5, time.Minute, town.oneKind, town.scrape)
	town.run(30 * time.Second)
	incident := func() *decision.Incident { return town.gate.Status(town.time()).Incident }
	before := incident().RegularsServed
	turn, _ := town.gate.Arrive(town.time(), Request{Host: "site.example", URI: town.url(town.oneKind()), Sort: Page, Family: "browsers", IsProven: true})
	testkit.Equal(t, "while a member waits", incident().RegularsServed, before)
	turn.Answered(town.time().Add(20*time.Second), 200, false)
	testkit.Equal(t, "once it is answered", incident().RegularsServed, before+1)
	testkit.Equal(t, "the slowest page", incident().SlowestSeconds, 20)
}

func TestAnExcessThatTheSiteCanBearIsLetBackIn(t *testing.T) {
	town := newTown(1, 4)
	town.run(time.Hour)
	town.swarm(0.4, time.Hour, town.oneKind, town.scrape)
	town.slowness = 6
	town.run(30 * time.Second)
	town.slowness = 1
	town.run(15 * time.Minute)
	testkit.Equal(t, "starts and ends", len(town.incidents), 2)
}

func TestASlowRampIsCaught(t *testing.T) {
	town := newTown(1, 1)
	town.isLong = true
	town.run(24 * time.Hour)
	for i := range 180 {
		if i == 120 {
			town.judgeFrom = town.now
		}
		town.swarm(float64(i+1)/100, time.Minute, town.oneKind, town.scrape)
		town.run(time.Minute)
	}
	town.check(t, must{everyone: true})
}

func TestNobodyIsHeldInAQuietMonth(t *testing.T) {
	t.Parallel()
	town := newTown(1, 1)
	town.isLong = true
	for hour := range 30 * 24 {
		// The peak is five times the trough, and weekends have half.
		town.busyness = 0.04 * (3 - 2*math.Cos(float64(hour)*math.Pi/12))
		if hour/24%7 >= 5 {
			town.busyness /= 2
		}
		began := town.now
		if hour%24 == 12 { // a deploy at the peak: it fails, and then is slow
			town.isDown = true
			town.run(30 * time.Second)
			town.isDown, town.slowness = false, 20
			town.run(time.Minute)
			town.slowness = 1
		}
		town.run(began + time.Hour - town.now)
	}
	town.check(t, must{isQuiet: true})
}
