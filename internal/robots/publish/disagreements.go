package publish

import (
	"fmt"
	"slices"
	"strings"

	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify/bots"
)

const enforcePreferences policy.Action = "enforce_preferences"

// Disagreements lists where a site's own file and the rules say different things.
// Set publishing if the directive has publish_robots: what that mends is left out.
// The sentences may quote the file.
func (p *Publisher) Disagreements(site []byte, publishing bool) []string {
	file := robots.Parse(site)
	served := file
	if publishing {
		body := p.Publish(site).Body
		if body != nil {
			served = robots.Parse(body)
		}
	}
	return slices.Concat(
		p.refusedButAllowed(file, served, publishing),
		p.disallowedButServed(file),
		p.declinedButServed(file),
		p.gapsInTrainingBan(file, served, publishing),
	)
}

// sentences puts the names of the bots in place of "<bots>" in each reason.
func (l *reasonList) sentences() (sentences []string) {
	for _, reason := range l.reasons {
		sentences = append(sentences, strings.Replace(reason, "<bots>", l.botsOf(reason), 1))
	}
	return sentences
}

// refusedButAllowed finds the bots that the file invites and a rule refuses.
func (p *Publisher) refusedButAllowed(file, served *robots.File, publishing bool) []string {
	var found reasonList
	for _, d := range p.denials {
		refuses := describe(d.rule) + ": this refuses <bots>, "
		for _, bot := range d.bots {
			group := file.Group(bot.RobotsTokens...)
			if bot.TokenOnly() || covers(group, d.areas[bot]) {
				continue
			}
			isMended := covers(served.Group(bot.RobotsTokens...), d.areas[bot])
			switch {
			case isMended && isNamed(group):
				found.add(refuses+"which the site's own robots.txt names and allows; the published file overrules that", bot)
			case isMended:
			case publishing:
				found.add(refuses+"which the published robots.txt still allows", bot)
			default:
				found.add(refuses+"which robots.txt allows; disallow them there, or add publish_robots", bot)
			}
		}
	}
	return found.sentences()
}

// disallowedButServed finds the bots that the rules do not hold to the file.
func (p *Publisher) disallowedButServed(file *robots.File) []string {
	var found reasonList
	for _, bot := range p.named {
		group := file.Group(bot.RobotsTokens...)
		// Search crawlers obey the file unforced, and the rules leave them to it on purpose.
		if bot.TokenOnly() || bot.Purpose == bots.Search || !group.Restricts() {
			continue
		}
		decide := func(within *policy.Rule) policy.Intent {
			facts := factsFor(identitiesOf(bot)[0], within)
			facts.RobotsGroup = group
			facts.Robots = robots.Result{Disallowed: true}
			return p.config.Policy.Decide(facts)
		}
		isEnforced := false
		for _, rule := range p.rules {
			intent := decide(rule)
			isEnforced = isEnforced || intent.Status != 0 || intent.Rule != nil
			if intent.Rule == rule && rule.Action == policy.Allow && p.mayDisallowWithin(rule, group) {
				found.add(describe(rule)+": this waives robots.txt for <bots>, which the file restricts; "+
					"put an enforce_robots rule before it if that is not meant", bot)
			}
		}
		if !isEnforced && isNamed(group) {
			found.add("robots.txt names and restricts <bots>, and no rule holds them to it; add an enforce_robots rule", bot)
		}
	}
	return found.sentences()
}

// mayDisallowWithin is false if a rule has only whole paths, and the group allows them all.
func (p *Publisher) mayDisallowWithin(rule *policy.Rule, group *robots.Group) bool {
	patterns := p.config.Paths[rule.Index()]
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		a, _ := areaOf(pattern)
		return !a.exact || group.Check(a.path).Disallowed
	})
}

// declinedButServed finds the bots that are served though the file declines their purpose.
func (p *Publisher) declinedButServed(file *robots.File) []string {
	if slices.ContainsFunc(p.rules, func(rule *policy.Rule) bool { return rule.Action == enforcePreferences }) {
		return nil
	}
	var found reasonList
	for _, bot := range p.named {
		preference := Declined(file, bot, bot.RobotsTokens, "/")
		if bot.TokenOnly() || preference.Enforcement != Always {
			continue
		}
		facts := factsFor(identitiesOf(bot)[0], nil)
		facts.RobotsGroup = file.Group(bot.RobotsTokens...)
		facts.Robots = facts.RobotsGroup.Check("/")
		if p.config.Policy.Decide(facts).Status == 0 {
			found.add(fmt.Sprintf(`the rules serve <bots>, though line %d of robots.txt (%q) declines what they do; `+
				`add "enforce_preferences ai"`, preference.Line, preference.Text), bot)
		}
	}
	return found.sentences()
}

// gapsInTrainingBan finds the control tokens that a ban on training misses. Only
// they reach a crawler that fetches once for search and for training.
func (p *Publisher) gapsInTrainingBan(file, served *robots.File, publishing bool) (found []string) {
	ban := p.trainingBan
	for _, a := range ban {
		preference := file.Preference(robots.UseTraining, a.path)
		if preference.Line > 0 && !preference.Disallowed {
			found = append(found, fmt.Sprintf("the rules deny training at %s, but line %d of robots.txt (%q) agrees to it",
				a.path, preference.Line, preference.Text))
		}
	}
	// The file's own ban may have exceptions, so then only the home page is compared.
	if len(ban) == 0 && file.Preference(robots.UseTraining, "/").Disallowed {
		ban = areas{{path: "/", exact: true}}
	}

	var missed []string
	if !p.isExcepted(robots.TrainingAgent) && !covers(ownGroup(served, robots.TrainingAgent), ban) {
		missed = append(missed, robots.TrainingAgent)
	}
	for _, bot := range p.named {
		token := bot.RobotsTokens[0]
		isSpared := len(p.trainingBan) > 0 && !p.refusedSomewhere[bot]
		if bot.Purpose != training || !bot.TokenOnly() || isSpared || p.isExcepted(token) {
			continue
		}
		if !covers(served.Group(bot.RobotsTokens...), ban) {
			missed = append(missed, token)
		}
	}
	if len(missed) == 0 {
		return found
	}
	fix := "give each a group with a Disallow line"
	if !publishing && len(p.trainingBan) > 0 {
		fix += ", or add publish_robots"
	}
	return append(found, fmt.Sprintf("training is declined, but robots.txt does not say so to %s. Only these tokens reach "+
		"crawlers that fetch once for search and for training, as Google's and Apple's do; %s",
		strings.Join(missed, ", "), fix))
}
