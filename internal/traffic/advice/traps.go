package advice

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/botgate/botgate/internal/traffic/stats"
)

const maxTrapRules = 5

// With plainName, these are all of a client's text that may go into a Caddyfile.
var (
	plainPath = regexp.MustCompile(`^/[\w/.*~%:-]*$`)
	// fancyName is a name such as filter[colour], which only a regular expression can hold.
	fancyName = regexp.MustCompile(`^[\w.~%:\[\]-]+$`)
)

func (a *advice) throttleTraps() {
	groups, leftOut := groupTraps(a.Traps)
	for _, group := range groups[:min(maxTrapRules, len(groups))] {
		conditions := append(a.onHost(group[0].Host), trapConditions(group)...)
		// The name follows from the conditions, so a rule from earlier advice is known by it.
		name := fmt.Sprintf("@trap_%04x", uint16(xxhash.Sum64String(strings.Join(conditions, "\n"))))
		if !a.has(name) {
			a.add(matcher(name, conditions)+"\nthrottle "+name+" ai seo archive other unlisted 10/m",
				"A crawl trap ("+group[0].Kind+"). This slows the bots that wander in it, but not search crawlers.")
		}
	}
	if groups != nil {
		a.remark("A Disallow in robots.txt would stop search crawlers too, at a price: those URLs leave",
			"search results, and so may any page that only they link to.")
	}
	if leftOut {
		a.remark("No rule is suggested for a trap whose URLs need a matcher of your own.")
	}
}

// groupTraps lets traps with the same parameters, such as each category of a shop, share a rule.
func groupTraps(traps []*stats.Trap) (groups [][]*stats.Trap, leftOut bool) {
	for _, t := range traps {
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
	return groups, leftOut
}

func matcher(name string, conditions []string) string {
	if len(conditions) == 1 {
		return name + " " + conditions[0]
	}
	return name + " {\n" + strings.Join(indent("\t", conditions), "\n") + "\n}"
}

// onHost returns the condition that keeps a matcher to the host of its finding.
func (a *advice) onHost(host string) []string {
	if len(a.Hosts) > 1 && plainName.MatchString(host) {
		return []string{"host " + host}
	}
	return nil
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
