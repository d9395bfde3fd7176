package overload

import (
	"cmp"
	"container/heap"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/decision"
)

// This file is a made-up world on a fake clock: a site, the gate in front of it, and its clients.

var epoch = time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)

type event struct {
	at    time.Duration
	order int
	do    func()
}

type events []event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].order < e[j].order
}
func (e *events) Push(x any) { *e = append(*e, x.(event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

// shape is a kind of URL that the site has. "#" stands for a number, and "@" for one of many words.
type shape struct {
	pattern string
	cost    time.Duration
}

type world struct {
	random *rand.Rand
	now    time.Duration
	events events
	order  int
	gate   *Site

	// The site has workers with a queue, or with sharesCores it runs everything at once.
	workers     int
	sharesCores bool
	slowness    float64
	isDown      bool
	isLong      bool
	busy        int
	queue       []job
	// worked adds up the cost of what was served to people.
	worked time.Duration

	cheap, costly []shape
	heavy, asset  shape

	waiting   []waiter
	incidents []decision.Incident
	// held counts every request that was challenged, refused or kept waiting.
	held int
}

type job struct {
	left time.Duration
	done func()
}

type waiter struct {
	turn *Turn
	then func(Verdict)
}

func newWorld(seed uint64, workers int) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 7)), gate: NewSite(), workers: workers, slowness: 1}
	for i := range 7 {
		name := w.word(1 << 30)
		pattern := []string{"/" + name + "/@", "/@/@/" + name + "/#", "/index.php?title=@&action=" + name, "/" + name + "/#/@/@/@"}[w.random.IntN(4)]
		switch {
		case i < 2:
			w.cheap = append(w.cheap, shape{pattern, w.between(10, 30)})
		case i < 6:
			w.costly = append(w.costly, shape{pattern, w.between(70, 160)})
		default:
			w.heavy = shape{pattern, 3 * time.Second}
		}
	}
	w.asset = shape{"/static/#.css", 2 * time.Millisecond}
	w.tick()
	return w
}

func (w *world) tick() {
	if incident := w.gate.Tick(w.time()); incident != nil {
		w.incidents = append(w.incidents, *incident)
	}
	w.wake()
	if w.busy == 0 && w.gate.incident == nil && w.isLong { // nothing can be late, and a month has many ticks
		w.after(time.Second, w.tick)
	} else {
		w.after(TickEvery, w.tick)
	}
}

func (w *world) time() time.Time { return epoch.Add(w.now) }

func (w *world) between(least, most int) time.Duration {
	return time.Duration(least+w.random.IntN(most-least)) * time.Millisecond
}

func (w *world) word(choices int) string {
	text := []byte("w")
	for n := w.random.IntN(choices); n > 0; n /= 26 {
		text = append(text, byte('a'+n%26))
	}
	return string(text)
}

func (w *world) url(s shape) string {
	var url strings.Builder
	for _, r := range s.pattern {
		switch r {
		case '#':
			url.WriteString(strconv.Itoa(w.random.IntN(1e6)))
		case '@':
			url.WriteString(w.word(100_000))
		default:
			url.WriteRune(r)
		}
	}
	return url.String()
}

func (w *world) after(d time.Duration, do func()) {
	w.order++
	heap.Push(&w.events, event{w.now + d, w.order, do})
}

// arrivals come at random, at a rate that may change, until it is 0.
func (w *world) arrivals(perSecond func() float64, do func()) {
	if rate := perSecond(); rate > 0 {
		w.after(time.Duration(w.random.ExpFloat64()/rate*float64(time.Second)), func() {
			do()
			w.arrivals(perSecond, do)
		})
	}
}

func (w *world) run(d time.Duration) {
	for end := w.now + d; w.events[0].at <= end; {
		next := heap.Pop(&w.events).(event)
		w.now = next.at
		next.do()
	}
}

// work has the site do a job, which it finishes whether or not the client waits.
func (w *world) work(cost time.Duration, done func()) {
	spread := 0.6 + 0.8*w.random.Float64()
	w.queue = append(w.queue, job{time.Duration(float64(cost) * spread * w.slowness), done})
	w.startJobs()
}

// startJobs shares cores by giving each job a slice in turn.
func (w *world) startJobs() {
	for w.busy < w.workers && len(w.queue) > 0 {
		next := w.queue[0]
		w.queue = w.queue[1:]
		slice := next.left
		if w.sharesCores {
			slice = min(slice, 10*time.Millisecond)
		}
		w.busy++
		w.after(slice, func() {
			w.busy--
			if next.left -= slice; next.left > 0 {
				w.queue = append(w.queue, next)
			} else {
				next.done()
			}
			w.startJobs()
		})
	}
}

