package report

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/stats"
	"github.com/botgate/botgate/verify/bots"
)

const (
	maxTrapRules = 3
	// A bot is heavy with a twentieth of all requests, and at least this many.
	minHeavyRequests = 100
)

// plainText is all of a log that may go into a Caddyfile.
var plainText = regexp.MustCompile(`^[\w/.*~-]+$`)

// advise writes the Caddyfile lines that address a report's findings.
func advise(r *stats.Report, catalogue *bots.Catalogue) []string {
	var matchers, rules []string
	add := func(why, rule string) {
		if rules = append(rules, "\t# "+why); rule != "" {
			rules = append(rules, "\t"+rule)
		}
	}
	// Slowing or refusing these costs a site its ranking, its ads or its tools.
	isFairGame := func(b *stats.Bot) bool {
		return catalogue.Bot(b.Bot) != nil && !slices.Contains([]string{"search", "ads", "tool", "monitoring"}, b.Purpose)
	}

	if slices.ContainsFunc(r.SearchRefusals, func(s *stats.SearchRefusal) bool { return s.Rule != "" && isDenial(s.Status) }) {
		add("Rules refused search crawlers. Put this first, unless that is meant.", "allow verified+search")
	} else if slices.ContainsFunc(r.SearchRefusals, func(s *stats.SearchRefusal) bool { return isDenial(s.Status) }) {
		add("Something refused search crawlers. If that is not meant, spare the matcher 'botgate search' there.", "")
	}
	if len(r.Impostors) > 0 {
		add("Impostors. The defaults refuse them too.", "deny spoofed")
	}
	if ids := botIDs(r, func(b *stats.Bot) bool { return b.RobotsViolations > 0 && isFairGame(b) }); ids != "" {
		add("These broke robots.txt.", "enforce_robots "+ids)
	}
	if ids := botIDs(r, func(b *stats.Bot) bool { return b.Requests >= max(minHeavyRequests, r.Requests/20) && isFairGame(b) }); ids != "" {
		add("Each of these made over a twentieth of all requests.", "throttle "+ids+" 30/m")
	}
	for i, trap := range first(maxTrapRules, r.Traps) {
		name := fmt.Sprintf("@trap%d", i+1)
		if lines := trapMatcher(name, trap); lines != nil {
			matchers = append(matchers, lines...)
			add("A crawl trap ("+trap.Kind+"). Disallow it in robots.txt too, which stops search crawlers.", "throttle "+name+" claimed !claimed+search 10/m")
		}
	}

	var lines []string
	if len(r.Warnings) > 0 {
		lines = []string{
			"# First, in the global options, so that Caddy sees the client behind the proxy:",
			"#   servers {", "#       trusted_proxies static <the proxy's ranges>", "#       trusted_proxies_strict", "#   }",
		}
	}
	if rules == nil {
		return append(lines, "botgate")
	}
	return slices.Concat(lines, matchers, []string{"botgate {"}, rules, []string{"}"})
}

func isDenial(status int) bool {
	return status < http.StatusInternalServerError && status != http.StatusTooManyRequests
}

func botIDs(r *stats.Report, wanted func(*stats.Bot) bool) string {
	var ids []string
	for _, b := range r.Bots {
		if wanted(b) {
			ids = append(ids, b.Bot)
		}
	}
	return strings.Join(ids, " ")
}

func trapMatcher(name string, t *stats.Trap) []string {
	if !plainText.MatchString(t.Path) || !strings.HasPrefix(t.Path, "/") {
		return nil
	}
	if len(t.Parameters) == 0 {
		return []string{name + " path " + t.Path}
	}
	if !plainText.MatchString(t.Parameters[0]) {
		return nil
	}
	return []string{name + " {", "\tpath " + t.Path, "\tquery " + t.Parameters[0] + "=*", "}"}
}
