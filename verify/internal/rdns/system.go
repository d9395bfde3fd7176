package rdns

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"

	"github.com/botgate/botgate/internal/persist"
)

// system asks the resolvers that resolv.conf names at the time. A laptop, a VPN
// or a container's runtime may change them while Caddy runs.
type system struct {
	resolvConf persist.Watcher
	client     atomic.Pointer[client] // nil until the file has named a server
}

func (s *system) current() source {
	// A file that is missing or names no server leaves the last good servers in place.
	_ = s.resolvConf.Poll(s.use)
	if c := s.client.Load(); c != nil {
		return c
	}
	return goResolver{}
}

func (s *system) use(resolvConf []byte) error {
	config, err := dns.ClientConfigFromReader(bytes.NewReader(resolvConf))
	if err != nil || len(config.Servers) == 0 {
		return err
	}
	c := new(client)
	for _, server := range config.Servers {
		c.servers = append(c.servers, net.JoinHostPort(server, config.Port))
	}
	s.client.Store(c)
	return nil
}

func (s *system) names(ctx context.Context, addr netip.Addr) (records, error) {
	return s.current().names(ctx, addr)
}

func (s *system) addresses(ctx context.Context, host string, ipv4 bool) (records, error) {
	return s.current().addresses(ctx, host, ipv4)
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

// definite turns "no such host", which is an error to package net, into an empty answer.
func definite(values []string, err error) (records, error) {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsNotFound {
		err = nil
	}
	return records{values: values, ttl: 10 * time.Minute}, err
}
