package caddymodule

import (
	"cmp"
	"net/http"

	"github.com/caddyserver/caddy/v2"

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
	case "botgate.signer":
		return id.Signer, true
	}
	return nil, false
}
