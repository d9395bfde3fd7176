package testkit

import (
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"
)

// Silent makes a DNS server drop its queries.
const Silent = -1

// DNS is a DNS server on loopback, over UDP and TCP. Unknown names are NXDOMAIN.
type DNS struct {
	Addr string

	t       testing.TB
	mu      sync.Mutex
	records map[string][]dns.RR
	rcode   int
	queries int
}

// NewDNS starts a server for the length of the test.
func NewDNS(t testing.TB) *DNS {
	t.Helper()
	d := &DNS{t: t, records: map[string][]dns.RR{}}
	var udp net.PacketConn
	var tcp net.Listener
	for udp == nil { // until one port is free for both
		var err error
		tcp, err = net.Listen("tcp", "127.0.0.1:0")
		Must(t, err)
		if udp, err = net.ListenPacket("udp", tcp.Addr().String()); err != nil {
			Must(t, tcp.Close())
		}
	}
	d.Addr = tcp.Addr().String()
	for _, server := range []*dns.Server{{PacketConn: udp}, {Listener: tcp}} {
		started := make(chan struct{})
		server.Handler, server.NotifyStartedFunc = d, func() { close(started) }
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

// Fail answers every query with rcode, or with Silent not at all. 0 mends the server.
func (d *DNS) Fail(rcode int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rcode = rcode
}

// Queries counts the queries received.
func (d *DNS) Queries() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.queries
}

// ServeDNS implements dns.Handler.
func (d *DNS) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queries++
	if d.rcode == Silent {
		return
	}
	reply := new(dns.Msg).SetRcode(query, d.rcode)
	if d.rcode == 0 {
		if reply.Answer = d.records[strings.ToLower(query.Question[0].Name)]; reply.Answer == nil {
			reply.Rcode = dns.RcodeNameError
		}
	}
	if w.LocalAddr().Network() == "udp" {
		reply.Truncate(dns.MinMsgSize)
	}
	_ = w.WriteMsg(reply)
}
