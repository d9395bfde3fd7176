package policy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// safeguard has the last word on access, so that no rule can bypass it. Google
// drops a URL that answers any 4xx but 429.
func safeguard(f *Facts, intent Intent) Intent {
	id := &f.Identity
	switch {
	case f.exempt():
		return Intent{Exempt: true}
	case intent.Status == 0 || !id.ClaimsSearch() || intent.Rule.selector.names(id):
		return intent
	case id.Verdict == verify.Verified:
		// New refuses such rules, but cannot foresee a crawler that carries someone else's signature.
		return Intent{}
	case intent.Status < 500 && (id.InDoubt() || id.Verdict == verify.Spoofed && f.Forwarded):
		return Intent{Rule: intent.Rule, Status: http.StatusTooManyRequests, Softened: true}
	}
	return intent
}

// exempt compares the raw path whole: /robots.txt/../x is not robots.txt.
func (f *Facts) exempt() bool {
	if f.Method != http.MethodGet && f.Method != http.MethodHead {
		return false
	}
	const base64url = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	if token, ok := strings.CutPrefix(f.Path, "/.well-known/acme-challenge/"); ok && token != "" && strings.Trim(token, base64url) == "" {
		return true
	}
	return f.Path == "/robots.txt" || f.Path == webbotauth.DirectoryPath || f.RobotsRedirect
}

// siteTools are not search crawlers, but refusing them breaks Search Console.
var siteTools = []string{"google-inspectiontool", "google-site-verification"}

// checkReach looks at whom a new rule reaches, given the rules before it.
func (p *Policy) checkReach(rule *Rule, catalogue *bots.Catalogue) error {
	if rule.Action == Allow {
		p.warnOfUnprovable(rule, catalogue)
	}
	if rule.Action != Deny && rule.Action != EnforceRobots {
		return nil
	}
	var crawlers, fragile []string
	for _, bot := range catalogue.Bots() {
		switch {
		case !slices.ContainsFunc(genuineForms(bot), func(id verify.Identity) bool { return p.refusesUnnamed(rule, &id) }):
		case bot.Purpose == bots.Search && bot.Verifiable():
			crawlers = append(crawlers, bot.ID)
		case (bot.Purpose == bots.Ads || slices.Contains(siteTools, bot.ID)) && !rule.NamedOnly:
			fragile = append(fragile, bot.ID)
		}
	}
	if crawlers != nil {
		return fmt.Errorf(`this could refuse verified search crawlers, and remove the site from their indexes: %s. `+
			`Add "!search" to spare them, or "search" to refuse them on purpose`, strings.Join(crawlers, ", "))
	}
	if fragile != nil {
		p.warnings = append(p.warnings, rule.describe(fmt.Sprintf(`this also refuses bots that ads or Search Console depend on: %s. `+
			`Except them ("!claimed+ads", "!<id>"), or name them ("ads", "<id>") if that is meant`, strings.Join(fragile, ", "))))
	}
	return nil
}

func (p *Policy) refusesUnnamed(rule *Rule, id *verify.Identity) bool {
	return rule.selector.Matches(id) && !rule.selector.names(id) && !slices.ContainsFunc(p.access, func(earlier *Rule) bool {
		return earlier.Action == Allow && earlier.Matcher == "" && earlier.selector.Matches(id)
	})
}

func (p *Policy) warnOfUnprovable(rule *Rule, catalogue *bots.Catalogue) {
	for _, t := range rule.selector.terms {
		if t.verdicts != nil || t.signer != "" {
			continue
		}
		var left []string
		for _, bot := range catalogue.Bots() {
			if id := genuine(bot); t.bots[bot] && !bot.TokenOnly() && !anyMatches(rule.selector.terms, &id) {
				left = append(left, bot.ID)
			}
		}
		if left != nil {
			p.warnings = append(p.warnings, rule.describe(fmt.Sprintf(
				"%q leaves out bots that cannot be verified: %s. To go by their User-Agent alone, write %q", t.text, strings.Join(left, ", "), "claimed+"+t.text)))
		}
	}
}
