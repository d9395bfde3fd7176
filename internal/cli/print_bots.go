package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/verify/bots"
)

// describeBots lists catalogue entries, and how each is verified.
func describeBots(all []*bots.Bot) string {
	rows := [][]string{{"ID", "OPERATOR", "CLASS", "PURPOSE", "ROBOTS.TXT", "FROM", "VERIFIED BY"}}
	for _, bot := range all {
		rows = append(rows, []string{
			bot.ID, cmp.Or(bot.Operator, "-"), cmp.Or(string(bot.Class), "-"), string(bot.Purpose),
			cmp.Or(string(bot.Robots), "-"), string(bot.Origin), methods(bot),
		})
	}
	text := columns(rows)
	if len(all) == 1 && all[0].Docs != "" {
		text += "\nDocumentation: " + printable.Text(all[0].Docs) + "\n"
	}
	return text
}

func methods(bot *bots.Bot) string {
	if bot.TokenOnly() {
		return "(only a robots.txt token)"
	}
	return cmp.Or(strings.Join(nonEmpty(
		method("list", bot.Lists), method("range", bot.Prefixes), method("dns", bot.Hosts), method("signature", bot.Signers),
	), "; "), "nothing")
}

func method[T any](name string, values []T) string {
	if len(values) == 0 {
		return ""
	}
	return name + " " + strings.Trim(fmt.Sprint(values), "[]")
}
