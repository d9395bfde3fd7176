package overload

import (
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

// serve takes a request through a site that answers it at once.
func serve(s *Site, now time.Time, r Request, status int) *Turn {
	turn, _ := s.Arrive(now, r)
	turn.Answered(now, status, false)
	turn.Done(now.Add(10*time.Millisecond), 0, false)
	return turn
}

func browsers(uri string, client int) Request {
	return Request{Host: "site.example", URI: uri, Family: "browsers", IsProven: true, Client: uint64(client), Network: uint64(client)}
}

func TestURLsFallIntoKinds(t *testing.T) {
	w := newWorld(1, 1)
	for pattern, want := range map[string]string{
		"/wiki/@":                           "/wiki/*",
		"/@/@/blame/commit/#/@":             "/*/*/blame/commit/…",
		"/index.php?title=@&action=history": "/index.php?action=history&title=*",
		"/post/#-@/":                        "/post/*",
		"/?@=1":                             "/?*=*",
	} {
		var last *Turn
		for i := range 100 {
			last = serve(w.gate, epoch, browsers(w.url(shape{pattern: pattern}), i), 200)
		}
		testkit.Equal(t, pattern, last.Kind(), want)
	}
}

func TestAKindShowsNoValueThatOnlyOneClientKnows(t *testing.T) {
	s := NewSite()
	for range 10 {
		testkit.Lacks(t, serve(s, epoch, browsers("/hook/xKqPbZrmQtVwLnRsAbCd?key=hunter", 1), 200).Kind(), "hunter", "xKq")
	}
}

func TestCheapMissesLeaveNothingBehind(t *testing.T) {
	w := newWorld(1, 1)
	serve(w.gate, epoch, browsers("/", 0), 200)
	for i := range 10_000 {
		uri := w.url(shape{pattern: "/@/@"})
		for range 3 {
			serve(w.gate, epoch, browsers(uri, i), 404)
		}
	}
	testkit.Below(t, "kinds", w.gate.kinds.size, 10)
}

// flood asks for new hosts, paths, parameters and names, each a few times.
func (w *world) flood(urls int) {
	for i := range urls {
		r := browsers(w.url(shape{pattern: "/" + w.word(40) + "/" + w.word(40) + "/@?@=@"}), i)
		r.Host, r.Family, r.IsProven = []string{"site.example", w.word(1 << 30)}[i%2], w.word(1<<30), false
		for range 4 {
			serve(w.gate, w.time(), r, 200)
		}
	}
}

func TestAFloodStaysWithinBoundsAndErasesNothing(t *testing.T) {
	town := newTown(1, 4)
	town.run(5 * time.Minute)
	learnt := slices.Clone(town.gate.kinds.flows)
	town.flood(50_000)
	testkit.AtMost(t, "kinds", town.gate.kinds.size, maxKinds)
	testkit.AtMost(t, "flows", len(town.gate.kinds.flows), maxFlows)
	testkit.AtMost(t, "names", len(town.gate.families), maxFamilies)
	for _, f := range learnt {
		testkit.Equal(t, "a flow is kept", slices.Contains(town.gate.kinds.flows, f), true)
	}
	town.isLong = true
	town.run(2 * time.Hour)
	testkit.Below(t, "names two hours later", len(town.gate.families), 10)
}

func TestTheQueueHasABoundAndForgetsThoseWhoLeave(t *testing.T) {
	town := newTown(1, 4)
	town.run(time.Minute)
	town.swarm(5, time.Minute, town.oneKind, town.scrape)
	town.run(10 * time.Second)
	var turns []*Turn
	for i := range 2 * maxQueue {
		r := browsers(town.url(town.oneKind()), i)
		r.Rank = Known
		turn, _ := town.gate.Arrive(town.time(), r)
		turns = append(turns, turn)
	}
	testkit.Equal(t, "waiting", town.gate.Status(town.time()).Waiting, maxQueue)
	for _, turn := range turns {
		turn.Done(town.time(), 0, true)
	}
	testkit.Below(t, "waiting once they have left", town.gate.Status(town.time()).Waiting, 5)
}

func TestAClockThatStepsBackEndsNoLearning(t *testing.T) {
	s := NewSite()
	for _, start := range []time.Time{epoch, epoch.Add(-time.Hour)} {
		before := s.baseline.steps
		for i := range 600 {
			s.Tick(start.Add(time.Duration(i) * TickEvery))
		}
		testkit.Above(t, "steps learnt", s.baseline.steps, before)
	}
}

// BenchmarkFlood gives the memory that a million URLs leave behind.
func BenchmarkFlood(b *testing.B) {
	heapMiB := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	for b.Loop() {
		before, w := heapMiB(), newWorld(1, 1)
		w.flood(1_000_000)
		b.ReportMetric(heapMiB()-before, "MiB")
		runtime.KeepAlive(w)
	}
}
