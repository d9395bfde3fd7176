package caddymodule

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/caddyserver/caddy/v2"

	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify/bots"
)

func replacerOf(r *http.Request) *caddy.Replacer {
	return r.Context().Value(caddy.ReplacerCtxKey).(*caddy.Replacer)
}

// addPlaceholders gives a request its placeholders. Each works out its value when it is asked for.
func (a *App) addPlaceholders(r *http.Request) {
	replacerOf(r).Map(func(name string) (any, bool) {
		if !strings.HasPrefix(name, "botgate.") {
			return nil, false
		}
		if v := visitOf(r); v != nil && name == "botgate.ref" {
			return v.Ref(), true
		} else if v != nil {
			return placeholder(v.Client(), name)
		}
		return placeholder(a.gate.Person(a.inputOf(r)), name)
	})
}

func placeholder(id *policy.Client, name string) (string, bool) {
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
	case "botgate.standing":
		return string(id.Standing), true
	case "botgate.asn":
		if asn := id.Location.Place().ASN; asn != 0 {
			return fmt.Sprint(asn), true
		}
		return "", true
	case "botgate.country":
		return id.Location.Place().Country, true
	case "botgate.ref": // only a refusal has one
		return "", true
	case "botgate.signer":
		return id.Signer, true
	}
	return "", false
}
