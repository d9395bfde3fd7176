package caddymodule

import (
	"cmp"
	"maps"
	"slices"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/gate/catalogue"
	"github.com/botgate/botgate/policy"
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

// catalogueConfig describes the catalogue that the options ask for.
func (a *App) catalogueConfig() catalogue.Config {
	blocks := map[string]catalogue.Block{}
	for id, bot := range a.Bots {
		blocks[id] = catalogue.Block(*cmp.Or(bot, new(Bot)))
	}
	return catalogue.Config{Catalogue: a.Catalogue, Names: a.Names, Blocks: blocks}
}

// compiler checks rules while a Caddyfile is adapted. Feeds are not read then:
// that may be on another machine, and must not need the network.
func (a *App) compiler() (*gate.Compiler, error) {
	known, err := catalogue.Open(catalogue.Config{Blocks: a.catalogueConfig().Blocks})
	if err != nil {
		return nil, err
	}
	networks := policy.Networks{HasGeo: len(a.Geo) > 0, Names: slices.Sorted(maps.Keys(a.Networks))}
	return gate.NewCompiler(known.Current(), networks, a.Catalogue != "" || a.Names != ""), nil
}
