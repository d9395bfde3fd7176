package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/text/suggest"
)

// Per says who shares a budget.
type Per string

// The ways to share a budget. Without proof, a client has one per address.
const (
	PerBot      Per = "bot"
	PerOperator Per = "operator"
	PerSite     Per = "site"
	PerNetwork  Per = "network"
)

// Pers returns every way to share a budget.
func Pers() []Per { return []Per{PerBot, PerOperator, PerSite, PerNetwork} }

var rateUnits = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}

var errRateSyntax = errors.New("give a rate such as 30/m: a positive number per s, m, h or d")

// parseRate reads <n>/<s|m|h|d>. It returns n, and the time that earns one request.
func parseRate(text string) (count int, interval time.Duration, err error) {
	number, unit, _ := strings.Cut(strings.ToLower(text), "/")
	n, err := strconv.ParseFloat(number, 64)
	period := rateUnits[unit]
	switch {
	case err != nil || period == 0 || math.IsNaN(n) || n <= 0:
		return 0, 0, errRateSyntax
	case n < 1:
		return 0, 0, errors.New("the number in a rate is at least 1; use a longer unit, as in 30/m for 0.5/s")
	case n > float64(period.Microseconds()):
		return 0, 0, errors.New("the highest rate is 1000000/s")
	}
	return int(n), time.Duration(math.Round(float64(period) / n)), nil
}

func compileThrottle(r *Rule) error {
	count, interval, err := parseRate(r.Rate)
	if errors.Is(err, errRateSyntax) {
		return errors.New("end with a rate such as 30/m: a positive number per s, m, h or d")
	}
	if err != nil {
		return err
	}
	r.interval = interval
	r.Burst = cmp.Or(r.Burst, count)
	r.Per = cmp.Or(r.Per, PerBot)
	if !slices.Contains(Pers(), r.Per) {
		return suggest.Unknown("per", string(r.Per), Pers())
	}
	return cmp.Or(checkBurst(r), compileRetryStatus(r))
}

func checkBurst(r *Rule) error {
	const year = 365 * 24 * time.Hour
	most := int64(year / r.interval)
	if r.Burst < 1 || int64(r.Burst) > most {
		return fmt.Errorf("burst must be from 1 to %d, which is a year at this rate", most)
	}
	return nil
}

// compileRetryStatus accepts the two statuses that ask a crawler to come back.
func compileRetryStatus(r *Rule) error {
	r.Status = cmp.Or(r.Status, http.StatusTooManyRequests)
	if r.Status != http.StatusTooManyRequests && r.Status != http.StatusServiceUnavailable {
		return fmt.Errorf("status %d does not slow a crawler; use 429 or 503", r.Status)
	}
	return nil
}
