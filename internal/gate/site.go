package gate

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/botgate/botgate/internal/throttle"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify"
)

// MaxRefusalLimit is the longest that a search crawler may be slowed: Google
// starts to drop URLs after about two days.
const MaxRefusalLimit = 48 * time.Hour

const (
	defaultMaxRefusal = 12 * time.Hour
	// fixedRetryAfter is for a 429 or 503 that no budget times.
	fixedRetryAfter = time.Minute
)

// SiteConfig is one directive.
type SiteConfig struct {
	Policy  *policy.Policy
	Observe bool
	// MaxRefusal defaults to 12 hours.
	MaxRefusal time.Duration
	// RobotsFile, if set, stands in for the site's own robots.txt.
	RobotsFile string
}

// Site applies one directive's rules. It is safe for concurrent use once bound.
type Site struct {
	SiteConfig
	gate       *Gate
	robotsFile *robotsFile

	reachesPeople, robotsBindPeople bool

	// Set by Bind.
	robots   *siteRobots
	ruleIDs  []uint64                           // by rule index
	inFlight *throttle.InFlight                 // nil unless a rule sheds
	latency  map[*policy.Rule]*throttle.Latency // of the rules that shed by latency
}

// NewSite adds a directive to the gate. Call it before Start, and Bind before use.
func (g *Gate) NewSite(config SiteConfig) (*Site, error) {
	config.MaxRefusal = cmp.Or(config.MaxRefusal, defaultMaxRefusal)
	s := &Site{SiteConfig: config, gate: g}
	for _, rule := range config.Policy.Rules() {
		g.KnowSigners(rule.Selector())
		if rule.Action != policy.Allow && rule.Selector().Matches(&verify.Identity{}) {
			s.reachesPeople = true
			s.robotsBindPeople = s.robotsBindPeople || rule.Action == policy.EnforceRobots || rule.Action == policy.CrawlDelay
		}
	}
	if config.RobotsFile != "" {
		var err error
		if s.robotsFile, err = openRobotsFile(config.RobotsFile, g.log); err != nil {
			return nil, fmt.Errorf("robots_file: %w", err)
		}
	}
	g.sites = append(g.sites, s)
	return s, nil
}

// KnowSigners has keys fetched for the signers that a selector names.
func (g *Gate) KnowSigners(s *policy.Selector) {
	for _, signer := range s.Signers() {
		g.Verifier.KnowSigner(signer)
	}
}

// Binding says where a directive stands, which decides what it shares with
// other directives, configurations and nodes.
type Binding struct {
	// Site tells its site block from the others.
	Site  string
	Hosts []string
	// RuleKeys holds a key for each rule. Rules with the same key share a budget.
	RuleKeys []string
}

// Bind connects the site to the state that earlier configurations left.
func (s *Site) Bind(b Binding) {
	state, generation := s.gate.state, s.gate.generation
	s.robots = state.robots.get(b.Site, generation, newSiteRobots)
	s.robots.name(b.Hosts)
	s.latency = map[*policy.Rule]*throttle.Latency{}
	for i, rule := range s.Policy.Rules() {
		s.ruleIDs = append(s.ruleIDs, xxhash.Sum64String(b.RuleKeys[i]))
		if rule.Action == policy.Shed && s.inFlight == nil {
			// One count for each directive, or a request that meets two would count twice.
			s.inFlight = state.inFlight.get(b.RuleKeys[i], generation, func() *throttle.InFlight { return new(throttle.InFlight) })
		}
		if rule.Latency > 0 {
			s.latency[rule] = state.latency.get(b.RuleKeys[i], generation, func() *throttle.Latency { return &throttle.Latency{Threshold: rule.Latency} })
		}
	}
}

// ReachesPeople reports whether a request that makes no claim needs deciding.
func (s *Site) ReachesPeople() bool { return s.reachesPeople || s.gate.currentBrakes().reachPeople }

