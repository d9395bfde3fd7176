package gate

import (
	"slices"

	"github.com/botgate/botgate/policy"
)

// Directives with one name share the budgets of their identical rules. This file
// sees to it that a request which meets two of them pays only once.

// unpaid returns those of a site's rules that the visit has not yet got past.
func (v *Visit) unpaid(d *Directive, rules []*policy.Rule) []*policy.Rule {
	if v.paid == nil {
		return rules
	}
	return slices.DeleteFunc(slices.Clone(rules), func(rule *policy.Rule) bool {
		return v.paid[d.ruleIDs[rule.Index()]]
	})
}

// notePaid remembers the challenge and pace rules that the visit has got past.
func (v *Visit) notePaid(d *Directive, intent *policy.Intent) {
	for _, rule := range slices.Concat(intent.Challenge, intent.Bounded, intent.Pace) {
		if v.paid == nil {
			v.paid = map[uint64]bool{}
		}
		v.paid[d.ruleIDs[rule.Index()]] = true
	}
}
