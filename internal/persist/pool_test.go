package persist

import (
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func TestValueLastsWhileConfigurationsAskForIt(t *testing.T) {
	var pool Pool[string, int]
	created := 0
	create := func() int {
		created++
		return created
	}
	first, second, third := NextGeneration(), NextGeneration(), NextGeneration()
	pool.Get(first, "kept", create)
	pool.Get(first, "dropped", create)

	pool.Get(second, "kept", create)
	pool.Get(first, "kept", create) // the old configuration is still serving
	pool.DropBefore(second)

	testkit.Equal(t, "a value that the second asked for", pool.Get(third, "kept", create), 1)
	testkit.Equal(t, "one that it did not", pool.Get(third, "dropped", create), 3)
}
