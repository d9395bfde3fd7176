package bots

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"

	"github.com/botgate/botgate/internal/text/shape"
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
	return parse(text, FromCatalogue, map[string]bool{})
}

// maxTables bounds the work of decoding. A caller may have lower limits for each kind of entry.
const maxTables = 10_000

// table is an entry that is not decoded yet. Its fields may be of the wrong type.
type table map[string]any

// dataFile is the layout of a catalogue file.
type dataFile struct {
	Lists    map[string]table `toml:"list"`
	Networks map[string]table `toml:"network"`
	Bots     []table          `toml:"bot"`
}

// decode reads one entry. In a built-in file, an unknown field is a mistake.
func decode[T any](t table, origin Origin) (entry T, err error) {
	text, err := toml.Marshal(t)
	if err != nil {
		return entry, err
	}
	decoder := toml.NewDecoder(bytes.NewReader(text))
	if origin == FromBuiltin {
		decoder.DisallowUnknownFields()
	}
	err = decoder.Decode(&entry)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		return entry, fmt.Errorf("unknown field %s", strings.Join(unknown.Errors[0].Key(), "."))
	}
	if wrong, ok := errors.AsType[*toml.DecodeError](err); ok && strings.Contains(err.Error(), "cannot decode") {
		return entry, fmt.Errorf("%s has the wrong type", strings.Join(wrong.Key(), ".")) // the library would name our Go types
	}
	return entry, err
}

// parse adds the bots' ids to seen, and skips a bot whose id is there already.
func parse(text []byte, origin Origin, seen map[string]bool) (Entries, error) {
	var file dataFile
	if err := shape.UnmarshalTOML(text, &file); err != nil {
		return Entries{}, err
	}
	if len(file.Lists)+len(file.Networks)+len(file.Bots) > maxTables {
		return Entries{}, fmt.Errorf("it has over %d entries", maxTables)
	}

	var entries Entries
	for _, id := range slices.Sorted(maps.Keys(file.Lists)) {
		list, err := decode[List](file.Lists[id], origin)
		if err != nil {
			entries.Skipped = append(entries.Skipped, fmt.Errorf("list %q: %w", id, err))
			continue
		}
		list.ID = id
		entries.Lists = append(entries.Lists, list)
	}

	networks := map[string]func() (Network, error){}
	for name, t := range file.Networks {
		networks[name] = sync.OnceValues(func() (Network, error) { return decode[Network](t, origin) })
	}
	for _, t := range file.Bots {
		bot, err := decodeBot(t, origin, networks)
		if err == nil && seen[bot.ID] {
			err = errors.New("it is defined twice")
		}
		if err != nil {
			id, _ := t["id"].(string)
			entries.Skipped = append(entries.Skipped, fmt.Errorf("bot %q: %w", id, err))
			continue
		}
		seen[bot.ID] = true
		bot.Origin = origin
		entries.Bots = append(entries.Bots, bot)
	}
	return entries, nil
}

// decodeBot reads one [[bot]], with the addresses of the network that it names.
func decodeBot(t table, origin Origin, networks map[string]func() (Network, error)) (Bot, error) {
	entry, err := decode[struct {
		Bot
		NetworkName string `toml:"network"`
	}](t, origin)
	if err != nil || entry.NetworkName == "" {
		return entry.Bot, err
	}
	network := networks[entry.NetworkName]
	if network == nil || entry.HasAddresses() {
		return Bot{}, fmt.Errorf("it needs either a [network.%s] in this file or addresses of its own", entry.NetworkName)
	}
	entry.Network, err = network()
	return entry.Bot, err
}

// load reads the files under data/. There, a bad entry is a mistake.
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
		entries, err := parse(text, FromBuiltin, seen)
		if err := errors.Join(err, errors.Join(entries.Skipped...)); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}

		all.Bots = append(all.Bots, entries.Bots...)
		all.Lists = append(all.Lists, entries.Lists...)
	}
	return new(Catalogue).With(all.Bots, all.Lists)
}
