package bots

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"

	"github.com/botgate/botgate/internal/suggest"
)

// Catalogue is a set of bots and their lists. It is safe for concurrent use.
type Catalogue struct {
	bots     []*Bot
	lists    []List
	byID     map[string]*Bot
	bySigner map[string]*Bot
	agents   *automaton

	recent    recentClaims
	claimable []*Bot // every answer of Claim
	indexOf   map[*Bot]uint64
}

//go:embed data/*.toml
var data embed.FS

var builtin = sync.OnceValue(func() *Catalogue {
	c, err := load(data)
	if err != nil {
		panic("botgate: the embedded catalogue is broken: " + err.Error())
	}
	return c
})

// Builtin returns the embedded catalogue.
func Builtin() *Catalogue { return builtin() }

// Bots returns every bot, in order of id.
func (c *Catalogue) Bots() []*Bot { return slices.Clone(c.bots) }

// Lists returns every list, in order of id.
func (c *Catalogue) Lists() []List { return slices.Clone(c.lists) }

// Bot returns the bot with that id, or nil.
func (c *Catalogue) Bot(id string) *Bot { return c.byID[id] }

// BySigner returns the bot that a Web Bot Auth identity proves, or nil.
func (c *Catalogue) BySigner(signer string) *Bot { return c.bySigner[signer] }

// With returns a catalogue in which the given bots and lists are added, or
// replace those with the same id.
func (c *Catalogue) With(bots []Bot, lists []List) (*Catalogue, error) {
	next := &Catalogue{byID: maps.Clone(c.byID), bySigner: map[string]*Bot{}}
	listsByID := map[string]List{}
	for _, list := range slices.Concat(c.lists, lists) {
		listsByID[list.ID] = list
	}
	next.lists = slices.SortedFunc(maps.Values(listsByID), func(a, b List) int { return cmp.Compare(a.ID, b.ID) })

	for _, bot := range bots {
		if err := bot.check(listsByID); err != nil {
			return nil, fmt.Errorf("bot %q: %w", bot.ID, err)
		}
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
	c.agents, c.recent.seed = newAutomaton(byToken), maphash.MakeSeed()
	c.claimable, c.indexOf = append([]*Bot{nil, Unlisted}, c.bots...), map[*Bot]uint64{}
	for i, bot := range c.claimable {
		c.indexOf[bot] = uint64(i)
	}
	return nil
}

func assign(owners map[string]*Bot, name string, bot *Bot) error {
	if other := owners[name]; other != nil && other != bot {
		return fmt.Errorf("bots %q and %q both claim %q; give it to one of them", other.ID, bot.ID, name)
	}
	owners[name] = bot
	return nil
}

var idSyntax = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)

func (b *Bot) check(lists map[string]List) error {
	switch {
	case !idSyntax.MatchString(b.ID) || b.ID == Unlisted.ID:
		return errors.New(`an id is made of letters, digits, ".", "_" and "-", and is not "unlisted"`)
	case !slices.Contains(Classes(), b.Class):
		return suggest.Unknown("class", string(b.Class), Classes())
	case !slices.Contains(Purposes(), b.Purpose):
		return suggest.Unknown("purpose", string(b.Purpose), Purposes())
	case b.Robots != "" && !slices.Contains(Conducts(), b.Robots):
		return suggest.Unknown("robots conduct", string(b.Robots), Conducts())
	case b.Anchor != "" && b.Anchor != "start" && b.Anchor != "exact":
		return suggest.Unknown("anchor", b.Anchor, []string{"start", "exact"})
	case slices.Contains(b.UserAgents, ""):
		return errors.New("an empty user_agent token would match everyone")
	}
	for _, id := range slices.Concat(b.Lists, b.Inconclusive.Lists) {
		if _, ok := lists[id]; !ok {
			return suggest.Unknown("list", id, slices.Sorted(maps.Keys(lists)))
		}
	}
	for _, mask := range slices.Concat(b.Hosts, b.Inconclusive.Hosts) {
		if parsed, err := ParseMask(string(mask)); parsed != mask {
			return cmp.Or(err, fmt.Errorf("write the host mask %q as %q", mask, parsed))
		}
	}
	return nil
}

// completeRobotsTokens falls back on the User-Agent tokens, and ends with the id.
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

// dataFile is the layout of a file under data/.
type dataFile struct {
	Lists    map[string]List    `toml:"list"`
	Networks map[string]Network `toml:"network"`
	Bots     []struct {
		Bot
		SharedNetwork string `toml:"network"`
	} `toml:"bot"`
}

func load(fsys fs.FS) (*Catalogue, error) {
	names, err := fs.Glob(fsys, "data/*.toml")
	if err != nil {
		return nil, err
	}
	var bots []Bot
	var lists []List
	for _, name := range names {
		var file dataFile
		meta, err := toml.DecodeFS(fsys, name, &file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if unknown := meta.Undecoded(); len(unknown) > 0 {
			return nil, fmt.Errorf("%s: unknown field %s", name, unknown[0])
		}
		for id, list := range file.Lists {
			list.ID = id
			lists = append(lists, list)
		}
		for _, entry := range file.Bots {
			if slices.ContainsFunc(bots, func(b Bot) bool { return b.ID == entry.ID }) {
				return nil, fmt.Errorf("%s: bot %q is defined twice", name, entry.ID)
			}
			if entry.SharedNetwork != "" {
				network, ok := file.Networks[entry.SharedNetwork]
				if !ok || entry.HasAddresses() {
					return nil, fmt.Errorf("%s: bot %q needs either a [network.%s] in this file or addresses of its own", name, entry.ID, entry.SharedNetwork)
				}
				entry.Network = network
			}
			bots = append(bots, entry.Bot)
		}
	}
	return (&Catalogue{byID: map[string]*Bot{}}).With(bots, lists)
}
