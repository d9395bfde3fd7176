package verify

import (
	"maps"
	"sync"

	"github.com/botgate/botgate/verify/internal/ranges"
	"github.com/botgate/botgate/verify/internal/rdns"
	"github.com/botgate/botgate/webbotauth"
)

// Cache carries lists, DNS answers and keys from one Verifier to the next. The
// zero Cache is ready, and it is safe for concurrent use. It holds only what
// the Verifier that was updated last uses.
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

// borrow takes a value from another pool, where it is created if need be.
func (p *pool[K, V]) borrow(from *pool[K, V], key K, create func() *V) *V {
	return p.get(key, func() *V { return from.get(key, create) })
}

// replace copies a pool that no longer changes.
func (p *pool[K, V]) replace(with *pool[K, V]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.values = maps.Clone(with.values)
}

func (c *Cache) replace(with *Cache) {
	c.lists.replace(&with.lists)
	c.resolvers.replace(&with.resolvers)
	c.directories.replace(&with.directories)
}
