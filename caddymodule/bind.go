package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2/caddyconfig"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/persist"
)

// This file gives every rule a key that is the same after a reload and on other
// nodes, and that no other directive has unless "name" asks for it. Budgets in a
// shared store go by these keys, so their form must not change.

// directive is the handlers that one Caddyfile directive became: a site block
// on two ports is two servers.
type directive struct {
	handlers []*Handler
	hosts    []string
	// place says where it stands, in words that a reload does not change.
	place string
	// isPartial means that only some of its site's requests reach it.
	isPartial bool
	// keys holds the key of each rule.
	keys []string
}

// bindSites connects every handler to its budgets and its site's robots.txt.
func (a *App) bindSites(sites []*site) {
	directives, hostsByHandler := a.directives(sites)
	a.assignKeys(directives)
	for _, d := range directives {
		for _, h := range d.handlers {
			hosts := hostsByHandler[h]
			h.directive.Bind(gate.Binding{
				Site:     fmt.Sprint(h.server.Listen, hosts),
				Hosts:    hosts,
				Partial:  d.isPartial,
				RuleKeys: d.keys,
				Name:     h.Name,
				Label:    cmp.Or(strings.Join(sortedSet(d.hosts), ","), strings.Join(h.server.Listen, ",")),
			})
		}
	}
	for _, s := range sites {
		a.checkPublishing(s)
	}
}

// checkPublishing warns of each publish_robots in a site that has no effect.
func (a *App) checkPublishing(s *site) {
	var first *Handler
	for _, h := range s.handlers {
		var problem string
		switch {
		case h.PublishRobots == nil:
			continue
		case h.path.isPartial():
			problem = "a matcher, another handle block or a rewrite comes between the site's URLs and these rules; " +
				"move the directive to the site block, and put matchers on its rules"
		case first != nil && first != h.Handler:
			problem = "an earlier directive of the site publishes; put the rules in one"
		default:
			first = h.Handler
			continue
		}
		a.warn(at(h.Source, errors.New("publish_robots does nothing, because "+problem)).Error())
	}
}

// directives groups the handlers, and finds the hosts under which each is reached.
func (a *App) directives(sites []*site) (all []*directive, hostsByHandler map[*Handler][]string) {
	hostsByHandler = map[*Handler][]string{}
	bySource := map[string]*directive{}
	add := func(h *Handler, hosts []string, path routePath) {
		source := cmp.Or(h.Source, fmt.Sprintf("%p", h))
		d := bySource[source]
		if d == nil {
			d = &directive{place: fmt.Sprint(h.server.Listen, path.inErrors, withoutSources(caddyconfig.JSON(path.matchers, nil)))}
			d.isPartial = path.isPartial()
			bySource[source] = d
			all = append(all, d)
		}
		if !slices.Contains(d.handlers, h) {
			d.handlers = append(d.handlers, h)
		}
		d.hosts = append(d.hosts, hosts...)
		hostsByHandler[h] = append(hostsByHandler[h], hosts...)
	}
	for _, s := range sites {
		for _, placed := range s.handlers {
			add(placed.Handler, s.hosts, placed.path)
		}
	}
	for _, h := range a.handlers { // those inside handlers that we cannot see into
		add(h, nil, routePath{})
	}
	return all, hostsByHandler
}

var sourceField = regexp.MustCompile(`"source":"(?:[^"\\]|\\.)*"`)

// withoutSources drops line numbers from matchers' JSON: moving a line must not reset a budget.
func withoutSources(matchers []byte) string {
	return sourceField.ReplaceAllString(string(matchers), "")
}

// assignKeys ends each key with a number, which tells apart the rules that would
// otherwise have the same key.
func (a *App) assignKeys(directives []*directive) {
	type use struct {
		key   *string
		place string
	}
	uses := map[string][]use{}
	for _, d := range directives {
		h := d.handlers[0]
		d.keys = h.ruleKeys(cmp.Or(h.Name, strings.Join(sortedSet(d.hosts), ",")))
		repeats := map[string]int{}
		for i, key := range d.keys {
			if h.Name == "" {
				uses[key] = append(uses[key], use{key: &d.keys[i], place: d.place})
			} else { // directives with one name share, so only their own rules are told apart
				d.keys[i] = fmt.Sprintf("%s|%d", key, repeats[key])
				repeats[key]++
			}
		}
	}

	generation := persist.NextGeneration()
	for key, sameKey := range uses {
		var places []string
		for _, u := range sameKey {
			places = append(places, u.place)
		}
		numbers := a.process.budgetNumbers.Get(generation, key, func() *numbering { return new(numbering) })
		for i, number := range numbers.assign(places) {
			*sameKey[i].key = fmt.Sprintf("%s|%d", key, number)
		}
	}
	a.process.budgetNumbers.DropBefore(generation)
}

func (h *Handler) ruleKeys(name string) []string {
	if h.Name != "" && h.directive.Observe {
		name += " observed" // or observing would spend the budgets of a directive that refuses
	}
	var keys []string
	for i, r := range h.directive.Policy().Rules() {
		keys = append(keys, fmt.Sprintf("%s|%s|%s|%s|%d|%d|%s|%d|%d",
			name, r.Action, h.scopes[i], r.Selector(), r.Interval(), r.Burst, r.Per, r.Latency, r.Concurrency))
	}
	return keys
}

// numbering remembers which number the rule at each place had, so that a budget
// stays with its site when a reload adds another site before it.
type numbering struct {
	mu      sync.Mutex
	byPlace map[string][]int
}

// assign returns a number for each place: the one that it had, else the lowest that is free.
func (n *numbering) assign(places []string) []int {
	n.mu.Lock()
	defer n.mu.Unlock()
	const none = -1
	numbers := slices.Repeat([]int{none}, len(places))
	taken := map[int]bool{}
	for i, place := range places {
		if had := n.byPlace[place]; len(had) > 0 {
			numbers[i] = had[0]
			n.byPlace[place] = had[1:]
			taken[had[0]] = true
		}
	}

	n.byPlace = map[string][]int{}
	free := 0
	for i, place := range places {
		if numbers[i] == none {
			for taken[free] {
				free++
			}
			numbers[i] = free
			taken[free] = true
		}
		n.byPlace[place] = append(n.byPlace[place], numbers[i])
	}
	return numbers
}
