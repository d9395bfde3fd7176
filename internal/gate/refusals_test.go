package gate

import (
	"testing"

	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/internal/testkit"
)

func TestRequestPassesIfItsRefusalCannotBeRecorded(t *testing.T) {
	n := newNode(t, throttleSearch("1/d"))
	n.googlebot("/")
	testkit.Equal(t, "with room", n.googlebot("/a").Status, 429)
	for page, recorded := store.Page(0), true; recorded; page++ {
		_, recorded = n.state.Memory.Refused(n.clock.Now(), page)
	}
	testkit.Equal(t, "without room", n.googlebot("/b").Rule, "max_refusal")
	testkit.Equal(t, "a page that has a record", n.googlebot("/a").Status, 429)
}
