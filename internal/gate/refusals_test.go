package gate

import (
	"strconv"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/internal/testkit"
)

func TestCrawlTrapDoesNotSwitchThrottlesOff(t *testing.T) {
	n := newNode(t, throttleSearch("1/d"))
	n.googlebot("/")
	testkit.Equal(t, "before the trap", n.googlebot("/a").Status, 429)
	for i := range 600_000 {
		n.state.Memory.Refused(n.clock.Now().Add(time.Minute), store.PageOf("googlebot", "site.example", strconv.Itoa(i)))
	}
	n.clock.Advance(time.Hour)
	testkit.Equal(t, "a new page", n.googlebot("/b").Status, 429)
	testkit.Equal(t, "the old page", n.googlebot("/a").Status, 429)
	n.clock.Advance(11 * time.Hour)
	testkit.Equal(t, "the old page after twelve hours", n.googlebot("/a").Rule, "max_refusal")
	testkit.Equal(t, "the new page then", n.googlebot("/b").Status, 429)
}
