package caddymodule

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/cidr"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// Bot is a new bot, or changes to a catalogued one: lists add, and single values replace.
type Bot struct {
	// Tokens that claim the bot. Default for a new bot without a signer: its id.
	UserAgent []string `json:"user_agent,omitempty"`
	// Who runs it.
	Operator string `json:"operator,omitempty"`
	// common, special or user_triggered. Default for a new bot: special.
	Class string `json:"class,omitempty"`
	// What it is for, such as search or monitoring. Default for a new bot: other.
	Purpose string `json:"purpose,omitempty"`
	// The robots.txt groups that it answers to. Default: its User-Agent tokens.
	RobotsToken []string `json:"robots_token,omitempty"`
	// Its addresses: prefixes, or the URLs, files or ids of lists.
	Ranges []string `json:"ranges,omitempty"`
	// Masks of its reverse DNS names.
	RDNS []string `json:"rdns,omitempty"`
	// The URLs under which it signs.
	Signer []string `json:"signer,omitempty"`
	// Whether a client that misses every address method is spoofed.
	// Default for a new bot: true if it has one.
	MismatchIsFake *bool `json:"mismatch_is_fake,omitempty"`
}

// catalogue applies the bot blocks. sources gives the lists that they add, by id.
func (a *App) catalogue() (catalogue *bots.Catalogue, sources map[string]string, err error) {
	sources = map[string]string{}
	if len(a.Bots) == 0 {
		return bots.Builtin(), sources, nil
	}
	var changed []bots.Bot
	for _, id := range slices.Sorted(maps.Keys(a.Bots)) {
		bot, err := cmp.Or(a.Bots[id], new(Bot)).apply(strings.ToLower(id), sources)
		if err != nil {
			return nil, nil, fmt.Errorf("bot %q: %w", id, err)
		}
		changed = append(changed, bot)
	}
	var lists []bots.List
	for id, source := range sources {
		lists = append(lists, bots.List{ID: id, Source: source})
	}
	catalogue, err = bots.Builtin().With(changed, lists)
	return catalogue, sources, err
}

var operatorSyntax = regexp.MustCompile(`^[^\s+]*$`)

func (b *Bot) apply(id string, sources map[string]string) (bots.Bot, error) {
	bot, catalogued := bots.Bot{ID: id, Class: bots.Special, Purpose: bots.Other}, bots.Builtin().Bot(id)
	if catalogued != nil {
		bot = *catalogued
	}
	if !operatorSyntax.MatchString(b.Operator) {
		return bot, fmt.Errorf(`operator %q cannot be used in a selector; leave out spaces and "+"`, b.Operator)
	}
	bot.Operator = cmp.Or(strings.ToLower(b.Operator), bot.Operator)
	bot.Class = cmp.Or(bots.Class(b.Class), bot.Class)
	bot.Purpose = cmp.Or(bots.Purpose(b.Purpose), bot.Purpose)
	bot.UserAgents = slices.Concat(bot.UserAgents, b.UserAgent)
	bot.RobotsTokens = slices.Concat(bot.RobotsTokens, b.RobotsToken)

	// Clipped, so that appending never writes into the built-in catalogue.
	bot.Lists, bot.Prefixes, bot.Hosts, bot.Signers = slices.Clip(bot.Lists), slices.Clip(bot.Prefixes), slices.Clip(bot.Hosts), slices.Clip(bot.Signers)
	for _, text := range b.Ranges {
		if err := addRange(&bot, text, sources); err != nil {
			return bot, err
		}
	}
	for _, text := range b.RDNS {
		mask, err := bots.ParseMask(text)
		if err != nil {
			return bot, err
		}
		bot.Hosts = append(bot.Hosts, mask)
	}
	for _, text := range b.Signer {
		agent, err := webbotauth.ParseAgent(text)
		if err != nil {
			return bot, err
		}
		bot.Signers = append(bot.Signers, agent.Signer)
	}

	if catalogued == nil {
		bot.MismatchIsFake = bot.HasAddresses()
		if bot.UserAgents == nil && (bot.Signers == nil || bot.HasAddresses()) {
			bot.UserAgents = []string{id}
		}
	}
	if b.MismatchIsFake != nil {
		bot.MismatchIsFake = *b.MismatchIsFake
	}
	return bot, nil
}

// meantAsAddress keeps a mistyped prefix from being taken for a file name.
var meantAsAddress = regexp.MustCompile(`^([\d.]+|[[:xdigit:].]*:[[:xdigit:]:.]*)(/\d*)?$`)

func addRange(bot *bots.Bot, text string, sources map[string]string) error {
	prefix, err := cidr.Parse(text)
	switch {
	case err == nil:
		bot.Prefixes = append(bot.Prefixes, prefix)
	case meantAsAddress.MatchString(text):
		return err
	case slices.Contains(listIDs(), text):
		bot.Lists = append(bot.Lists, text)
	default:
		id := fmt.Sprintf("%s/%d", bot.ID, len(bot.Lists)+1)
		bot.Lists, sources[id] = append(bot.Lists, id), text
	}
	return nil
}

func listIDs() []string {
	var ids []string
	for _, list := range bots.Builtin().Lists() {
		ids = append(ids, list.ID)
	}
	return ids
}
