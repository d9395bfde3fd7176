package bots

import (
	"embed"
	"fmt"
	"io/fs"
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

// dataFile is the layout of a file under data/.
type dataFile struct {
	Lists    map[string]List    `toml:"list"`
	Networks map[string]Network `toml:"network"`
	Bots     []struct {
		Bot
		SharedNetwork string `toml:"network"`
	} `toml:"bot"`
}

// Parse reads entries in the TOML format of the built-in catalogue, for
// [Catalogue.With], which checks them. It ignores fields that it does not know.
func Parse(text []byte) ([]Bot, []List, error) {
	var file dataFile
	if err := toml.Unmarshal(text, &file); err != nil {
		return nil, nil, err
	}
	return file.entries(FromCatalogue, map[string]bool{})
}

// entries returns the file's bots and lists. It adds the bots' ids to seen, which must not hold them yet.
func (f dataFile) entries(origin Origin, seen map[string]bool) (bots []Bot, lists []List, err error) {
	for id, list := range f.Lists {
		list.ID = id
		lists = append(lists, list)
	}
	for _, entry := range f.Bots {
		if seen[entry.ID] {
			return nil, nil, fmt.Errorf("bot %q is defined twice", entry.ID)
		}
		seen[entry.ID] = true
		if entry.SharedNetwork != "" {
			network, ok := f.Networks[entry.SharedNetwork]
			if !ok || entry.HasAddresses() {
				return nil, nil, fmt.Errorf("bot %q needs either a [network.%s] in this file or addresses of its own",
					entry.ID, entry.SharedNetwork)
			}
			entry.Network = network
		}
		entry.Origin = origin
		bots = append(bots, entry.Bot)
	}
	return bots, lists, nil
}

// load reads the files under data/. There, a field that is not known is a mistake.
func load(fsys fs.FS) (*Catalogue, error) {
	names, err := fs.Glob(fsys, "data/*.toml")
	if err != nil {
		return nil, err
	}
	var allBots []Bot
	var allLists []List
	seen := map[string]bool{}
	for _, name := range names {
		var file dataFile
		meta, err := toml.DecodeFS(fsys, name, &file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if unknown := meta.Undecoded(); len(unknown) > 0 {
			return nil, fmt.Errorf("%s: unknown field %s", name, unknown[0])
		}
		bots, lists, err := file.entries(FromBuiltin, seen)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		allBots = append(allBots, bots...)
		allLists = append(allLists, lists...)
	}
	return new(Catalogue).With(allBots, allLists)
}
