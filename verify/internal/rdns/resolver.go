// Package rdns does forward-confirmed reverse DNS.
//
// An address is confirmed if one of its PTR names fits a mask, and that same name
// resolves back to the address. There are three results: yes, no, and an error
// when the answer is not known. Only a definite reply from DNS is ever a no.
//
// A look-up runs in the background, once for all who ask the same question. It
// outlasts their wait, so a slow answer still reaches the cache.
package rdns

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/verify/bots"
)

const (
	maxInFlight = 256
	// minLookupTime is how long a look-up may take, as in the system's resolver.
	minLookupTime = 5 * time.Second
	// maxCandidates bounds the forward look-ups that one address can cause.
	maxCandidates = 8
	cacheBytes    = 8 << 20
	errorTTL      = 10 * time.Second
	// proofGrace is how long an expired proof stands in while DNS fails.
	proofGrace = 24 * time.Hour
)

// shares keep a network whose reverse zone is silent from taking every slot. Once
// crowdedAt look-ups are in flight, a network of that size may have only so many.
var shares = []struct{ crowdedAt, bits4, bits6, slots int }{
	{crowdedAt: maxInFlight / 2, bits4: 24, bits6: 48, slots: 4},
	{crowdedAt: maxInFlight * 3 / 4, bits4: 16, bits6: 32, slots: 8},
}

var (
	errBusy = errors.New("too many look-ups in flight")
	errSlow = errors.New("no resolver answered in time")
)

// Outcome is a definite result of Confirm.
type Outcome int

// The outcomes, from the weakest to the strongest.
const (
	// Foreign: the address has no name that fits, or the name is another address's.
	Foreign Outcome = iota
	// Unconfirmed: a name fits, but has no forward record.
	Unconfirmed
	// Confirmed: a name fits, and resolves back to the address.
	Confirmed
)

// Resolver confirms addresses and caches what it learns. It is safe for
// concurrent use. Each of its two caches holds 8 MiB, and forgets the least
// used answers when full. Past 256 look-ups at once, or past its network's share
// of them, Confirm fails at once.
type Resolver struct {
	source source
	// Proofs have a cache of their own, which a flood of impostors cannot enter.
	proofs, others *otter.Cache[question, *answer]

	mu       sync.Mutex
	inFlight map[question]*lookup

	answered, empty, failed, busy atomic.Uint64
}

// question asks for the names of addr or, with a host, whether it resolves to addr.
type question struct {
	addr netip.Addr
	host string
}

type answer struct {
	names   []string // for a reverse question
	outcome Outcome  // for a forward question
	err     error
	expires time.Time
}

type lookup struct {
	flight persist.Flight
	answer atomic.Pointer[answer] // nil until it has ended
}

// New returns a Resolver that asks the given host:port servers, or the system's.
func New(servers []string) *Resolver {
	return &Resolver{
		source:   newSource(servers),
		proofs:   newCache(),
		others:   newCache(),
		inFlight: map[question]*lookup{},
	}
}

func newCache() *otter.Cache[question, *answer] {
	return otter.Must(&otter.Options[question, *answer]{
		MaximumWeight: cacheBytes,
		Weigher: func(q question, a *answer) uint32 {
			const entryBytes, stringBytes = 256, 16
			size := entryBytes + len(q.host)
			for _, name := range a.names {
				size += stringBytes + len(name)
			}
			return uint32(size)
		},
	})
}

// Counts returns the look-ups made so far, by result.
func (r *Resolver) Counts() map[string]uint64 {
	return map[string]uint64{
		"answer": r.answered.Load(),
		"none":   r.empty.Load(),
		"error":  r.failed.Load(),
		"busy":   r.busy.Load(),
	}
}

// Query is one address to confirm.
type Query struct {
	Addr  netip.Addr
	Masks []bots.Mask
	Now   time.Time
	// Timeout is how long callers wait for one look-up, counted from its start.
	Timeout time.Duration
}

