package store

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

const maxRefusal = 12 * time.Hour

func unprovenNumber(n int) Page { return UnprovenPageOf("googlebot", "a.example", "/"+strconv.Itoa(n)) }

// passes is the gate's test of max_refusal.
func passes(store Store, now time.Time, page Page) bool {
	since, recorded := store.Refused(now, page)
	return !recorded || now.Sub(since) >= maxRefusal
}

// ask asks for some pages, a second apart, and returns how many passed.
func (s *suite) ask(pageOf func(int) Page, from, to int) (passed int) {
	for n := from; n < to; n++ {
		s.Advance(time.Second)
		if passes(s.store(), s.Now(), pageOf(n)) {
			passed++
		}
	}
	return passed
}

func TestCrawlTrapNeitherEndsThrottlingNorBreaksThePromise(t *testing.T) {
	for name, pageOf := range map[string]func(int) Page{"verified": pageNumber, "unproven": unprovenNumber} {
		t.Run(name, func(t *testing.T) {
			forBothStores(t, func(t *testing.T, s *suite) {
				testkit.Equal(t, "new pages passed", s.ask(pageOf, 0, 100), 0)
				testkit.Equal(t, "old pages passed at once", s.ask(pageOf, 0, 10), 0)
				s.Advance(maxRefusal)
				testkit.AtMost(t, "new pages passed later", s.ask(pageOf, 100, 130), 3)
				testkit.Equal(t, "old pages passed in time", s.ask(pageOf, 0, 100), 100)
			})
		})
	}
}

func TestPageThatWasServedFromTheFilterIsThrottledAgain(t *testing.T) {
	forBothStores(t, func(t *testing.T, s *suite) {
		s.ask(pageNumber, 0, 100)
		s.Advance(maxRefusal)
		s.store().Served(s.Now(), pageNumber(0))
		testkit.Equal(t, "passed once served", s.ask(pageNumber, 0, 1), 0)
		s.ask(pageNumber, 100, 200)
		s.Advance(maxRefusal)
		testkit.Equal(t, "passed after overflowing again", s.ask(pageNumber, 0, 1), 1)
	})
}

func TestFilterForgetsOnlyAfterThirtyFiveDays(t *testing.T) {
	forBothStores(t, func(t *testing.T, s *suite) {
		s.ask(pageNumber, 0, 100)
		s.Advance(refusalRetention - time.Hour)
		testkit.Equal(t, "passed just before", s.ask(pageNumber, 0, 10), 10)
		s.Advance(refusalRetention + 2*time.Hour)
		s.ask(pageNumber, 100, 200) // the same filter's turn again, or the other's
		s.Advance(maxRefusal)
		testkit.Equal(t, "passed after", s.ask(pageNumber, 10, 30), 0)
	})
}

func TestFloodOfUnprovenClientsLeavesVerifiedRecordsAndItsOwnThrottlesAlone(t *testing.T) {
	forBothStores(t, func(t *testing.T, s *suite) {
		s.store().Refused(s.Now(), pageNumber(0))
		began := s.Now()
		s.ask(unprovenNumber, 0, 2000)
		s.store().Served(s.Now(), unprovenNumber(0))
		s.Advance(maxRefusal)
		testkit.Equal(t, "the verified record", refusedFor(s.store(), s.Now(), pageNumber(0)), s.Now().Sub(began))
		testkit.Equal(t, "new verified pages passed", s.ask(pageNumber, 1, 30), 0)
		testkit.Below(t, "under a tenth of new unproven pages passed", s.ask(unprovenNumber, 2000, 2300), 30)
		s.Advance(maxRefusal)
		testkit.Equal(t, "the latest unproven page passed", s.ask(unprovenNumber, 2299, 2300), 1)
	})
}

func TestUsageRisesUntilTheFilterIsTooFullToTrust(t *testing.T) {
	var clock testkit.Clock
	m := newMemory(small)
	for n := range 30 {
		m.Refused(clock.Now(), pageNumber(n))
	}
	testkit.Equal(t, "usage", fmt.Sprint(m.RefusalUsage(clock.Now())), "[{verified 30 40 0} {unproven 0 8 0}]")
	for n := range 350 {
		m.Refused(clock.Now(), pageNumber(n))
	}
	overflow := m.RefusalUsage(clock.Now())[0].Overflow
	testkit.Above(t, fmt.Sprint(overflow, " is about a half"), overflow, 0.45)
	testkit.Below(t, fmt.Sprint(overflow, " is about a half"), overflow, 0.55)
	for n := range 1000 {
		m.Refused(clock.Now(), pageNumber(n))
	}
	_, recorded := m.Refused(clock.Now(), pageNumber(0))
	testkit.Equal(t, "recorded", recorded, false)
	testkit.Equal(t, "overflow", m.RefusalUsage(clock.Now())[0].Overflow, 1)
}

