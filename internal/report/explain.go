// Package report puts a stats.Report into words, and writes it as text, JSON or HTML.
package report

import (
	"fmt"
	"maps"
	"slices"

	"github.com/botgate/botgate/internal/stats"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// Explain adds the advice, and what a reader needs in order not to misread the numbers.
func Explain(r *stats.Report, catalogue *bots.Catalogue) {
	const fix = "so nothing can be proven about them. Set trusted_proxies, so that the client's own address is logged."
	if 2*r.CDNRequests > r.Requests {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s of the requests came from a CDN's addresses, %s", percent(r.CDNRequests, r.Requests), fix))
	}
	if 2*r.PrivateRequests > r.Requests {
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s of the requests came from private addresses, probably a proxy's, %s", percent(r.PrivateRequests, r.Requests), fix))
	}
	reasons := map[string]int{}
	for _, b := range r.Bots {
		maps.Copy(reasons, b.Reasons)
	}
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		if meaning := Reason(verify.Reason(reason)); meaning != "" {
			r.Notes = append(r.Notes, reason+" means that "+meaning+".")
		}
	}
	if !r.RobotsChecked {
		r.Notes = append(r.Notes, "No robots.txt was checked. Give the site's with --robots.")
	}
	r.Advice = advise(r, catalogue)
}

// Reason puts a reason into words, or returns "" for one that speaks for itself.
func Reason(reason verify.Reason) string { return reasons[reason] }

var reasons = map[verify.Reason]string{
	verify.NoMethod:        "no way to check this bot is known, or switched on",
	verify.NoMatch:         "the address is not proven to be the bot's, nor disproven",
	verify.ListUnavailable: "a list that could tell is missing or stale",
	verify.DNSError:        "the resolver did not answer",
	verify.ProxyAddress:    "the address is a proxy's or a private one, which hides the client",
	verify.OldLog:          "the address missed, but today's lists and DNS cannot disprove a request that is over 30 days old",
}

func first[T any](n int, rows []T) []T { return rows[:min(n, len(rows))] }
