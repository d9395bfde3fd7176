package rdns

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
)

const ip = "192.0.2.1"

type rig struct {
	*Resolver
	server  *testkit.DNS
	clock   testkit.Clock
	timeout time.Duration
}

func newRig(t *testing.T) *rig {
	server := testkit.NewDNS(t)
	return &rig{Resolver: New([]string{server.Addr}), server: server, timeout: 10 * time.Second}
}

func (r *rig) confirm(ip string) string {
	host, outcome, err := r.Confirm(context.Background(), Query{netip.MustParseAddr(ip), []bots.Mask{".bot.example"}, r.clock.Now(), r.timeout})
	if err != nil {
		return "error"
	}
	return []string{"foreign ", "unconfirmed ", "confirmed "}[outcome] + host
}

func TestOutcomes(t *testing.T) {
	for name, c := range map[string]struct {
		setup func(*testkit.DNS)
		want  string
	}{
		"no name":           {func(*testkit.DNS) {}, "foreign "},
		"foreign name":      {func(d *testkit.DNS) { d.Host(ip, "a.example") }, "foreign a.example"},
		"mixed case":        {func(d *testkit.DNS) { d.Host(ip, "A.Bot.example") }, "confirmed a.bot.example"},
		"no forward record": {func(d *testkit.DNS) { d.PTR(ip, "a.bot.example") }, "unconfirmed a.bot.example"},
		"SERVFAIL":          {func(d *testkit.DNS) { d.Fail(dns.RcodeServerFailure) }, "error"},
		"REFUSED":           {func(d *testkit.DNS) { d.Fail(dns.RcodeRefused) }, "error"},
		"another address's name": {func(d *testkit.DNS) {
			d.PTR(ip, "a.bot.example")
			d.Host("192.0.2.2", "a.bot.example")
		}, "foreign a.bot.example"},
		"one name fits and another resolves": {func(d *testkit.DNS) {
			d.Host(ip, "evil.example")
			d.PTR(ip, "a.bot.example")
		}, "unconfirmed a.bot.example"},
		"classless delegation": {func(d *testkit.DNS) {
			d.Add("1.2.0.192.in-addr.arpa. CNAME 1.0-25.2.0.192.in-addr.arpa.", "1.0-25.2.0.192.in-addr.arpa. PTR a.bot.example.", "a.bot.example. A "+ip)
		}, "confirmed a.bot.example"},
		"alias loop": {func(d *testkit.DNS) { d.Add("1.2.0.192.in-addr.arpa. CNAME 1.2.0.192.in-addr.arpa.") }, "error"},
		"too many names for UDP": {func(d *testkit.DNS) {
			for i := range 60 {
				d.PTR(ip, fmt.Sprintf("site-%d.example", i))
			}
			d.Host(ip, "a.bot.example")
		}, "confirmed a.bot.example"},
	} {
		r := newRig(t)
		c.setup(r.server)
		testkit.Equal(t, name, r.confirm(ip), c.want)
	}
}

func TestAnswersAreCachedPerAddressForTheirTTL(t *testing.T) {
	r := newRig(t)
	r.server.Host("2001:db8::1", "a.bot.example")
	for range 2 {
		testkit.Equal(t, "the host", r.confirm("2001:db8::1"), "confirmed a.bot.example")
		testkit.Equal(t, "its neighbour", r.confirm("2001:db8::2"), "foreign ")
	}
	testkit.Equal(t, "queries", r.server.Queries(), 3)
	r.clock.Advance(301 * time.Second)
	r.confirm("2001:db8::1")
	testkit.Equal(t, "queries after the TTL", r.server.Queries(), 5)
}

func TestErrorsAreCachedBriefly(t *testing.T) {
	r := newRig(t)
	r.server.Host(ip, "a.bot.example")
	r.server.Fail(dns.RcodeServerFailure)
	r.confirm(ip)
	r.server.Fail(0)
	testkit.Equal(t, "at once", r.confirm(ip), "error")
	r.clock.Advance(30 * time.Second)
	testkit.Equal(t, "later", r.confirm(ip), "confirmed a.bot.example")
}

func TestExpiredProofBridgesAnOutageForADay(t *testing.T) {
	r := newRig(t)
	r.server.Host(ip, "a.bot.example")
	r.confirm(ip)
	r.server.Fail(dns.RcodeServerFailure)
	r.clock.Advance(23 * time.Hour)
	testkit.Equal(t, "within a day", r.confirm(ip), "confirmed a.bot.example")
	r.clock.Advance(2 * time.Hour)
	testkit.Equal(t, "after a day", r.confirm(ip), "error")
}

func TestNextResolverIsTriedAndRemembered(t *testing.T) {
	r, broken := newRig(t), testkit.NewDNS(t)
	broken.Fail(dns.RcodeRefused)
	r.server.Host(ip, "a.bot.example")
	r.Resolver = New([]string{broken.Addr, r.server.Addr})
	testkit.Equal(t, "outcome", r.confirm(ip), "confirmed a.bot.example")
	testkit.Equal(t, "queries to the broken one", broken.Queries(), 1)
}

func TestGoResolverKeepsNoAndErrorApart(t *testing.T) {
	r := newRig(t)
	r.source = goResolver{&net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, r.server.Addr)
	}}}
	r.server.Host(ip, "a.bot.example")
	testkit.Equal(t, "known", r.confirm(ip), "confirmed a.bot.example")
	testkit.Equal(t, "unknown", r.confirm("192.0.2.2"), "foreign ")
	r.server.Fail(dns.RcodeServerFailure)
	testkit.Equal(t, "outage", r.confirm("192.0.2.3"), "error")
}

// gated finds no names, once it is opened.
type gated struct {
	source
	open    chan struct{}
	arrived *sync.WaitGroup
}

func (g gated) names(context.Context, netip.Addr) (records, error) {
	if g.arrived != nil {
		g.arrived.Done()
		<-g.open
	}
	return records{ttl: time.Hour}, nil
}

func TestLookupsInFlightAreCapped(t *testing.T) {
	r := newRig(t)
	slow := gated{open: make(chan struct{}), arrived: new(sync.WaitGroup)}
	r.source = slow
	slow.arrived.Add(maxInFlight)
	var callers sync.WaitGroup
	for i := range 2 * maxInFlight {
		callers.Go(func() { testkit.Equal(t, "a waiting caller", r.confirm(testkit.Addr(i/2).String()), "foreign ") })
	}
	slow.arrived.Wait()
	testkit.Equal(t, "one too many", r.confirm(ip), "error")
	close(slow.open)
	callers.Wait()
	testkit.Equal(t, "look-ups", fmt.Sprint(r.Counts()), "map[answer:0 busy:1 error:0 none:256]")
}

func TestFloodOfImpostorsCannotPushOutAProof(t *testing.T) {
	r := newRig(t)
	r.server.Host(ip, "a.bot.example")
	r.confirm(ip)
	r.source = gated{}
	for i := range 80_000 {
		r.confirm(testkit.Addr(i).String())
	}
	r.others.CleanUp()
	testkit.Equal(t, "the cache is within its bound", r.others.WeightedSize() <= cacheBytes, true)
	testkit.Equal(t, "the crawler", r.confirm(ip), "confirmed a.bot.example")
}
