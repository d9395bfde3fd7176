package overload

import (
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

func TestLatencyIsHighAboveTheNinetiethPercentileAndRecoversUnaided(t *testing.T) {
	var clock testkit.Clock
	l := Latency{Threshold: time.Second}
	for range 9 {
		l.Record(clock.Now(), time.Second)
	}
	l.Record(clock.Now(), time.Minute)
	testkit.Equal(t, "one in ten", l.High(clock.Now()), false)
	l.Record(clock.Now(), time.Minute)
	clock.Advance(9 * time.Second)
	testkit.Equal(t, "two in eleven", l.High(clock.Now()), true)
	clock.Advance(time.Second)
	testkit.Equal(t, "ten seconds on", l.High(clock.Now()), false)
	clock.Advance(-time.Hour)
	testkit.Equal(t, "after the clock stepped back", l.High(clock.Now()), false)
}
