// Package advice writes the Caddyfile lines that address a report's findings.
package advice

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/traffic/stats"
	"github.com/botgate/botgate/verify/bots"
)

const (
	maxTrapRules  = 5
	maxSwarmRules = 3
	// MinHeavyRequests is the fewest that a heavy bot makes. It also makes a twentieth of all.
	MinHeavyRequests = 100
)

// These are all of a client's text that may go into a Caddyfile.
var (
	plainPath = regexp.MustCompile(`^/[\w/.*~%:-]*$`)
	plainName = regexp.MustCompile(`^[\w.~-]+$`)
	// fancyName is a name such as filter[colour], which only a regular expression can hold.
	fancyName = regexp.MustCompile(`^[\w.~%:\[\]-]+$`)
)

// advice is Caddyfile text in the making.
type advice struct {
	*stats.Report
	catalogue       *bots.Catalogue
	matchers, rules []string
}

// For writes the Caddyfile lines that address a report's findings. No line
// refuses or slows a search crawler.
func For(r *stats.Report, catalogue *bots.Catalogue) []string {
	a := &advice{Report: r, catalogue: catalogue}
	a.spareSearch()
	isServed := func(b *stats.Bot) bool { return b.Spoofed > 0 && !a.isHandled(b.Impostors) }
	if slices.ContainsFunc(r.Bots, isServed) && r.SoleNetwork() == "" {
		a.add("deny spoofed", "Impostors. The defaults refuse them too.")
	}
	if ids := a.botsToLimit(func(b *stats.Bot) bool { return b.RobotsViolations > 0 }); ids != "" {
		a.add("enforce_robots "+ids, "These broke robots.txt.")
	}
	if ids := a.botsToLimit(a.ignoresPreference); ids != "" {
		a.add("enforce_preferences "+ids, "robots.txt declines the use that these make of your pages.")
	}
	if ids := a.botsToLimit(a.isHeavy); ids != "" {
		a.add("throttle "+ids+" 30/m", "Each of these made over a twentieth of all requests.")
	}
	a.throttleTraps()
	a.challengeSwarms()

	var lines []string
	if r.BehindUntrustedProxy() {
		lines = []string{
			"# Unless Caddy trusts your proxy already, put this in the global options first.",
			"# Without it Caddy cannot see the client, and no bot can be verified.",
			"#   servers {",
			"#       trusted_proxies botgate <the CDN's name, or the proxy's ranges>",
			"#       trusted_proxies_strict",
			"#   }",
		}
	}
	if a.rules == nil {
		return append(lines, "botgate")
	}
	return slices.Concat(lines, a.matchers, []string{"botgate {"}, indent(a.rules), []string{"}"})
}

// add adds a rule, which may be empty, below the lines of its comment.
func (a *advice) add(rule string, comment ...string) {
	for _, line := range comment {
		a.rules = append(a.rules, "# "+line)
	}
	if rule != "" {
		a.rules = append(a.rules, strings.Split(rule, "\n")...)
	}
}

func (a *advice) addMatcher(name string, conditions []string) {
	if len(conditions) == 1 {
		a.matchers = append(a.matchers, name+" "+conditions[0])
		return
	}
	a.matchers = slices.Concat(a.matchers, []string{name + " {"}, indent(conditions), []string{"}"})
}

func indent(lines []string) []string {
	indented := make([]string, len(lines))
	for i, line := range lines {
		indented[i] = "\t" + line
	}
	return indented
}

func (a *advice) spareSearch() {
	byRule := func(s *stats.SearchRefusal) bool { return stats.IsDenial(s.Status) && s.Rule != "" }
	byAnything := func(s *stats.SearchRefusal) bool { return stats.IsDenial(s.Status) }
	if slices.ContainsFunc(a.SearchRefusals, byRule) {
		a.add("allow verified+search", "Rules refuse search crawlers. Put this first, unless that is meant.")
	} else if slices.ContainsFunc(a.SearchRefusals, byAnything) {
		a.add("", "Something refused search crawlers. If that is not meant, spare the matcher 'botgate search' there.")
	}
}

func (a *advice) isHeavy(b *stats.Bot) bool {
	return b.Own.Requests >= max(MinHeavyRequests, a.Requests/20)
}

func (a *advice) ignoresPreference(b *stats.Bot) bool {
	return slices.ContainsFunc(a.Violations, func(v *stats.Violation) bool { return v.Preference && v.Bot == b.Bot })
}

// isHandled reports whether the site refuses enough of some traffic already.
func (a *advice) isHandled(t stats.Traffic) bool { return !a.Replayed && 2*t.Sum() > t.Requests }

// neededPurposes are those of the bots that a site depends on. Slowing or
// refusing them costs it ranking, ads, payments, subscribers or alarms.
var neededPurposes = []string{"search", "ads", "webhook", "feed", "preview", "tool", "monitoring"}

func (a *advice) botsToLimit(wanted func(*stats.Bot) bool) string {
	var ids []string
	for _, b := range a.Bots {
		bot := a.catalogue.Bot(b.Bot)
		if bot == nil || !wanted(b) || a.isHandled(b.Own) {
			continue
		}
		if plainName.MatchString(bot.ID) && !slices.Contains(neededPurposes, string(bot.Purpose)) {
			ids = append(ids, bot.ID)
		}
	}
	return strings.Join(ids, " ")
}

// onHost returns the condition that keeps a matcher to the host of its finding.
func (a *advice) onHost(host string) []string {
	if len(a.Hosts) > 1 && plainName.MatchString(host) {
		return []string{"host " + host}
	}
	return nil
}

