package replay

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Unreachable returns where the directives stand that no request can reach. It
// looks only for what is certain: an earlier route that takes every such request.
func (c *Config) Unreachable() []string {
	var sources []string
	servers := c.Apps.HTTP.Servers
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		sources = append(sources, unreachableIn(servers[name].Routes, false)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(sources)))
}

// unreachableIn looks through a list of routes, which may be out of reach as a whole.
func unreachableIn(routes []*route, isCutOff bool) []string {
	var sources []string
	for i, route := range routes {
		cutOff := isCutOff || route.isShadowed(routes[:i])
		for _, h := range route.handlers {
			if cutOff && h.Handler == appName {
				sources = append(sources, cmp.Or(h.Source, "a handler of the JSON configuration"))
			}
			sources = append(sources, unreachableIn(h.Routes, cutOff)...)
			cutOff = cutOff || h.alwaysAnswers()
		}
	}
	return sources
}

// isShadowed reports whether an earlier route keeps every request from this one.
func (r *route) isShadowed(earlier []*route) bool {
	for i, other := range earlier {
		isAlternative := other.Group != "" && other.Group == r.Group // only one handle block runs
		if other.covers(r) && (isAlternative || other.endsRequests(earlier[:i])) {
			return true
		}
	}
	return false
}

// endsRequests reports whether no request that fits the route gets past it.
func (r *route) endsRequests(earlier []*route) bool {
	for _, other := range earlier {
		if r.Group != "" && other.Group == r.Group && !other.answers() {
			return false // a request that takes that alternative skips this one
		}
	}
	return r.answers()
}

func (r *route) answers() bool {
	return r.Terminal || slices.ContainsFunc(r.handlers, handler.alwaysAnswers)
}

func (h handler) alwaysAnswers() bool {
	return h.Handler == stubHandler || new(route).isShadowed(h.Routes)
}

// covers reports whether the route's matchers take every request that another's do.
func (r *route) covers(other *route) bool {
	if len(r.Match) == 0 || bytes.Equal(r.Match, other.Match) {
		return true
	}
	outer, inner := PlainPaths(r.Match), PlainPaths(other.Match)
	if outer == nil || inner == nil {
		return false
	}
	for _, path := range inner {
		isCovered := slices.ContainsFunc(outer, func(pattern string) bool {
			prefix, isPrefix := strings.CutSuffix(pattern, "*")
			return pattern == path || isPrefix && strings.HasPrefix(path, prefix)
		})
		if !isCovered {
			return false
		}
	}
	return true
}

// PlainPaths returns the patterns of matchers that test nothing but the path, else nil.
func PlainPaths(matchers []byte) []string {
	if !bytes.Contains(matchers, []byte(`"path"`)) {
		return nil // quickly, since thousands of sites may be compared
	}
	var sets []map[string][]string
	if json.Unmarshal(matchers, &sets) != nil {
		return nil
	}
	var paths []string
	for _, set := range sets {
		if len(set) != 1 || set["path"] == nil {
			return nil
		}
		paths = append(paths, set["path"]...)
	}
	return paths
}
