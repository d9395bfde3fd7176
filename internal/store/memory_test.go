package store

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

func heapInUse() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestMillionAddressesKeepTheirBudgetsUnderACap(t *testing.T) {
	const million = 1_000_000
	now, before := time.Now(), heapInUse()
	m := NewMemory()
	admitted := func(from, to int) (n int) {
		for i := from; i < to; i++ {
			c := fromAddress(i)
			c.Burst = 1
			if wait, _ := m.Spend(now, []Charge{c}); wait == 0 {
				n++
			}
		}
		return n
	}
	testkit.Equal(t, "first requests admitted", admitted(0, million), million)
	forgotten := admitted(0, million/10)
	admitted(million, 2*million)
	grown := heapInUse() - before
	t.Logf("%d of 100,000 forgotten among a million; %.1f MiB after two million", forgotten, float64(grown)/(1<<20))
	testkit.Below(t, "under 3% forgotten", forgotten, 3000)
	testkit.Below(t, "under 25 MiB", grown, 25<<20)
	runtime.KeepAlive(m)
}

func BenchmarkSpend(b *testing.B) {
	m, now := NewMemory(), time.Now()
	var workers atomic.Int64
	b.RunParallel(func(pb *testing.PB) {
		first := int(workers.Add(1)) << 16
		for i := 0; pb.Next(); i++ {
			m.Spend(now, []Charge{fromAddress(first + i%4096)})
		}
	})
}

func TestSlowPeriodsEndAfterARestAndMakeRoomForOthers(t *testing.T) {
	var clock testkit.Clock
	m := NewMemory()
	for i := range maxSlowPeriods + 1 {
		m.NoteSlowed(clock.Now(), "googlebot", fmt.Sprint("host", i), "brake")
	}
	clock.Advance(time.Hour)
	before, after := m.NoteSlowed(clock.Now(), "googlebot", "host7", "brake")
	testkit.Equal(t, "lengths", fmt.Sprint(before, after), "0s 1h0m0s")
	testkit.Equal(t, "periods", len(m.Slowed(clock.Now())), maxSlowPeriods)
	testkit.Equal(t, "the longest", m.Slowed(clock.Now())[0].Host, "host7")

	clock.Advance(time.Hour)
	m.NoteSlowed(clock.Now(), "googlebot", "new", "brake")
	testkit.Equal(t, "periods after a rest", len(m.Slowed(clock.Now())), 2)
}
