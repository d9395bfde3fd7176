package verify

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/verify/internal/rdns"
)

// DNSCounts returns how many look-ups have been made, by result: answer, none,
// error or busy. It is nil if DNS is off.
func (v *Verifier) DNSCounts() map[string]uint64 {
	if v.resolver == nil {
		return nil
	}
	return v.resolver.Counts()
}

// CheckDNS reports whether the resolvers give a definite answer about addr.
func (v *Verifier) CheckDNS(ctx context.Context, addr netip.Addr) error {
	if v.resolver == nil {
		return nil
	}
	_, _, err := v.resolver.Confirm(ctx, rdns.Query{Addr: addr, Now: v.config.Now(), Timeout: v.config.DNSTimeout})
	return err
}

// knownCrawlers are addresses that have long had their crawler's name. There
// are two, so that a check does not depend on one operator.
var knownCrawlers = []struct {
	bot  string
	addr netip.Addr
}{
	{bot: "googlebot", addr: netip.MustParseAddr("66.249.66.1")},
	{bot: "bingbot", addr: netip.MustParseAddr("207.46.13.218")},
}

// CheckCrawlerDNS fails unless the resolvers confirm the address of a known
// crawler, and returns its host name. A resolver that denies every name gives
// definite answers, and would make impostors of real crawlers.
func (v *Verifier) CheckCrawlerDNS(ctx context.Context) (host string, err error) {
	if v.resolver == nil {
		return "", errors.New("reverse DNS is off")
	}
	var failures []error
	for _, crawler := range knownCrawlers {
		host, outcome, err := v.resolver.Confirm(ctx, rdns.Query{
			Addr:    crawler.addr,
			Masks:   bots.Builtin().Bot(crawler.bot).Hosts,
			Now:     v.config.Now(),
			Timeout: v.config.DNSTimeout,
		})
		switch {
		case outcome == rdns.Confirmed:
			return host, nil
		case err != nil:
		case host == "":
			err = errors.New("the resolver says that it has no name")
		default:
			err = fmt.Errorf("the resolver names it %q, which does not confirm", host)
		}
		failures = append(failures, fmt.Errorf("%s's address %s: %w", crawler.bot, crawler.addr, err))
	}
	return "", failures[0]
}
