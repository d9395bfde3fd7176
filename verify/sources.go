package verify

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/text/suggest"
)

// listLocations returns the URL or file of each list in the catalogue, or "" for
// a list that is off. It prefers Sources, then RangesDir, then the operator's URL.
func (c Config) listLocations() (map[string]string, error) {
	locations := map[string]string{}
	for _, list := range c.Catalogue.Lists() {
		locations[list.ID] = list.Source
		if c.Offline {
			locations[list.ID] = ""
		}
	}
	if c.RangesDir != "" {
		files, err := c.filesInRangesDir(slices.Sorted(maps.Keys(locations)))
		if err != nil {
			return nil, err
		}
		maps.Copy(locations, files)
	}
	for id, location := range c.Sources {
		if _, ok := locations[id]; ok {
			locations[id] = location
		}
	}
	return locations, nil
}

// filesInRangesDir returns the files that are named after one of the sorted ids.
func (c Config) filesInRangesDir(ids []string) (map[string]string, error) {
	entries, err := os.ReadDir(c.RangesDir)
	if err != nil {
		return nil, fmt.Errorf("ranges_dir: %w; name a directory of files called <list-id>.<extension>", err)
	}
	files := map[string]string{}
	for _, entry := range entries {
		name := entry.Name()
		id := strings.ToLower(strings.TrimSuffix(name, filepath.Ext(name)))
		_, isList := slices.BinarySearch(ids, id)
		switch {
		case entry.IsDir(), strings.HasPrefix(name, "."), strings.HasSuffix(name, "~"), id == "readme":
		case !isList:
			c.Log.Warn("ignoring a file in ranges_dir", "file", name, "error", suggest.Unknown("list", id, ids).Error())
		case files[id] != "":
			return nil, fmt.Errorf("ranges_dir: both %s and %s are the list %s; remove one", files[id], name, id)
		default:
			files[id] = filepath.Join(c.RangesDir, name)
		}
	}
	return files, nil
}

// checkLocations finds the mistakes that a configuration can make about lists.
func (c Config) checkLocations(locations map[string]string) error {
	ids := slices.Sorted(maps.Keys(locations))
	for id := range c.Sources {
		if _, ok := locations[id]; !ok {
			return suggest.Unknown("list", id, ids)
		}
	}
	for _, id := range ids {
		if err := checkLocation(locations[id]); err != nil {
			return fmt.Errorf("list %s: %w", id, err)
		}
	}
	return nil
}

func checkLocation(location string) error {
	if location == "" || persist.IsURL(location) {
		return nil
	}
	if _, err := os.Stat(location); err != nil {
		return fmt.Errorf("%w; give an existing file or an http(s) URL", err)
	}
	return nil
}
