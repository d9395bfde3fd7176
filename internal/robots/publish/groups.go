package publish

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify/bots"
)

// candidate is a group that could be added for one token.
type candidate struct {
	tokens []string // its own, then those that its bot falls back to
	bot    *bots.Bot
	base   *robots.Group // what its bot reads in the site's file
	areas  areas
	chosen bool
	// obstacle says why it must not be added, if so.
	obstacle string
}

func (c *candidate) isWritten() bool { return c != nil && c.chosen && c.obstacle == "" }

// plan chooses the groups to add to one file.
//
// A group for a token binds every bot that reads the token, and some bots fall
// back to another's: Applebot reads Googlebot's group if it has none. Such a bot
// gets a group of its own that says what it read before. If it cannot have one,
// the group that would wrong it is left out.
type plan struct {
	*Publisher
	site       *robots.File
	candidates map[string]*candidate // by token, in lower case
	order      []*candidate
}

// newPlan makes a plan. If short is set, it copies none of the site's rules.
func (p *Publisher) newPlan(site *robots.File, short bool) *plan {
	pl := &plan{Publisher: p, site: site, candidates: map[string]*candidate{}}
	for _, bot := range p.named {
		pl.propose(bot, bot.RobotsTokens)
	}
	for _, bot := range p.named {
		pl.proposeOtherNames(bot)
	}
	for _, c := range pl.order {
		if c.obstacle == "" {
			c.obstacle = pl.obstacleTo(c, short)
		}
		c.chosen = pl.isNeeded(c)
	}
	for changed := true; changed; {
		changed = false
		for _, bot := range p.named {
			changed = pl.protect(bot) || changed
		}
	}
	return pl
}

func (pl *plan) candidateFor(token string) *candidate { return pl.candidates[strings.ToLower(token)] }

// propose adds a bot's candidate. Bots that share a token get what they have in common.
func (pl *plan) propose(bot *bots.Bot, tokens []string) {
	c := pl.candidateFor(tokens[0])
	if c != nil {
		c.areas = c.areas.intersection(pl.denied[bot])
		return
	}
	c = &candidate{tokens: tokens, bot: bot, base: pl.site.Group(tokens...), areas: pl.denied[bot]}
	pl.candidates[strings.ToLower(tokens[0])] = c
	pl.order = append(pl.order, c)
}

// proposeOtherNames adds the other names that a wholly refused bot sends, since
// it may read only the group of the one that it is using.
func (pl *plan) proposeOtherNames(bot *bots.Bot) {
	if !pl.denied[bot].isWholeSite() {
		return
	}
	for _, token := range bot.RobotsTokens[1:] {
		if pl.candidateFor(token) == nil && containsFold(bot.UserAgents, token) {
			pl.propose(bot, []string{token})
		}
	}
}

// tokenSyntax captures what Google's parser keeps of a token: it stops at a digit or a dot.
var tokenSyntax = regexp.MustCompile(`^([A-Za-z_-]*)(?:[\w.-]*[\w-])?$`)

func (pl *plan) obstacleTo(c *candidate, short bool) string {
	token := c.tokens[0]
	parts := tokenSyntax.FindStringSubmatch(token)
	switch {
	case pl.isExcepted(token):
		return `"except" leaves its token out`
	case parts == nil || token == "" || strings.EqualFold(token, robots.TrainingAgent):
		return "its name cannot be a robots.txt token"
	case parts[1] != token && pl.isAnotherBotsToken(parts[1], c):
		return fmt.Sprintf("some parsers read its token as %q, which is another bot's", parts[1])
	case c.areas.isWholeSite():
		return ""
	case short:
		return "a copy of the site's rules would take the file over 500 KiB"
	case isNamed(c.base):
		return ""
	case c.bot.Robots == bots.IgnoresWildcard && c.base.Restricts():
		return "it ignores the group for *, so a copy of that would close more to it"
	case c.bot.Purpose == training && pl.siteTrainingGroup().Restricts():
		return "a group of its own would free it from the site's " + robots.TrainingAgent + " group"
	}
	return ""
}

// isAnotherBotsToken reports whether a bot reads the token, and is not refused everywhere.
func (pl *plan) isAnotherBotsToken(token string, c *candidate) bool {
	return slices.ContainsFunc(pl.named, func(bot *bots.Bot) bool {
		return containsFold(bot.RobotsTokens, token) && bot != c.bot && !pl.denied[bot].isWholeSite()
	})
}

func (pl *plan) siteTrainingGroup() *robots.Group { return ownGroup(pl.site, robots.TrainingAgent) }

