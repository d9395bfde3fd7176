package publish

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// denial is a deny rule, as far as robots.txt could say it.
type denial struct {
	rule *policy.Rule
	// bots are those that it surely refuses somewhere, in the catalogue's order.
	bots  []*bots.Bot
	areas map[*bots.Bot]areas
}

// identitiesOf returns the identities that a bot's own requests can have.
// A control token makes no requests. It counts as verified, so that a rule
// against unproven clients does not reach it.
func identitiesOf(bot *bots.Bot) []policy.Client {
	if !bot.Verifiable() && !bot.TokenOnly() {
		return []policy.Client{unprovable(bot)}
	}
	identities := []policy.Client{verified(bot)}
	for _, signer := range bot.Signers {
		signed := verified(bot)
		signed.Signature = verify.SignatureValid
		signed.Signer = signer
		identities = append(identities, signed)
	}
	return identities
}

func verified(bot *bots.Bot) policy.Client {
	return policy.Client{Identity: verify.Identity{Bot: bot, Verdict: verify.Verified}}
}

// onlyRule is the scope of a request that one rule's matcher matches, and no other's.
type onlyRule struct{ rule *policy.Rule }

func (s onlyRule) InScope(rule *policy.Rule) bool { return rule == s.rule }

// factsFor describes an ordinary request, within the matcher of a rule that may be nil.
func factsFor(id policy.Client, rule *policy.Rule) *policy.Facts {
	return &policy.Facts{Client: id, Method: http.MethodGet, Path: "/", Scope: onlyRule{rule: rule}}
}

// refuses asks the policy itself, so that earlier rules without a matcher and
// search safety both count.
func (p *Publisher) refuses(rule *policy.Rule, id policy.Client) bool {
	if !rule.Selector().Matches(&id) {
		return false
	}
	intent := p.config.Policy.Decide(factsFor(id, rule))
	return intent.Rule == rule && intent.Status != 0
}

// allowWithin returns an earlier allow rule whose matcher may let a client into part of an area.
func (p *Publisher) allowWithin(a area, rule *policy.Rule, id policy.Client) *policy.Rule {
	for _, earlier := range p.rules[:rule.Index()] {
		if earlier.Action != policy.Allow || !earlier.Selector().Matches(&id) {
			continue
		}
		patterns := p.config.Paths[earlier.Index()]
		overlaps := slices.ContainsFunc(patterns, func(pattern string) bool {
			allowed, _ := areaOf(pattern)
			return allowed.overlaps(a)
		})
		if overlaps || len(patterns) == 0 {
			return earlier
		}
	}
	return nil
}

// readRule adds what a deny rule refuses, and notes what robots.txt cannot say of it.
func (p *Publisher) readRule(rule *policy.Rule) {
	unlisted := unprovable(bots.Unlisted)
	refusesUnlisted := p.refuses(rule, unlisted)
	var refused []*bots.Bot
	var reasons reasonList
	for _, bot := range p.config.Catalogue.Bots() {
		identities := identitiesOf(bot)
		spared := slices.DeleteFunc(slices.Clone(identities), func(id policy.Client) bool { return p.refuses(rule, id) })
		if len(spared) == 0 {
			refused = append(refused, bot)
			p.refusedSomewhere[bot] = true
		} else if len(spared) < len(identities) {
			reasons.add("whether it refuses a request depends on its signature", bot)
		}
	}
	if len(refused) == 0 && reasons.isEmpty() && !refusesUnlisted {
		return // it is about impostors or people, who do not read robots.txt
	}

	ruleAreas := p.areasOf(rule)
	if len(ruleAreas) == 0 {
		return
	}
	d := denial{rule: rule, areas: map[*bots.Bot]areas{}}
	for _, bot := range refused {
		for _, a := range ruleAreas {
			allow := p.allowFor(bot, a, rule)
			if allow != nil {
				const reason = "the earlier %q lets some requests through, and robots.txt cannot say exactly which"
				reasons.add(fmt.Sprintf(reason, allow), bot)
				continue
			}
			d.areas[bot] = d.areas[bot].with(a)
			p.denied[bot] = p.denied[bot].with(a)
		}
		if len(d.areas[bot]) > 0 {
			d.bots = append(d.bots, bot)
		}
	}
	p.denials = append(p.denials, d)

	p.gaps = append(p.gaps, reasons.omissions(rule)...)
	if refusesUnlisted {
		const reason = "not written for bots outside the catalogue, whose names are unknown"
		p.notes = append(p.notes, Omission{Rule: rule, Reason: reason})
	}
	if len(d.bots) > 0 && slices.ContainsFunc(ruleAreas, area.hasLetters) {
		const reason = "written for one spelling of its paths: Caddy ignores case, and robots.txt does not"
		p.notes = append(p.notes, Omission{Rule: rule, Reason: reason})
	}
}

func (p *Publisher) allowFor(bot *bots.Bot, a area, rule *policy.Rule) *policy.Rule {
	for _, id := range identitiesOf(bot) {
		allow := p.allowWithin(a, rule, id)
		if allow != nil {
			return allow
		}
	}
	return nil
}

// areasOf returns where a deny rule applies, and notes the parts that cannot be written.
func (p *Publisher) areasOf(rule *policy.Rule) (all areas) {
	omit := func(format string, args ...any) {
		p.gaps = append(p.gaps, Omission{Rule: rule, Reason: fmt.Sprintf(format, args...)})
	}
	patterns := p.config.Paths[rule.Index()]
	switch {
	case rule.Status == http.StatusTooManyRequests || rule.Status >= 500:
		omit("not written: status %d asks a crawler to come back, and a Disallow would tell it not to", rule.Status)
		return nil
	case rule.Matcher == "":
		return areas{wholeSite}
	case len(patterns) == 0:
		omit("not written: its matcher is not a plain path matcher")
	}
	for _, pattern := range patterns {
		a, plain := areaOf(pattern)
		if plain {
			all = all.with(a)
		} else {
			omit("not written for %q: robots.txt can say only a whole path, or a prefix such as /docs/*", pattern)
		}
	}
	return all
}

// findTrainingBan returns where the rules deny training as such, and not only
// some crawlers: where they refuse most training bots, even with proof.
func (p *Publisher) findTrainingBan() (ban areas) {
	var trainers []*bots.Bot
	for _, bot := range p.config.Catalogue.Bots() {
		if bot.Purpose == training {
			trainers = append(trainers, bot)
		}
	}
	var candidates []area
	refused := map[*bots.Bot]areas{}
	for _, d := range p.denials {
		for _, bot := range trainers {
			if len(d.areas[bot]) == 0 || !p.refuses(d.rule, verified(bot)) {
				continue
			}
			for _, a := range d.areas[bot] {
				refused[bot] = refused[bot].with(a)
				if !slices.Contains(candidates, a) {
					candidates = append(candidates, a)
				}
			}
		}
	}
	for _, a := range candidates {
		count := 0
		for _, botAreas := range refused {
			if botAreas.contains(a) {
				count++
			}
		}
		if 2*count > len(trainers) {
			ban = ban.with(a)
		}
	}
	return ban
}

func unprovable(bot *bots.Bot) policy.Client {
	return policy.Client{Identity: verify.Identity{Bot: bot, Verdict: verify.Unverified, Reason: verify.NoMethod}}
}