// Exchange is what Decide needs of the server.
type Exchange interface {
	// Scope runs rules' request matchers. One that fails does not match.
	policy.Scope
	// Err returns the first such failure.
	Err() error
	// Origin returns the site as a handler that outlives the request, or nil
	// if the site must not be asked for its robots.txt.
	Origin() http.Handler
}

// Decide applies the directive to an identified visit. Unless the decision
// stops the request, the request counts as in flight until Leave. An error is
// a matcher's, and comes before anything is spent.
func (s *Site) Decide(ctx context.Context, v *Visit, exchange Exchange) (Decision, error) {
	path, _, _ := strings.Cut(v.URI, "?")
	s.consultRobots(ctx, v, path, exchange)
	facts := policy.Facts{
		Identity: v.Identity, Method: v.Method, Path: path, Forwarded: v.Forwarded,
		RobotsGroup: v.Robots.Group, Robots: v.Robots.Result, RobotsRedirect: s.isRobotsRedirect(v), Scope: exchange,
	}
	intent := s.Policy.Decide(&facts)
	if intent.Status != 0 && !v.Robots.Known && v.Identity.Bot == nil && s.robotsFile == nil {
		// Only now is it worth a person's wait to learn whether /robots.txt redirects here.
		s.loadRobots(ctx, v, exchange)
		if facts.RobotsRedirect = s.isRobotsRedirect(v); facts.RobotsRedirect {
			intent = s.Policy.Decide(&facts)
		}
	}

	// Some matchers fail with a 4xx, which must not reach those that we protect.
	protected := intent.Exempt || v.Identity.VerifiedSearch() || v.Identity.ClaimsSearch() && v.Identity.InDoubt()
	if err := exchange.Err(); err != nil && !protected {
		return Decision{}, err
	}

	d, rule := accessDecision(intent), intent.Rule
	entered := false
	if !d.Refuses() && !intent.Exempt {
		var slowed slowdown
		if slowed, entered = s.pace(v, intent.Pace); slowed.wait > 0 {
			d, rule = s.limitRefusal(v, slowed), slowed.rule
		}
	}
	d.Observed = s.Observe
	d.AcceptSignature = d.Stops() && rule != nil && s.Policy.SignatureAvoids(facts, rule)
	if entered && d.Stops() {
		s.inFlight.Leave()
	} else if !entered && !d.Stops() {
		s.Enter()
	}
	v.adopt(d)
	return d, nil
}

func accessDecision(intent policy.Intent) (d Decision) {
	if intent.Rule == nil {
		return d
	}
	if d.Rule, d.Status = intent.Rule.String(), intent.Status; d.Status == 0 {
		return d
	}
	d.Action, d.Message, d.Body = Deny, "This site does not allow this client here.", intent.Rule.Body
	switch {
	case intent.Softened:
		d.Action, d.Message, d.Body, d.softened = Throttle, "This client could not be verified. Try again later.", "", true
	case intent.Rule.Action == policy.EnforceRobots:
		d.Message = "This site's robots.txt disallows this URL for this client."
	}
	if d.Status == http.StatusTooManyRequests || d.Status == http.StatusServiceUnavailable {
		d.RetryAfter = wholeSeconds(fixedRetryAfter)
	}
	return d
}

func wholeSeconds(d time.Duration) int { return int((d + time.Second - 1) / time.Second) }

// consultRobots gives the visit the answer of the site's robots.txt. That is
// fetched for bots, and for people only where their request depends on it.
// Without a file the visit keeps what it has, such as a replayed log's answer.
func (s *Site) consultRobots(ctx context.Context, v *Visit, path string, exchange Exchange) {
	needsRules := v.Identity.Bot != nil || s.robotsBindPeople
	var file *robots.File
	if needsRules && s.robotsFile == nil || path == robotsPath { // whoever asks for it may follow its redirect
		if live := s.loadRobots(ctx, v, exchange); live != nil {
			file = live.file
		}
	}
	if s.robotsFile != nil {
		file = s.robotsFile.file.Load()
	}
	if needsRules && file != nil {
		v.CheckRobots(file)
	}
}
