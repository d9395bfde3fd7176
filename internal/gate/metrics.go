package gate

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/botgate/botgate/verify"
)

// counters outlive a configuration, so that a reload does not reset them. No
// label's values are a client's to choose.
type counters struct {
	decisions, searchRefusals, softened, signatures *prometheus.CounterVec
}

func newCounters() *counters {
	vector := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	c := &counters{
		decisions:      vector("botgate_decisions_total", "Bot requests and refusals.", "bot", "verdict", "action", "enforced"),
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
	return c
}

func (c *counters) count(v *Visit) {
	id, d := &v.Identity, &v.Decision
	bot := ""
	if id.Bot != nil {
		bot = id.Bot.ID
	}
	c.decisions.WithLabelValues(bot, id.Verdict.String(), string(v.action()), strconv.FormatBool(!d.Observed)).Inc()
	if d.Stops() && id.VerifiedSearch() {
		c.searchRefusals.WithLabelValues(string(d.Action)).Inc()
	}
	if d.Stops() && d.softened {
		c.softened.WithLabelValues(v.doubt()).Inc()
	}
	if id.Signature != "" {
		c.signatures.WithLabelValues(string(id.Signature)).Inc()
	}
}

var (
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
	return []prometheus.Collector{c.decisions, c.searchRefusals, c.softened, c.signatures, statusCollector{g}}
}

// statusCollector reads its values when they are scraped.
type statusCollector struct{ *Gate }

func (statusCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{listAge, listCurrent, listPrefixes, listFailures, dnsLookups, slowedFor, brakesSet, storeUp} {
		out <- desc
	}
}

func (g statusCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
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
