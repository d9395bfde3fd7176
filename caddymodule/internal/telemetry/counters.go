package telemetry

import (
	"cmp"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
)

// Counters counts records. It outlives a configuration, so that a reload does not
// reset it. No label's values are a client's to choose. It is safe for concurrent use.
type Counters struct {
	searchRefusals, doubts, signatures, challenges, passes, checks, held, waited *prometheus.CounterVec

	// decisions is counted on every bot's request, where a CounterVec would hash
	// four labels under a lock. It holds each bot's series, and is copied when one is added.
	decisions atomic.Pointer[map[string][]*decisionSeries]
	adding    sync.Mutex
}

// verifiedStanding stands in for the standing that a verified bot lacks.
const verifiedStanding = "verified"

var standings = []policy.Standing{policy.Member, policy.Regular, policy.Passed, policy.Visitor, policy.Stranger, verifiedStanding}

// decisionSeries counts one kind of decision about one bot.
type decisionSeries struct {
	verdict  string
	action   decision.Action
	enforced bool
	count    atomic.Uint64
}

// noBrowser is the label of a client that names no stock browser, or was not judged.
const noBrowser = "none"

var decisionsTotal = describe("botgate_decisions_total", "Bot requests and refusals.", "bot", "verdict", "action", "enforced")

// NewCounters returns counters that stand at zero.
func NewCounters() *Counters {
	c := &Counters{
		searchRefusals: newCounter("botgate_search_refusals_total", "Enforced refusals of search crawlers, verified or in doubt.",
			"action", decision.Deny, decision.Throttle),
		doubts: newCounter("botgate_search_doubt_total", "429s sent in place of a refusal to clients that may be real crawlers.",
			"cause", verify.ListUnavailable, verify.DNSError, verify.ProxyAddress, verify.UntrustedForwarder),
		signatures: newCounter("botgate_signatures_total", "Signed requests.",
			"signature", verify.SignatureValid, verify.SignatureInvalid, verify.SignatureUnverified),
		challenges: newCounter("botgate_challenges_total", "Challenges given, by how well the client fits the browser that it names.",
			"browser", "plausible", "suspect", "fake", noBrowser),
		held:   newCounter("botgate_protect_held_total", "Requests that protect kept waiting, challenged or refused.", "standing", standings...),
		waited: newCounter("botgate_protect_wait_seconds_total", "Time that requests waited for their turn.", "standing", standings...),
		checks: newCounter[CheckResult]("botgate_checks_total", "Checks by nginx, Traefik or another Caddy.", "result"),
		passes: newCounter("botgate_challenges_passed_total", "Challenges passed.",
			"method", challenge.Work.String(), challenge.Button.String()),
	}
	c.decisions.Store(&map[string][]*decisionSeries{})
	return c
}

// newCounter starts each series at zero. Otherwise increase() would miss the
// first event, which is the one to alert on.
func newCounter[S ~string](name, help, label string, values ...S) *prometheus.CounterVec {
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	for _, value := range values {
		counter.WithLabelValues(string(value))
	}
	return counter
}

// Add implements decision.Sink.
func (c *Counters) Add(r *decision.Record) {
	if r.PassEarned != "" {
		c.passes.WithLabelValues(r.PassEarned).Inc()
	}
	if r.Waited > 0 || r.Kind != "" && r.Stopped() {
		standing := cmp.Or(r.Standing, verifiedStanding)
		c.held.WithLabelValues(standing).Inc()
		c.waited.WithLabelValues(standing).Add(r.Waited.Seconds())
	}
	if !r.Notable() {
		return
	}
	series := findSeries((*c.decisions.Load())[r.Bot], r)
	if series == nil {
		series = c.addSeries(r)
	}
	series.count.Add(1)

	if r.Signature != "" {
		c.signatures.WithLabelValues(r.Signature).Inc()
	}
	if !r.Stopped() {
		return
	}
	if r.Action == decision.Challenge {
		c.challenges.WithLabelValues(cmp.Or(r.Browser, noBrowser)).Inc()
	}
	if r.MayBeSearch() {
		c.searchRefusals.WithLabelValues(string(r.Action)).Inc()
	}
	if r.Softened && !r.IsHearsay {
		c.doubts.WithLabelValues(r.Doubt).Inc()
	}
}

func findSeries(all []*decisionSeries, r *decision.Record) *decisionSeries {
	for _, s := range all {
		if s.verdict == r.Verdict && s.action == r.Action && s.enforced == r.Enforced {
			return s
		}
	}
	return nil
}

func (c *Counters) addSeries(r *decision.Record) *decisionSeries {
	c.adding.Lock()
	defer c.adding.Unlock()
	byBot := maps.Clone(*c.decisions.Load())
	if series := findSeries(byBot[r.Bot], r); series != nil {
		return series // another request got here first
	}
	series := &decisionSeries{verdict: r.Verdict, action: r.Action, enforced: r.Enforced}
	byBot[r.Bot] = append([]*decisionSeries{series}, byBot[r.Bot]...)
	c.decisions.Store(&byBot)
	return series
}

func (c *Counters) vectors() []*prometheus.CounterVec {
	return []*prometheus.CounterVec{c.searchRefusals, c.doubts, c.signatures, c.challenges, c.passes, c.checks, c.held, c.waited}
}

// Describe implements prometheus.Collector.
func (c *Counters) Describe(out chan<- *prometheus.Desc) {
	out <- decisionsTotal
	for _, vector := range c.vectors() {
		vector.Describe(out)
	}
}

// Collect implements prometheus.Collector.
func (c *Counters) Collect(out chan<- prometheus.Metric) {
	for _, vector := range c.vectors() {
		vector.Collect(out)
	}
	for bot, all := range *c.decisions.Load() {
		for _, s := range all {
			out <- counter(decisionsTotal, s.count.Load(), bot, s.verdict, string(s.action), strconv.FormatBool(s.enforced))
		}
	}
}
