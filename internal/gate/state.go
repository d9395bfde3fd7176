package gate

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/internal/throttle"
	"github.com/botgate/botgate/verify"
)

// State is everything that survives a reload. It holds no logger or context of
// any one configuration, and is safe for concurrent use.
type State struct {
	Memory *store.Memory

	cache       verify.Cache
	counters    *counters
	spells      spells
	saved       savedState
	generations atomic.Uint64
	hosts       *hostCache

	robots   carried[siteRobots]
	inFlight carried[throttle.InFlight]
	latency  carried[throttle.Latency]
}

// NewState returns the state of a process that has just started.
func NewState() *State {
	return &State{Memory: store.NewMemory(), counters: newCounters(), spells: spells{byKey: map[[2]string]Spell{}}, hosts: newHostCache()}
}

// carried holds values that pass from one configuration to the next by key.
type carried[T any] struct {
	mu     sync.Mutex
	values map[string]*carriedValue[T]
}

type carriedValue[T any] struct {
	value      *T
	generation uint64 // of the last configuration that asked for it
}

func (c *carried[T]) get(key string, generation uint64, create func() *T) *T {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil {
		c.values = map[string]*carriedValue[T]{}
	}
	if c.values[key] == nil {
		c.values[key] = &carriedValue[T]{value: create()}
	}
	c.values[key].generation = generation
	return c.values[key].value
}

// dropBefore forgets what no configuration since that one has asked for.
func (c *carried[T]) dropBefore(generation uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.values, func(_ string, v *carriedValue[T]) bool { return v.generation < generation })
}
