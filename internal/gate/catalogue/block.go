package catalogue

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/released"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// Block is a bot block of the configuration.
//
// With the id of a bot of the first release, it amends that bot: lists add, and
// single values replace. With any other id it defines a whole bot, even if a
// catalogue has since gained one of that id.
type Block struct {
	UserAgent   []string
	Operator    string
	Class       string
	Purpose     string
	RobotsToken []string
	// Ranges are prefixes, or the URLs, files or ids of lists.
	Ranges         []string
	RDNS           []string
	Signer         []string
	MismatchIsFake *bool
}

// Check reports the mistakes of one block, without regard to the other blocks.
func (b Block) Check(id string) error {
	id = strings.ToLower(id)
	bot, _, err := b.apply(id, bots.Builtin().Bot(id))
	if err != nil {
		return fmt.Errorf("bot %q: %w", id, err)
	}
	for _, name := range claimsOf(&bot) {
		owner := released.Owner(name)
		if owner != "" && owner != id {
			return bothClaim(owner, id, name)
		}
	}
	bot.Lists = nil // apply has checked them, and the empty catalogue lacks them
	bot.Inconclusive.Lists = nil
	_, err = new(bots.Catalogue).With([]bots.Bot{bot}, nil)
	return err
}

// CheckRange reports whether one word of Block.Ranges is a mistyped address.
func CheckRange(text string) error {
	if !netaddr.LooksLikePrefix(text) {
		return nil
	}
	_, err := netaddr.ParsePrefix(text)
	return err
}

var (
	operatorSyntax = regexp.MustCompile(`^[^\s+]*$`)
	builtinLists   = sync.OnceValue(func() []bots.List { return bots.Builtin().Lists() })
)

// apply returns the bot that the block describes, and the sources of the lists
// that it adds, by id. catalogued is the catalogue's bot of that id, or nil.
func (b Block) apply(id string, catalogued *bots.Bot) (bots.Bot, map[string]string, error) {
	bot := bots.Bot{ID: id, Class: bots.Special, Purpose: bots.Other, Origin: bots.FromConfig}
	amends := released.HasBot(id)
	if amends {
		bot = *catalogued
	}
	if !operatorSyntax.MatchString(b.Operator) {
		return bot, nil, fmt.Errorf(`operator %q cannot be used in a selector; leave out spaces and "+"`, b.Operator)
	}
	bot.Operator = cmp.Or(strings.ToLower(b.Operator), bot.Operator)
	bot.Class = cmp.Or(bots.Class(b.Class), bot.Class)
	bot.Purpose = cmp.Or(bots.Purpose(b.Purpose), bot.Purpose)
	bot.UserAgents = slices.Concat(bot.UserAgents, b.UserAgent)
	bot.RobotsTokens = slices.Concat(bot.RobotsTokens, b.RobotsToken)

	added, sources, err := b.addresses(id)
	if err != nil {
		return bot, nil, err
	}
	bot.Lists = slices.Concat(bot.Lists, added.Lists)
	bot.Prefixes = slices.Concat(bot.Prefixes, added.Prefixes)
	bot.Hosts = slices.Concat(bot.Hosts, added.Hosts)
	signers, err := parseSigners(b.Signer)
	if err != nil {
		return bot, nil, err
	}
	bot.Signers = slices.Concat(bot.Signers, signers)

	if !amends {
		bot.MismatchIsFake = bot.HasAddresses()
		if len(bot.UserAgents) == 0 && (len(bot.Signers) == 0 || bot.HasAddresses()) {
			bot.UserAgents = []string{id}
		}
	}
	if b.MismatchIsFake != nil {
		bot.MismatchIsFake = *b.MismatchIsFake
	}
	return bot, sources, nil
}

// addresses reads Ranges and RDNS. A URL or file becomes a list named "<id>/<n>",
// where n counts on from the built-in bot's lists.
func (b Block) addresses(id string) (added bots.Addresses, sources map[string]string, err error) {
	listsBefore := 0
	if released.HasBot(id) {
		listsBefore = len(bots.Builtin().Bot(id).Lists)
	}
	sources = map[string]string{}
	for _, text := range b.Ranges {
		prefix, err := netaddr.ParsePrefix(text)
		switch {
		case err == nil:
			added.Prefixes = append(added.Prefixes, prefix)
		case netaddr.LooksLikePrefix(text):
			return added, nil, err
		case slices.ContainsFunc(builtinLists(), func(list bots.List) bool { return list.ID == text && !list.OnDemand }):
			added.Lists = append(added.Lists, text)
		default:
			listID := fmt.Sprintf("%s/%d", id, listsBefore+len(added.Lists)+1)
			added.Lists = append(added.Lists, listID)
			sources[listID] = text
		}
	}
	for _, text := range b.RDNS {
		mask, err := bots.ParseMask(text)
		if err != nil {
			return added, nil, err
		}
		added.Hosts = append(added.Hosts, mask)
	}
	return added, sources, nil
}

// parseSigners puts signers' URLs in the form in which a signature names them.
func parseSigners(urls []string) ([]string, error) {
	var signers []string
	for _, url := range urls {
		agent, err := webbotauth.ParseAgent(url)
		if err != nil {
			return nil, err
		}
		signers = append(signers, agent.Signer)
	}
	return signers, nil
}

func listsOf(sources map[string]string) []bots.List {
	var lists []bots.List
	for id, source := range sources {
		lists = append(lists, bots.List{ID: id, Source: source})
	}
	return lists
}
