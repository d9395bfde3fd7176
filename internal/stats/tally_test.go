package stats

import (
	"testing"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify"
)

func TestACrowdOfImpostorsStaysWithinTheBounds(t *testing.T) {
	verifier, err := verify.New(verify.Config{Offline: true})
	testkit.Must(t, err)
	tally := New(verifier)
	for i := range 3 * maxRemembered {
		tally.Add(&decision.Record{Bot: "googlebot", Verdict: "spoofed", ClientIP: testkit.Addr(i)})
	}
	testkit.Equal(t, "tables are bounded", len(tally.impostors) <= maxRows && len(tally.places) <= maxRemembered, true)
}
