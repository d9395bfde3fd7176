package verify

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/suggest"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/verify/internal/ranges"
)

// openLists finds a source for each list, and reads those that are files.
func (v *Verifier) openLists() error {
	c := v.config
	locations, err := c.listLocations()
	if err != nil {
		return err
	}
	v.lists = &ranges.Updater{Lists: map[string]*ranges.List{}, Refresh: c.Refresh, Storage: c.Storage, Log: c.Log, Now: c.Now}
	for _, list := range c.Catalogue.Lists() {
		source := ranges.Source{Location: locations[list.ID], Service: list.Service}
		if source.Location == "" {
			continue
		}
		if !ranges.IsURL(source.Location) {
			if _, err := os.Stat(source.Location); err != nil {
				return fmt.Errorf("list %s: %w; give an existing file or an http(s) URL", list.ID, err)
			}
		}
		v.lists.Lists[list.ID] = v.held.lists.borrow(&c.Cache.lists, source, func() *ranges.List { return ranges.NewList(source) })
		if list.CDN {
			v.cdns = append(v.cdns, list.ID)
		}
	}
	v.lists.ReadFiles()

	v.prefixes, v.inconclusive = map[*bots.Bot]*ranges.Set{}, map[*bots.Bot]*ranges.Set{}
	for _, bot := range c.Catalogue.Bots() {
		v.prefixes[bot], v.inconclusive[bot] = ranges.NewSet(bot.Prefixes), ranges.NewSet(bot.Inconclusive.Prefixes)
		for _, id := range bot.Lists {
			list := v.lists.Lists[id]
			if list != nil && bot.MismatchIsFake && !slices.ContainsFunc(v.owners, func(o listOwner) bool { return o.list == list }) {
				v.owners = append(v.owners, listOwner{id, list})
			}
		}
	}
	return nil
}

// listLocations prefers a named source, then the directory, then the operator's URL.
func (c Config) listLocations() (map[string]string, error) {
	locations := map[string]string{}
	for _, list := range c.Catalogue.Lists() {
		if locations[list.ID] = list.Source; c.Offline {
			locations[list.ID] = ""
		}
	}
	ids := slices.Sorted(maps.Keys(locations))
	if c.RangesDir != "" {
		files, err := c.filesInRangesDir(ids)
		if err != nil {
			return nil, err
		}
		maps.Copy(locations, files)
	}
	for id, location := range c.Sources {
		if !slices.Contains(ids, id) {
			return nil, suggest.Unknown("list", id, ids)
		}
		locations[id] = location
	}
	return locations, nil
}

func (c Config) filesInRangesDir(ids []string) (map[string]string, error) {
	entries, err := os.ReadDir(c.RangesDir)
	if err != nil {
		return nil, fmt.Errorf("ranges_dir: %w; name a directory of files called <list-id>.<extension>", err)
	}
	files := map[string]string{}
	for _, entry := range entries {
		name := entry.Name()
		id := strings.ToLower(strings.TrimSuffix(name, filepath.Ext(name)))
		switch {
		case entry.IsDir(), strings.HasPrefix(name, "."), strings.HasSuffix(name, "~"), id == "readme":
		case !slices.Contains(ids, id):
			c.Log.Warn("ignoring a file in ranges_dir", "file", name, "error", suggest.Unknown("list", id, ids).Error())
		case files[id] != "":
			return nil, fmt.Errorf("ranges_dir: both %s and %s are the list %s; remove one", files[id], name, id)
		default:
			files[id] = filepath.Join(c.RangesDir, name)
		}
	}
	return files, nil
}

// finding is the result of looking for an address in several lists.
type finding struct {
	found  bool
	prefix string
	// unsure means that a list was missing or stale, so a miss proves nothing.
	unsure bool
}

func (v *Verifier) search(addr netip.Addr, now time.Time, ids []string, fixed *ranges.Set) (f finding) {
	f.prefix, f.found = fixed.Find(addr)
	for i := 0; i < len(ids) && !f.found; i++ {
		if list := v.lists.Lists[ids[i]]; list != nil {
			set, current := list.Usable(now)
			f.prefix, f.found = set.Find(addr)
			f.unsure = f.unsure || !current
		}
	}
	return f
}

// listOwner is a list that holds crawlers' addresses only.
type listOwner struct {
	id   string
	list *ranges.List
}

// ListOf returns the id of a crawler's or CDN's list that holds addr, or "".
func (v *Verifier) ListOf(addr netip.Addr) (id string, isCDN bool) {
	addr, now := addr.Unmap(), v.config.Now()
	if i := slices.IndexFunc(v.cdns, func(id string) bool { return v.search(addr, now, []string{id}, nil).found }); i >= 0 {
		return v.cdns[i], true
	}
	for _, owner := range v.owners {
		set, _ := owner.list.Usable(now)
		if _, ok := set.Find(addr); ok {
			return owner.id, false
		}
	}
	return "", false
}

// ListStatus describes a list that is switched on.
type ListStatus struct {
	ID     string `json:"id"`
	Source string `json:"source"`
	// Prefixes is 0 if there is no usable copy.
	Prefixes int `json:"prefixes"`
	// AgeSeconds is the time since the last good download, and 0 for a file.
	AgeSeconds int64 `json:"age_seconds"`
	// Current means that a miss is a definite no.
	Current  bool   `json:"current"`
	Failures uint64 `json:"failures"`
	// Error is that of the last attempt.
	Error string `json:"error,omitempty"`
}

// Lists describes the lists that are switched on, in order of id.
func (v *Verifier) Lists() []ListStatus {
	all := make([]ListStatus, 0, len(v.lists.Lists))
	for id, list := range v.lists.Lists {
		s := list.Status(v.config.Now())
		status := ListStatus{id, s.Location, s.Prefixes, int64(s.Age.Seconds()), s.Current, s.Failures, ""}
		if s.Err != nil {
			status.Error = s.Err.Error()
		}
		all = append(all, status)
	}
	slices.SortFunc(all, func(a, b ListStatus) int { return cmp.Compare(a.ID, b.ID) })
	return all
}
