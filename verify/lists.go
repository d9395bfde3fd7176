package verify

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/verify/internal/ranges"
)

// namedList is a list that is switched on.
type namedList struct {
	id   string
	list *ranges.List
}

// addressGroup is some lists, and prefixes that stand in the catalogue itself.
type addressGroup struct {
	lists []namedList
	fixed *ranges.Set
}

// botAddresses is what a Verifier knows of one bot's addresses.
type botAddresses struct {
	own, inconclusive addressGroup
}

// openLists switches on the lists that have a location, and reads those that are files.
func (v *Verifier) openLists() {
	c := v.config
	v.lists = ranges.NewUpdater(c.Log)
	v.lists.Refresh = c.Refresh
	v.lists.Storage = c.Storage
	v.lists.Now = c.Now
	for id, source := range v.proxySources {
		v.openList(id, source)
	}
	for _, list := range c.Catalogue.Lists() {
		isWanted := !list.OnDemand || c.Sources[list.ID] != ""
		if isWanted && v.locations[list.ID] != "" {
			v.openList(list.ID, v.sourceOf(list))
		}
	}
	v.openNetworks()
	v.lists.ReadFiles()
	v.indexBots()
}

func (v *Verifier) sourceOf(list bots.List) ranges.Source {
	source := ranges.Source{Location: v.locations[list.ID], Service: list.Service}
	if list.CDN {
		source.Kind = ranges.CDN
	}
	return source
}

// openList switches a list on, unless one with that id is on already.
func (v *Verifier) openList(id string, source ranges.Source) *ranges.List {
	if list := v.lists.Copies[id]; list != nil {
		return list
	}
	list := v.config.Cache.lists.Get(v.generation, source, func() *ranges.List { return ranges.NewList(source) })
	v.lists.Copies[id] = list
	switch source.Kind {
	case ranges.Bots:
		v.lists.Minor[id] = true // until indexBots finds that a search crawler depends on it
	case ranges.CDN, ranges.Proxies:
		v.proxies.lists = append(v.proxies.lists, namedList{id: id, list: list})
	case ranges.Network:
	}
	return list
}

func (v *Verifier) indexBots() {
	v.addresses = map[*bots.Bot]botAddresses{}
	isCrawlerList := map[string]bool{}
	for _, bot := range v.config.Catalogue.Bots() {
		own := v.groupOf(bot.Addresses)
		v.addresses[bot] = botAddresses{own: own, inconclusive: v.groupOf(bot.Inconclusive)}
		if !bot.MismatchIsFake {
			continue
		}
		for _, named := range own.lists {
			if bot.Purpose == bots.Search {
				delete(v.lists.Minor, named.id)
			}
			if !isCrawlerList[named.id] {
				isCrawlerList[named.id] = true
				v.crawlerLists = append(v.crawlerLists, named)
			}
		}
	}
}

func (v *Verifier) groupOf(addresses bots.Addresses) addressGroup {
	group := addressGroup{fixed: ranges.NewSet(addresses.Prefixes)}
	for _, id := range addresses.Lists {
		if list := v.lists.Copies[id]; list != nil {
			group.lists = append(group.lists, namedList{id: id, list: list})
		}
	}
	return group
}

// finding is the result of looking for an address in a group.
type finding struct {
	found  bool
	prefix string
	// unsure means that a list was missing, stale or perhaps cut short, so a miss proves nothing.
	unsure bool
}

func (g *addressGroup) find(addr netip.Addr, now time.Time) finding {
	unsure := false
	for _, named := range g.lists {
		set, current := ranges.Usable(named.list, now)
		if prefix, ok := set.Find(addr); ok {
			return finding{found: true, prefix: prefix}
		}
		unsure = unsure || !current
	}
	prefix, found := g.fixed.Find(addr)
	return finding{found: found, prefix: prefix, unsure: unsure}
}

// ListOf returns the id of a crawler's or CDN's list that holds addr, or "".
func (v *Verifier) ListOf(addr netip.Addr) (id string, isCDN bool) {
	addr = netaddr.Client(addr)

	now := v.config.Now()
	if id := firstHolding(v.proxies.lists, addr, now); id != "" {
		return id, true
	}
	return firstHolding(v.crawlerLists, addr, now), false
}

func firstHolding(lists []namedList, addr netip.Addr, now time.Time) (id string) {
	for _, named := range lists {
		set, _ := ranges.Usable(named.list, now)
		if _, ok := set.Find(addr); ok {
			return named.id
		}
	}
	return ""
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

// Lists describes the lists that are switched on, in order of id. That includes
// the list of a named CDN that has no source.
func (v *Verifier) Lists() []ListStatus {
	now := v.config.Now()
	all := make([]ListStatus, 0, len(v.lists.Copies))
	for id, list := range v.lists.Copies {
		set, current := ranges.Usable(list, now)
		status := ListStatus{ID: id, Source: list.Location(), Prefixes: len(set.Prefixes()), Current: current}
		status.Failures, status.Error = list.Failures()
		if edition := list.Current(); edition != nil {
			status.AgeSeconds = int64(edition.Age(now).Seconds())
			if edition.Unconfirmed {
				status.Error = cmp.Or(status.Error, "the download may have been cut short, and will be repeated")
			}
		}
		all = append(all, status)
	}
	for _, list := range v.missingCDNs {
		all = append(all, ListStatus{ID: list.ID, Source: list.Source, Error: "not downloaded, because of offline"})
	}
	slices.SortFunc(all, func(a, b ListStatus) int { return cmp.Compare(a.ID, b.ID) })
	return all
}
