// Package policy decides what a client may do. It is pure: facts go in and an
// intent comes out, with no clock, I/O or lock.
//
// A Policy is a list of rules. A Rule joins an Action to a Selector, which chooses
// clients by who they are. Access rules apply in order, until one allows or
// refuses. Challenge rules then say who must show a pass, and pace rules which
// budgets the request is charged to.
//
// Two checks keep search crawlers safe. New rejects a rule that could refuse one
// without naming it, and Decide overrules any such refusal that New could not foresee.
package policy

import (
	"errors"
	"slices"

	"github.com/botgate/botgate/verify/bots"
)

// Defaults returns the rules that follow a site's own, unless it turns them off.
func Defaults() []Rule {
	return []Rule{
		{Action: Deny, Who: []string{"spoofed"}, isDefault: true},
		{Action: EnforceRobots, Who: []string{"ai", "seo", "archive", "common+other"}, isDefault: true, listedOnly: true},
		{Action: EnforceRobots, Who: []string{"bots", "!claimed+search"}, isDefault: true, NamedOnly: true},
	}
}

// BrakeName is what the log gives as the rule of a brake's refusal.
const BrakeName = "brake"

// Policy is a checked list of rules. It is immutable.
type Policy struct {
	rules []*Rule
	// These hold the same rules, by stage.
	access, challenge, pace, protect []*Rule
	// brake stands for every brake that challenges. It is not among the rules, and its index follows theirs.
	brake    *Rule
	warnings []string
	// signers are the identities that a client could take on by signing.
	signers []Client
}

// New checks rules, and reports all of their problems together. A rule that
// could refuse a verified search crawler without naming it is one.
func New(vocabulary *Vocabulary, rules []Rule) (*Policy, error) {
	p := new(Policy)
	var problems []error
	for i, rule := range rules {
		rule.index = i
		if err := p.add(&rule, vocabulary); err != nil {
			problems = append(problems, errors.New(rule.describe(err.Error())))
		}
	}
	p.brake = &Rule{Action: Challenge, Who: []string{"any"}, isDefault: true, index: len(rules)}
	if err := p.brake.compile(vocabulary); err != nil {
		problems = append(problems, err)
	}
	p.brake.text = BrakeName
	if problems != nil {
		return nil, errors.Join(problems...)
	}
	p.signers = possibleSigners(p.rules, vocabulary.catalogue)
	return p, nil
}

func (p *Policy) add(rule *Rule, vocabulary *Vocabulary) error {
	if err := rule.compile(vocabulary); err != nil {
		return err
	}
	if err := p.checkReach(rule, vocabulary); err != nil {
		return err
	}
	for _, warning := range rule.selector.warnings {
		p.warnings = append(p.warnings, rule.describe(warning))
	}
	p.rules = append(p.rules, rule)
	switch rule.spec.stage {
	case accessStage:
		p.access = append(p.access, rule)
	case challengeStage:
		p.challenge = append(p.challenge, rule)
	case paceStage:
		p.pace = append(p.pace, rule)
	case protectStage:
		p.protect = append(p.protect, rule)
	}
	return nil
}

// possibleSigners returns the identities that a client without a catalogued
// name could have with a valid signature.
func possibleSigners(rules []*Rule, catalogue *bots.Catalogue) []Client {
	signers := []Client{signedBy("", nil)}
	for _, rule := range rules {
		for _, signer := range rule.selector.Signers() {
			signers = append(signers, signedBy(signer, catalogue.BySigner(signer)))
		}
	}
	for _, bot := range catalogue.Bots() {
		if len(bot.UserAgents) == 0 {
			signers = append(signers, signedForms(bot)...)
		}
	}
	return signers
}

// Rules returns the rules in order, with their defaults filled in.
func (p *Policy) Rules() []*Rule { return slices.Clone(p.rules) }

// Warnings returns what is allowed, but probably not meant.
func (p *Policy) Warnings() []string { return slices.Clone(p.warnings) }
