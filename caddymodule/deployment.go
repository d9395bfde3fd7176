package caddymodule

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"slices"

	"github.com/botgate/botgate/caddymodule/internal/replay"
	"github.com/botgate/botgate/internal/audit/accesslog"
	"github.com/botgate/botgate/internal/cli"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/traffic/advice"
	"github.com/botgate/botgate/internal/traffic/stats"
)

// Deployment implements cli.Configuration.
func (p *replayer) Deployment() cli.Deployment {
	p.app.bind()
	d := cli.Deployment{Warnings: p.app.warnings, Unreachable: p.config.Unreachable()}
	for _, h := range p.app.handlers {
		d.Sites = append(d.Sites, h.directive)
	}
	somePublicAddress := netip.MustParseAddr("8.8.8.8")
	for server := range p.chains {
		d.TrustsProxies = d.TrustsProxies || trustsProxies(server)
		d.TrustsLoosely = d.TrustsLoosely || trustsLoosely(server)
		d.TrustsEveryone = d.TrustsEveryone || trusts(server, somePublicAddress)
	}
	if p.app.Store != "" {
		d.StoreURL = func() (string, error) { return storeURL(p.app.Store) }
	}
	return d
}

// Block implements audit.Rules. It prefers the first directive that all of a site's requests meet.
func (p *replayer) Block(ctx context.Context, host string, swarm *stats.Swarm) advice.Block {
	s, _, _ := p.siteFor(cmp.Or(host, p.settings.Host))
	if s == nil || len(s.handlers) == 0 {
		return advice.Block{}
	}
	shares := p.sharesOf(ctx, host, swarm)
	shareOf := func(h placedHandler) float64 { return shares[h.directive.Index()] }
	var gated float64
	for _, share := range shares {
		gated += share
	}

	own := slices.MaxFunc(s.handlers, func(a, b placedHandler) int { return cmp.Compare(shareOf(a), shareOf(b)) })
	if i := slices.IndexFunc(s.handlers, func(h placedHandler) bool { return !h.path.isPartial() }); i >= 0 {
		own = s.handlers[i]
	} else if swarm != nil && gated < 0.5 {
		return advice.Block{OnlyChecks: p.config.AnswersChecks}
	}

	block := advice.Block{Source: own.Source, Rules: []string{}, OnlyChecks: p.config.AnswersChecks}
	block.Head, block.Body = replay.BlockAt(block.Source)
	for _, h := range s.handlers {
		if h.Handler == own.Handler || !h.path.isPartial() || shareOf(h) > 0.5 {
			block.Rules = append(block.Rules, h.directive.RuleLines()...)
		}
	}
	return block
}

// sharesOf returns the share of a swarm's requests that each directive judged, by its index.
// Without a swarm, one request for the home page stands in.
func (p *replayer) sharesOf(ctx context.Context, host string, swarm *stats.Swarm) map[int]float64 {
	shares := map[int]float64{}
	if swarm != nil {
		for directive, requests := range swarm.Judged {
			shares[directive] = float64(requests) / float64(swarm.Requests)
		}
		return shares
	}
	home := &accesslog.Entry{Time: p.now(), Host: host, Method: http.MethodGet, URI: "/"}
	visit, _ := p.Replay(ctx, home, func(*gate.Input) {}) // it fails only where there is no site
	for _, directive := range visit.Record().JudgedBy {
		shares[directive] = 1
	}
	return shares
}
