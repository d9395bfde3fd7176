package testkit

import (
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// Faults for DNS.Fail, besides the response codes.
const (
	// Silent drops every query.
	Silent = -1
	// NotRecursive answers with success and nothing else, as a server does that holds other zones only.
	NotRecursive = -2
	// Filtered denies every name, and says that a filter did so.
	Filtered = -3
	// CutShort announces an answer, and ends after the question.
	CutShort = -4
	// OtherQuestion denies a name that was not asked for.
	OtherQuestion = -5
	// EmptyRecord answers with a record that has no data.
	EmptyRecord = -6
	// AlwaysTruncated says "ask over TCP" over TCP too.
	AlwaysTruncated = -7
)

// DNS is a DNS server on loopback, over UDP and TCP. Unknown names are NXDOMAIN.
type DNS struct {
	Addr string

	t          testing.TB
	mu         sync.Mutex
	records    map[string][]dns.RR
	rcode      int
	queries    map[string]int // by name
	delay      time.Duration
	toLose     int
	silentZone string
}

// NewDNS starts a server for the length of the test.
func NewDNS(t testing.TB) *DNS {
	t.Helper()
	d := &DNS{t: t, records: map[string][]dns.RR{}, queries: map[string]int{}}
	var udp net.PacketConn
	var tcp net.Listener
	for udp == nil { // until one port is free for both
		var err error
		tcp, err = net.Listen("tcp", "127.0.0.1:0")
		Must(t, err)
		udp, err = net.ListenPacket("udp", tcp.Addr().String())
		if err != nil {
			Must(t, tcp.Close())
		}
	}
	d.Addr = tcp.Addr().String()
	for _, server := range []*dns.Server{{PacketConn: udp}, {Listener: tcp}} {
		started := make(chan struct{})
		server.Handler = d
		server.NotifyStartedFunc = func() { close(started) }
		go func() { _ = server.ActivateAndServe() }()
		<-started
		t.Cleanup(func() { _ = server.Shutdown() })
	}
	return d
}

// Add adds records in zone file notation.
func (d *DNS) Add(records ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, record := range records {
		rr, err := dns.NewRR(record)
		Must(d.t, err)
		name := strings.ToLower(rr.Header().Name)
		d.records[name] = append(d.records[name], rr)
	}
}

// PTR gives an address a name that does not resolve back.
func (d *DNS) PTR(ip, host string) {
	name, err := dns.ReverseAddr(ip)
	Must(d.t, err)
	d.Add(name + " 300 PTR " + host + ".")
}

// Host gives an address a name that resolves back to it.
func (d *DNS) Host(ip, host string) {
	d.PTR(ip, host)
	if strings.Contains(ip, ":") {
		d.Add(host + ". 300 AAAA " + ip)
	} else {
		d.Add(host + ". 300 A " + ip)
	}
}

// Fail answers every query with rcode, or with one of the faults above. 0 mends the server.
func (d *DNS) Fail(rcode int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rcode = rcode
}

// Delay holds back every reply.
func (d *DNS) Delay(delay time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.delay = delay
}

// Lose drops the next n queries.
func (d *DNS) Lose(n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.toLose = n
}

// Silence drops the queries for names that end in zone, which has a final dot.
func (d *DNS) Silence(zone string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.silentZone = zone
}

// Queries counts the queries received.
func (d *DNS) Queries() (total int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, n := range d.queries {
		total += n
	}
	return total
}

// MostQueries counts the queries for the name that was asked for most often.
func (d *DNS) MostQueries() (most int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, n := range d.queries {
		most = max(most, n)
	}
	return most
}

// ServeDNS implements dns.Handler.
func (d *DNS) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	reply, delay := d.replyTo(query)
	if reply == nil {
		return
	}
	if w.LocalAddr().Network() == "udp" {
		reply.Truncate(dns.MinMsgSize)
	}
	time.Sleep(delay)
	packet, err := reply.Pack()
	if err != nil {
		d.t.Error(err)
		return
	}
	if d.failsWith(CutShort) {
		packet[7] = 1 // the low byte of the header's count of answers
	}
	_, _ = w.Write(packet)
}

func (d *DNS) failsWith(rcode int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rcode == rcode
}

// replyTo returns nil for a query that is dropped.
func (d *DNS) replyTo(query *dns.Msg) (reply *dns.Msg, delay time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	name := strings.ToLower(query.Question[0].Name)
	d.queries[name]++
	reply = new(dns.Msg).SetReply(query)
	switch {
	case d.toLose > 0:
		d.toLose--
		return nil, 0
	case d.rcode == Silent, d.silentZone != "" && strings.HasSuffix(name, d.silentZone):
		return nil, 0
	case d.rcode == NotRecursive:
	case d.rcode == CutShort:
		reply.RecursionAvailable = true
	case d.rcode == OtherQuestion:
		reply.Rcode = dns.RcodeNameError
		reply.Question[0].Name = "other.example."
	case d.rcode == EmptyRecord:
		reply.Answer = []dns.RR{&dns.RFC3597{Hdr: dns.RR_Header{Name: name, Rrtype: query.Question[0].Qtype, Class: dns.ClassINET}}}
	case d.rcode == AlwaysTruncated:
		reply.RecursionAvailable = true
		reply.Truncated = true
	case d.rcode == Filtered:
		reply.Rcode = dns.RcodeNameError
		reply.SetEdns0(dns.MinMsgSize, false)
		reply.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_EDE{InfoCode: dns.ExtendedErrorCodeFiltered}}
	case d.rcode != 0:
		reply.Rcode = d.rcode
	case d.records[name] == nil:
		reply.Rcode = dns.RcodeNameError
	default:
		reply.Answer = d.records[name]
	}
	return reply, d.delay
}