// Confirm reports whether the address belongs to a host that the masks describe.
// A resolver failure is an error, never a no: a no would refuse a real crawler
// during our own outage.
func (r *Resolver) Confirm(ctx context.Context, q Query) (host string, outcome Outcome, err error) {
	reverse := r.answer(ctx, question{addr: q.Addr}, q)
	err = reverse.err
	candidates := 0
	for _, name := range reverse.names {
		if !slices.ContainsFunc(q.Masks, func(m bots.Mask) bool { return m.Match(name) }) {
			continue
		}
		candidates++
		if candidates > maxCandidates {
			break
		}
		forward := r.answer(ctx, question{addr: q.Addr, host: name}, q)
		switch {
		case forward.outcome == Confirmed:
			r.keepProof(question{addr: q.Addr}, reverse)
			r.keepProof(question{addr: q.Addr, host: name}, forward)
			return name, Confirmed, nil
		case forward.err != nil:
			err = forward.err
		case host == "" || forward.outcome > outcome:
			host = name
			outcome = forward.outcome
		}
	}
	if host == "" && len(reverse.names) > 0 {
		host = reverse.names[0]
	}
	return host, outcome, err
}

func (r *Resolver) keepProof(q question, a *answer) {
	kept, _ := r.proofs.GetIfPresent(q)
	if kept != a {
		r.proofs.Set(q, a)
	}
}

// answer prefers a proof. An expired one still stands for a while if DNS fails.
func (r *Resolver) answer(ctx context.Context, q question, query Query) *answer {
	proof, _ := r.proofs.GetIfPresent(q)
	if proof != nil && query.Now.Before(proof.expires) {
		return proof
	}
	latest := r.latest(ctx, q, query)
	switch {
	case proof == nil:
	case latest.err == nil:
		r.proofs.Invalidate(q)
	case query.Now.Before(proof.expires.Add(proofGrace)):
		return proof
	}
	return latest
}

// latest answers from the cache, or joins the one look-up for the question.
func (r *Resolver) latest(ctx context.Context, q question, query Query) *answer {
	if a := r.cached(q, query.Now); a != nil {
		return a
	}
	r.mu.Lock()
	l := r.inFlight[q]
	if l == nil {
		if a := r.cached(q, query.Now); a != nil { // it has just finished
			r.mu.Unlock()
			return a
		}
		if !r.hasRoomLocked(q.addr) {
			r.mu.Unlock()
			r.busy.Add(1)
			return &answer{err: errBusy}
		}
		l = new(lookup)
		r.inFlight[q] = l
		l.flight.Start(query.Timeout, func(func()) { r.run(context.WithoutCancel(ctx), l, q, query) })
	}
	r.mu.Unlock()

	l.flight.Wait(ctx)
	if a := l.answer.Load(); a != nil {
		return a
	}
	return &answer{err: errSlow}
}

// hasRoomLocked reports whether another look-up about addr may start.
func (r *Resolver) hasRoomLocked(addr netip.Addr) bool {
	if len(r.inFlight) >= maxInFlight {
		return false
	}
	for _, share := range shares {
		if len(r.inFlight) < share.crowdedAt {
			continue
		}
		bits := share.bits6
		if addr.Is4() {
			bits = share.bits4
		}
		network := netip.PrefixFrom(addr, bits)
		taken := 0
		for q := range r.inFlight {
			if network.Contains(q.addr) {
				taken++
			}
		}
		if taken >= share.slots {
			return false
		}
	}
	return true
}

func (r *Resolver) cached(q question, now time.Time) *answer {
	if a, ok := r.others.GetIfPresent(q); ok && now.Before(a.expires) {
		return a
	}
	return nil
}

func (r *Resolver) run(ctx context.Context, l *lookup, q question, query Query) {
	ctx, cancel := context.WithTimeout(ctx, max(query.Timeout, minLookupTime))
	defer cancel()

	began := time.Now()
	a := new(answer)
	var found records
	if q.host == "" {
		found, a.err = r.source.names(ctx, q.addr)
		a.names = found.values
	} else {
		found, a.err = r.source.addresses(ctx, q.host, q.addr.Is4())
		if slices.Contains(found.values, q.addr.String()) {
			a.outcome = Confirmed
		} else if len(found.values) == 0 {
			a.outcome = Unconfirmed
		}
	}
	switch {
	case a.err != nil:
		r.failed.Add(1)
		found.ttl = time.Since(began) + errorTTL
	case len(found.values) == 0:
		r.empty.Add(1)
	default:
		r.answered.Add(1)
	}
	a.expires = query.Now.Add(found.ttl)

	l.answer.Store(a)
	r.others.Set(q, a)
	r.mu.Lock()
	delete(r.inFlight, q)
	r.mu.Unlock()
}
