// Package rdns does forward-confirmed reverse DNS.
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

	"github.com/botgate/botgate/verify/bots"
)

const (
	maxInFlight = 256
	// maxCandidates bounds the forward look-ups that one address can cause.
	maxCandidates = 8
	cacheBytes    = 8 << 20
	errorTTL      = 10 * time.Second
	// proofGrace is how long an expired proof stands in while DNS fails.
	proofGrace = 24 * time.Hour
)

var errBusy = errors.New("too many look-ups in flight")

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
// used answers when full. Past 256 look-ups at once, Confirm fails at once.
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
	done   chan struct{}
	answer *answer
}

// New returns a Resolver that asks the given host:port servers, or the system's.
func New(servers []string) *Resolver {
	return &Resolver{source: newSource(servers), proofs: newCache(), others: newCache(), inFlight: map[question]*lookup{}}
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
	return map[string]uint64{"answer": r.answered.Load(), "none": r.empty.Load(), "error": r.failed.Load(), "busy": r.busy.Load()}
}

// Query is one address to confirm.
type Query struct {
	Addr    netip.Addr
	Masks   []bots.Mask
	Now     time.Time
	Timeout time.Duration // for a look-up, which outlives a caller that gives up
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
		if candidates++; candidates > maxCandidates {
			break
		}
		forward := r.answer(ctx, question{q.Addr, name}, q)
		switch {
		case forward.outcome == Confirmed:
			r.keepProof(question{addr: q.Addr}, reverse)
			r.keepProof(question{q.Addr, name}, forward)
			return name, Confirmed, nil
		case forward.err != nil:
			err = forward.err
		case host == "" || forward.outcome > outcome:
			host, outcome = name, forward.outcome
		}
	}
	if host == "" && len(reverse.names) > 0 {
		host = reverse.names[0]
	}
	return host, outcome, err
}

func (r *Resolver) keepProof(q question, a *answer) {
	if kept, _ := r.proofs.GetIfPresent(q); kept != a {
		r.proofs.Set(q, a)
	}
}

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
		if len(r.inFlight) >= maxInFlight {
			r.mu.Unlock()
			r.busy.Add(1)
			return &answer{err: errBusy}
		}
		l = &lookup{done: make(chan struct{})}
		r.inFlight[q] = l
		go r.run(context.WithoutCancel(ctx), l, q, query)
	}
	r.mu.Unlock()

	select {
	case <-l.done:
		return l.answer
	case <-ctx.Done():
		return &answer{err: ctx.Err()}
	}
}

func (r *Resolver) cached(q question, now time.Time) *answer {
	if a, ok := r.others.GetIfPresent(q); ok && now.Before(a.expires) {
		return a
	}
	return nil
}

func (r *Resolver) run(ctx context.Context, l *lookup, q question, query Query) {
	ctx, cancel := context.WithTimeout(ctx, query.Timeout)
	defer cancel()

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
		found.ttl = errorTTL + query.Timeout
	case len(found.values) == 0:
		r.empty.Add(1)
	default:
		r.answered.Add(1)
	}
	a.expires = query.Now.Add(found.ttl)

	l.answer = a
	r.others.Set(q, a)
	r.mu.Lock()
	delete(r.inFlight, q)
	r.mu.Unlock()
	close(l.done)
}
