// Package advice writes the Caddyfile lines that address a report's findings.
// No line refuses or slows a search crawler, and none repeats a rule that the owner has.
package advice

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/traffic/stats"
	"github.com/botgate/botgate/verify/bots"
)

// MinHeavyRequests is the fewest that a heavy bot makes. It also makes a twentieth of all.
const MinHeavyRequests = 100

// plainName matches the names that may go from a client into a Caddyfile as they are.
var plainName = regexp.MustCompile(`^[\w.~-]+$`)

// Block is the owner's botgate block. The zero Block is that of a site without one.
type Block struct {
	// Source is where it stands, as file:line.
	Source string
	// Head is its first line, without the brace, and Body the lines inside it, as they are written.
	// Head is empty if the text is not known, as in a JSON configuration, or where only a log shows the rules.
	Head string
	Body []string
	// Rules has the first line of each of its rules, the defaults included. It is nil only if there is no block.
	Rules []string
	// Protects means that protect is known to reach all of its requests.
	Protects bool
	// OnlyChecks means that it answers another proxy's checks, where protect cannot work.
	OnlyChecks bool
}

// Combine returns the Block that stands for one or more, given the rules of each.
func Combine(blocks ...[]string) Block {
	combined := Block{Rules: []string{}, Protects: true}
	for _, rules := range blocks {
		combined.Rules = append(combined.Rules, rules...)
		combined.Protects = combined.Protects && slices.Contains(rules, "protect") // One with a matcher may miss a swarm.
	}
	return combined
}

// advice is Caddyfile text in the making.
type advice struct {
	*stats.Report
	catalogue *bots.Catalogue
	own       Block
	// first goes before the owner's rules, and last after them.
	first, last []string
}

// Whole returns the owner's block with the suggested lines in it, ready to be pasted over it.
// If its text is not known, it returns only the additions.
func Whole(r *stats.Report, catalogue *bots.Catalogue, own Block) []string {
	if own.Head == "" && own.Rules != nil {
		lines := Additions(r, catalogue, own)
		if lines == nil {
			return []string{"# Nothing to add."}
		}
		return append([]string{"# Add these to your own rules:"}, lines...)
	}

	a := advise(r, catalogue, own)
	lines := a.proxyHint()
	head := cmp.Or(own.Head, "botgate")
	margin := head[:len(head)-len(strings.TrimLeft(head, " \t"))]
	body := slices.Concat(indent(margin+"\t", a.first), own.Body, indent(margin+"\t", a.last))
	if body == nil {
		return append(lines, head)
	}
	return slices.Concat(lines, []string{head + " {"}, body, []string{margin + "}"})
}

// Additions returns only the suggested lines, which belong inside a botgate block.
func Additions(r *stats.Report, catalogue *bots.Catalogue, own Block) []string {
	a := advise(r, catalogue, own)
	return slices.Concat(a.proxyHint(), a.first, a.last)
}

func advise(r *stats.Report, catalogue *bots.Catalogue, own Block) *advice {
	a := &advice{Report: r, catalogue: catalogue, own: own}
	a.spareSearch()
	a.first, a.last = a.last, nil

	isServed := func(b *stats.Bot) bool { return b.Spoofed > 0 && !isHandled(b.Impostors) }
	if slices.ContainsFunc(r.Bots, isServed) && r.SoleNetwork() == "" && !a.has("deny", "spoofed") {
		a.add("deny spoofed", "Impostors. The defaults refuse them too.")
	}
	if ids := a.botsToLimit("enforce_robots", func(b *stats.Bot) bool { return b.RobotsViolations > 0 }); ids != "" {
		a.add("enforce_robots "+ids, "These broke robots.txt.")
	}
	if ids := a.botsToLimit("enforce_preferences", a.ignoresPreference); ids != "" {
		a.add("enforce_preferences "+ids, "robots.txt declines the use that these make of your pages.")
	}
	if ids := a.botsToLimit("throttle", a.isHeavy); ids != "" {
		a.add("throttle "+ids+" 30/m", "Each of these made over a twentieth of all requests.")
	}
	a.throttleTraps()
	a.protectFromSwarms()
	return a
}

