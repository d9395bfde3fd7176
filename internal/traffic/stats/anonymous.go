package stats

import (
	"net/http"
	"net/netip"
	"strings"

	"github.com/botgate/botgate/internal/netaddr/geo"
)

// countAnonymous looks at a request that names no bot. Most requests are such.
func (c *Counter) countAnonymous(r *request, where *place) {
	t := c.tally
	if r.ClientIP.IsValid() {
		c.countCost(&t.Networks, key{Host: r.host, Addr: networkOf(r.ClientIP).Addr()}, r)
	}
	c.countCost(&t.UserAgents, key{Host: r.host, Name: clip(r.UserAgent)}, r)
	if r.Browser != "" {
		c.countCost(&t.Browsers, key{Host: r.host, Name: clip(r.Browser), Detail: clip(r.Signals)}, r)
	}
	if where.list != "" && !where.isCDN && r.Doubt == "" && r.isBrowser() {
		c.countWithUserAgent(&t.Disguised, key{Host: r.host, Name: where.list, Addr: r.ClientIP}, r)
	}
	if r.URI == "" {
		return
	}

	isAsset := r.isAsset()
	if !isAsset {
		c.countCost(&t.Paths, key{Host: r.host, Name: r.shownPath()}, r)
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return
	}
	if !isAsset {
		c.countReferral(r)
	}
	if r.ClientIP.IsValid() && !where.isCDN {
		c.countKinds(r, where.hash, isAsset)
	}
}

func (c *Counter) countCost(t *table[cost], k key, r *request) {
	if row := t.count(k, c.Limits.Rows, nil); row != nil {
		row.Value = row.Value.plus(r.cost)
	}
}

func (r *request) isBrowser() bool { return strings.HasPrefix(r.UserAgent, "Mozilla/") }

// networkOf returns an address's /24 or /48, as "per network" does.
func networkOf(addr netip.Addr) netip.Prefix {
	bits := 48
	if addr.Is4() {
		bits = 24
	}
	network, _ := addr.Prefix(bits) // Both lengths fit.
	return network
}

func (t *Tally) anonymous(host string) Anonymous {
	a := Anonymous{
		Networks:   ranking(&t.Networks, host, func(k key) string { return networkOf(k.Addr).String() }),
		UserAgents: ranking(&t.UserAgents, host, func(k key) string { return k.Name }),
		Paths:      ranking(&t.Paths, host, func(k key) string { return k.Name }),
		Browsers:   map[string]int{},
		Signals:    map[string]int{},
	}
	for _, r := range t.Browsers.of(host) {
		a.Browsers[r.Key.Name] += r.Requests
		for signal := range strings.SplitSeq(r.Key.Detail, ",") {
			if signal != "" {
				a.Signals[signal] += r.Requests
			}
		}
	}
	return a
}

func ranking(t *table[cost], host string, name func(key) string) []*Ranked {
	return list(acrossHosts(t.of(host)), func(r *row[cost]) *Ranked {
		return &Ranked{
			Name:            name(r.Key),
			Counted:         Counted{Requests: r.Requests},
			Bytes:           r.Value.Bytes,
			UpstreamSeconds: r.Value.Seconds,
		}
	})
}

// PlaceNetworks says whose each of the busiest networks is.
func (r *Report) PlaceNetworks(lookUp func(netip.Addr) geo.Place) {
	for _, network := range r.Anonymous.Networks {
		prefix, _ := netip.ParsePrefix(network.Name)
		place := lookUp(prefix.Addr())
		network.ASN, network.Owner, network.Country = place.ASN, place.Owner, place.Country
	}
}

// Label is the name, and for a network, what is known of its owner.
func (r *Ranked) Label() string {
	if place := (geo.Place{ASN: r.ASN, Owner: r.Owner, Country: r.Country}).String(); place != "" {
		return r.Name + " (" + place + ")"
	}
	return r.Name
}
