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

	"github.com/botgate/botgate/internal/suggest"
)

// Action is what a rule does.
type Action string

// Access actions apply in order, until one allows or refuses.
const (
	Allow         Action = "allow"
	Deny          Action = "deny"
	EnforceRobots Action = "enforce_robots"
)

// Pace actions all apply, to whatever was not refused.
const (
	Throttle   Action = "throttle"
	CrawlDelay Action = "crawl_delay"
	Shed       Action = "shed"
)

// Actions returns every action.
func Actions() []Action { return []Action{Allow, Deny, EnforceRobots, Throttle, CrawlDelay, Shed} }

// Options returns the names of the options that rules with this action take.
func (a Action) Options() []string {
	switch a {
	case Deny:
		return []string{"status", "body"}
	case EnforceRobots:
		return []string{"named_only", "status"}
	case Throttle:
		return []string{"burst", "status", "per"}
	case Shed:
		return []string{"latency", "concurrency"}
	default:
		return nil
	}
}

func (a Action) paces() bool { return a == Throttle || a == CrawlDelay || a == Shed }

// Per says who shares a budget.
type Per string

// The ways to share a budget. Without proof, a client has one per address.
const (
	PerBot      Per = "bot"
	PerOperator Per = "operator"
	PerSite     Per = "site"
)

// Rule is one line of a policy. Zero fields take their defaults.
type Rule struct {
	Action Action
	// Matcher, if not empty, says that the rule applies only to some requests,
	// and is how they are written. Facts.Scope says which.
	Matcher string
	Who     []string
	// Source is where the rule is written, for messages.
	Source string

	Status    int
	Body      string
	NamedOnly bool

	// Rate is <n>/<s|m|h|d>.
	Rate  string
	Burst int
	Per   Per

	Latency     time.Duration
	Concurrency int

	text     string
	selector *Selector
	interval time.Duration
	index    int
}

// String returns the rule's first line as it is written.
func (r *Rule) String() string { return r.text }

// Selector returns the parsed Who of a rule that belongs to a Policy.
func (r *Rule) Selector() *Selector { return r.selector }

// Interval returns the time in which a throttle earns one request.
func (r *Rule) Interval() time.Duration { return r.interval }

// Index returns the rule's place in Policy.Rules.
func (r *Rule) Index() int { return r.index }

// describe prefixes a problem with the rule that has it.
func (r *Rule) describe(problem string) string {
	return strings.TrimPrefix(r.Source+": ", ": ") + r.text + ": " + problem
}

// compile checks the rule by itself, and fills in its defaults.
func (r *Rule) compile(vocabulary *Vocabulary) (err error) {
	r.text = strings.Join(strings.Fields(strings.Join(slices.Concat([]string{string(r.Action), r.Matcher}, r.Who, []string{r.Rate}), " ")), " ")
	if !slices.Contains(Actions(), r.Action) {
		return suggest.Unknown("action", string(r.Action), Actions())
	}
	if err := r.checkOptions(); err != nil {
		return err
	}
	use := ToRefuse
	switch r.Action {
	case Allow:
		use = ToAllow
	case Deny, EnforceRobots:
		if r.Status = cmp.Or(r.Status, http.StatusForbidden); r.Status < 400 || r.Status > 599 {
			return fmt.Errorf("status %d is not a refusal; use 400 to 599", r.Status)
		}
	case Throttle:
		err = r.compileThrottle()
	case CrawlDelay:
		r.Status, r.Burst, r.Per = http.StatusTooManyRequests, 1, PerBot
	case Shed:
		if r.Status = http.StatusServiceUnavailable; r.Latency < 0 || r.Concurrency < 0 || r.Latency == 0 && r.Concurrency == 0 {
			return errors.New(`say when to shed, with a positive "latency <duration>" or "concurrency <n>" in a block`)
		}
	}
	if err == nil {
		r.selector, err = vocabulary.Parse(r.Who, use)
	}
	return err
}

func (r *Rule) checkOptions() error {
	for option, isSet := range map[string]bool{
		"status": r.Status != 0, "body": r.Body != "", "named_only": r.NamedOnly, "burst": r.Burst != 0, "per": r.Per != "",
		"latency": r.Latency != 0, "concurrency": r.Concurrency != 0, "rate": r.Rate != "" && r.Action != Throttle,
	} {
		if isSet && !slices.Contains(r.Action.Options(), option) {
			return fmt.Errorf("%s takes no %s; remove it", r.Action, option)
		}
	}
	return nil
}

var rateUnits = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}

func (r *Rule) compileThrottle() error {
	count, unit, _ := strings.Cut(strings.ToLower(r.Rate), "/")
	n, err := strconv.ParseFloat(count, 64)
	period := rateUnits[unit]
	if wellFormed := err == nil && period > 0 && n > 0; !wellFormed {
		return errors.New("end with a rate such as 30/m: a positive number per s, m, h or d")
	}
	if n < 1 {
		return errors.New("the number in a rate is at least 1; use a longer unit, as in 30/m for 0.5/s")
	}
	if n > float64(period.Microseconds()) {
		return errors.New("the highest rate is 1000000/s")
	}
	r.interval = time.Duration(math.Round(float64(period) / n))
	r.Burst = cmp.Or(r.Burst, int(n))
	r.Status = cmp.Or(r.Status, http.StatusTooManyRequests)
	r.Per = cmp.Or(r.Per, PerBot)

	const year = 365 * 24 * time.Hour
	switch pers := []Per{PerBot, PerOperator, PerSite}; {
	case r.Burst < 1 || time.Duration(r.Burst) > year/r.interval:
		return fmt.Errorf("burst must be from 1 to %d, which is a year at this rate", int64(year/r.interval))
	case r.Status != http.StatusTooManyRequests && r.Status != http.StatusServiceUnavailable:
		return fmt.Errorf("status %d does not slow a crawler; use 429 or 503", r.Status)
	case !slices.Contains(pers, r.Per):
		return suggest.Unknown("per", string(r.Per), pers)
	}
	return nil
}
