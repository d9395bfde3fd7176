package caddymodule

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"

	"github.com/botgate/botgate/internal/gate/catalogue"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/store/valkey"
	"github.com/botgate/botgate/internal/text/suggest"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

func init() {
	httpcaddyfile.RegisterGlobalOption(appName, parseGlobalOption)
}

// parseGlobalOption reads:
//
//	botgate {
//		offline
//		resolvers <host[:port]...>
//		dns_timeout <duration>
//		refresh <duration>
//		ranges <list-id> <url|file>
//		ranges_dir <dir>
//		bot <id> { ... }
//		catalogue <url|file>
//		names <url|file>
//		geo <file|url>...
//		network <name> <cidr|file|url>...
//		signatures { ... }
//		store <redis-url>
//		notify <url>
//		log_urls masked|whole
//	}
func parseGlobalOption(d *caddyfile.Dispenser, existing any) (any, error) {
	d.Next()
	if existing != nil {
		return nil, at(position(d), errors.New("there is already a botgate block in the global options; merge the two"))
	}
	a := &App{Ranges: map[string]string{}, Bots: map[string]*Bot{}, Positions: map[string]string{}}
	botLines := map[string]string{}
	listLines := map[string]string{}
	readRanges := func(args []string) error { return a.readRanges(args, position(d), listLines) }
	err := block{
		"offline":     flagLine(&a.Offline),
		"resolvers":   listLine("<host[:port]...>", &a.Resolvers, resolverAddress),
		"dns_timeout": durationLine(&a.DNSTimeout),
		"refresh":     durationLine(&a.Refresh),
		"ranges":      line{usage: "<list-id> <url|file>", repeats: true, read: readRanges}.then(noteFiles(d, a.Positions, 1)),
		"ranges_dir":  textLine("<dir>", &a.RangesDir).then(noteFiles(d, a.Positions, 0)),
		"bot":         {repeats: true, parse: func() error { return a.parseBot(d, botLines) }},
		"catalogue":   feedLine(&a.Catalogue).then(noteFiles(d, a.Positions, 0)),
		"names":       feedLine(&a.Names).then(noteFiles(d, a.Positions, 0)),
		"geo":         listLine("<file|url...>", &a.Geo, checkedSource).then(noteFiles(d, a.Positions, 0)),
		"network":     line{usage: "<name> <cidr|file|url...>", repeats: true, read: a.readNetwork}.then(noteFiles(d, a.Positions, 1)),
		"log_urls":    choiceLine("log_urls", logURLsChoices, &a.LogURLs),
		"signatures":  {parse: func() error { return a.parseSignatures(d) }},
		"notify": textLine("<url>", &a.Notify).then(func([]string) error {
			a.Positions["notify:"] = position(d) // placeholders are expanded at load
			return nil
		}),
		"store": textLine("<redis-url>", &a.Store).then(func([]string) error {
			if !strings.Contains(a.Store, "{") {
				return valkey.CheckURL(a.Store)
			}
			a.Positions["store:"] = position(d) // placeholders are expanded at load
			return nil
		}),
	}.parse(d)
	if err != nil {
		return nil, err
	}
	if err := a.checkListIDs(listLines); err != nil {
		return nil, err
	}
	// Once, not after each bot block: that would take time in the square of their number.
	if _, err := a.compiler(); err != nil {
		return nil, locate(err, botLines)
	}
	return httpcaddyfile.App{Name: appName, Value: caddyconfig.JSON(a, nil)}, nil
}

// readRanges notes in lines where each list is named.
func (a *App) readRanges(args []string, where string, lines map[string]string) error {
	id := strings.ToLower(args[0])
	if a.Ranges[id] != "" {
		return fmt.Errorf("the list %s already has a source; remove one", id)
	}
	a.Ranges[id] = args[1]
	lines[id] = where
	return nil
}

// checkListIDs refuses a source for a list that there is not. A catalogue feed may bring any.
func (a *App) checkListIDs(lines map[string]string) error {
	var ids []string
	for _, list := range bots.Builtin().Lists() {
		ids = append(ids, list.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(a.Ranges)) {
		if a.Catalogue == "" && !slices.Contains(ids, id) {
			const fix = `To give a bot a list of your own, use "bot <id> { ranges <url|file> }"`
			return at(lines[id], fmt.Errorf("ranges: %w %s", suggest.Unknown("list", id, ids), fix))
		}
	}
	return nil
}

func feedLine(target *string) line {
	return textLine("<url|file>", target).then(func([]string) error { return catalogue.CheckLocation(*target) })
}

// parseBot reads a bot block, and notes in lines where it stands.
func (a *App) parseBot(d *caddyfile.Dispenser, lines map[string]string) error {
	where := position(d)
	if !d.NextArg() {
		return at(where, errors.New(`the bot needs an id; write "bot <id> { ... }"`))
	}
	id := strings.ToLower(d.Val())
	lines[strconv.Quote(id)] = where
	if a.Bots[id] == nil {
		a.Bots[id] = new(Bot)
	}
	b := a.Bots[id]
	var mismatch string
	err := block{
		"user_agent":   listLine("<token...>", &b.UserAgent, anything),
		"operator":     textLine("<name>", &b.Operator),
		"class":        choiceLine("class", bots.Classes(), &b.Class),
		"purpose":      choiceLine("purpose", bots.Purposes(), &b.Purpose),
		"robots_token": listLine("<token...>", &b.RobotsToken, anything),
		"ranges": listLine("<url|file|cidr...>", &b.Ranges, func(text string) (string, error) {
			if _, err := netaddr.ParsePrefix(text); err != nil {
				a.Positions[text] = position(d)
			}
			return text, catalogue.CheckRange(text)
		}),
		"rdns":             listLine("<mask...>", &b.RDNS, bots.ParseMask),
		"signer":           listLine("<url...>", &b.Signer, webbotauth.ParseAgent),
		"mismatch_is_fake": choiceLine("setting", []string{"on", "off"}, &mismatch),
	}.parse(d)
	if err != nil {
		return err
	}
	if mismatch != "" {
		b.MismatchIsFake = new(mismatch == "on")
	}
	return at(where, catalogue.Block(*b).Check(id))
}

func (a *App) parseSignatures(d *caddyfile.Dispenser) error {
	s := &a.Signatures
	s.Keys = map[string]string{}
	return block{
		"discover": choiceLine("discover", discoverChoices, &s.Discover),
		"keys": line{usage: "<signer-url> <file>", repeats: true, read: func(args []string) error {
			agent, err := webbotauth.ParseAgent(args[0])
			if err == nil && s.Keys[agent.Signer] != "" {
				return fmt.Errorf("%s already has a file; put all of its keys in one", agent.Signer)
			}
			s.Keys[agent.Signer] = args[1]
			return err
		}}.then(noteFiles(d, a.Positions, 1)),
		"allow_networks":  listLine("<cidr...>", &s.AllowNetworks, netaddr.ParsePrefix),
		"ca":              textLine("<pem-file>", &s.CA).then(noteFiles(d, a.Positions, 0)),
		"max_lifetime":    durationLine(&s.MaxLifetime),
		"allow_replay":    flagLine(&s.AllowReplay),
		"allow_test_keys": flagLine(&s.AllowTestKeys),
	}.parse(d)
}
