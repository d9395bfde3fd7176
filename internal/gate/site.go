package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/botgate/botgate/internal/gate/overload"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/robots/siterobots"
	"github.com/botgate/botgate/policy"
)

// MaxRefusalLimit is the longest that a search crawler may be slowed: Google
// starts to drop URLs after about two days.
const MaxRefusalLimit = 48 * time.Hour

const (
	defaultMaxRefusal   = 12 * time.Hour
	defaultPassLifetime = 24 * time.Hour
)

// SiteConfig is one directive.
type SiteConfig struct {
	Rules   []policy.Rule
	Observe bool
	// MaxRefusal defaults to 12 hours.
	MaxRefusal time.Duration
	// PassLifetime defaults to 24 hours.
	PassLifetime time.Duration
	// RobotsFile, if set, stands in for the site's own robots.txt.
	RobotsFile string

	// PublishRobots adds the rules to the site's robots.txt, but for the tokens in PublishExcept.
	PublishRobots bool
	PublishExcept []string
	// RulePaths has the patterns of each rule, by index, whose matcher tests only the path.
	RulePaths map[int][]string
}

// Site is one directive, with the state of its rules. It is safe for concurrent
// use once it is bound.
type Site struct {
	SiteConfig
	gate *Gate
	// index is the site's place in a snapshot's sites.
	index      int
	robotsFile *siterobots.File // nil without RobotsFile

	// people holds the selectors of the rules that can refuse, challenge or slow
	// a client that makes no claim. robotsBindPeople means that one of those reads robots.txt.
	people           []*policy.Selector
	robotsBindPeople bool
	challenges       bool

	// Bind sets the rest.
	hosts     []string
	isPartial bool
	isShared  bool
	loadKey   string
	robots    *siterobots.Source
	ruleIDs   []uint64            // by rule index
	latency   []*overload.Latency // by rule index; nil unless that rule sheds by latency
	inFlight  *overload.InFlight  // nil unless a rule sheds
}

// NewSite adds a directive to the gate. Call it before Start, and Bind before use.
func (g *Gate) NewSite(config SiteConfig) (*Site, error) {
	current := g.current.Load()
	rules, err := current.compiler.Compile(config.Rules)
	if err != nil {
		return nil, err
	}
	config.MaxRefusal = cmp.Or(config.MaxRefusal, defaultMaxRefusal)
	config.PassLifetime = cmp.Or(config.PassLifetime, defaultPassLifetime)
	s := &Site{SiteConfig: config, gate: g, index: len(g.sites)}
	for _, rule := range rules.Rules() {
		g.prepareFor(rule.Selector())
		if rule.Action != policy.Allow && rule.Selector().Needs().People {
			s.people = append(s.people, rule.Selector())
			s.robotsBindPeople = s.robotsBindPeople || rule.ReadsRobots()
		}
		if rule.Action == policy.Challenge {
			s.challenges = true
			g.needs.Pass = true
		}
	}
	if config.RobotsFile != "" {
		s.robotsFile, err = g.openRobotsFile(config.RobotsFile)
		if err != nil {
			return nil, fmt.Errorf("robots_file: %w", err)
		}
	}
	g.sites = append(g.sites, s)
	current.addSite(config, rules) // no request reads it yet
	return s, nil
}

func (g *Gate) openRobotsFile(path string) (*siterobots.File, error) {
	if open := g.robotsFiles[path]; open != nil {
		return open, nil
	}
	file, err := siterobots.OpenFile(path, g.log)
	if err != nil {
		return nil, err
	}
	g.robotsFiles[path] = file
	return file, nil
}

// Policy returns the site's rules, as checked against the catalogue in use.
func (s *Site) Policy() *policy.Policy { return s.gate.current.Load().sites[s.index].policy }

// Hosts returns the hosts that the site's block names.
func (s *Site) Hosts() []string { return s.hosts }

// Robots returns the source of the site's own robots.txt.
func (s *Site) Robots() *siterobots.Source { return s.robots }

// Binding says where a directive stands, which decides what it shares with
// other directives, configurations and nodes.
type Binding struct {
	// Site tells its site block from the others.
	Site string
	// Hosts are those that the block names, in canonical form; none for a catch-all.
	Hosts []string
	// Partial means that a matcher keeps some of the site's requests from the directive.
	Partial bool
	// RuleKeys holds a key for each rule. Rules with the same key share a budget.
	RuleKeys []string
	// Shared means that another directive may have some of those keys.
	Shared bool
}

// Bind connects the site to the state that earlier configurations left.
func (s *Site) Bind(b Binding) {
	state, generation := s.gate.state, s.gate.generation
	s.hosts = b.Hosts
	s.isPartial = b.Partial
	s.isShared = b.Shared
	for _, host := range b.Hosts {
		s.gate.namedHosts[host] = true
		s.gate.rememberHeaders(host)
	}
	s.robots = state.robots.Source(s.gate.robotsOwner(), b.Site, b.Hosts)
	s.ruleIDs = make([]uint64, len(b.RuleKeys))
	s.latency = make([]*overload.Latency, len(b.RuleKeys))
	for i, rule := range s.Policy().Rules() {
		key := b.RuleKeys[i]
		s.ruleIDs[i] = xxhash.Sum64String(key)
		if rule.Action == policy.Shed && s.inFlight == nil {
			// One count for each directive, or a request that meets two rules would count twice.
			s.loadKey = key
			s.inFlight = state.inFlight.Get(generation, key, func() *overload.InFlight { return new(overload.InFlight) })
		}
		if rule.Latency > 0 {
			s.latency[i] = state.latency.Get(generation, key, func() *overload.Latency {
				return &overload.Latency{Threshold: rule.Latency}
			})
		}
	}
}

func (g *Gate) robotsOwner() siterobots.Owner {
	return siterobots.Owner{Generation: g.generation, Life: g.life, Log: g.log}
}

// TakesHost reports whether requests for a host, or for some that fit a pattern, can reach the site.
func (s *Site) TakesHost(host string) bool {
	return len(s.hosts) == 0 || slices.ContainsFunc(s.hosts, func(own string) bool {
		return netaddr.MatchHost(own, host) || netaddr.MatchHost(host, own)
	})
}

// takesByName reports whether a site block names a host, or a wildcard that it fits.
func (g *Gate) takesByName(host string) bool {
	_, parent, _ := strings.Cut(host, ".")
	return g.namedHosts[host] || g.namedHosts["*."+parent]
}
