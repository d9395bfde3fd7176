package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/botgate/botgate/verify"
)

const defaultPassBudget = "1000/h"

func compileChallenge(r *Rule) error {
	var err error
	r.passBurst, r.passInterval, err = parseRate(cmp.Or(r.Budget, defaultPassBudget))
	if err != nil {
		return fmt.Errorf("budget: %w", err)
	}
	if err := compileRetryStatus(r); err != nil {
		return err
	}
	if r.Over == "" {
		if r.Burst != 0 {
			return errors.New(`burst belongs to an allowance; add "over <n>/<s|m|h|d>", or remove it`)
		}
		return nil
	}

	_, interval, err := parseRate(r.Over)
	if err != nil {
		return fmt.Errorf("over: %w", err)
	}
	r.interval = interval
	// A swarm takes the whole burst at once, and people then wait behind it.
	const leastBurst = 3
	r.Burst = cmp.Or(r.Burst, max(leastBurst, int((time.Second+interval/2)/interval)))
	return checkBurst(r)
}

// PassBudget returns what one pass may ask under a challenge rule: burst
// requests at once, and then one each interval.
func (r *Rule) PassBudget() (burst int, interval time.Duration) { return r.passBurst, r.passInterval }

// mayChallenge leaves out verified bots, and other methods where there is no allowance to bound them by.
func mayChallenge(r *Rule, f *Facts) bool {
	return f.Client.Verdict != verify.Verified && (f.isRead() || r.Over != "")
}

func (f *Facts) isRead() bool { return f.Method == http.MethodGet || f.Method == http.MethodHead }
