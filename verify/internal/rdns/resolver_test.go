package rdns

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/botgate/botgate/internal/persist"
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
		"no recursion":      {func(d *testkit.DNS) { d.Fail(testkit.NotRecursive) }, "error"},
		"a filter":          {func(d *testkit.DNS) { d.Fail(testkit.Filtered) }, "error"},
		"two lost packets": {func(d *testkit.DNS) {
			d.Host(ip, "a.bot.example")
			d.Lose(2)
		}, "confirmed a.bot.example"},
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

func TestABrokenReplyIsAnErrorAndNoDenial(t *testing.T) {
	for _, fault := range []int{testkit.CutShort, testkit.OtherQuestion, testkit.EmptyRecord, testkit.AlwaysTruncated} {
		r := newRig(t)
		r.server.Fail(fault)
		testkit.Equal(t, fmt.Sprint("fault ", fault), r.confirm(ip), "error")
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
		inItsOwnNetwork := fmt.Sprintf("10.%d.0.1", i/2)
		callers.Go(func() { testkit.Equal(t, "a waiting caller", r.confirm(inItsOwnNetwork), "foreign ") })
	}
	slow.arrived.Wait()
	testkit.Equal(t, "one too many", r.confirm(ip), "error")
	close(slow.open)
	callers.Wait()
	testkit.Equal(t, "look-ups", fmt.Sprint(r.Counts()), "map[answer:0 busy:1 error:0 none:256]")
}

func TestOneNetworkGetsOnlyAShareOfTheLookups(t *testing.T) {
	for format, share := range map[string]int{"2001:db8::%x": 128, "10.0.0.%d": 128, "2001:db8:%x::1": 192, "10.0.%d.1": 192} {
		r := newRig(t)
		r.timeout = time.Nanosecond // callers do not wait, and the look-ups go on
		silent := gated{open: make(chan struct{}), arrived: new(sync.WaitGroup)}
		silent.arrived.Add(2 * maxInFlight)
		r.source = silent
		for i := range maxInFlight {
			r.confirm(fmt.Sprintf(format, i))
		}
		testkit.Equal(t, format+": turned away", r.busy.Load(), uint64(maxInFlight-share))
		r.confirm(ip)
		testkit.Equal(t, format+": turned away, with one from elsewhere", r.busy.Load(), uint64(maxInFlight-share))
		close(silent.open)
	}
}

func TestSlowAnswerIsKeptForTheNextCaller(t *testing.T) {
	r := newRig(t)
	r.timeout = time.Millisecond
	r.server.Host(ip, "a.bot.example")
	r.server.Delay(50 * time.Millisecond)
	testkit.Equal(t, "at first", r.confirm(ip), "error")
	testkit.Eventually(t, "the address confirms", func() bool { return r.confirm(ip) == "confirmed a.bot.example" })
}

func TestSilentResolverDoesNotHoldUpTheNext(t *testing.T) {
	r, silent := newRig(t), testkit.NewDNS(t)
	silent.Fail(testkit.Silent)
	r.server.Host(ip, "a.bot.example")
	r.Resolver = New([]string{silent.Addr, r.server.Addr})
	testkit.Equal(t, "outcome", r.confirm(ip), "confirmed a.bot.example")
}

func TestChangedResolvConfIsFollowed(t *testing.T) {
	dir := t.TempDir()
	s := &system{resolvConf: persist.Watcher{Path: filepath.Join(dir, "resolv.conf")}}
	testkit.Equal(t, "without the file", s.current(), source(goResolver{}))
	for _, step := range []struct{ text, want string }{
		{"nameserver 127.0.0.1", "[127.0.0.1:53]"},
		{"nameserver 127.0.0.2\nnameserver ::1", "[127.0.0.2:53 [::1]:53]"},
		{"# being rewritten", "[127.0.0.2:53 [::1]:53]"},
	} {
		testkit.Write(t, dir, "resolv.conf", step.text)
		testkit.Equal(t, step.text, fmt.Sprint(s.current().(*client).servers), step.want)
	}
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
	testkit.AtMost(t, "the cache is within its bound", r.others.WeightedSize(), cacheBytes)
	testkit.Equal(t, "the crawler", r.confirm(ip), "confirmed a.bot.example")
}
