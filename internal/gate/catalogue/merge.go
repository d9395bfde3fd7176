package catalogue

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/botgate/botgate/verify/bots"
)

// claimsOf returns what only one bot may have: its tokens, in lower case, and its signers.
func claimsOf(bot *bots.Bot) []string {
	claims := slices.Clone(bot.Signers)
	for _, token := range bot.UserAgents {
		claims = append(claims, strings.ToLower(token))
	}
	return claims
}

func bothClaim(first, second, claim string) error {
	return fmt.Errorf("bots %q and %q both claim %q; give it to one of them", first, second, claim)
}

// overlay is base.With, except that base's bots give up the tokens and signers that the added ones have.
func overlay(base *bots.Catalogue, added []bots.Bot, lists []bots.List) (*bots.Catalogue, error) {
	if len(added)+len(lists) == 0 {
		return base, nil
	}
	taken := map[string]bool{}
	for i := range added {
		for _, claim := range claimsOf(&added[i]) {
			taken[claim] = true
		}
	}
	var changed []bots.Bot
	for _, bot := range base.Bots() {
		if slices.ContainsFunc(claimsOf(bot), func(claim string) bool { return taken[claim] }) {
			changed = append(changed, without(*bot, taken))
		}
	}
	return base.With(append(changed, added...), lists) // of two with one id, the later stands
}

// without returns the bot without the given claims.
func without(bot bots.Bot, claims map[string]bool) bots.Bot {
	bot.UserAgents = slices.DeleteFunc(slices.Clone(bot.UserAgents), func(token string) bool {
		return claims[strings.ToLower(token)]
	})
	bot.Signers = slices.DeleteFunc(slices.Clone(bot.Signers), func(signer string) bool { return claims[signer] })
	return bot
}

// withBlocks applies the bot blocks. It also returns the sources of their own lists, by id.
func withBlocks(base *bots.Catalogue, blocks map[string]Block) (*bots.Catalogue, map[string]string, error) {
	ids := slices.Sorted(maps.Keys(blocks))

	// A block that changes a bot inherits that bot's claims, but not those that any
	// block states. So first find what the blocks state.
	stated := map[string]bool{}
	statedBy := map[string]string{}
	for _, id := range ids {
		bot, _, err := blocks[id].apply(strings.ToLower(id), emptied(base.Bot(strings.ToLower(id))))
		if err != nil {
			return nil, nil, fmt.Errorf("bot %q: %w", id, err)
		}
		for _, claim := range claimsOf(&bot) {
			if other, ok := statedBy[claim]; ok && !strings.EqualFold(other, id) {
				return nil, nil, bothClaim(strings.ToLower(other), strings.ToLower(id), claim)
			}
			stated[claim] = true
			statedBy[claim] = id
		}
	}

	var added []bots.Bot
	sources := map[string]string{}
	for _, id := range ids {
		block := blocks[id]
		id = strings.ToLower(id)
		inherited := base.Bot(id)
		if inherited != nil {
			inherited = new(without(*inherited, stated))
		}
		bot, ownSources, err := block.apply(id, inherited)
		if err != nil {
			return nil, nil, fmt.Errorf("bot %q: %w", id, err)
		}
		added = append(added, bot)
		maps.Copy(sources, ownSources)
	}
	merged, err := overlay(base, added, listsOf(sources))
	return merged, sources, err
}

// withNames adds those bots of the names feed that base knows by no id, token or robots.txt name.
func withNames(base *bots.Catalogue, named []bots.Bot) (*bots.Catalogue, error) {
	if len(named) == 0 {
		return base, nil
	}
	known := map[string]bool{}
	for _, bot := range base.Bots() {
		for _, name := range slices.Concat(bot.UserAgents, bot.RobotsTokens) {
			known[idFor(name)] = true
		}
	}
	var added []bots.Bot
	for _, bot := range named {
		claim := base.Claim(bot.UserAgents[0])
		if !known[bot.ID] && base.Bot(bot.ID) == nil && (claim == nil || claim == bots.Unlisted) {
			added = append(added, bot)
		}
	}
	return base.With(added, nil)
}

// withPlaceholders adds a list without a source for each id that base lacks, and returns those ids.
func withPlaceholders(base *bots.Catalogue, ids []string) (*bots.Catalogue, []string, error) {
	known := map[string]bool{}
	for _, list := range base.Lists() {
		known[list.ID] = true
	}
	var missing []string
	var lists []bots.List
	for _, id := range ids {
		if !known[id] {
			missing = append(missing, id)
			lists = append(lists, bots.List{ID: id})
		}
	}
	merged, err := overlay(base, nil, lists)
	return merged, missing, err
}
