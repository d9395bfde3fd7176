package rdns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/miekg/dns"
)

const (
	// resendAfter is the pause before the next query. It leaves time to make up for
	// a lost packet within the default second that a request waits.
	resendAfter = 250 * time.Millisecond
	// queriesPerServer is the default of resolv.conf's attempts, plus one.
	queriesPerServer = 3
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
	query := new(dns.Msg).SetQuestion(name, kind).SetEdns0(1232, false)
	reply, err := send(ctx, "udp", query, server)
	if reply != nil && reply.Truncated {
		reply, err = send(ctx, "tcp", query, server)
	}
	switch {
	case err != nil:
		return nil, err
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		return nil, errors.New(dns.RcodeToString[reply.Rcode])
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
	// The client heeds a deadline, but would not notice that another query has won.
	stop := context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			_ = conn.Close() // it ends the read below
		}
	})
	defer stop()
	reply, _, err := client.ExchangeWithConnContext(ctx, query, conn)
	return reply, err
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