func (pl *plan) isNeeded(c *candidate) bool {
	if c.areas.isWholeSite() { // short, and worth saying even if * says the same
		return !covers(ownGroup(pl.site, c.tokens[0]), c.areas)
	}
	// A group of its own keeps a training bot that the rules spare out of the general ban.
	isSpared := c.bot.Purpose == training && !pl.refusedSomewhere[c.bot]
	if isSpared && len(pl.trainingBan) > 0 && !isNamed(c.base) {
		return true
	}
	return !covers(c.base, c.areas)
}

// protect makes sure that no added group tells a bot the wrong thing, and
// reports whether that changed the plan.
func (pl *plan) protect(bot *bots.Bot) (changed bool) {
	read := pl.readBy(bot)
	if read == nil {
		return false
	}
	keepsSiteRules := read.areas.isWholeSite() || read.base == pl.site.Group(bot.RobotsTokens...)
	if keepsSiteRules && pl.denied[bot].containsAll(read.areas) {
		return false
	}
	own := pl.candidateFor(bot.RobotsTokens[0])
	if own != read && own.obstacle == "" {
		own.chosen = true
	} else {
		read.obstacle = bot.ID + " reads the same group, and the rules treat it differently"
	}
	return true
}

// readBy returns the added group that a bot would read, or nil.
func (pl *plan) readBy(bot *bots.Bot) *candidate {
	for _, token := range bot.RobotsTokens {
		c := pl.candidateFor(token)
		if c.isWritten() {
			return c
		}
		if ownGroup(pl.site, token) != nil {
			break
		}
	}
	return nil
}

// additions returns the chosen groups, and the training ban's.
func (pl *plan) additions() (additions []robots.Addition) {
	var signals []string
	if !pl.isExcepted(contentSignal) {
		for _, pattern := range pl.trainingBan.patterns() {
			signals = append(signals, strings.TrimPrefix(pattern+" ai-train=no", "/ "))
		}
	}
	if !pl.isExcepted(robots.TrainingAgent) && !covers(pl.siteTrainingGroup(), pl.trainingBan) {
		additions = append(additions, robots.Addition{Agent: robots.TrainingAgent, Disallow: pl.trainingBan.patterns()})
	}
	for _, c := range pl.order {
		if !c.isWritten() {
			continue
		}
		addition := robots.Addition{Agent: c.tokens[0], Fallbacks: c.tokens[1:], Disallow: c.areas.patterns()}
		if c.bot.Purpose != training && !c.areas.isWholeSite() && !isNamed(c.base) {
			addition.Signals = signals // it no longer reads the group for *
		}
		additions = append(additions, addition)
	}
	if len(signals) > 0 {
		additions = append(additions, robots.Addition{Agent: robots.Wildcard, Signals: signals})
	}
	return additions
}

// omissions finds what the rules refuse and the published file still allows.
func (pl *plan) omissions(published *robots.File) (omissions []Omission) {
	for _, d := range pl.denials {
		var reasons reasonList
		for _, bot := range d.bots {
			result := firstOpening(published.Group(bot.RobotsTokens...), d.areas[bot])
			if len(bot.RobotsTokens) == 0 {
				reasons.add("it has no robots.txt token", bot)
			} else if !result.Disallowed {
				reasons.add(pl.whyOpen(bot, d.areas[bot], result), bot)
			}
		}
		omissions = append(omissions, reasons.omissions(d.rule)...)
	}
	return omissions
}

func (pl *plan) whyOpen(bot *bots.Bot, denied areas, result robots.Result) string {
	c := pl.candidateFor(bot.RobotsTokens[0])
	switch {
	case c.obstacle != "":
		return c.obstacle
	case !c.areas.containsAll(denied):
		return "another bot has the same token, and the rules treat it differently"
	}
	return fmt.Sprintf("the site's %q may win on some of the rule's paths", result.Text)
}

// firstOpening returns a Result that is Disallowed if a group surely disallows all of some areas.
func firstOpening(group *robots.Group, all areas) robots.Result {
	for _, pattern := range all.patterns() {
		result := group.CheckAll(pattern)
		if !result.Disallowed {
			return result
		}
	}
	return robots.Result{Disallowed: true}
}

func covers(group *robots.Group, all areas) bool { return firstOpening(group, all).Disallowed }

func isNamed(group *robots.Group) bool { return group != nil && group.Name != robots.Wildcard }

// ownGroup returns the group that names a token, or nil.
func ownGroup(file *robots.File, token string) *robots.Group {
	group := file.Group(token)
	if !isNamed(group) {
		return nil
	}
	return group
}

func containsFold(list []string, s string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, s) })
}