func (a *advice) throttleTraps() {
	// Traps with the same parameters, such as each category of a shop, share a rule.
	var groups [][]*stats.Trap
	leftOut := false
	for _, t := range a.Traps {
		if !canMatch(t) {
			leftOut = true
			continue
		}
		i := slices.IndexFunc(groups, func(group []*stats.Trap) bool {
			like := group[0]
			sameParameters := hasAnyParameter(like.Parameters) == hasAnyParameter(t.Parameters)
			return like.Host == t.Host && like.Kind == t.Kind && sameParameters
		})
		if i < 0 {
			groups = append(groups, []*stats.Trap{t})
		} else {
			groups[i] = append(groups[i], t)
		}
	}

	for i, group := range groups[:min(maxTrapRules, len(groups))] {
		name := fmt.Sprintf("@trap%d", i+1)
		a.addMatcher(name, append(a.onHost(group[0].Host), trapConditions(group)...))
		a.add("throttle "+name+" ai seo archive other unlisted 10/m",
			"A crawl trap ("+group[0].Kind+"). This slows the bots that wander in it, but not search crawlers.")
	}
	if groups != nil {
		a.add("", "A Disallow in robots.txt would stop search crawlers too, at a price: those URLs leave",
			"search results, and so may any page that only they link to.")
	}
	if leftOut {
		a.add("", "No rule is suggested for a trap whose URLs need a matcher of your own.")
	}
}

// canMatch reports whether we can write a matcher for a trap that spares the page itself.
func canMatch(t *stats.Trap) bool {
	hasDateInPath := t.Kind == stats.Calendar && strings.Contains(t.Path, "*")
	return plainPath.MatchString(t.Path) && (hasDateInPath || hasAnyParameter(t.Parameters) != "")
}

// trapConditions returns the conditions for the URLs of traps that have the same parameters.
func trapConditions(group []*stats.Trap) []string {
	var paths []string
	for _, t := range group {
		paths = append(paths, t.Path)
	}
	if query := hasAnyParameter(group[0].Parameters); query != "" {
		return []string{"path " + strings.Join(paths, " "), query}
	}
	// Only its numbers tell such a URL from other pages, and the path matcher's star takes words too.
	for i, path := range paths {
		paths[i] = strings.ReplaceAll(regexp.QuoteMeta(path), `\*`, `\d+`)
	}
	return []string{"vars_regexp {uri} ^(" + strings.Join(paths, "|") + `)(\?|$)`}
}

// hasAnyParameter returns the condition that a URL has one of some parameters, or "".
func hasAnyParameter(names []string) string {
	if len(names) == 1 && plainName.MatchString(names[0]) {
		return "query " + names[0] + "=*"
	}
	var patterns []string
	for _, name := range slices.Sorted(slices.Values(names)) {
		if fancyName.MatchString(name) {
			patterns = append(patterns, regexp.QuoteMeta(name))
		}
	}
	if patterns == nil {
		return ""
	}
	// Caddy's query matcher wants every name that it is given.
	return "vars_regexp {query} (^|&)(" + strings.Join(patterns, "|") + ")(=|&|$)"
}

func (a *advice) challengeSwarms() {
	for i, s := range a.Swarms[:min(maxSwarmRules, len(a.Swarms))] {
		if 2*s.Refused > s.Requests && !a.Replayed {
			continue
		}
		condition, ok := swarmCondition(s)
		if !ok {
			a.add("", "No rule is suggested for a swarm whose URLs need a matcher of your own.")
			continue
		}
		if 2*s.Browsers < s.Requests {
			a.add("", "The swarm on "+s.Kind()+" does not claim to be browsers, and may be your own app's users.",
				"No rule is suggested, because apps cannot pass a challenge.")
			continue
		}
		conditions := a.onHost(s.Host)
		if condition != "" {
			conditions = append(conditions, condition)
		}
		rule := "challenge"
		if conditions != nil {
			name := fmt.Sprintf("@swarm%d", i+1)
			a.addMatcher(name, conditions)
			rule += " " + name
		}
		a.add(fmt.Sprintf("%s browser {\n\tover %s\n}", rule, allowance(s)),
			"A swarm. Past this allowance, visitors there",
			"see a short check, once. Search crawlers never do.")
	}
}

// swarmCondition returns the condition for a swarm's URLs, which is empty if they are all over the site.
func swarmCondition(s *stats.Swarm) (condition string, ok bool) {
	switch {
	case s.Parameter != "":
		condition = hasAnyParameter([]string{s.Parameter})
		return condition, condition != ""
	case s.Depth == 1:
		return "path /" + s.Directory + "/*", plainPath.MatchString("/" + s.Directory)
	case s.Depth > 1:
		pattern := "^" + strings.Repeat("/[^/]+", s.Depth-1) + "/" + regexp.QuoteMeta(s.Directory) + "/"
		return "path_regexp " + pattern, plainPath.MatchString("/" + s.Directory)
	}
	return "", true
}

// allowance is a tenth of a swarm's average pace, rounded down.
func allowance(s *stats.Swarm) string {
	perMinute := float64(s.Requests) / 10 / max(s.Last.Sub(s.First).Minutes(), 1)
	for _, n := range []int{300, 100, 30, 10, 3, 1} {
		if perMinute >= float64(n) {
			return fmt.Sprintf("%d/m", n)
		}
	}
	return fmt.Sprintf("%d/h", max(int(60*perMinute), 1))
}
