package verify

import (
	"maps"
	"slices"
	"sync"

	"github.com/botgate/botgate/verify/internal/ranges"
	"github.com/botgate/botgate/verify/internal/rdns"
	"github.com/botgate/botgate/webbotauth"
)

// Cache carries lists, DNS answers and keys from one Verifier to the next. The
// zero Cache is ready, and it is safe for concurrent use. It holds only what
// the Verifier that started last uses.
type Cache struct {
	lists       pool[ranges.Source, ranges.List]
	resolvers   pool[string, rdns.Resolver]
	directories pool[string, webbotauth.Directories]
}

// pool holds values by the settings that shape them.
type pool[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]*V
}

func (p *pool[K, V]) get(key K, create func() *V) *V {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.values == nil {
		p.values = map[K]*V{}
	}
	if p.values[key] == nil {
		p.values[key] = create()
	}
	return p.values[key]
}

func (p *pool[K, V]) keepOnly(inUse ...*V) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.values, func(_ K, v *V) bool { return !slices.Contains(inUse, v) })
}
