package verify

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/verify/internal/ranges"
)

// KnowProxies switches on the lists of the site's proxies. Each source is a CDN's
// name (a [bots.List] Provider), a URL or a file. While one of them is missing,
// nobody is called spoofed. Call it before the first request and the first Update.
//
// It reads files and stored copies, and waits at most a second for storage. The
// function that it returns gives fixed and the lists' last good prefixes. That
// function does not allocate, and its result must not be modified.
func (v *Verifier) KnowProxies(fixed []netip.Prefix, sources ...string) (func() []netip.Prefix, error) {
	var ids []string
	for _, source := range sources {
		added, err := v.addProxySource(source)
		if err != nil {
			return nil, err
		}
		ids = append(ids, added...)
	}
	var lists []*ranges.List
	for _, id := range ids {
		lists = append(lists, v.openList(id, v.proxySources[id]))
	}

	v.lists.ReadFiles()
	v.lists.Restore(ids...)
	return ranges.NewUnion(fixed, lists).Prefixes, nil
}

// TrustsCDN reports whether KnowProxies was given a CDN's name.
func (v *Verifier) TrustsCDN(provider string) bool { return slices.Contains(v.trustedCDNs, provider) }

// addProxySource notes the lists that a source stands for, and returns their ids.
func (v *Verifier) addProxySource(text string) (ids []string, err error) {
	cdnLists := slices.DeleteFunc(v.config.Catalogue.Lists(), func(list bots.List) bool { return list.Provider != text })
	if len(cdnLists) > 0 {
		v.trustedCDNs = append(v.trustedCDNs, text)
		return v.addCDN(cdnLists), nil
	}
	if err := checkLocation(text); err != nil {
		return nil, err
	}
	source := ranges.Source{Location: text, Kind: ranges.Proxies}
	for n := 1; ; n++ {
		id := fmt.Sprint("trusted_proxies/", n)
		known, isTaken := v.proxySources[id]
		if !isTaken || known == source {
			v.proxySources[id] = source
			return []string{id}, nil
		}
	}
}

// addCDN notes those of a CDN's lists that have a location, and returns their ids.
func (v *Verifier) addCDN(lists []bots.List) (ids []string) {
	for _, list := range lists {
		if v.locations[list.ID] != "" {
			v.proxySources[list.ID] = v.sourceOf(list)
			ids = append(ids, list.ID)
		}
	}
	first := lists[0]
	if ids == nil && !slices.Contains(v.missingCDNs, first) {
		v.missingCDNs = append(v.missingCDNs, first)
		v.config.Log.Warn("a trusted CDN has no list under offline, so its edges are not trusted and nobody is called spoofed",
			"cdn", first.Provider, "fix", fmt.Sprintf(`give "ranges %s <url|file>", or a file in ranges_dir`, first.ID))
	}
	return ids
}
