package persist

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

func TestOneFetchRunsAndRequestsWaitOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // its clock is not the real one
		var flight Flight
		slow := func(func()) { time.Sleep(time.Minute) }
		began := time.Now()
		testkit.Equal(t, "the first starts", flight.Start(time.Second, slow), true)
		testkit.Equal(t, "a second starts", flight.Start(time.Second, slow), false)

		flight.Wait(t.Context())
		flight.Wait(t.Context())
		testkit.Equal(t, "the wait of two requests, one after the other", time.Since(began), time.Second)

		flight.Join()
		testkit.Equal(t, "the whole fetch", time.Since(began), time.Minute)
		testkit.Equal(t, "running", flight.Running(), false)
	})
}
