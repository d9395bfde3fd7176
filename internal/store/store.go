// Package store keeps what the gate remembers between requests: budgets, nonces,
// refusals of search crawlers, and brakes.
//
// Every process has one Memory, which outlives reloads and can answer every
// question alone. Two things can be added to it. A Saver copies the part that
// must survive a restart to Caddy's storage. A Shared asks a Valkey or Redis
// server first, so that several nodes act as one, and falls back on the Memory.
// Neither can fail a request.
//
// Callers pass the time in. Whatever a client can grow has a limit.
package store

import (
	"net/netip"
	"time"

	"github.com/cespare/xxhash/v2"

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
	// has not been since it was last served. After very many refusals the time
	// can be too early, but never too late. If recorded is false, there have been
	// so many that the store cannot tell, and the page must pass.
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
	Rate
}

// Page stands for one URL as asked for by one crawler.
type Page struct {
	hash     uint64
	unproven bool
}

// PageOf is a verified crawler's page. It is the same on every node and in
// every release, since pages are stored.
func PageOf(bot, host, uri string) Page {
	return Page{hash: xxhash.Sum64String(bot + " " + host + " " + uri)}
}

// UnprovenPageOf is the page of a client that only may be that crawler. Anyone
// can be such a client, so these pages have records and room of their own.
func UnprovenPageOf(bot, host, uri string) Page {
	page := PageOf(bot, host, uri)
	page.unproven = true
	return page
}

// limits bound what clients can make a store hold. Tests lower them.
type limits struct {
	budgets           int // past it, a budget that is nearly full is forgotten
	knownNonces       int // for each signer; past it, that signer's oldest nonce is forgotten
	discoveredNonces  int // the same, for a signer that is not in the catalogue
	discoveredSigners int // past it, a further signer's nonces are not recorded

	verified, unproven refusalLimits
}

var defaultLimits = limits{
	budgets:           3 << 19,
	knownNonces:       200_000,
	discoveredNonces:  2_000,
	discoveredSigners: 512,
	// A filter of 4 MiB is full at about 5.2 million pages.
	verified: refusalLimits{records: 400_000, filterBytes: 4 << 20},
	unproven: refusalLimits{records: 50_000, filterBytes: 4 << 20, forgetsWhenFull: true},
}

func (l limits) nonces(n verify.Nonce) int {
	if n.Known {
		return l.knownNonces
	}
	return l.discoveredNonces
}
