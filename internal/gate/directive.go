package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/botgate/botgate/internal/gate/overload"
	"github.com/botgate/botgate/internal/gate/page"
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

// DirectiveConfig is one directive.
type DirectiveConfig struct {
	Rules   []policy.Rule
	Observe bool
	// MaxRefusal defaults to 12 hours.
	MaxRefusal time.Duration
	// PassLifetime defaults to 24 hours.
	PassLifetime time.Duration
	// Vouches means that the directive has a vouch line.
	Vouches bool
	// Theme draws the pages that people are shown. Default: the plain one.
	Theme *page.Theme
	// RobotsFile, if set, stands in for the site's own robots.txt.
	RobotsFile string

	// PublishRobots adds the rules to the site's robots.txt, but for the tokens in PublishExcept.
	PublishRobots bool
	PublishExcept []string
	// RulePaths has the patterns of each rule, by index, whose matcher tests only the path.
	RulePaths map[int][]string
}

// Directive is one directive, with the state of its rules. It is safe for concurrent
// use once it is bound.
type Directive struct {
	DirectiveConfig
	gate *Gate
	// index is the site's place in a snapshot's sites.
	index      int
	robotsFile *siterobots.File // nil without RobotsFile

	// judgesPeople means that a rule can refuse, challenge or slow a client that
	// makes no claim. robotsBindPeople means that such a rule reads robots.txt.
	judgesPeople     bool
	robotsBindPeople bool
	// challenges means that it may show a challenge. remembers means that it needs clients' standing.
	challenges, remembers bool

	// Bind sets the rest.
	site      *site
	protector *protector // nil unless a rule protects
	hosts     []string
	isPartial bool
	isShared  bool
	loadKey   string
	robots    *siterobots.Source
	label     string
	ruleIDs   []uint64 // by rule index, and then the brake's
	// challengedAt is by rule index, as ruleIDs is. It says when each last challenged, in Unix seconds.
	challengedAt []atomic.Int64
	latency      []*overload.Latency // by rule index; nil unless that rule sheds by latency
	inFlight     *overload.InFlight  // nil unless a rule sheds
}

// Number tells the directive from the gate's others. The first is 1.
func (d *Directive) Number() int { return d.index + 1 }

// NewDirective adds a directive to the gate. Call it before Start, and Bind before use.
func (g *Gate) NewDirective(config DirectiveConfig) (*Directive, error) {
	current := g.current.Load()
	rules, err := current.compiler.Compile(config.Rules)
	if err != nil {
		return nil, err
	}
	config.MaxRefusal = cmp.Or(config.MaxRefusal, defaultMaxRefusal)
	config.PassLifetime = cmp.Or(config.PassLifetime, defaultPassLifetime)
	if config.Theme == nil {
		config.Theme = page.Plain()
	}
	d := &Directive{DirectiveConfig: config, gate: g, index: len(g.directives)}
	for _, rule := range rules.Rules() {
		g.prepareFor(rule.Selector())
		if rule.Action != policy.Allow && rule.Action != policy.Protect && rule.Selector().ReachesPeople() {
			d.judgesPeople = true
			d.robotsBindPeople = d.robotsBindPeople || rule.ReadsRobots()
		}
		d.challenges = d.challenges || rule.Action == policy.Challenge || rule.Action == policy.Protect
		d.remembers = d.remembers || rule.Selector().ReadsPass()
	}
	d.remembers = d.remembers || d.challenges || config.Vouches
	g.rulesUsePasses = g.rulesUsePasses || d.remembers
	if config.RobotsFile != "" {
		d.robotsFile, err = g.openRobotsFile(config.RobotsFile)
		if err != nil {
			return nil, fmt.Errorf("robots_file: %w", err)
		}
	}
	g.directives = append(g.directives, d)
	current.addDirective(config, rules) // no request reads it yet
	return d, nil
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
func (d *Directive) Policy() *policy.Policy { return d.gate.current.Load().directives[d.index].policy }

// Rules returns the RuleLines of each directive.
func (g *Gate) Rules() (lines [][]string) {
	for _, d := range g.directives {
		lines = append(lines, d.RuleLines())
	}
	return lines
}

// RuleLines returns the first line of each rule, the defaults included.
func (d *Directive) RuleLines() (lines []string) {
	for _, rule := range d.Policy().Rules() {
		lines = append(lines, rule.String())
	}
	return lines
}

// Hosts returns the hosts that the site's block names.
func (d *Directive) Hosts() []string { return d.hosts }

// Robots returns the source of the site's own robots.txt.
func (d *Directive) Robots() *siterobots.Source { return d.robots }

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
	// Name is the directive's, if it has one. Another directive may then have some of those keys.
	Name string
	// Label is what the owner knows the site by.
	Label string
}

