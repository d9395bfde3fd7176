package gate

import (
	"sync"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/verify"
)

const (
	// slowedWarning is how long a search crawler may be slowed before we warn.
	slowedWarning = 2 * time.Hour
	// warnEvery keeps a fault in sight, and lets no client fill the log with it.
	warnEvery = time.Hour
)

// warnings remembers when each topic was last warned of. No client may choose a
// topic. The zero value is ready, and it is safe for concurrent use.
type warnings struct {
	mu   sync.Mutex
	last map[string]time.Time
}

// due reports whether it is time to warn of a topic again.
func (w *warnings) due(topic string, now time.Time) bool { return w.dueEvery(warnEvery, topic, now) }

func (w *warnings) dueEvery(every time.Duration, topic string, now time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last, ok := w.last[topic]; ok && now.Sub(last).Abs() < every {
		return false
	}
	if w.last == nil {
		w.last = map[string]time.Time{}
	}
	w.last[topic] = now
	return true
}

// warnOfSetup tells the owner when a visit shows that the gate cannot do its work.
func (g *Gate) warnOfSetup(v *Visit) {
	id := &v.client
	g.noteHiddenUserAgent(&v.in)
	if id.Reason == verify.ProxyAddress && !v.in.EarlyData {
		g.warnOfHiddenAddress(v)
	}
	if v.ruling == nil || !v.ruling.softened || v.isHearsay {
		return
	}

	cause := string(id.Doubt())
	isForwarded := id.Doubt() == verify.UntrustedForwarder
	if isForwarded {
		g.hops.latest.Store(&decision.UntrustedHop{Address: v.in.Addr, Time: v.in.Time})
	}
	if v.observed || !g.warnings.due(cause, v.in.Time) {
		return
	}
	const softened = "answered 429 in place of a refusal, because the client may be a real crawler that could not be verified. "
	if isForwarded {
		g.log.Warn(softened+"It came through a hop that Caddy does not trust; if that is your proxy or CDN, add it to trusted_proxies",
			"hop", v.in.Addr.String(), "bot", id.Bot.ID, "cause", cause, "rule", v.ruling.name)
	} else {
		g.log.Warn(softened+"Mend trusted_proxies, the resolvers or the lists; 'caddy botgate doctor' checks them",
			"bot", id.Bot.ID, "cause", cause, "rule", v.ruling.name)
	}
}

func (g *Gate) warnOfHiddenAddress(v *Visit) {
	message := "a bot's address is a proxy's or a private one, so it cannot be verified. If Caddy is behind a proxy or CDN, " +
		"set 'servers { trusted_proxies static <its ranges>; trusted_proxies_strict }' in the global options, " +
		"or 'trusted_proxies botgate <cdn>' for a CDN"
	if netaddr.IsPseudoIPv4(v.in.Addr) {
		message = "a bot's address is one that Cloudflare made up for an IPv6 client, so it cannot be verified. " + decision.PseudoIPv4Fix
	}
	if g.warnings.due(message, v.in.Time) {
		g.log.Warn(message, "client_ip", v.in.Addr.String(), "bot", v.client.Bot.ID)
	}
}

func (g *Gate) warnRecordsFull(v *Visit) {
	if g.warnings.due("records", v.in.Time) {
		g.log.Warn("too many URLs are being kept from search crawlers to keep track of, so further ones pass; "+
			"raise their budgets, or disallow the crawl trap in robots.txt", "bot", v.client.Bot.ID, "verdict", v.client.Verdict.String())
	}
}
