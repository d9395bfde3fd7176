package verify

import (
	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/verify/internal/ranges"
	"github.com/botgate/botgate/verify/internal/rdns"
)

// Cache carries lists, DNS answers and keys from one Verifier to the next. The
// zero Cache is ready, and it is safe for concurrent use. Once a Verifier is
// updated, the Cache drops what only earlier ones used.
type Cache struct {
	lists       persist.Pool[ranges.Source, *ranges.List]
	resolvers   persist.Pool[string, *rdns.Resolver]
	directories persist.Pool[string, *directories]
}

func (c *Cache) dropBefore(generation persist.Generation) {
	c.lists.DropBefore(generation)
	c.resolvers.DropBefore(generation)
	c.directories.DropBefore(generation)
}