// Bind connects the site to the state that earlier configurations left.
func (d *Directive) Bind(b Binding) {
	state, generation := d.gate.state, d.gate.generation
	d.joinSite(b.Site)
	d.hosts = b.Hosts
	d.isPartial = b.Partial
	d.isShared = b.Name != ""
	for _, host := range b.Hosts {
		d.gate.namedHosts[host] = true
		d.gate.rememberHeaders(host)
	}
	d.robots = state.robots.Source(d.gate.robotsOwner(), b.Site, b.Hosts)
	d.label = cmp.Or(b.Name, b.Label)
	d.ruleIDs = append(make([]uint64, len(b.RuleKeys)), xxhash.Sum64String(policy.BrakeName+" "+b.Label))
	d.challengedAt = make([]atomic.Int64, len(d.ruleIDs))
	d.latency = make([]*overload.Latency, len(b.RuleKeys))
	for i, rule := range d.Policy().Rules() {
		key := b.RuleKeys[i]
		d.ruleIDs[i] = xxhash.Sum64String(key)
		if rule.Action == policy.Shed && d.inFlight == nil {
			// One count for each directive, or a request that meets two rules would count twice.
			d.loadKey = key
			d.inFlight = state.inFlight.Get(generation, key, func() *overload.InFlight { return new(overload.InFlight) })
		}
		if rule.Action == policy.Protect && d.protector == nil {
			d.joinProtector(cmp.Or(b.Name, key))
		}
		if rule.Latency > 0 {
			d.latency[i] = state.latency.Get(generation, key, func() *overload.Latency {
				return &overload.Latency{Threshold: rule.Latency}
			})
		}
	}
}

func (g *Gate) robotsOwner() siterobots.Owner {
	return siterobots.Owner{Generation: g.generation, Life: g.life, Log: g.log}
}

// TakesHost reports whether requests for a host, or for some that fit a pattern, can reach the site.
func (d *Directive) TakesHost(host string) bool {
	return len(d.hosts) == 0 || slices.ContainsFunc(d.hosts, func(own string) bool {
		return netaddr.MatchHost(own, host) || netaddr.MatchHost(host, own)
	})
}

// takesByName reports whether a site block names a host, or a wildcard that it fits.
func (g *Gate) takesByName(host string) bool {
	_, parent, _ := strings.Cut(host, ".")
	return g.namedHosts[host] || g.namedHosts["*."+parent]
}

// site is what the directives of one site block share. A page and its parts may meet different ones.
type site struct {
	// remembers means that one of them does.
	remembers bool
	// challenger is the first of them that may show a challenge, or nil.
	challenger *Directive
}

func (d *Directive) joinSite(name string) {
	d.site = cmp.Or(d.gate.sites[name], new(site))
	d.gate.sites[name] = d.site
	d.site.remembers = d.site.remembers || d.remembers
	if d.challenges && d.site.challenger == nil {
		d.site.challenger = d
	}
}

// keepsStanding reports whether what the site serves to each client is remembered.
func (d *Directive) keepsStanding() bool { return d.site.remembers || d.gate.brakeUsesPasses.Load() }

// passLifetime is that of the passes that are earned at a directive.
func (s *site) passLifetime(d *Directive) time.Duration {
	if d.challenges || s.challenger == nil {
		return d.PassLifetime
	}
	return s.challenger.PassLifetime
}
