package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/verify/bots"
)

// This file checks, as a policy loads, whom each of its rules would reach.

// checkReach looks at a new rule, given the rules before it.
func (p *Policy) checkReach(rule *Rule, vocabulary *Vocabulary) error {
	switch {
	case !rule.spec.searchSafe:
		p.warnOfSuspects(rule)
		p.warnOfVPNs(rule)
		return p.checkRefusal(rule, vocabulary)
	case rule.Action == Allow:
		p.warnOfUnprovable(rule, vocabulary)
	case rule.Action == Throttle:
		p.warnOfStarvation(rule, vocabulary)
	}
	return nil
}

func (p *Policy) warn(rule *Rule, format string, ids []string) {
	if len(ids) > 0 {
		p.warnings = append(p.warnings, rule.describe(fmt.Sprintf(format, strings.Join(ids, ", "))))
	}
}

// checkRefusal looks for bots that a site depends on, and that a rule refuses
// as part of a crowd.
func (p *Policy) checkRefusal(rule *Rule, vocabulary *Vocabulary) error {
	var crawlers, spared, unprovable, ads, webhooks []string
	for _, bot := range vocabulary.bots {
		switch {
		case !p.refusesUnnamed(rule, bot):
		case bot.Purpose == bots.Search && bot.Verifiable() && (bot.ID == "googlebot" || bot.ID == "bingbot"):
			crawlers = append(crawlers, bot.ID)
		case bot.Purpose == bots.Search && bot.Verifiable():
			spared = append(spared, bot.ID)
		case bot.Purpose == bots.Search:
			unprovable = append(unprovable, bot.ID)
		case servesAdsOrSearchConsole(bot) && !rule.NamedOnly:
			ads = append(ads, bot.ID)
		case bot.Purpose == bots.Webhook && !rule.spec.readsRobots: // robots.txt binds no delivery
			webhooks = append(webhooks, bot.ID)
		}
	}
	if crawlers != nil {
		return fmt.Errorf(`this could refuse verified search crawlers, and remove the site from their indexes: %s. `+
			`Add "!search" to spare them, or "search" to refuse them on purpose`, strings.Join(crawlers, ", "))
	}
	p.warn(rule, `this reaches search crawlers that it does not name, so they are spared once verified: %s. `+
		`Add their ids to refuse them, or "!search" to say that this is meant`, spared)
	p.warn(rule, `this also refuses search crawlers that cannot be verified, and so are not spared by "!search": %s. `+
		`To spare them by their User-Agent alone, write "!claimed+search"`, unprovable)
	p.warn(rule, `this also refuses bots that ads or Search Console depend on: %s. `+
		`Except them ("!claimed+ads", "!<id>"), or name them ("ads", "<id>") if that is meant`, ads)
	p.warn(rule, `this also refuses the senders of webhooks, whose deliveries would be lost: %s. `+
		`Except them ("!claimed+webhook"), or name them ("webhook", "<id>") if that is meant`, webhooks)
	return nil
}

// refusesUnnamed reports whether a rule would refuse a bot's own requests without naming it.
func (p *Policy) refusesUnnamed(rule *Rule, bot *bots.Bot) bool {
	for _, id := range genuineForms(bot) {
		if rule.selector.Matches(&id) && !rule.selector.names(&id) && !p.alwaysAllows(id) {
			return true
		}
	}
	return false
}

// alwaysAllows reports whether one of the rules so far allows every request of a client.
func (p *Policy) alwaysAllows(id Client) bool {
	id.Location = nil // an allow that depends on where it is may fail it
	return slices.ContainsFunc(p.rules, func(rule *Rule) bool {
		return rule.Action == Allow && rule.Matcher == "" && rule.selector.Matches(&id)
	})
}

// warnOfUnprovable names the bots that an allow seems to cover, and does not.
func (p *Policy) warnOfUnprovable(rule *Rule, vocabulary *Vocabulary) {
	for _, t := range rule.selector.terms {
		if !t.needsProof() {
			continue
		}
		var left []string
		for _, bot := range vocabulary.bots {
			id := genuine(bot)
			if t.fits(bot) && !bot.TokenOnly() && !anyMatches(rule.selector.terms, &id) {
				left = append(left, bot.ID)
			}
		}
		if left != nil {
			const format = "%q leaves out bots that cannot be verified: %s. To go by their User-Agent alone, write %q"
			problem := fmt.Sprintf(format, t.text, strings.Join(left, ", "), "claimed+"+t.text)
			p.warnings = append(p.warnings, rule.describe(problem))
		}
	}
}

// warnOfStarvation warns of a throttle on the whole site that leaves search
// crawlers less than a request a minute, and does not name them.
func (p *Policy) warnOfStarvation(rule *Rule, vocabulary *Vocabulary) {
	if rule.Matcher != "" || rule.interval <= time.Minute {
		return
	}
	var crawlers []string
	for _, bot := range vocabulary.bots {
		id := genuine(bot)
		if id.VerifiedSearch() && rule.selector.Matches(&id) && !rule.selector.names(&id) {
			crawlers = append(crawlers, bot.ID)
		}
	}
	p.warn(rule, `this all but stops search crawlers: %s. Add "!search" to spare them, or "search" if that is meant`, crawlers)
}

// warnOfSuspects warns of a rule that refuses by signals which real people trip.
func (p *Policy) warnOfSuspects(rule *Rule) {
	for _, t := range rule.selector.terms {
		if slices.ContainsFunc(t.tests, func(word clientWord) bool { return word.tripsPeople }) {
			p.warnings = append(p.warnings, rule.describe(`real people trip some browser signals, and this locks them out; `+
				`"challenge" in its place lets them through`))
			return
		}
	}
}

// warnOfVPNs warns of a rule that refuses people for being in a data centre.
func (p *Policy) warnOfVPNs(rule *Rule) {
	for _, t := range rule.selector.terms {
		plain := t.whoever()
		if plain.matches(&Client{}) && slices.ContainsFunc(t.networks, func(word networkWord) bool { return word.carriesPeople }) {
			p.warnings = append(p.warnings, rule.describe(`people come from hosting providers too, through VPNs, and this locks them out; `+
				`"challenge hosting+browser" lets them through`))
			return
		}
	}
}
