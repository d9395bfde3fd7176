package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/botgate/botgate/policy/robots"
)

// Action is what a rule does.
type Action string

// Access actions apply in order, until one allows or refuses.
const (
	Allow              Action = "allow"
	Deny               Action = "deny"
	EnforceRobots      Action = "enforce_robots"
	EnforcePreferences Action = "enforce_preferences"
)

// Challenge asks a client that no access rule has settled to show that it is a browser.
const Challenge Action = "challenge"

// Pace actions all apply, to whatever was not refused.
const (
	Throttle   Action = "throttle"
	CrawlDelay Action = "crawl_delay"
	Shed       Action = "shed"
)

// Protect holds back those who overload the site, whoever they are. It comes last.
const Protect Action = "protect"

// stage says when a rule applies. A request meets the stages in this order.
type stage uint8

const (
	accessStage stage = iota
	challengeStage
	paceStage
	protectStage
)

// actionSpec is all that the package knows about an action.
type actionSpec struct {
	action Action
	stage  stage
	// use says what a term without a verdict word selects.
	use Use
	// options are those that a rule may set.
	options []string
	// compile checks a rule's options, and fills in their defaults.
	compile func(*Rule) error
	// condition, if set, must hold besides the selector and the matcher.
	condition func(*Rule, *Facts) bool
	// readsRobots means that the rule needs the site's robots.txt.
	readsRobots bool
	// message is the body of a refusal.
	message string
	// searchSafe opts out of the check that no rule reaches a search crawler
	// without naming it. Set it only with a comment that says why that is safe.
	searchSafe bool
}

// actionSpecs is the one table of actions.
var actionSpecs = []*actionSpec{
	{
		action: Allow, stage: accessStage, use: ToAllow,
		compile:    func(*Rule) error { return nil },
		searchSafe: true, // it refuses nobody
	},
	{
		action: Deny, stage: accessStage,
		options: []string{"status", "body"},
		compile: compileRefusal,
		message: "This site does not allow this client here.",
	},
	{
		action: EnforceRobots, stage: accessStage,
		options:     []string{"named_only", "status"},
		compile:     compileRefusal,
		condition:   breaksRobots,
		readsRobots: true,
		message:     "This site's robots.txt disallows this URL for this client.",
	},
	{
		action: EnforcePreferences, stage: accessStage,
		options:     []string{"status"},
		compile:     compileRefusal,
		condition:   isDeclined,
		readsRobots: true,
		message:     "This site's robots.txt declines this client's use of this URL.",
		searchSafe:  true, // isDeclined leaves search crawlers out
	},
	{
		action: Challenge, stage: challengeStage,
		options:    []string{"over", "burst", "budget", "status", "body"},
		compile:    compileChallenge,
		condition:  mayChallenge,
		searchSafe: true, // Decide never challenges a search crawler
	},
	{
		action: Throttle, stage: paceStage,
		options:    []string{"burst", "status", "per", "each_host"},
		compile:    compileThrottle,
		searchSafe: true, // it answers 429 or 503, and max_refusal limits for how long
	},
	{
		action: CrawlDelay, stage: paceStage,
		compile:     compileCrawlDelay,
		readsRobots: true,
		searchSafe:  true, // as for throttle
	},
	{
		action: Shed, stage: paceStage,
		options:    []string{"latency", "concurrency", "status"},
		compile:    compileShed,
		searchSafe: true, // as for throttle
	},
	{
		action: Protect, stage: protectStage,
		compile:    compileProtect,
		searchSafe: true, // as for throttle, and it never challenges a crawler
	},
}

// Actions returns every action.
func Actions() []Action {
	var actions []Action
	for _, spec := range actionSpecs {
		actions = append(actions, spec.action)
	}
	return actions
}

// spec returns nil for an unknown action.
func (a Action) spec() *actionSpec {
	for _, spec := range actionSpecs {
		if spec.action == a {
			return spec
		}
	}
	return nil
}

// Options returns the names of the options that rules with this action take.
func (a Action) Options() []string {
	if spec := a.spec(); spec != nil {
		return slices.Clone(spec.options)
	}
	return nil
}

func compileRefusal(r *Rule) error {
	r.Status = cmp.Or(r.Status, http.StatusForbidden)
	if r.Status < 400 || r.Status > 599 {
		return fmt.Errorf("status %d is not a refusal; use 400 to 599", r.Status)
	}
	return nil
}

func breaksRobots(r *Rule, f *Facts) bool {
	if !f.Robots.Disallowed {
		return false
	}
	isNamed := f.RobotsGroup != nil && f.RobotsGroup.Name != robots.Wildcard
	return isNamed || !r.NamedOnly
}

func isDeclined(r *Rule, f *Facts) bool {
	if f.Client.ClaimsSearch() {
		return false
	}
	return f.Declined || f.DeclinedIfNamed && r.selector.names(&f.Client)
}

func compileCrawlDelay(r *Rule) error {
	r.Status = http.StatusTooManyRequests
	r.Burst = 1
	r.Per = PerBot
	return nil
}

func compileShed(r *Rule) error {
	if r.Latency < 0 || r.Concurrency < 0 || r.Latency == 0 && r.Concurrency == 0 {
		return errors.New(`say when to shed, with a positive "latency <duration>" or "concurrency <n>" in a block`)
	}
	if r.Status == 0 {
		r.Status = http.StatusServiceUnavailable
		r.isBusyByDefault = true
	}
	return compileRetryStatus(r)
}

func compileProtect(r *Rule) error {
	if len(r.Who) > 0 {
		return errors.New(`protect finds out by itself whom to hold back, and takes no words. "allow" those who should go first; ` +
			`to turn it off, remove the line`)
	}
	r.Who = []string{"any"}
	r.Status = http.StatusTooManyRequests
	return nil
}
