// Package report puts a stats.Report into words, and writes it as text, JSON or HTML.
//
// Every form answers two questions first: was a search crawler turned away, and
// who costs the most? The findings follow as sections, which are tables that
// the text and the page share. The dashboard is the same page with a few more parts.
//
// A report is full of text that clients chose. All of it is escaped on the way out.
package report

import (
	"fmt"
	"maps"
	"slices"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/traffic/stats"
	"github.com/botgate/botgate/verify"
)

// Explain adds to a report the meaning of each reason in it.
func Explain(r *stats.Report) {
	reasons := r.Unverified()
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		if meaning := Reason(verify.Reason(reason)); meaning != "" {
			r.Notes = append(r.Notes, fmt.Sprintf("%s means that %s.", reason, meaning))
		}
	}

}

// Reason puts a reason into words, or returns "" for one that speaks for itself.
func Reason(reason verify.Reason) string { return meanings[reason] }

var meanings = map[verify.Reason]string{
	verify.NoMethod:        "no way to check this bot is known, or switched on",
	verify.NoMatch:         "the address is not proven to be the bot's, nor disproven",
	verify.ListUnavailable: "a list that could tell is missing or stale",
	verify.DNSError:        "the resolver did not answer",
	verify.ProxyAddress:    "the address is a proxy's or a private one, which hides the client",
	verify.OldLog:          "the address missed, but today's lists and DNS cannot disprove a request that is over 30 days old",

	verify.UntrustedForwarder: "a proxy that is not trusted names another address as the client",
	decision.MaskedAddress:    "the log has only the start of the address",
	decision.HostName:         "the log has a host name in place of the address",
	decision.CutOff:           "the log's line is cut off",
	decision.NoAddress:        "the log has no address for the client",
}
