package catalogue

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// Block is a bot block of the configuration.
//
// If the catalogue has its id, it changes that bot: lists add, and single values
// replace. Otherwise it defines a bot. Either way, it takes its tokens and signers
// from any other bot that has them.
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
	stated, _, err := b.apply(id, emptied(bots.Builtin().Bot(id)))
	if err != nil {
		return fmt.Errorf("bot %q: %w", id, err)
	}
	stated.Lists = nil // apply has checked them, and the empty catalogue lacks them
	alone, err := new(bots.Catalogue).With([]bots.Bot{stated}, nil)
	if err != nil {
		return err
	}
	return tooWide(alone)
}

// emptied returns a bot without tokens or proofs, or nil for nil. A block that
// is applied to it shows what the block itself states.
func emptied(bot *bots.Bot) *bots.Bot {
	if bot == nil {
		return nil
	}
	return &bots.Bot{ID: bot.ID, Class: bot.Class, Purpose: bot.Purpose}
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
	if catalogued != nil {
		bot = *catalogued
	}
	if !operatorSyntax.MatchString(b.Operator) {
		return bot, nil, fmt.Errorf(`operator %q cannot be used in a selector; leave out spaces and "+"`, b.Operator)
	}
	bot.Operator = cmp.Or(strings.ToLower(b.Operator), bot.Operator)
	bot.Class = cmp.Or(bots.Class(b.Class), bot.Class)
	bot.Purpose = cmp.Or(bots.Purpose(b.Purpose), bot.Purpose)
	bot.UserAgents = slices.Concat(bot.UserAgents, b.UserAgent)
	bot.OwnersTokens = b.UserAgent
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

	if catalogued == nil {
		bot.MismatchIsFake = bot.HasAddresses()
		if len(bot.UserAgents) == 0 && (len(bot.Signers) == 0 || bot.HasAddresses()) {
			bot.UserAgents = []string{id}
			bot.OwnersTokens = bot.UserAgents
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
	if builtin := bots.Builtin().Bot(id); builtin != nil {
		listsBefore = len(builtin.Lists)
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
