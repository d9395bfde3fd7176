package rdns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
)

const (
	// resendAfter is the pause before the next query. It leaves time to make up for
	// a lost packet within the default second that a request waits.
	resendAfter = 250 * time.Millisecond
	// queriesPerServer is the default of resolv.conf's attempts, plus one.
	queriesPerServer = 3
	// udpSize fits in one IPv6 packet on any link.
	udpSize = 1232
)

// attempt is the outcome of one query to one server.
type attempt struct {
	server int
	reply  *dns.Msg
	err    error
}

// ask returns the first definite reply from any server.
//
// It starts with the server that answered last. After a pause or a failure it
// sends the next query, to the next server in turn. Earlier queries stay open, so
// a slow server can still win. A server that has failed is not asked again.
func (c *client) ask(ctx context.Context, name string, kind uint16) (*dns.Msg, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	first := int(c.preferred.Load())
	turns := queriesPerServer * len(c.servers)
	attempts := make(chan attempt, turns)
	failures := make([]error, len(c.servers))
	for turn := 0; slices.Contains(failures, nil); turn++ {
		var resend <-chan time.Time // nil once every query is out
		if turn < turns {
			server := (first + turn) % len(c.servers)
			if failures[server] != nil {
				continue
			}
			go func() {
				reply, err := exchange(ctx, name, kind, c.servers[server])
				attempts <- attempt{server: server, reply: reply, err: err}
			}()
			round := turn / len(c.servers)
			resend = time.After(resendAfter << round)
		}

		select {
		case <-resend:
		case a := <-attempts: // one comes at ctx's deadline at the latest
			if a.err == nil {
				c.preferred.Store(int64(a.server))
				return a.reply, nil
			}
			failures[a.server] = fmt.Errorf("resolver %s: %w", c.servers[a.server], a.err)
		}
	}
	return nil, errors.Join(failures...)
}

// exchange asks one server, and fails unless its reply is a definite answer.
func exchange(ctx context.Context, name string, kind uint16, server string) (*dns.Msg, error) {
	query := new(dns.Msg).SetQuestion(name, kind).SetEdns0(udpSize, false)
	reply, err := send(ctx, "udp", query, server)
	if reply != nil && reply.Truncated {
		reply, err = send(ctx, "tcp", query, server)
	}
	switch {
	case err != nil:
		return nil, err
	case isReferral(reply):
		return nil, errors.New("it does not resolve recursively")
	case isFiltered(reply):
		return nil, errors.New("it filters this name")
	}
	return reply, nil
}

func send(ctx context.Context, network string, query *dns.Msg, server string) (*dns.Msg, error) {
	deadline, _ := ctx.Deadline()
	client := &dns.Client{Net: network, Timeout: time.Until(deadline)}
	conn, err := client.DialContext(ctx, server)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// The connection heeds a deadline, but would not notice that another query has won.
	stop := context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			_ = conn.Close() // it ends the read below
		}
	})
	defer stop()
	if err := conn.SetDeadline(deadline); err != nil {
		return nil, err
	}
	conn.UDPSize = udpSize
	if err := conn.WriteMsg(query); err != nil {
		return nil, err
	}
	for {
		var header dns.Header
		packet, err := conn.ReadMsgHeader(&header)
		if err != nil {
			return nil, err
		}
		if header.Id == query.Id { // any other is late, or forged
			return parseReply(packet, header, query)
		}
	}
}

// parseReply fails unless a packet is the whole reply to the query. The library
// reads one that ends early as if it had no more records, which would mean "no
// such name". The reply is returned with the error, since it may be marked as truncated.
func parseReply(packet []byte, header dns.Header, query *dns.Msg) (*dns.Msg, error) {
	reply := new(dns.Msg)
	if err := reply.Unpack(packet); err != nil {
		return reply, err
	}
	announced := int(header.Ancount) + int(header.Nscount) + int(header.Arcount)
	isEmpty := func(record dns.RR) bool { return record.Header().Rdlength == 0 }
	switch {
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		return reply, errors.New(dns.RcodeToString[reply.Rcode])
	case !reply.Response || len(reply.Question) != 1 || !isSameQuestion(reply.Question[0], query.Question[0]):
		return reply, errors.New("its reply is not to our question")
	case reply.Truncated, len(reply.Answer)+len(reply.Ns)+len(reply.Extra) != announced, slices.ContainsFunc(reply.Answer, isEmpty):
		return reply, errors.New("its reply is cut short")
	}
	return reply, nil
}

func isSameQuestion(a, b dns.Question) bool {
	return strings.EqualFold(a.Name, b.Name) && a.Qtype == b.Qtype && a.Qclass == b.Qclass
}

// isReferral reports whether an empty reply means "ask someone else" rather than
// "there is no such record". A server that neither recurses nor holds the zone
// cannot know that there is none.
func isReferral(reply *dns.Msg) bool {
	has := func(kind uint16) bool {
		return slices.ContainsFunc(reply.Ns, func(rr dns.RR) bool { return rr.Header().Rrtype == kind })
	}
	if reply.Rcode != dns.RcodeSuccess || len(reply.Answer) > 0 || has(dns.TypeSOA) {
		return false
	}
	return has(dns.TypeNS) || !reply.RecursionAvailable && !reply.Authoritative
}

// isFiltered reports whether the resolver says that policy, not the zone, made its reply (RFC 8914).
func isFiltered(reply *dns.Msg) bool {
	edns := reply.IsEdns0()
	return edns != nil && slices.ContainsFunc(edns.Option, func(option dns.EDNS0) bool {
		extended, ok := option.(*dns.EDNS0_EDE)
		return ok && slices.Contains(filterCodes, extended.InfoCode)
	})
}

var filterCodes = []uint16{
	dns.ExtendedErrorCodeForgedAnswer,
	dns.ExtendedErrorCodeBlocked,
	dns.ExtendedErrorCodeCensored,
	dns.ExtendedErrorCodeFiltered,
	dns.ExtendedErrorCodeProhibited,
}
