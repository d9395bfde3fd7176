package bots

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/BurntSushi/toml"
)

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

// Entries is the content of a catalogue file.
type Entries struct {
	Bots  []Bot
	Lists []List
	// Skipped has an error for each entry that could not be read.
	Skipped []error
}

// Parse reads entries in the TOML format of the built-in catalogue, for
// [Catalogue.With], which checks them. It ignores fields that it does not know.
// One bad entry does not cost the others: it fails only if text is not such a file at all.
func Parse(text []byte) (Entries, error) {
	entries, _, err := parse(text, FromCatalogue, map[string]bool{})
	return entries, err
}

// dataFile is the layout of a catalogue file. Its entries are decoded one by one.
type dataFile struct {
	Lists    map[string]toml.Primitive `toml:"list"`
	Networks map[string]toml.Primitive `toml:"network"`
	Bots     []toml.Primitive          `toml:"bot"`

	meta toml.MetaData
}

// parse also returns the fields that it does not know. It adds the bots' ids to
// seen, and skips a bot whose id is there already.
func parse(text []byte, origin Origin, seen map[string]bool) (Entries, []toml.Key, error) {
	var file dataFile
	meta, err := toml.Decode(string(text), &file)
	if err != nil {
		return Entries{}, nil, err
	}
	file.meta = meta

	var entries Entries
	for _, id := range slices.Sorted(maps.Keys(file.Lists)) {
		list := List{ID: id}
		if err := file.meta.PrimitiveDecode(file.Lists[id], &list); err != nil {
			entries.Skipped = append(entries.Skipped, fmt.Errorf("list %q: %w", id, err))
			continue
		}
		entries.Lists = append(entries.Lists, list)
	}
	for _, table := range file.Bots {
		bot, err := file.bot(table)
		if err == nil && seen[bot.ID] {
			err = errors.New("it is defined twice")
		}
		if err != nil {
			entries.Skipped = append(entries.Skipped, fmt.Errorf("bot %q: %w", bot.ID, err))
			continue
		}
		seen[bot.ID] = true
		bot.Origin = origin
		entries.Bots = append(entries.Bots, bot)
	}
	return entries, file.meta.Undecoded(), nil
}

// bot decodes one [[bot]] table. Even with an error, the result has the id if the table does.
func (f *dataFile) bot(table toml.Primitive) (Bot, error) {
	var head struct {
		ID      string `toml:"id"`
		Network string `toml:"network"`
	}
	if err := f.meta.PrimitiveDecode(table, &head); err != nil {
		return Bot{ID: head.ID}, err
	}
	bot := Bot{ID: head.ID}
	if err := f.meta.PrimitiveDecode(table, &bot); err != nil {
		return bot, err
	}
	if head.Network == "" {
		return bot, nil
	}
	network, ok := f.Networks[head.Network]
	if !ok || bot.HasAddresses() {
		return bot, fmt.Errorf("it needs either a [network.%s] in this file or addresses of its own", head.Network)
	}
	bot.Network = Network{}
	err := f.meta.PrimitiveDecode(network, &bot.Network)
	return bot, err
}

// load reads the files under data/. There, a bad entry or an unknown field is a mistake.
func load(fsys fs.FS) (*Catalogue, error) {
	names, err := fs.Glob(fsys, "data/*.toml")
	if err != nil {
		return nil, err
	}
	var all Entries
	seen := map[string]bool{}
	for _, name := range names {
		text, err := fs.ReadFile(fsys, name)
		if err != nil {
			return nil, err
		}
		entries, unknown, err := parse(text, FromBuiltin, seen)
		if err := errors.Join(err, errors.Join(entries.Skipped...)); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if len(unknown) > 0 {
			return nil, fmt.Errorf("%s: unknown field %s", name, unknown[0])
		}
		all.Bots = append(all.Bots, entries.Bots...)
		all.Lists = append(all.Lists, entries.Lists...)
	}
	return new(Catalogue).With(all.Bots, all.Lists)
}
