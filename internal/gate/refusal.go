package gate

import (
	"context"
	"net/http"
	"strings"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
)

// This file keeps the promise of max_refusal. The first refusal of a page starts
// a clock, the page passes once that has run out, and serving the page stops it.

// limitRefusal is the last step of every request to come back later.
func (v *Visit) limitRefusal(ctx context.Context, d *Directive, facts *policy.Facts, refusal *ruling) *ruling {
	// A rule that would challenge anyone else must not keep an ad bot in doubt out for ever either.
	isBounded := refusal.rule != nil && (refusal.rule.Action == policy.Challenge || refusal.rule.Action == policy.Protect) && v.client.IsVitalInDoubt()
	if !refusal.softened && !isBounded && !v.client.MayBeSearch() {
		return refusal
	}
	v.slowable = true
	since, recorded := v.gate.store.Refused(v.in.Time, v.page())
	if !recorded {
		v.gate.warnRecordsFull(v)
	}
	left := d.MaxRefusal - v.in.Time.Sub(since)
	if recorded && left > 0 {
		refusal.wait = min(refusal.wait, left)
		return refusal
	}

	passed := &ruling{name: "max_refusal"}
	if !refusal.softened && v.client.Doubt() != verify.UntrustedForwarder {
		return passed
	}
	// Anyone can type a crawler's name and a forwarding header. So such a client
	// gets the page only if it would have got it without the name.
	nameless := *facts
	nameless.Client.Identity = verify.Identity{}

	intent := v.snapshot.directives[d.index].policy.Decide(&nameless)
	unnamed := v.carryOut(ctx, d, &nameless.Client, &intent)
	if unnamed.refuses() {
		return refusal
	}
	return passed
}

// page names the request's URL among the refusals of its crawler.
func (v *Visit) page() store.Page {
	uri := v.in.URI
	if v.in.Method != http.MethodGet && v.in.Method != http.MethodHead {
		uri = v.in.Method + " " + uri // a POST to a page does not serve that page
	}
	bot, host := v.client.Bot.ID, netaddr.CanonicalHost(v.in.Host)
	if v.client.Verdict == verify.Verified {
		return store.PageOf(bot, host, uri)
	}
	return store.UnprovenPageOf(bot, host, uri)
}

// mayEndRefusal reports whether serving the request could stop a clock.
func (v *Visit) mayEndRefusal() bool {
	mayHaveClock := v.gate.memory.HasRefusals() || v.slowable && v.gate.config.Shared != nil
	if !mayHaveClock || v.wasRefused() || v.in.Method == http.MethodHead {
		return false
	}
	if v.in.Relay != NoRelay && !v.in.HTTPS {
		return false // we will not see the site's answer, which is likely a redirect to HTTPS
	}
	return v.client.VerifiedSearch() || v.client.Doubt() != ""
}

// endRefusal stops the page's clock if the page was served. A redirect is not the
// page: it may lead to the same URL under another scheme, where the clock must go on.
func (v *Visit) endRefusal(response decision.Response) {
	status := response.Status

	if status == 0 || response.Aborted || isRedirect(status) || status == http.StatusTooManyRequests || status >= 500 {
		return
	}
	if v.slowable {
		v.gate.store.Served(v.in.Time, v.page())
	} else { // what nothing could slow never touches a shared store
		v.gate.memory.Served(v.in.Time, v.page())
	}
}

// anyHost stands for the hosts that no site names.
const anyHost = "*"

// noteSlowed keeps track of how long a search crawler has been slowed on a host.
func (v *Visit) noteSlowed() {
	host := strings.ToValidUTF8(netaddr.CanonicalHost(v.in.Host), "?") // it becomes a metric's label
	if v.client.Verdict != verify.Verified && !v.gate.namedHosts[host] {
		host = anyHost // an unproven client must not fill the table with hosts of its own
	}
	bot := v.client.Bot.ID
	before, after := v.gate.memory.NoteSlowed(v.in.Time, bot, host, v.ruling.name)
	if before <= slowedWarning && after > slowedWarning {
		v.gate.log.Warn("a search crawler has been slowed for over two hours. It is crawling this whole host less, "+
			"and after a day or two may drop URLs; raise its budget or lift the brake", "bot", bot, "host", printable.Text(host), "rule", v.ruling.name)
		v.gate.announceSlowed(bot, host, v.ruling.name)
	}
}
