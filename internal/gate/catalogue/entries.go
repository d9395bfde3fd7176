package catalogue

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify/bots"
)

// parseCatalogue reads entries in the built-in format. It skips those that it
// cannot use, because a file that is written for a later release may have some.
func parseCatalogue(text []byte) (*feed, error) {
	entries, err := bots.Parse(text)
	if err != nil {
		return nil, err
	}
	if err := checkSize(entries.Bots, entries.Lists); err != nil {
		return nil, err
	}
	f := &feed{text: string(text), skipped: entries.Skipped}

	known := checker{lists: map[string]bool{}, owners: map[string]string{}}
	for _, list := range builtinLists() {
		known.lists[list.ID] = true
	}
	for _, list := range entries.Lists {
		if err := checkList(list); err != nil {
			f.skipped = append(f.skipped, fmt.Errorf("list %q: %w", list.ID, err))
			continue
		}
		known.lists[list.ID] = true
		f.lists = append(f.lists, list)
	}
	for _, bot := range entries.Bots {
		if err := known.admit(&bot); err != nil {
			f.skipped = append(f.skipped, err)
			continue
		}
		f.bots = append(f.bots, bot)
	}

	switch {
	case len(f.bots) == 0 && len(f.skipped) > 0:
		return nil, fmt.Errorf("it has no usable bot: %w", f.skipped[0])
	case len(f.bots)+len(f.lists) == 0:
		return nil, errors.New("it has no [[bot]] and no [list.<id>]")
	}
	return f, nil
}

func checkList(list bots.List) error {
	if !persist.IsURL(list.Source) {
		return fmt.Errorf(`it needs an HTTPS url; to read it from a file, also write "ranges %s <file>"`, list.ID)
	}
	return CheckLocation(list.Source)
}

// checker checks the bots of one file, each against those before it.
type checker struct {
	// lists holds the ids of the lists that a bot may use.
	lists map[string]bool
	// owners gives the id of the bot that has a token or a signer.
	owners map[string]string
}

// admit checks a bot, puts its signers in their usual form, and records its claims.
func (c checker) admit(bot *bots.Bot) error {
	signers, err := parseSigners(bot.Signers)
	if err != nil {
		return fmt.Errorf("bot %q: %w", bot.ID, err)
	}
	bot.Signers = signers
	if err := c.checkAlone(bot); err != nil {
		return err
	}
	claims := claimsOf(bot)
	for _, claim := range claims {
		if owner, ok := c.owners[claim]; ok {
			return bothClaim(owner, bot.ID, claim)
		}
	}
	for _, claim := range claims {
		c.owners[claim] = bot.ID
	}
	return nil
}

// browsers are User-Agents of people. A token that one of them holds is a mistake.
var browsers = []string{
	"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36 Edg/140.0.0.0",
	"Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Mobile Safari/537.36",
	"Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/26.0 Mobile/15E148 Safari/604.1",
	"Mozilla/5.0 (Macintosh; Intel Mac OS X 10.15; rv:143.0) Gecko/20100101 Firefox/143.0",
}

// crawlers are User-Agents of search crawlers, by id. A token that stands before
// a crawler's own would take its name, and so its protection.
var crawlers = map[string]string{
	"googlebot": "Mozilla/5.0 (Linux; Android 6.0.1; Nexus 5X Build/MMB29P) AppleWebKit/537.36 (KHTML, like Gecko) " +
		"Chrome/140.0.0.0 Mobile Safari/537.36 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
	"bingbot": "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm) " +
		"Chrome/116.0.1938.76 Safari/537.36",
}

// tooWide reports a bot of the catalogue whose token matches people or a search crawler.
func tooWide(catalogue *bots.Catalogue) error {
	const fix = "use a token that only the bot sends"
	for _, browser := range browsers {
		if bot := catalogue.Claim(browser); bot != nil {
			return fmt.Errorf("bot %q: its user_agent matches people's browsers; %s", bot.ID, fix)
		}
	}
	for id, userAgent := range crawlers {
		bot := catalogue.Claim(userAgent + " " + strings.Join(bots.Builtin().Bot(id).UserAgents, " "))
		if bot != nil && bot != bots.Unlisted && bot.ID != id {
			return fmt.Errorf("bot %q: its user_agent matches the search crawler %s; %s", bot.ID, id, fix)
		}
	}
	// Google and Bing also crawl under other names, such as Googlebot-Image.
	for _, crawler := range bots.Builtin().Bots() {
		if crawler.Purpose != bots.Search || crawler.Operator != "google" && crawler.Operator != "microsoft" {
			continue
		}
		for _, token := range crawler.UserAgents {
			if bot := catalogue.Claim(token); bot != nil && bot.ID != crawler.ID && !bot.IsUnlisted() {
				return fmt.Errorf("bot %q: its user_agent matches the search crawler %s; %s", bot.ID, crawler.ID, fix)
			}
		}
	}
	return nil
}

func (c checker) checkAlone(bot *bots.Bot) error {
	if policy.IsWord(bot.ID) {
		return selectorWordError(bot.ID)
	}
	// These fields reach terminals and the published robots.txt.
	for _, text := range slices.Concat(bot.UserAgents, bot.RobotsTokens, []string{bot.Operator, bot.Docs}) {
		if strings.ContainsFunc(text, unicode.IsControl) {
			return fmt.Errorf("bot %q: %q has a control character", bot.ID, text)
		}
	}
	var lists []bots.List
	for _, id := range slices.Concat(bot.Lists, bot.Inconclusive.Lists) {
		if !c.lists[id] {
			return fmt.Errorf("bot %q: list %q is not built in, and the file has no usable [list.<id>] for it", bot.ID, id)
		}
		lists = append(lists, bots.List{ID: id})
	}
	alone, err := new(bots.Catalogue).With([]bots.Bot{*bot}, lists)
	if err != nil {
		return err
	}
	return tooWide(alone)
}
