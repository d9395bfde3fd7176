// Package policy decides what a client may do. It is pure: facts go in and an
// intent comes out, with no clock, I/O or lock.
package policy

import (
	"errors"
	"slices"

	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// Defaults returns the rules that follow a site's own, unless it turns them off.
func Defaults() []Rule {
	return []Rule{
		{Action: Deny, Who: []string{"spoofed"}},
		{Action: EnforceRobots, Who: []string{"ai", "seo", "archive", "common+other"}},
		{Action: EnforceRobots, Who: []string{"bots", "!claimed+search"}, NamedOnly: true},
	}
}

// Policy is a checked list of rules. It is immutable.
type Policy struct {
	rules, access, pace []*Rule
	warnings            []string
	// signers are the identities that a client could take on by signing.
	signers []verify.Identity
}

// New checks rules, and reports all of their problems together. A rule that
// could refuse a verified search crawler without naming it is one.
func New(vocabulary *Vocabulary, rules []Rule) (*Policy, error) {
	p := &Policy{signers: []verify.Identity{signedBy("", nil)}}
	catalogue := vocabulary.catalogue
	var problems []error
	for i, rule := range rules {
		rule.index = i
		err := rule.compile(vocabulary)
		if err == nil {
			err = p.checkReach(&rule, catalogue)
		}
		if err != nil {
			problems = append(problems, errors.New(rule.describe(err.Error())))
			continue
		}
		if p.rules = append(p.rules, &rule); rule.Action.paces() {
			p.pace = append(p.pace, &rule)
		} else {
			p.access = append(p.access, &rule)
		}
		for _, signer := range rule.selector.Signers() {
			p.signers = append(p.signers, signedBy(signer, catalogue.BySigner(signer)))
		}
	}
	for _, bot := range catalogue.Bots() {
		if len(bot.UserAgents) == 0 {
			for _, signer := range bot.Signers {
				p.signers = append(p.signers, signedBy(signer, bot))
			}
		}
	}
	if problems != nil {
		return nil, errors.Join(problems...)
	}
	return p, nil
}

// Rules returns the rules in order, with their defaults filled in.
func (p *Policy) Rules() []*Rule { return slices.Clone(p.rules) }

// Warnings returns what is allowed, but probably not meant.
func (p *Policy) Warnings() []string { return slices.Clone(p.warnings) }

// Facts are all that a decision depends on.
type Facts struct {
	Identity verify.Identity
	// Method and Path are as the client sent them, the path undecoded.
	Method, Path string
	// Forwarded means that a peer which is not a trusted proxy sent forwarding headers.
	Forwarded bool
	// RobotsRedirect means that /robots.txt redirects to this URL.
	RobotsRedirect bool
	// RobotsGroup is the client's group in the site's robots.txt, and Robots its answer.
	RobotsGroup *robots.Group
	Robots      robots.Result
	// Scope may be nil if no rule has a Matcher.
	Scope Scope
}

// Scope says which of the rules that have a Matcher apply to a request.
type Scope interface {
	InScope(*Rule) bool
}

// Intent is what a policy wants done with a request.
type Intent struct {
	// Rule is the access rule that allowed or refused, if any did.
	Rule *Rule
	// Status is that of a refusal, or 0.
	Status int
	// Softened means that a 429 stands in for the rule's own status, because
	// the client may be a search crawler that we failed to verify.
	Softened bool
	// Exempt means that nothing may refuse or charge the request.
	Exempt bool
	// Pace holds the pace rules that select a request which was not refused.
	// It must not be modified.
	Pace []*Rule
}

// Decide applies the rules.
func (p *Policy) Decide(f *Facts) Intent {
	intent := safeguard(f, p.decideAccess(f))
	if intent.Status != 0 || intent.Exempt {
		return intent
	}
	for i, rule := range p.pace {
		switch {
		case !f.selects(rule):
		case intent.Pace == nil:
			intent.Pace = p.pace[i : i+1 : i+1] // one rule is usual, and needs no allocation
		default:
			intent.Pace = append(intent.Pace, rule)
		}
	}
	return intent
}

func (p *Policy) decideAccess(f *Facts) Intent {
	for _, rule := range p.access {
		if rule.Action == EnforceRobots && !f.breaksRobots(rule) {
			continue
		}
		if f.selects(rule) {
			return Intent{Rule: rule, Status: rule.Status}
		}
	}
	return Intent{}
}

func (f *Facts) selects(rule *Rule) bool {
	return rule.selector.Matches(&f.Identity) && (rule.Matcher == "" || f.Scope != nil && f.Scope.InScope(rule))
}

func (f *Facts) breaksRobots(rule *Rule) bool {
	return f.Robots.Disallowed && (!rule.NamedOnly || f.RobotsGroup != nil && f.RobotsGroup.Name != robots.Wildcard)
}

// SignatureAvoids reports whether a valid signature could have spared a request
// the refusal that rule gave it.
func (p *Policy) SignatureAvoids(f Facts, rule *Rule) bool {
	if f.Identity.Signature == verify.SignatureValid {
		return false
	}
	candidates := p.signers
	if bot := f.Identity.Bot; bot != nil && bot != bots.Unlisted {
		candidates = nil // under a catalogued name, only that bot's own signature counts
		for _, signer := range bot.Signers {
			candidates = append(candidates, signedBy(signer, bot))
		}
	}
	return slices.ContainsFunc(candidates, func(id verify.Identity) bool {
		f.Identity = id
		intent := p.Decide(&f)
		return intent.Status == 0 && !slices.Contains(intent.Pace, rule)
	})
}
