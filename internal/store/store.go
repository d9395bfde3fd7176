// Package store keeps what the gate remembers between requests: budgets, nonces,
// refusals of search crawlers, and brakes.
package store

import (
	"net/netip"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/botgate/botgate/internal/throttle"
	"github.com/botgate/botgate/verify"
)

// Store is Memory for one node, or Shared for several. No method fails: a
// store that cannot be reached answers from memory.
type Store interface {
	// Spend takes one request from every budget, or from none. If any is spent,
	// it returns the longest wait and the index of the charge that has it.
	Spend(now time.Time, charges []Charge) (wait time.Duration, index int)
	// FirstUse records a nonce, and reports whether it is new.
	FirstUse(now time.Time, nonce verify.Nonce) bool
	// Refused returns since when a page has been refused, which is now if it
	// has not been since it was last served. It is false if there is no room.
	Refused(now time.Time, page Page) (since time.Time, recorded bool)
	// Served forgets a page's refusal.
	Served(now time.Time, page Page)
	// SetBrake replaces the brake for the same clients and host. A brake whose
	// time is up lifts it.
	SetBrake(now time.Time, brake Brake)
}

// Budget names one budget of one rule: a named one or an address's.
type Budget struct {
	Rule uint64
	// Name is a verified bot, an operator or the site. The configuration bounds
	// their number, so they are kept apart from addresses, which anyone can add.
	Name string
	Addr netip.Addr
}

// Charge is one request against a budget.
type Charge struct {
	Budget
	throttle.Rate
}

// Page stands for one URL as asked for by one crawler.
type Page uint64

// PageOf is the same on every node and in every release: pages are stored.
func PageOf(bot, host, uri string) Page {
	return Page(xxhash.Sum64String(bot + " " + host + " " + uri))
}

// limits bound what clients can make a store hold. Tests lower them.
type limits struct {
	// Past these, the budget nearest to full or the signer's own oldest nonce goes.
	budgets, knownNonces, strangerNonces int
	// Past these, nothing more is recorded.
	strangers, refusals int
}

var defaultLimits = limits{budgets: 3 << 19, knownNonces: 200_000, strangerNonces: 2_000, strangers: 512, refusals: 500_000}

func (l limits) nonces(n verify.Nonce) int {
	if n.Known {
		return l.knownNonces
	}
	return l.strangerNonces
}

// refusalRetention is how long a refusal is remembered if the crawler never returns.
const refusalRetention = 35 * 24 * time.Hour
