package rdns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
)

// Answers are kept for their TTL, within these bounds.
const (
	minTTL         = time.Minute
	maxTTL         = 24 * time.Hour
	maxNegativeTTL = time.Hour
	maxAliases     = 8
)

// records is a definite answer. No values means that there are none.
type records struct {
	values []string
	ttl    time.Duration
}

// source answers questions. An error means that the answer is not known.
type source interface {
	names(ctx context.Context, addr netip.Addr) (records, error)
	addresses(ctx context.Context, host string, ipv4 bool) (records, error)
}

// newSource uses the given servers, else those of the system.
func newSource(servers []string) source {
	if len(servers) == 0 {
		config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
		if err != nil || len(config.Servers) == 0 {
			return goResolver{}
		}
		for _, server := range config.Servers {
			servers = append(servers, net.JoinHostPort(server, config.Port))
		}
	}
	return &client{servers: servers}
}

// client asks recursive resolvers directly, which gives TTLs and response codes.
type client struct {
	servers   []string
	preferred atomic.Int64 // the server that last answered
}

func (c *client) names(ctx context.Context, addr netip.Addr) (records, error) {
	name, err := dns.ReverseAddr(addr.String())
	if err != nil {
		return records{}, err
	}
	return c.resolve(ctx, name, dns.TypePTR)
}

func (c *client) addresses(ctx context.Context, host string, ipv4 bool) (records, error) {
	if ipv4 {
		return c.resolve(ctx, dns.Fqdn(host), dns.TypeA)
	}
	return c.resolve(ctx, dns.Fqdn(host), dns.TypeAAAA)
}

// resolve follows aliases, which classless reverse zones need (RFC 2317).
func (c *client) resolve(ctx context.Context, name string, kind uint16) (records, error) {
	var reply *dns.Msg
	ttl := maxTTL
	for range maxAliases {
		if reply == nil || !slices.ContainsFunc(reply.Answer, func(rr dns.RR) bool { return owns(name, rr) }) {
			var err error
			if reply, err = c.ask(ctx, name, kind); err != nil {
				return records{}, err
			}
		}
		values, alias, shortest := read(reply, name, kind)
		ttl = min(ttl, shortest)
		switch {
		case len(values) > 0:
			return records{values, max(ttl, minTTL)}, nil
		case alias == "":
			return records{ttl: max(min(ttl, negativeTTL(reply)), minTTL)}, nil
		}
		name = alias
	}
	return records{}, errors.New("too many CNAMEs")
}

func owns(name string, rr dns.RR) bool { return strings.EqualFold(rr.Header().Name, name) }

func read(reply *dns.Msg, name string, kind uint16) (values []string, alias string, ttl time.Duration) {
	ttl = maxTTL
	for _, rr := range reply.Answer {
		if !owns(name, rr) {
			continue
		}
		ttl = min(ttl, time.Duration(rr.Header().Ttl)*time.Second)
		if cname, ok := rr.(*dns.CNAME); ok {
			alias = cname.Target
		} else if rr.Header().Rrtype == kind {
			values = append(values, canonicalName(dns.Field(rr, 1)))
		}
	}
	return values, alias, ttl
}

func canonicalName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// negativeTTL is how long a zone says that an absence holds (RFC 2308).
func negativeTTL(reply *dns.Msg) time.Duration {
	for _, rr := range reply.Ns {
		if soa, ok := rr.(*dns.SOA); ok {
			return min(time.Duration(min(soa.Minttl, soa.Hdr.Ttl))*time.Second, maxNegativeTTL)
		}
	}
	return minTTL
}

// ask tries each server in turn. They share the time, so that a dead one
// leaves some for the next.
func (c *client) ask(ctx context.Context, name string, kind uint16) (*dns.Msg, error) {
	query := new(dns.Msg).SetQuestion(name, kind).SetEdns0(1232, false)
	deadline, _ := ctx.Deadline()
	first := int(c.preferred.Load())
	var errs []error
	for i := range c.servers {
		server := (first + i) % len(c.servers)
		reply, err := exchange(ctx, query, c.servers[server], time.Until(deadline)/time.Duration(len(c.servers)-i))
		if err == nil {
			c.preferred.Store(int64(server))
			return reply, nil
		}
		errs = append(errs, fmt.Errorf("resolver %s: %w", c.servers[server], err))
	}
	return nil, errors.Join(errs...)
}

func exchange(ctx context.Context, query *dns.Msg, server string, timeout time.Duration) (*dns.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, _, err := (&dns.Client{Timeout: timeout}).ExchangeContext(ctx, query, server)
	if reply != nil && reply.Truncated {
		reply, _, err = (&dns.Client{Net: "tcp", Timeout: timeout}).ExchangeContext(ctx, query, server)
	}
	switch {
	case err != nil:
		return nil, err
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		return nil, errors.New(dns.RcodeToString[reply.Rcode])
	case isReferral(reply):
		return nil, errors.New("it does not resolve recursively")
	}
	return reply, nil
}

// isReferral tells "ask someone else" from "there is no such record".
func isReferral(reply *dns.Msg) bool {
	has := func(kind uint16) bool {
		return slices.ContainsFunc(reply.Ns, func(rr dns.RR) bool { return rr.Header().Rrtype == kind })
	}
	return reply.Rcode == dns.RcodeSuccess && len(reply.Answer) == 0 && has(dns.TypeNS) && !has(dns.TypeSOA)
}

// goResolver serves systems without a resolv.conf. It cannot see TTLs.
type goResolver struct{ resolver *net.Resolver }

func (g goResolver) names(ctx context.Context, addr netip.Addr) (records, error) {
	names, err := g.resolver.LookupAddr(ctx, addr.String())
	for i, name := range names {
		names[i] = canonicalName(name)
	}
	return definite(names, err)
}

func (g goResolver) addresses(ctx context.Context, host string, _ bool) (records, error) {
	return definite(g.resolver.LookupHost(ctx, dns.Fqdn(host)))
}

func definite(values []string, err error) (records, error) {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsNotFound {
		err = nil
	}
	return records{values, 10 * time.Minute}, err
}
