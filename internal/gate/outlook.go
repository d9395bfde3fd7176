package gate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/gate/overload"
	"github.com/botgate/botgate/policy"
)

// This file says, for explain, what could become of a request that has been let by.

// Outlook is a rule that has let a request by for now, and when it would not.
type Outlook struct{ Rule, Otherwise string }

func (v *Visit) noteSelected(intent *policy.Intent) {
	v.selected = slices.Concat(v.selected, intent.Challenge, intent.Bounded, intent.Pace)
	if intent.Protect != nil {
		v.selected = append(v.selected, intent.Protect)
	}
}

// Outlooks describes the rules that selected a replayed request, unless it was refused.
func (v *Visit) Outlooks() (outlooks []Outlook) {
	if v.wasRefused() {
		return nil
	}
	for _, rule := range v.selected {
		if v.ruling == nil || v.ruling.rule != rule {
			outlooks = append(outlooks, Outlook{Rule: rule.String(), Otherwise: v.outlookUnder(rule)})
		}
	}
	return outlooks
}

func (v *Visit) outlookUnder(rule *policy.Rule) string {
	switch rule.Action {
	case policy.Challenge:
		return v.outlookUnderChallenge(rule)
	case policy.Protect:
		return "in an incident that blames this kind of URL, " + v.outlookInIncident()
	case policy.Shed:
		return fmt.Sprintf("while the site is past the rule's limit, it gets %d", v.slowDown(rule, 0).status)
	case policy.CrawlDelay:
		return fmt.Sprintf("if it comes sooner than the Crawl-delay of robots.txt allows, it gets %d", rule.Status)
	default:
		return fmt.Sprintf("past %s, after a burst of %d, it gets %d", rule.Rate, rule.Burst, rule.Status)
	}
}

// outlookUnderChallenge follows the cases of Visit.challenge.
func (v *Visit) outlookUnderChallenge(rule *policy.Rule) string {
	in := &v.in
	isPerson := in.isNavigation() && in.namesBrowser()
	isForPrograms := rule.Matcher == "" && challenge.IsForPrograms(in.URI)
	switch {
	case v.client.Bot == nil && v.isAtCrawlersAddress():
		return "it is never challenged, because it comes from a search crawler's address"
	case v.client.IsVitalInDoubt(), !in.isRead(), isForPrograms && !isPerson:
		return "it cannot meet a challenge, so past the allowance that such requests share, it gets 429"
	case isForPrograms:
		return "past the allowance for feeds and the like, it is challenged"
	}
	return fmt.Sprintf("past %s, which all clients without a pass share, it is challenged", cmp.Or(rule.Over, "its pass's budget"))
}

func (v *Visit) outlookInIncident() string {
	intent := new(policy.Intent)
	if v.ruling != nil && !v.ruling.refuses() {
		intent.Rule = v.ruling.rule
	}
	switch rank := v.rank(intent); {
	case rank == overload.Member:
		return "it goes first"
	case rank != overload.Stranger:
		return "it waits for a turn, and gets 429 if none comes"
	case v.in.isPage() && !v.client.MayBeVital():
		return "a stranger is challenged, and one whom the site knows waits for a turn"
	}
	return "a stranger gets 429"
}
