package caddymodule

import (
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/netaddr"
)

// site is a site block, as far as a server's routes still show it: a directive
// cannot see the block that it stands in.
type site struct {
	server   *caddyhttp.Server
	hosts    []string // none for a catch-all
	handlers []placedHandler
	// dashboards holds the way to each of its dashboards.
	dashboards []routePath
	// gatesErrors means that one of the handlers is in an error route.
	gatesErrors bool
}

// placedHandler is a directive, with the way to it through its site's routes.
type placedHandler struct {
	*Handler
	path routePath
}

// routePath is the routes that a request passes to reach a handler.
type routePath struct {
	matchers []caddyhttp.MatcherSets
	inErrors bool
	// isDiverted means that an earlier handle block may take a request, or a rewrite change it.
	isDiverted bool
}

// isPartial reports whether a matcher, other than the site's own hosts, stands in the way.
func (p routePath) isPartial() bool {
	for _, sets := range p.matchers {
		for _, matcher := range slices.Concat(sets...) {
			if _, isHost := matcher.(*caddyhttp.MatchHost); !isHost {
				return true
			}
		}
	}
	return p.inErrors || p.isDiverted
}

// sites returns the sites of every server, in an order that only the configuration decides.
func (a *App) sites() []*site {
	servers := a.servers()
	var all []*site
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		all = append(all, sitesOf(servers[name])...)
	}
	return all
}

func (a *App) servers() map[string]*caddyhttp.Server {
	app, err := a.ctx.AppIfConfigured("http")
	if err != nil {
		return nil
	}
	return app.(*caddyhttp.App).Servers
}

func sitesOf(server *caddyhttp.Server) []*site {
	var sites []*site
	byHosts := map[string]*site{}
	add := func(routes caddyhttp.RouteList, path routePath) {
		for i, route := range routes {
			hosts := hostsOf(route)
			key := strings.Join(hosts, " ")
			if byHosts[key] == nil {
				byHosts[key] = &site{server: server, hosts: hosts}
				sites = append(sites, byHosts[key])
			}
			own := path
			own.isDiverted = hosts == nil && diverts(routes[:i], route) // a catch-all site has no route of its own
			byHosts[key].collect(caddyhttp.RouteList{route}, own, map[string]bool{})
		}
	}
	add(server.Routes, routePath{})
	if server.Errors != nil {
		add(server.Errors.Routes, routePath{inErrors: true})
	}
	return sites
}

// diverts reports whether earlier routes may take a request in place of this one, or rewrite it.
func diverts(earlier caddyhttp.RouteList, route caddyhttp.Route) bool {
	for _, other := range earlier {
		if route.Group != "" && other.Group == route.Group {
			return true
		}
		for _, handler := range other.Handlers {
			if _, ok := handler.(*rewrite.Rewrite); ok {
				return true
			}
		}
	}
	return false
}

func hostsOf(route caddyhttp.Route) []string {
	var hosts []string
	for _, matcher := range slices.Concat(route.MatcherSets...) {
		if names, ok := matcher.(*caddyhttp.MatchHost); ok {
			for _, name := range *names {
				hosts = append(hosts, netaddr.CanonicalHost(name))
			}
		}
	}
	return sortedSet(hosts)
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// collect finds the directives in some routes. invoked holds the named routes
// that have been entered, since those may invoke each other.
func (s *site) collect(routes caddyhttp.RouteList, outer routePath, invoked map[string]bool) {
	for i, route := range routes {
		path := outer
		path.isDiverted = path.isDiverted || diverts(routes[:i], route)
		if len(route.MatcherSets) > 0 {
			path.matchers = append(slices.Clip(outer.matchers), route.MatcherSets)
		}
		for _, handler := range route.Handlers {
			switch h := handler.(type) {
			case *rewrite.Rewrite:
				path.isDiverted = true
			case *Handler:
				s.handlers = append(s.handlers, placedHandler{Handler: h, path: path})
				s.gatesErrors = s.gatesErrors || path.inErrors
			case *Dashboard:
				s.dashboards = append(s.dashboards, path)
			case *caddyhttp.Subroute:
				s.collect(h.Routes, path, invoked)
				if h.Errors != nil {
					s.collect(h.Errors.Routes, routePath{matchers: path.matchers, inErrors: true}, invoked)
				}
			case *caddyhttp.Invoke:
				named := s.server.NamedRoutes[h.Name]
				if named != nil && !invoked[h.Name] {
					invoked[h.Name] = true
					s.collect(caddyhttp.RouteList{*named}, path, invoked)
				}
			}
		}
	}
}
