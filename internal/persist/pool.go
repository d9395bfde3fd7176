package persist

import (
	"maps"
	"sync"
	"sync/atomic"
)

// Generation numbers configurations in the order in which they were made.
type Generation uint64

var latest atomic.Uint64

// NextGeneration returns a Generation that is later than all before it.
func NextGeneration() Generation { return Generation(latest.Add(1)) }

// Pool holds values by key. The zero Pool is ready, and it is safe for
// concurrent use. Keys come from configuration, which bounds their number.
type Pool[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]entry[V]
}

type entry[V any] struct {
	value V
	// wantedBy is the latest generation that asked for the value.
	wantedBy Generation
}

// Get returns the value for a key, and calls create if there is none.
func (p *Pool[K, V]) Get(generation Generation, key K, create func() V) V {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.entries == nil {
		p.entries = map[K]entry[V]{}
	}
	e, ok := p.entries[key]
	if !ok {
		e.value = create()
	}
	e.wantedBy = max(e.wantedBy, generation)
	p.entries[key] = e
	return e.value
}

// DropBefore forgets the values that only earlier generations asked for.
func (p *Pool[K, V]) DropBefore(generation Generation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.entries, func(_ K, e entry[V]) bool { return e.wantedBy < generation })
}
