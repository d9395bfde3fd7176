package policy

import (
	"net/http"
	"slices"

	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// Facts are all that a decision depends on.
type Facts struct {
	Client Client
	// Method and Path are as the client sent them, the path undecoded.
	Method, Path string

	// RobotsRedirect means that /robots.txt redirects to this URL.
	RobotsRedirect bool
	// RobotsGroup is the client's group in the site's robots.txt, and Robots its answer.
	RobotsGroup *robots.Group
	Robots      robots.Result
	// Scope may be nil if no rule has a Matcher.
	Scope Scope
	// Query is what follows the "?" of the URL.
	Query string
	// Declined means that robots.txt declines the one use that the bot has for this
	// URL. DeclinedIfNamed is the same, where only a rule that names the bot may act on it.
	Declined, DeclinedIfNamed bool
	// BrakeChallenges means that a brake which challenges has selected the client.
	BrakeChallenges bool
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
	// Challenge holds the challenge rules that select a request which no access
	// rule has settled. It must not be modified.
	Challenge []*Rule
	// Bounded takes its place for a request that must not be challenged: that of a
	// crawler in doubt, or one whose body would be lost. The rules only limit its rate.
	Bounded []*Rule
	// Protect is the first protect rule that selects a request which was not refused, or nil.
	Protect *Rule
	// Message tells a refused client why.
	Message string
}

// Decide applies the rules.
func (p *Policy) Decide(f *Facts) Intent {
	if f.exempt() {
		return Intent{Exempt: true}
	}
	intent := p.decideAccess(f)
	if intent.Status != 0 {
		return intent
	}
	if intent.Rule == nil {
		intent.Challenge = f.selected(p.challenge)
	}
	if intent.Rule == nil && f.BrakeChallenges && f.selects(p.brake) {
		intent.Challenge = append(intent.Challenge, p.brake)
	}
	if !f.isRead() || f.Client.IsVitalInDoubt() {
		intent.Bounded, intent.Challenge = intent.Challenge, nil
	}
	if intent.Challenge != nil && f.Client.MayBeVital() {
		// A crawler cannot answer a challenge. But anyone can send a forwarding header,
		// so that must not be a way past one.
		return soften(intent.Challenge[0])
	}
	intent.Pace = f.selected(p.pace)
	if i := slices.IndexFunc(p.protect, f.selects); i >= 0 {
		intent.Protect = p.protect[i]
	}
	return intent
}

func (p *Policy) decideAccess(f *Facts) Intent {
	for _, rule := range p.access {
		if !f.selects(rule) {
			continue
		}
		if rule.Status == 0 {
			return Intent{Rule: rule}
		}
		if !spared(f, rule) {
			return refusal(f, rule)
		}
	}
	return Intent{}
}

// selected returns those of the rules that apply to the request.
func (f *Facts) selected(rules []*Rule) []*Rule {
	var selected []*Rule
	for _, rule := range rules {
		if f.selects(rule) {
			selected = append(selected, rule)
		}
	}
	return selected
}

// selects runs the request matcher last, because it costs most.
func (f *Facts) selects(rule *Rule) bool {
	if rule.spec.condition != nil && !rule.spec.condition(rule, f) || !rule.selector.Matches(&f.Client) {
		return false
	}
	if rule.spec.readsRobots && f.isDelivery() {
		return false
	}
	return rule.Matcher == "" || f.Scope != nil && f.Scope.InScope(rule)
}

// isDelivery reports whether a bot is bringing the site something. That is no
// crawl, so robots.txt does not bind it.
func (f *Facts) isDelivery() bool {
	bot := f.Client.Bot
	if f.Method != http.MethodPost || bot == nil {
		return false
	}
	return bot.Purpose == bots.Webhook || bot.Purpose == bots.Feed || bot.Purpose == bots.Preview
}

// SignatureAvoids reports whether a valid signature could have spared a request
// the refusal that rule gave it.
func (p *Policy) SignatureAvoids(f Facts, rule *Rule) bool {
	if f.Client.Signature == verify.SignatureValid {
		return false
	}
	candidates := p.signers
	if bot := f.Client.Bot; bot != nil && !bot.IsUnlisted() {
		candidates = signedForms(bot) // under a catalogued name, only that bot's own signature counts
	}
	for _, id := range candidates {
		f.Client.Identity = id.Identity
		intent := p.Decide(&f)
		if intent.Status == 0 && !slices.Contains(intent.Pace, rule) && !slices.Contains(intent.Challenge, rule) && intent.Protect != rule {
			return true
		}
	}
	return false
}
