package bots

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/text/suggest"
)

// Catalogue is a set of bots and their lists. It is safe for concurrent use.
type Catalogue struct {
	bots     []*Bot
	lists    []List
	byID     map[string]*Bot
	bySigner map[string]*Bot
	agents   *automaton
}

// Bots returns every bot, in order of id.
func (c *Catalogue) Bots() []*Bot { return slices.Clone(c.bots) }

// Lists returns every list, in order of id.
func (c *Catalogue) Lists() []List { return slices.Clone(c.lists) }

// Bot returns the bot with that id, or nil.
func (c *Catalogue) Bot(id string) *Bot { return c.byID[id] }

// BySigner returns the bot that a Web Bot Auth identity proves, or nil.
func (c *Catalogue) BySigner(signer string) *Bot { return c.bySigner[signer] }

// With returns a catalogue in which the given bots and lists are added, or
// replace those with the same id. Two bots may not share a token or a signer.
func (c *Catalogue) With(bots []Bot, lists []List) (*Catalogue, error) {
	next := &Catalogue{byID: map[string]*Bot{}, bySigner: map[string]*Bot{}}
	maps.Copy(next.byID, c.byID)
	listsByID := map[string]List{}
	for _, list := range slices.Concat(c.lists, lists) {
		listsByID[list.ID] = list
	}
	next.lists = slices.SortedFunc(maps.Values(listsByID), func(a, b List) int { return cmp.Compare(a.ID, b.ID) })

	for _, bot := range bots {
		if err := bot.check(listsByID); err != nil {
			return nil, fmt.Errorf("bot %q: %w", bot.ID, err)
		}
		bot.Origin = cmp.Or(bot.Origin, FromConfig)
		bot.RobotsTokens = bot.completeRobotsTokens()
		next.byID[bot.ID] = &bot
	}
	next.bots = slices.SortedFunc(maps.Values(next.byID), func(a, b *Bot) int { return cmp.Compare(a.ID, b.ID) })
	return next, next.index()
}

func (c *Catalogue) index() error {
	byToken := map[string]*Bot{}
	for _, bot := range c.bots {
		for _, token := range bot.UserAgents {
			if err := assign(byToken, lowerASCII(token), bot); err != nil {
				return err
			}
		}
		for _, signer := range bot.Signers {
			if err := assign(c.bySigner, signer, bot); err != nil {
				return err
			}
		}
	}
	c.agents = newAutomaton(byToken)

	return nil
}

// assign gives a token or a signer to a bot.
func assign(owners map[string]*Bot, name string, bot *Bot) error {
	if other := owners[name]; other != nil && other != bot {
		return fmt.Errorf("bots %q and %q both claim %q; give it to one of them", other.ID, bot.ID, name)
	}
	owners[name] = bot
	return nil
}

var (
	idSyntax = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)
	anchors  = []string{"start", "exact", "contact"}
)

func (b *Bot) check(lists map[string]List) error {
	switch {
	case !idSyntax.MatchString(b.ID) || b.ID == Unlisted.ID:
		return errors.New(`an id is made of lower-case letters, digits, ".", "_" and "-", and is not "unlisted"`)
	case !slices.Contains(Classes(), b.Class) && !b.IsUnlisted():
		return suggest.Unknown("class", string(b.Class), Classes())
	case !slices.Contains(Purposes(), b.Purpose):
		return suggest.Unknown("purpose", string(b.Purpose), Purposes())
	case b.Robots != "" && !slices.Contains(Conducts(), b.Robots):
		return suggest.Unknown("robots conduct", string(b.Robots), Conducts())
	case b.Anchor != "" && !slices.Contains(anchors, b.Anchor):
		return suggest.Unknown("anchor", b.Anchor, anchors)
	case slices.Contains(b.UserAgents, ""):
		return errors.New("an empty user_agent token would match everyone")
	}
	for _, id := range slices.Concat(b.Lists, b.Inconclusive.Lists) {
		if _, ok := lists[id]; !ok {
			return suggest.Unknown("list", id, slices.Sorted(maps.Keys(lists)))
		}
	}
	for _, mask := range slices.Concat(b.Hosts, b.Inconclusive.Hosts) {
		parsed, err := ParseMask(string(mask))
		if parsed != mask {
			return cmp.Or(err, fmt.Errorf("write the host mask %q as %q", mask, parsed))
		}
	}
	return nil
}

// completeRobotsTokens returns the bot's RobotsTokens, or its User-Agent tokens if it has none, and then its id.
func (b *Bot) completeRobotsTokens() []string {
	tokens := slices.Clone(b.RobotsTokens)
	if len(tokens) == 0 {
		for _, token := range b.UserAgents {
			tokens = append(tokens, strings.TrimSuffix(token, "/"))
		}
	}
	for i, token := range tokens {
		tokens[i] = strings.ReplaceAll(token, " ", "-") // as package robots reads such names
	}
	if !slices.ContainsFunc(tokens, func(token string) bool { return strings.EqualFold(token, b.ID) }) {
		tokens = append(tokens, b.ID)
	}
	return tokens
}