// restarted returns the Memory of a process that starts from m's saved form, and the size of that.
func restarted(t testing.TB, m *Memory, now time.Time) (*Memory, int) {
	document, err := json.Marshal(m.Snapshot())
	testkit.Must(t, err)
	var snapshot Snapshot
	testkit.Must(t, json.Unmarshal(document, &snapshot))
	next := newMemory(m.limits)
	next.Restore(now, snapshot)
	return next, len(document)
}

func TestMoreRecordsThanThereIsRoomForAreRestoredWhole(t *testing.T) {
	var clock testkit.Clock
	saved := Refusals{}
	for n := range 50 {
		saved[pageNumber(n).hash] = clock.Now().Add(-time.Duration(n) * time.Hour).UnixMilli()
	}
	m := newMemory(small)
	m.Restore(clock.Now(), Snapshot{savedRefusals: savedRefusals{Refusals: saved}})
	for n := range 50 {
		testkit.Equal(t, "refused for", refusedFor(m, clock.Now(), pageNumber(n)), time.Duration(n)*time.Hour)
	}
	m.Refused(clock.Now(), pageNumber(50))
	testkit.Equal(t, "records after one more", m.RefusalUsage(clock.Now())[0].Records, 31)
	testkit.Equal(t, "the oldest", refusedFor(m, clock.Now(), pageNumber(49)), 49*time.Hour)
}

// The nodes also lose the server and each other's company, and restart.
func TestNoNodeEverDatesARefusalTooLate(t *testing.T) {
	var clock testkit.Clock
	server := testkit.NewRedis(t)
	nodes := []*Shared{newNode(t, server), newNode(t, server)}
	random := rand.New(rand.NewPCG(1, 2))
	firstRefused := map[Page]time.Time{}
	syncAll := func() {
		for _, node := range nodes {
			node.Sync(t.Context(), clock.Now(), quiet)
			testkit.Must(t, node.Err())
		}
	}
	syncAll()
	refuse := func(node *Shared, page Page) (since time.Time) {
		clock.Advance(time.Minute)
		if firstRefused[page].IsZero() {
			firstRefused[page] = clock.Now()
		}
		since, _ = node.Refused(clock.Now(), page)
		return since
	}
	for step := range 3000 {
		i := random.IntN(len(nodes))
		page := pageNumber(random.IntN(400))
		switch dice := random.IntN(100); {
		case dice == 0:
			if step%2 == 0 {
				nodes[i].link.fail(errSlow)
			} else {
				nodes[i].link.stalled.Store(true)
			}
			for range 60 {
				refuse(nodes[i], pageNumber(random.IntN(400)))
			}
			syncAll()
		case dice == 1:
			testkit.Must(t, nodes[i].link.clients.Load().Requests.FlushAll(t.Context()).Err())
			for j, old := range nodes {
				nodes[j] = newNode(t, server)
				nodes[j].local, _ = restarted(t, old.local, clock.Now())
			}
			syncAll()
		case dice < 40:
			clock.Advance(time.Minute)
			nodes[i].Served(clock.Now(), page)
			delete(firstRefused, page)
		default:
			since := refuse(nodes[i], page)
			if since.After(firstRefused[page]) {
				t.Fatalf("step %d: refused since %v, but the node says %v", step, firstRefused[page], since)
			}
		}
	}
}

// BenchmarkCrawlTrap refuses five million one-off URLs over a week.
func BenchmarkCrawlTrap(b *testing.B) {
	const urls, sample = 5_000_000, 100_000
	for name, pageOf := range map[string]func(int) Page{"verified": pageNumber, "unproven": unprovenNumber} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				var clock testkit.Clock
				before := heapInUse()
				m := NewMemory()
				for n := range urls {
					clock.Advance(7 * 24 * time.Hour / urls)
					m.Refused(clock.Now(), pageOf(n))
				}
				mebibytes := float64(heapInUse()-before) / (1 << 20)
				runtime.KeepAlive(m)

				m, savedSize := restarted(b, m, clock.Now())
				refused := 0
				for n := range sample {
					if !passes(m, clock.Now(), pageOf(urls+n)) {
						refused++
					}
				}
				clock.Advance(maxRefusal)
				late := 0
				for n := range urls + sample {
					if !passes(m, clock.Now(), pageOf(n)) {
						late++
					}
				}

				b.ReportMetric(mebibytes, "MiB")
				b.ReportMetric(float64(savedSize)/(1<<20), "MiB-saved")
				b.ReportMetric(100*float64(refused)/sample, "%-of-new-refused")
				testkit.AtMost(b, "at most 32 MiB", mebibytes, 32)
				testkit.AtLeast(b, "90% of new URLs refused", refused, sample*9/10)
				testkit.Equal(b, "URLs refused past max_refusal", late, 0)
			}
		})
	}
}
