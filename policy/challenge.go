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

	count, interval, err := parseRate(r.Over)
	if err != nil {
		return fmt.Errorf("over: %w", err)
	}
	r.interval = interval
	// One page comes with many requests at once, which must not look like a swarm.
	inTenSeconds := int((10*time.Second + interval/2) / interval)
	r.Burst = cmp.Or(r.Burst, max(count, inTenSeconds))
	return checkBurst(r)
}

// PassBudget returns what one pass may ask under a challenge rule: burst
// requests at once, and then one each interval.
func (r *Rule) PassBudget() (burst int, interval time.Duration) { return r.passBurst, r.passInterval }

// mayChallenge leaves out the requests that could not answer a challenge, and
// the crawlers that must never meet one.
func mayChallenge(r *Rule, f *Facts) bool {
	id := &f.Client
	switch {
	case f.Method != http.MethodGet && f.Method != http.MethodHead:
		return false // its body would be lost
	case id.Verdict == verify.Verified, id.InDoubt() && isVital(id.Bot):
		return false
	}
	return r.Matcher != "" || !f.ForPrograms
}