func (a *advice) proxyHint() []string {
	if !a.BehindUntrustedProxy() {
		return nil
	}
	return []string{
		"# Unless Caddy trusts your proxy already, put this in the global options first.",
		"# Without it Caddy cannot see the client, and no bot can be verified.",
		"#   servers {",
		"#       trusted_proxies botgate <the CDN's name, or the proxy's ranges>",
		"#       trusted_proxies_strict",
		"#   }",
	}
}

// has reports whether one of the owner's rules has all of some words.
func (a *advice) has(words ...string) bool {
	return slices.ContainsFunc(a.own.Rules, func(rule string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(strings.Fields(rule), word) })
	})
}

// add adds a rule, which may have several lines, below a comment.
func (a *advice) add(rule string, comment string) {
	a.last = append(a.last, "# "+comment)
	a.last = append(a.last, strings.Split(rule, "\n")...)
}

// remark adds a comment, unless the owner's block has it from earlier advice.
func (a *advice) remark(lines ...string) {
	if slices.ContainsFunc(a.own.Body, func(own string) bool { return strings.Contains(own, lines[0]) }) {
		return
	}
	a.last = append(a.last, indent("# ", lines)...)
}

func indent(margin string, lines []string) (indented []string) {
	for _, line := range lines {
		indented = append(indented, margin+line)
	}
	return indented
}

func (a *advice) spareSearch() {
	byRule := func(s *stats.SearchRefusal) bool { return stats.IsDenial(s.Status) && s.Rule != "" }
	byAnything := func(s *stats.SearchRefusal) bool { return stats.IsDenial(s.Status) }
	if slices.ContainsFunc(a.SearchRefusals, byRule) && !a.has("allow", "verified+search") {
		a.add("allow verified+search", "Rules refuse search crawlers. Keep this before them, unless that is meant.")
	} else if slices.ContainsFunc(a.SearchRefusals, byAnything) {
		a.remark("Something refused search crawlers. If that is not meant, spare the matcher 'botgate search' there.")
	}
}

func (a *advice) isHeavy(b *stats.Bot) bool {
	return b.Own.Requests >= max(MinHeavyRequests, a.Requests/20)
}

func (a *advice) ignoresPreference(b *stats.Bot) bool {
	return slices.ContainsFunc(a.Violations, func(v *stats.Violation) bool { return v.Preference && v.Bot == b.Bot })
}

// isHandled reports whether the site refuses enough of some traffic already.
func isHandled(t stats.Traffic) bool { return 2*t.Sum() > t.Requests }

// neededPurposes are those of the bots that a site depends on. Slowing or
// refusing them costs it ranking, ads, payments, subscribers or alarms.
var neededPurposes = []string{"search", "ads", "webhook", "feed", "preview", "tool", "monitoring"}

func (a *advice) botsToLimit(action string, wanted func(*stats.Bot) bool) string {
	var ids []string
	for _, b := range a.Bots {
		bot := a.catalogue.Bot(b.Bot)
		if bot == nil || !wanted(b) || isHandled(b.Own) || a.has(action, bot.ID) {
			continue
		}
		if plainName.MatchString(bot.ID) && !slices.Contains(neededPurposes, string(bot.Purpose)) {
			ids = append(ids, bot.ID)
		}
	}
	return strings.Join(ids, " ")
}

func (a *advice) protectFromSwarms() {
	getsThrough := func(s *stats.Swarm) bool { return s.GetsThrough }
	switch {
	case a.own.Protects, !slices.ContainsFunc(a.Swarms, getsThrough):
	case a.own.OnlyChecks:
		a.remark(`A swarm. protect would hold it back, if Caddy were the site's upstream: see "As an upstream" in the docs.`)
	default:
		a.add("protect", "A swarm. This holds it back whenever it overloads the site, and serves people first.")
	}
}
