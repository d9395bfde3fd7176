package dashboard

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/netaddr/geo"
	"github.com/botgate/botgate/internal/traffic/advice"
	"github.com/botgate/botgate/internal/traffic/report"
	"github.com/botgate/botgate/internal/traffic/stats"
	"github.com/botgate/botgate/verify/bots"
)

// Page serves the dashboard, at any path. It lets everyone in, so something must guard it.
type Page struct {
	Counts    *Counts
	Catalogue func() *bots.Catalogue
	// Place may be nil.
	Place  func(netip.Addr) geo.Place
	Status func() decision.Status
	// Rules returns the rules of each directive, which are not suggested again.
	Rules func() [][]string
	Now   func() time.Time
}

// ServeHTTP answers ?since=1h|24h|7d, &host= and &format=html|json, or ?find=.
func (p *Page) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", report.LivePolicy())
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	if request.Method != http.MethodGet && request.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "The dashboard is read-only.", http.StatusMethodNotAllowed)
		return
	}

	query := request.URL.Query()
	since := cmp.Or(query.Get("since"), day.name)
	chosen := slices.IndexFunc(periods, func(p period) bool { return p.name == since })
	format := cmp.Or(query.Get("format"), "html")
	switch {
	case chosen < 0:
		http.Error(w, fmt.Sprintf("since=%.40q is not a period; use 1h, 24h or 7d.", since), http.StatusBadRequest)
		return
	case format != "html" && format != "json":
		http.Error(w, fmt.Sprintf("format=%.40q is not a format; use html or json.", format), http.StatusBadRequest)
		return
	}

	r, live := p.view(periods[chosen], netaddr.CanonicalHost(query.Get("host")))
	status := http.StatusOK
	if text := strings.TrimSpace(query.Get("find")); text != "" {
		live.Search = p.Counts.search(text)
		if live.Search.Problem != "" {
			status = http.StatusBadRequest
		}
		if format == "json" {
			http.Error(w, "find has no JSON form; the decision log has that.", http.StatusBadRequest)
			return
		}
	}
	var body bytes.Buffer
	var err error
	if format == "json" {
		header.Set("Content-Type", "application/json")
		err = report.WriteJSON(&body, r)
	} else {
		header.Set("Content-Type", "text/html; charset=utf-8")
		err = report.WriteLive(&body, r, live)
	}
	if err != nil {
		http.Error(w, "The dashboard cannot be written: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // The reader may have gone.
}

func (p *Page) view(chosen period, host string) (*stats.Report, *report.Live) {
	const maxHosts = 200
	now := p.Now()
	from := chosen.start(now)
	r, hosts := p.Counts.report(chosen, from, now, host)

	if slices.Contains(hosts, stats.OtherHosts) {
		r.Notes = append(r.Notes, "There were too many hosts and bots to keep apart. The rarer ones count under "+
			stats.OtherHosts+", so one host's figures may be low. Those of all hosts together are exact.")
	}
	if r.BehindUntrustedProxy() {
		r.Warnings = append(r.Warnings, "Most clients seem to be hidden behind a proxy or a private address, "+
			"so little can be proven about them. If there is a proxy, name it in trusted_proxies.")
	}
	if p.Place != nil {
		r.PlaceNetworks(p.Place)
	}
	report.Explain(r)
	r.Advice = advice.Additions(r, p.Catalogue(), advice.Combine(p.Rules()...))

	live := &report.Live{
		Period: chosen.name,
		Host:   host,
		Hosts:  slices.DeleteFunc(hosts[:min(len(hosts), maxHosts)], func(name string) bool { return name == "" }),
		Recent: p.Counts.refusals(from, host),
		Status: p.Status(),
	}
	if host != "" && !slices.Contains(live.Hosts, host) {
		live.Hosts = append(live.Hosts, host)
	}
	for _, choice := range periods {
		live.Periods = append(live.Periods, choice.name)
	}
	return r, live
}
