// Package publish keeps a site's robots.txt and its rules saying one thing.
//
// In one direction, Declined finds the preference in the file that a rule may
// enforce. In the other, a Publisher adds groups to the file for what the rules
// refuse, and lists where the two disagree.
//
// For every catalogued bot and every path, the published file disallows what the
// site's file disallows or a written rule denies, and nothing else. It never
// opens a path: the only Allow lines that it adds are copies of the site's own.
// Where robots.txt cannot say a rule exactly, it says less, and an Omission tells.
//
// The package is pure: bytes and rules go in, and bytes and text come out.
package publish

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/text/suggest"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify/bots"
)

const (
	contentSignal  = "Content-Signal"
	googleExtended = "Google-Extended"
)

// Config is one directive's rules.
type Config struct {
	Policy    *policy.Policy
	Catalogue *bots.Catalogue
	// Paths has Caddy's path patterns, by Rule.Index, for each rule whose matcher
	// tests nothing else. Any other rule with a matcher cannot be written.
	Paths map[int][]string
	// Except lists tokens that get no group. It may also have Content-Signal.
	Except []string
}

// Publisher merges one policy into robots.txt files. It is immutable.
type Publisher struct {
	config Config
	rules  []*policy.Rule
	named  []*bots.Bot // the bots that have a token

	denials []denial
	denied  map[*bots.Bot]areas // by all the denials together
	// refusedSomewhere also has the bots of rules that cannot be written.
	refusedSomewhere map[*bots.Bot]bool
	trainingBan      areas

	// These omissions hold whatever the site's file says. The owner may not
	// expect a gap. A note is true of almost any rule of its kind.
	gaps, notes []Omission
}

// New works out what the rules refuse to each bot.
func New(config Config) *Publisher {
	p := &Publisher{
		config:           config,
		rules:            config.Policy.Rules(),
		denied:           map[*bots.Bot]areas{},
		refusedSomewhere: map[*bots.Bot]bool{},
	}
	for _, bot := range config.Catalogue.Bots() {
		if len(bot.RobotsTokens) > 0 {
			p.named = append(p.named, bot)
		}
	}
	for _, rule := range p.rules {
		if rule.Action == policy.Deny {
			p.readRule(rule)
		}
	}
	p.trainingBan = p.findTrainingBan()
	return p
}

// CheckExcept reports a word of "except" that nothing would ever be written for.
func CheckExcept(words []string, catalogue *bots.Catalogue) error {
	known := []string{robots.TrainingAgent, contentSignal}
	for _, bot := range catalogue.Bots() {
		known = append(known, bot.RobotsTokens...)
	}
	for _, word := range words {
		if !containsFold(known, word) {
			return suggest.Unknown("robots.txt token", word, known)
		}
	}
	return nil
}

func (p *Publisher) isExcepted(token string) bool { return containsFold(p.config.Except, token) }

// Messages returns what the owner should be told when the configuration loads.
func (p *Publisher) Messages() (messages []string) {
	const prefix = "publish_robots: "
	google := p.config.Catalogue.Bot(strings.ToLower(googleExtended))
	writesTrainingGroup := len(p.trainingBan) > 0 && !p.isExcepted(robots.TrainingAgent)
	switch {
	case !p.isExcepted(googleExtended) && len(p.denied[google]) > 0:
		messages = append(messages, prefix+`robots.txt will disallow Google-Extended. That ends training for Gemini, `+
			`and also Gemini grounding, but not Google Search. To leave the token out, add "except Google-Extended"`)
	case p.isExcepted(googleExtended) && writesTrainingGroup:
		messages = append(messages, prefix+`Google-Extended is left out, but Google may read the `+robots.TrainingAgent+
			` group in its place, which would also end Gemini grounding. To prevent that, give Google-Extended `+
			`a group in the site's own robots.txt`)
	}
	for _, gap := range p.gaps {
		messages = append(messages, prefix+gap.String())
	}
	return messages
}

// Published is what to serve for /robots.txt.
type Published struct {
	// Body is nil if the site's own response must be served untouched.
	Body []byte
	// Untouched then says why, unless there was nothing to add.
	Untouched string
	Omissions []Omission
}

// Publish adds the rules to a site's file, which is nil if the site has none.
// The same input always gives the same bytes.
func (p *Publisher) Publish(site []byte) Published {
	file := robots.Parse(site)
	pl := p.newPlan(file, false)
	body, err := pl.merge(site)
	if errors.Is(err, robots.ErrTooLarge) {
		pl = p.newPlan(file, true)
		body, err = pl.merge(site)
	}
	published := Published{Body: body, Omissions: slices.Concat(p.gaps, p.notes)}
	if err != nil {
		published.Untouched = err.Error()
		return published
	}
	if body != nil {
		file = robots.Parse(body)
	}
	published.Omissions = append(published.Omissions, pl.omissions(file)...)
	slices.SortStableFunc(published.Omissions, func(a, b Omission) int { return a.Rule.Index() - b.Rule.Index() })
	return published
}

func (pl *plan) merge(site []byte) ([]byte, error) {
	additions := pl.additions()
	if len(additions) == 0 {
		return nil, nil
	}
	return robots.Merge(site, additions)
}

// Omission is a rule, or a part of one, that the published file does not say.
type Omission struct {
	Rule   *policy.Rule
	Reason string
	// Bots has the ids of the bots that it concerns, or is nil for all.
	Bots []string
}

func (o Omission) String() string { return describe(o.Rule) + ": " + o.Reason }

func describe(rule *policy.Rule) string {
	if rule.Source == "" {
		return rule.String()
	}
	return rule.Source + ": " + rule.String()
}

// reasonList gathers the bots that each of some sentences is true of, in order of arrival.
type reasonList struct {
	reasons []string
	ids     map[string][]string
}

func (l *reasonList) add(reason string, bot *bots.Bot) {
	if l.ids == nil {
		l.ids = map[string][]string{}
	}
	ids := l.ids[reason]
	if len(ids) == 0 {
		l.reasons = append(l.reasons, reason)
	}
	if !slices.Contains(ids, bot.ID) {
		l.ids[reason] = append(ids, bot.ID)
	}
}

func (l *reasonList) isEmpty() bool { return len(l.reasons) == 0 }

// botsOf names the first few bots that a reason is true of.
func (l *reasonList) botsOf(reason string) string {
	const shown = 8
	ids := l.ids[reason]
	if len(ids) <= shown {
		return strings.Join(ids, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(ids[:shown], ", "), len(ids)-shown)
}

func (l *reasonList) omissions(rule *policy.Rule) (omissions []Omission) {
	for _, reason := range l.reasons {
		text := fmt.Sprintf("not written in full for %s: %s", l.botsOf(reason), reason)
		omissions = append(omissions, Omission{Rule: rule, Reason: text, Bots: l.ids[reason]})
	}
	return omissions
}
