package gate

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/netaddr/geo"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
)

// Networks returns what the configuration gives selectors to ask about.
func (c *Config) Networks() policy.Networks {
	return policy.Networks{HasGeo: len(c.Geo) > 0, Names: slices.Sorted(maps.Keys(c.Verify.Networks))}
}

func (g *Gate) openAtlas() (*geo.Atlas, error) {
	config := geo.Config{
		Locations: g.config.Geo,
		Refresh:   cmp.Or(g.config.Verify.Refresh, verify.DefaultRefresh),
		Storage:   g.config.Verify.Storage,
		Cache:     &g.state.geoCache,
		Log:       g.log,
		Now:       time.Now, // even in a replay
	}
	return geo.Open(config)
}

// Place says where an address is, as far as the geo databases know.
func (g *Gate) Place(addr netip.Addr) geo.Place { return g.atlas.LookUp(addr) }

// location is a visit's policy.Location.
type location struct {
	visit *Visit
	once  sync.Once
	place geo.Place
}

func (l *location) Place() geo.Place {
	l.once.Do(func() {
		if len(l.visit.gate.config.Geo) > 0 && !l.visit.isHidden() {
			l.place = l.visit.gate.Place(l.visit.in.Addr)
		}
	})
	return l.place
}

func (l *location) InNetwork(name string) (isIn, isSure bool) {
	if l.visit.isHidden() {
		return false, false
	}
	return l.visit.snapshot.verifier.InNetwork(name, l.visit.in.Addr)
}

// isHidden reports whether the address is a proxy's, and not the client's. A public
// address is not hidden by a forwarding header, or anyone could walk around a rule.
func (v *Visit) isHidden() bool {
	in := &v.in
	switch {
	case !in.Addr.IsValid(), netaddr.IsPseudoIPv4(in.Addr):
		return true
	case netaddr.IsLocal(in.Addr): // the office may be in the proxies' own private network
		return netaddr.ReadHops(in.Header).GoBeyond(in.Addr, in.IsProxy)
	}
	return in.IsProxy != nil && in.IsProxy(in.Addr) || v.snapshot.verifier.IsProxy(in.Addr)
}

// geoProblem says which field the rules ask for and no database has, or returns "".
// While a database has yet to load, it may be that one.
func (g *Gate) geoProblem() string {
	if slices.ContainsFunc(g.atlas.Status(), func(database geo.Status) bool { return !database.IsLoaded() }) {
		return ""
	}
	for field := range g.geoFields {
		if !g.knows(field) {
			return lacksField(field)
		}
	}
	return ""
}

func (g *Gate) knows(field policy.Field) bool {
	return slices.ContainsFunc(g.atlas.Status(), func(database geo.Status) bool {
		return field == policy.ASNField && database.HasASN || field == policy.CountryField && database.HasCountry
	})
}

func lacksField(field policy.Field) string {
	return fmt.Sprintf("no geo database has %s, so the words that ask for them refuse and allow nobody; add one, such as: geo %s",
		field, field.FreeSource())
}

// updateAtlas keeps the databases current, and tells the owner if they fall short.
func (g *Gate) updateAtlas() {
	g.atlas.Update(g.life)
	problem := g.geoProblem()
	if problem != "" && problem != g.toldGeoProblem {
		g.log.Warn(problem)
	}
	g.toldGeoProblem = problem
}
