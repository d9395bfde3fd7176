package verify

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/verify/internal/ranges"
)

// checkNetworks finds an entry that is neither a prefix, a file nor a URL.
func (c Config) checkNetworks() error {
	for name, entries := range c.Networks {
		for _, entry := range entries {
			_, err := netaddr.ParsePrefix(entry)
			if err != nil && !netaddr.LooksLikePrefix(entry) {
				err = checkLocation(entry)
			}
			if err != nil {
				return fmt.Errorf("network %s: %w", name, err)
			}
		}
	}
	return nil
}

// openNetworks switches on the lists of the owner's networks.
func (v *Verifier) openNetworks() {
	v.networks = map[string]*addressGroup{}
	for name, entries := range v.config.Networks {
		group := new(addressGroup)
		var fixed []netip.Prefix
		for _, entry := range entries {
			if prefix, err := netaddr.ParsePrefix(entry); err == nil {
				fixed = append(fixed, prefix)
				continue
			}
			id := fmt.Sprintf("%s%s/%d", ranges.NetworkPrefix, name, len(group.lists)+1)
			list := v.openList(id, ranges.Source{Location: entry, Kind: ranges.Network})
			group.lists = append(group.lists, namedList{id: id, list: list})
		}
		group.fixed = ranges.NewSet(fixed)
		v.networks[name] = group
	}
}

// InNetwork reports whether one of the owner's networks holds an address.
// A miss is not sure while one of that network's lists is missing or stale.
func (v *Verifier) InNetwork(name string, addr netip.Addr) (isIn, isSure bool) {
	found := v.networks[name].find(addr, v.config.Now())
	return found.found, found.found || !found.unsure
}

// IsProxy reports whether an address is in a list of a CDN's edges, or of the site's own proxies.
func (v *Verifier) IsProxy(addr netip.Addr) bool { return v.proxies.find(addr, v.config.Now()).found }

// IsOfNetwork reports whether the list is part of one of the owner's networks.
func (s ListStatus) IsOfNetwork() bool { return strings.HasPrefix(s.ID, ranges.NetworkPrefix) }
