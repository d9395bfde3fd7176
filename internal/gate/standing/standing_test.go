package standing

import (
	"fmt"
	"net/netip"
	"testing"
	"time"
	"unsafe"

	"github.com/botgate/botgate/internal/testkit"
)

var start = time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)

func clientAt(table *Table, n int) Client {
	return table.Client("site.example", testkit.Addr(n), "Firefox")
}

func TestAMillionAddressesPushOutNoRegularOrMember(t *testing.T) {
	const known = 20_000
	table := New()
	for n := range known {
		table.ServedPage(start, clientAt(table, n), true)
		if n%2 == 0 {
			table.LoadedPart(start, clientAt(table, n))
		} else {
			table.Vouch(start, clientAt(table, n))
		}
	}
	later := start.Add(time.Hour)
	allocated := testkit.AllocatedMiB(func() {
		for n := range 1_000_000 { // they even become regulars
			table.ServedPage(later, clientAt(table, known+n), true)
			table.LoadedPart(later, clientAt(table, known+n))
		}
	})
	kept := 0
	for n := range known {
		if h := table.Look(later, clientAt(table, n)); h.RegularSince.Equal(start) || h.IsMember {
			kept++
		}
	}
	testkit.Equal(t, "regulars and members kept", kept, known)
	testkit.Equal(t, "MiB allocated", allocated, 0)
	testkit.Equal(t, "bytes of records", unsafe.Sizeof(table.recent)+unsafe.Sizeof(table.kept), 16<<20)

	newcomer := clientAt(table, 2_000_000)
	table.ServedPage(later.Add(time.Second), newcomer, true)
	testkit.Equal(t, "a newcomer is still remembered", table.Look(later, newcomer).IsVisitor, true)
}

func TestEachStandingEndsOnTime(t *testing.T) {
	table := New()
	c := clientAt(table, 1)
	table.ServedPage(start, c, true)
	table.LoadedPart(start, c)
	table.Vouch(start, c)
	table.Passed(start, c, Pass{ID: 7, Method: 1}, start.Add(PassedFor))
	for lasts, holds := range map[time.Duration]func(History) bool{
		PassedFor:  func(h History) bool { return h.Pass.ID == 7 },
		VisitorFor: func(h History) bool { return h.IsVisitor },
		RegularFor: func(h History) bool { return !h.RegularSince.IsZero() },
		MemberFor:  func(h History) bool { return h.IsMember },
	} {
		testkit.Equal(t, fmt.Sprint("just before ", lasts), holds(table.Look(start.Add(lasts-time.Second), c)), true)
		testkit.Equal(t, fmt.Sprint("after ", lasts), holds(table.Look(start.Add(lasts), c)), false)
	}
	table.Revoke()
	testkit.Equal(t, "after a revocation", table.Look(start, c), History{IsVisitor: true, NearVisitor: true, RegularSince: time.Unix(start.Unix(), 0)})
}

func TestAClientIsAHostASubscriberAndAName(t *testing.T) {
	table := New()
	look := func(host, addr, userAgent string) History {
		return table.Look(start, table.Client(host, netip.MustParseAddr(addr), userAgent))
	}
	table.ServedPage(start, table.Client("a", netip.MustParseAddr("2001:db8::1"), "Safari"), true)
	testkit.Equal(t, "the same /64", look("a", "2001:db8::2", "Safari"), History{IsVisitor: true, NearVisitor: true})
	testkit.Equal(t, "its player", look("a", "2001:db8::1", "AppleCoreMedia"), History{NearVisitor: true})
	testkit.Equal(t, "another /64", look("a", "2001:db8:0:1::1", "Safari"), History{})
	testkit.Equal(t, "another host", look("b", "2001:db8::1", "Safari"), History{})
}
