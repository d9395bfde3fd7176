package policy

import (
	"net/http"
	"slices"
	"strings"

	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// This file keeps the search promises for each request. Every refusal of an
// access rule passes through spared and refusal, whatever its action.

// spared reports whether a rule must leave a verified search crawler alone. New
// rejects most such rules, but cannot foresee a newer catalogue, or a crawler
// that carries someone else's signature.
func spared(f *Facts, rule *Rule) bool {
	return f.Client.VerifiedSearch() && !rule.selector.names(&f.Client)
}

// refusal softens a rule's refusal where the client may be a crawler that the
// site depends on. Google drops a URL that answers any 4xx but 429.
func refusal(f *Facts, rule *Rule) Intent {
	if f.Client.MayBeVital() && !rule.selector.names(&f.Client) {
		return soften(rule)
	}
	return Intent{Rule: rule, Status: rule.Status, Message: rule.spec.message}
}

// MayBeVital reports whether the client may be a search crawler or an ad bot that we failed to verify.
func (c *Client) MayBeVital() bool { return isVital(c.Bot) && c.Doubt() != "" }

// soften asks a client to come back, in place of a rule's own answer.
func soften(rule *Rule) Intent {
	status := http.StatusTooManyRequests
	if rule.Status == http.StatusServiceUnavailable {
		status = rule.Status // that asks a crawler to come back, too
	}
	return Intent{Rule: rule, Status: status, Softened: true, Message: "This client could not be verified. Try again later."}
}

// isVital reports whether a site's place in search, or its ads, depend on a bot.
func isVital(bot *bots.Bot) bool {
	return bot != nil && bot.Purpose == bots.Search || servesAdsOrSearchConsole(bot)
}

// searchConsoleTools are not search crawlers, but refusing them breaks Search Console.
var searchConsoleTools = []string{"google-inspectiontool", "google-site-verification"}

func servesAdsOrSearchConsole(bot *bots.Bot) bool {
	return bot != nil && (bot.Purpose == bots.Ads || slices.Contains(searchConsoleTools, bot.ID))
}

// exempt reports whether no rule may touch the request. It compares the raw path
// whole, because /robots.txt/../x is not robots.txt.
func (f *Facts) exempt() bool {
	switch {
	case !f.isRead():
		return false
	case f.RobotsRedirect:
		return true
	case f.Query != "":
		return false // a front controller would serve any page through it
	}
	return f.Path == "/robots.txt" || f.Path == webbotauth.DirectoryPath || isACMEChallenge(f.Path)
}

func isACMEChallenge(path string) bool {
	const base64url = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	token, ok := strings.CutPrefix(path, "/.well-known/acme-challenge/")
	return ok && token != "" && strings.Trim(token, base64url) == ""
}
