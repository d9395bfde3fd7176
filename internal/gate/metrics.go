package gate

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// counters outlive a configuration, so that a reload does not reset them. No
// label's values are a client's to choose.
type counters struct {
	searchRefusals, softened, signatures *prometheus.CounterVec
	bySignature                          map[verify.SignatureStatus]prometheus.Counter
	// decisions holds a *tally by bot id. It is counted on every bot's request,
	// where a CounterVec would hash four labels under a lock.
	decisions sync.Map
}

var actions = [...]Action{Allow, Deny, Throttle}

// tally counts one bot's decisions by verdict, action and whether they were enforced.
type tally [verify.Spoofed + 1][len(actions)][2]atomic.Uint64

func (c *counters) talliesOf(catalogue *bots.Catalogue) map[*bots.Bot]*tally {
	tallies := map[*bots.Bot]*tally{}
	for _, bot := range append(catalogue.Bots(), bots.Unlisted, nil) {
		t, _ := c.decisions.LoadOrStore(cmp.Or(bot, new(bots.Bot)).ID, new(tally))
		tallies[bot] = t.(*tally)
	}
	return tallies
}

func (t *tally) collect(bot string, out chan<- prometheus.Metric) {
	for verdict := range t {
		for action := range t[verdict] {
			for enforced, label := range []string{"false", "true"} {
				if n := t[verdict][action][enforced].Load(); n > 0 {
					out <- prometheus.MustNewConstMetric(decisions, prometheus.CounterValue, float64(n), bot, verify.Verdict(verdict).String(), string(actions[action]), label)
				}
			}
		}
	}
}

func newCounters() *counters {
	vector := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	c := &counters{
		searchRefusals: vector("botgate_search_refusals_total", "Enforced refusals of verified search crawlers.", "action"),
		softened:       vector("botgate_search_doubt_total", "429s sent in place of a refusal to clients that may be search crawlers.", "cause"),
		signatures:     vector("botgate_signatures_total", "Signed requests.", "signature"),
	}
	// From zero, or increase() would miss the first one, which is the one to alert on.
	for _, action := range []Action{Deny, Throttle} {
		c.searchRefusals.WithLabelValues(string(action))
	}
	for _, cause := range []verify.Reason{verify.ListUnavailable, verify.DNSError, verify.ProxyAddress, untrustedForwarder} {
		c.softened.WithLabelValues(string(cause))
	}
	c.bySignature = map[verify.SignatureStatus]prometheus.Counter{}
	for _, status := range []verify.SignatureStatus{verify.SignatureValid, verify.SignatureInvalid, verify.SignatureUnverified} {
		c.bySignature[status] = c.signatures.WithLabelValues(string(status))
	}
	return c
}

func (g *Gate) count(v *Visit) {
	c, id, d := g.state.counters, &v.Identity, &v.Decision
	enforced := 1
	if d.Observed {
		enforced = 0
	}
	if t := g.tallies[id.Bot]; t != nil { // a replayed log can name any bot
		t[id.Verdict][slices.Index(actions[:], v.action())][enforced].Add(1)
	}
	if d.Stops() && id.VerifiedSearch() {
		c.searchRefusals.WithLabelValues(string(d.Action)).Inc()
	}
	if d.Stops() && d.softened {
		c.softened.WithLabelValues(v.doubt()).Inc()
	}
	if signatures := c.bySignature[id.Signature]; signatures != nil {
		signatures.Inc()
	}
}

var (
	decisions    = describe("botgate_decisions_total", "Bot requests and refusals.", "bot", "verdict", "action", "enforced")
	listAge      = describe("botgate_list_age_seconds", "Time since a list was last downloaded; 0 for a file.", "list")
	listCurrent  = describe("botgate_list_current", "1 if a list is loaded and recent enough to disprove a claim.", "list")
	listPrefixes = describe("botgate_list_prefixes", "Prefixes in a list.", "list")
	listFailures = describe("botgate_list_failures_total", "Failed attempts to load a list.", "list")
	dnsLookups   = describe("botgate_dns_lookups_total", "DNS look-ups.", "result")
	slowedFor    = describe("botgate_search_slowed_seconds", "How long a verified search crawler has been slowed on a host.", "bot", "host")
	brakesSet    = describe("botgate_brakes", "Brakes in force.")
	storeUp      = describe("botgate_store_up", "1 if the shared store is in use.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// Collectors returns the gate's metrics.
func (g *Gate) Collectors() []prometheus.Collector {
	c := g.state.counters
	return []prometheus.Collector{c.searchRefusals, c.softened, c.signatures, statusCollector{g}}
}

// statusCollector reads its values when they are scraped.
type statusCollector struct{ *Gate }

func (statusCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{decisions, listAge, listCurrent, listPrefixes, listFailures, dnsLookups, slowedFor, brakesSet, storeUp} {
		out <- desc
	}
}

func (g statusCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for bot, t := range g.state.counters.decisions.Range {
		t.(*tally).collect(bot.(string), out)
	}
	oneIf := map[bool]float64{true: 1}
	status := g.Status()
	for _, list := range status.Lists {
		if list.Prefixes > 0 || list.AgeSeconds > 0 {
			gauge(listAge, float64(list.AgeSeconds), list.ID)
		}
		gauge(listCurrent, oneIf[list.Current], list.ID)
		gauge(listPrefixes, float64(list.Prefixes), list.ID)
		out <- prometheus.MustNewConstMetric(listFailures, prometheus.CounterValue, float64(list.Failures), list.ID)
	}
	for result, n := range g.Verifier.DNSCounts() {
		out <- prometheus.MustNewConstMetric(dnsLookups, prometheus.CounterValue, float64(n), result)
	}
	for _, spell := range status.Slowed {
		gauge(slowedFor, spell.Length().Seconds(), spell.Bot, spell.Host)
	}
	gauge(brakesSet, float64(len(status.Brakes)))
	if status.Store != nil {
		gauge(storeUp, oneIf[status.Store.Up])
	}
}
