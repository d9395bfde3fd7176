package telemetry

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/botgate/botgate/internal/gate"
)

var (
	listAge        = describe("botgate_list_age_seconds", "Time since a list was last downloaded; 0 for a file.", "list")
	listCurrent    = describe("botgate_list_current", "1 if a list is loaded and recent enough to disprove a claim.", "list")
	listPrefixes   = describe("botgate_list_prefixes", "Prefixes in a list.", "list")
	listFailures   = describe("botgate_list_failures_total", "Failed attempts to load a list.", "list")
	feedEntries    = describe("botgate_feed_entries", "Usable entries in the catalogue or names feed.", "option")
	feedFailures   = describe("botgate_feed_failures_total", "Failed attempts to load a feed.", "option")
	geoLoaded      = describe("botgate_geo_loaded", "1 if there is a good copy of a geo database.", "database")
	geoFailures    = describe("botgate_geo_failures_total", "Failed attempts to load a geo database.", "database")
	dnsLookups     = describe("botgate_dns_lookups_total", "DNS look-ups.", "result")
	slowedFor      = describe("botgate_search_slowed_seconds", "How long a search crawler has been slowed on a host.", "bot", "host")
	brakesSet      = describe("botgate_brakes", "Brakes in force.")
	storeUp        = describe("botgate_store_up", "1 if the shared store is in use.")
	recordsUsed    = describe("botgate_refusal_records_ratio", "How full the exact records of refused URLs are, from 0 to 1.", "crawlers")
	filterUsed     = describe("botgate_refusal_filter_ratio", "How full the filter behind those records is. At 1, further URLs pass.", "crawlers")
	protecting     = describe("botgate_protecting", "1 during an incident.", "site")
	incidents      = describe("botgate_incidents_total", "Incidents that have begun.", "site")
	notifyFailures = describe("botgate_notify_failures_total", "Failed attempts to post a notification.")
	robotsProblems = describe("botgate_robots_problems", "Sites whose robots.txt cannot be read.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

func counter(desc *prometheus.Desc, value uint64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
}

func gauge[N int | int64 | float64](desc *prometheus.Desc, value N, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// Status is a prometheus.Collector that reads a gate's state when it is scraped.
type Status struct{ Gate *gate.Gate }

// Describe implements prometheus.Collector. It names no metric, because which
// ones there are depends on the configuration.
func (Status) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s Status) Collect(out chan<- prometheus.Metric) {
	status := s.Gate.Status()
	for _, list := range status.Lists {
		if list.Prefixes > 0 || list.AgeSeconds > 0 {
			out <- gauge(listAge, list.AgeSeconds, list.ID)
		}
		out <- gauge(listCurrent, oneIf(list.Current), list.ID)
		out <- gauge(listPrefixes, list.Prefixes, list.ID)
		out <- counter(listFailures, list.Failures, list.ID)
	}
	for _, feed := range status.Feeds {
		out <- gauge(feedEntries, feed.Entries, feed.Option)
		out <- counter(feedFailures, feed.Failures, feed.Option)
	}
	for i, database := range status.Geo {
		out <- gauge(geoLoaded, oneIf(database.IsLoaded()), strconv.Itoa(i+1))
		out <- counter(geoFailures, database.Failures, strconv.Itoa(i+1))
	}
	for result, n := range s.Gate.Verifier().DNSCounts() {
		out <- counter(dnsLookups, n, result)
	}
	for _, period := range status.Slowed {
		out <- gauge(slowedFor, period.Length().Seconds(), period.Bot, period.Host)
	}
	for _, usage := range status.Refusals {
		out <- gauge(recordsUsed, float64(usage.Records)/float64(usage.Room), usage.Kind)
		out <- gauge(filterUsed, usage.Overflow, usage.Kind)
	}
	for _, load := range status.Protect {
		out <- gauge(protecting, oneIf(load.Incident != nil), load.Site)
		out <- counter(incidents, uint64(load.Incidents), load.Site)
	}
	out <- gauge(brakesSet, len(status.Brakes))
	out <- gauge(robotsProblems, len(status.Robots))
	if status.Notify != nil {
		out <- counter(notifyFailures, uint64(status.Notify.Failures))
	}
	if status.Store != nil {
		out <- gauge(storeUp, oneIf(status.Store.Up))
	}
}
