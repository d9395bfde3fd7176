package rdns

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"

	"github.com/botgate/botgate/internal/persist"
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
		return &system{resolvConf: persist.Watcher{Path: "/etc/resolv.conf"}}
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
			reply, err = c.ask(ctx, name, kind)
			if err != nil {
				return records{}, err
			}
		}
		values, alias, shortest := read(reply, name, kind)
		ttl = min(ttl, shortest)
		switch {
		case len(values) > 0:
			return records{values: values, ttl: max(ttl, minTTL)}, nil
		case alias == "":
			return records{ttl: max(min(ttl, negativeTTL(reply)), minTTL)}, nil
		}
		name = alias
	}
	return records{}, errors.New("too many CNAMEs")
}

func owns(name string, rr dns.RR) bool { return strings.EqualFold(rr.Header().Name, name) }

// read returns a reply's values for a name, or the alias to follow, and their shortest TTL.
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