// wake tells the waiting requests of their verdicts.
func (w *world) wake() {
	if s := w.gate; len(w.waiting) == 0 || s.incident != nil && len(s.incident.lane.queue) == len(w.waiting) {
		return
	}
	w.waiting = slices.DeleteFunc(w.waiting, func(one waiter) bool {
		if len(one.turn.decided) == 0 {
			return one.turn.isDone
		}
		verdict := <-one.turn.decided
		w.after(0, func() { one.then(verdict) })
		return true
	})
}

// client keeps what the gate's table of standings would.
type client struct {
	id, network uint64
	family      string
	isProven    bool
	// readSince is when it first loaded a part.
	readSince           time.Time
	isVisitor, isPassed bool
	solves              bool
	// patience is how long it waits for an answer.
	patience time.Duration
}

func (w *world) newClient(family string) *client {
	return &client{id: w.random.Uint64(), network: w.random.Uint64N(20_000), family: family, isProven: family == "browsers", patience: 10 * time.Second}
}

func (w *world) rank(c *client, isPart bool) Rank {
	switch {
	case c.family == "googlebot":
		return SearchCrawler
	case !c.readSince.IsZero() && c.readSince.Before(cmp.Or(w.gate.Since(), w.time())):
		return Regular
	case !c.readSince.IsZero() || isPart:
		return Reader
	case c.isPassed:
		return Known
	}
	return Stranger
}

// ask sends one request, and calls then with Go if it was answered in time. A cost of 0 is a long poll.
func (w *world) ask(c *client, uri string, cost time.Duration, sort Sort, then func(Verdict)) {
	isPart := sort != Page && c.isVisitor
	turn, verdict := w.gate.Arrive(w.time(), Request{
		Host: "site.example", URI: uri, Sort: sort, IsPart: isPart, Family: c.family, IsProven: c.isProven,
		Rank: w.rank(c, isPart), Client: c.id, Network: c.network,
	})
	isOver := false
	finish := func(verdict Verdict, status int, isAbandoned bool) {
		if isOver {
			return
		}
		isOver = true
		if status != 0 {
			turn.Answered(w.time(), status, false)
		}
		turn.Done(w.time(), 1000, isAbandoned)
		w.wake()
		then(verdict)
	}
	proceed := func(verdict Verdict) {
		switch {
		case verdict != Go:
			finish(verdict, 0, false)
		case w.isDown:
			w.after(time.Millisecond, func() { finish(NoTurn, 502, false) })
		case cost == 0:
			w.after(25*time.Second, func() { finish(Go, 200, false) })
		default:
			w.work(cost, func() { finish(Go, 200, false) })
		}
	}
	if verdict != Go {
		w.held++
	}
	if verdict == Wait {
		w.waiting = append(w.waiting, waiter{turn, proceed})
	} else {
		proceed(verdict)
	}
	if !isOver && cost > 0 {
		w.after(c.patience, func() { finish(NoTurn, 0, true) })
	}
}

// visit is what came of asking for a page.
type visit struct {
	took                             time.Duration
	isServed, isBroken, isChallenged bool
}

// open asks for a page, meets a challenge if the client can, and then asks for its parts.
func (w *world) open(c *client, page shape, parts int, then func(visit)) {
	began, uri := w.now, w.url(page)
	var v visit
	end := func() {
		v.took = w.now - began
		v.isServed = v.isServed && !v.isBroken && v.took <= 10*time.Second
		then(v)
	}
	var answered func(Verdict)
	answered = func(verdict Verdict) {
		if verdict == TurnAway && c.solves {
			v.isChallenged, c.isPassed = true, true
			w.after(150*time.Millisecond, func() { w.ask(c, uri, page.cost, Page, answered) })
			return
		}
		v.isServed = verdict == Go
		if !v.isServed || parts == 0 {
			end()
			return
		}
		c.isVisitor = true
		left := parts
		for range parts {
			w.ask(c, w.url(w.asset), w.asset.cost, Asset, func(verdict Verdict) {
				v.isBroken = v.isBroken || verdict != Go
				c.readSince = cmp.Or(c.readSince, w.time())
				if left--; left == 0 {
					end()
				}
			})
		}
	}
	w.ask(c, uri, page.cost, Page, answered)
}
