package caddymodule

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"

	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

func replacerOf(r *http.Request) *caddy.Replacer {
	return r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
}

// publishPerson gives a request that makes no claim its placeholders, without allocating.
func publishPerson(r *http.Request) { replacerOf(r).Map(personPlaceholder) }

func personPlaceholder(name string) (any, bool) { return placeholder(&verify.Identity{}, name) }

func placeholder(id *verify.Identity, name string) (any, bool) {
	bot := cmp.Or(id.Bot, &bots.Bot{})
	switch name {
	case "botgate.bot":
		return bot.ID, true
	case "botgate.operator":
		return bot.Operator, true
	case "botgate.class":
		return string(bot.Class), true
	case "botgate.purpose":
		return string(bot.Purpose), true
	case "botgate.verdict":
		return id.Verdict.String(), true
	case "botgate.proof":
		return string(id.Proof), true
	case "botgate.reason":
		return string(id.Reason), true
	case "botgate.browser":
		return id.Browser.String(), true
	case "botgate.signals":
		return id.Browser.Signals(), true
	case "botgate.signer":
		return id.Signer, true
	}
	return nil, false
}

// browserPlaceholder finds a use of the browser placeholders. A template's text
// is not in the configuration, so any template may be one.
var browserPlaceholder = regexp.MustCompile(`botgate\.(browser|signals)|"handler":\s*"templates"`)

// findPlaceholders has browser signals worked out for everyone if a placeholder
// shows them. The first of our modules to be provisioned looks, because the routes
// that could use them are then still in their JSON form.
func (a *App) findPlaceholders() {
	if a.placeholdersSought {
		return
	}
	a.placeholdersSought = true
	for _, server := range a.servers() {
		routes := [][]byte{
			caddyconfig.JSON(server.Routes, nil),
			caddyconfig.JSON(server.Errors, nil),
			caddyconfig.JSON(server.NamedRoutes, nil),
		}
		for _, route := range server.Routes { // Caddy may have loaded these already
			routes = append(routes, caddyconfig.JSON(route.MatcherSets, nil), caddyconfig.JSON(route.Handlers, nil))
		}
		if slices.ContainsFunc(routes, browserPlaceholder.Match) {
			a.showsBrowsers = true
			a.gate.VisitEveryone()
		}
	}
}
