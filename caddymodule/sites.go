package caddymodule

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/gate"
)

// site is a site block, as far as a server's routes still show it: a directive
// cannot see the block that it stands in.
type site struct {
	server   *caddyhttp.Server
	hosts    []string // none for a catch-all
	handlers []*Handler
}

// sites returns the sites of every server, in an order that only the configuration decides.
func (a *App) sites() []*site {
	app, err := a.ctx.AppIfConfigured("http")
	if err != nil {
		return nil
	}
	servers := app.(*caddyhttp.App).Servers
	var all []*site
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		server, byHosts := servers[name], map[string]*site{}
		routes := server.Routes
		if server.Errors != nil {
			routes = slices.Concat(routes, server.Errors.Routes)
		}
		for _, route := range routes {
			hosts := hostsOf(route)
			key := strings.Join(hosts, " ")
			if byHosts[key] == nil {
				byHosts[key] = &site{server: server, hosts: hosts}
				all = append(all, byHosts[key])
			}
			byHosts[key].collect(route, map[string]bool{})
		}
	}
	return all
}

func hostsOf(route caddyhttp.Route) []string {
	var hosts []string
	for _, matcher := range slices.Concat(route.MatcherSets...) {
		if names, ok := matcher.(*caddyhttp.MatchHost); ok {
			for _, name := range *names {
				hosts = append(hosts, gate.HostName(name))
			}
		}
	}
	return sortedSet(hosts)
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (s *site) collect(route caddyhttp.Route, invoked map[string]bool) {
	for _, handler := range route.Handlers {
		var inner caddyhttp.RouteList
		switch h := handler.(type) {
		case *Handler:
			s.handlers = append(s.handlers, h)
		case *caddyhttp.Subroute:
			if inner = h.Routes; h.Errors != nil {
				inner = slices.Concat(inner, h.Errors.Routes)
			}
		case *caddyhttp.Invoke:
			if named := s.server.NamedRoutes[h.Name]; named != nil && !invoked[h.Name] {
				inner, invoked[h.Name] = caddyhttp.RouteList{*named}, true
			}
		}
		for _, route := range inner {
			s.collect(route, invoked)
		}
	}
}

// directive is the handlers that one Caddyfile directive became: a site block
// on two ports is two servers.
type directive struct {
	handlers []*Handler
	hosts    []string
}

// bindSites gives every rule a key that is the same after a reload and on other
// nodes, and that no other site block has unless name asks for it.
func (a *App) bindSites() {
	var directives []*directive
	hostsByHandler := map[*Handler][]string{}
	add := func(h *Handler, hosts []string) {
		i := slices.IndexFunc(directives, func(d *directive) bool {
			return d.handlers[0] == h || h.Source != "" && d.handlers[0].Source == h.Source
		})
		if i < 0 {
			i, directives = len(directives), append(directives, new(directive))
		}
		d := directives[i]
		if !slices.Contains(d.handlers, h) {
			d.handlers = append(d.handlers, h)
		}
		d.hosts = sortedSet(slices.Concat(d.hosts, hosts))
		hostsByHandler[h] = append(hostsByHandler[h], hosts...)
	}
	for _, s := range a.sites() {
		for _, h := range s.handlers {
			add(h, s.hosts)
		}
	}
	for _, h := range a.handlers { // those inside handlers that we cannot see into
		add(h, nil)
	}

	usesByHosts := map[string]int{}
	for _, d := range directives {
		first, uses := d.handlers[0], usesByHosts
		if first.Name != "" {
			uses = map[string]int{}
		}
		keys := first.ruleKeys(cmp.Or(first.Name, strings.Join(d.hosts, ",")), uses)
		for _, h := range d.handlers {
			hosts := hostsByHandler[h]
			h.site.Bind(gate.Binding{Site: fmt.Sprint(h.server.Listen, hosts), Hosts: hosts, RuleKeys: keys})
		}
	}
}

// ruleKeys numbers the rules that would otherwise have the same key.
// Budgets in a shared store go by these keys, so their form must not change.
func (h *Handler) ruleKeys(name string, uses map[string]int) []string {
	var keys []string
	for i, r := range h.site.Policy.Rules() {
		key := fmt.Sprintf("%s|%s|%s|%s|%d|%d|%s|%d|%d", name, r.Action, h.scopes[i], r.Selector(), r.Interval(), r.Burst, r.Per, r.Latency, r.Concurrency)
		keys = append(keys, fmt.Sprintf("%s|%d", key, uses[key]))
		uses[key]++
	}
	return keys
}
