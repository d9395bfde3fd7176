package caddymodule

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/botgate/botgate/caddymodule/internal/replay"
	"github.com/botgate/botgate/internal/audit/accesslog"
	"github.com/botgate/botgate/internal/cli"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/traffic/advice"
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

// Block implements audit.Rules. Of a site's directives, it returns the first that all of its requests meet,
// or else the first that the example meets.
func (p *replayer) Block(ctx context.Context, example *accesslog.Entry) advice.Block {
	s, _, _ := p.siteFor(cmp.Or(example.Host, p.settings.Host))
	if s == nil || len(s.handlers) == 0 {
		return advice.Block{}
	}
	chosen := slices.IndexFunc(s.handlers, func(h placedHandler) bool { return !h.path.isPartial() })
	if chosen < 0 {
		visit, _ := p.Replay(ctx, example, func(*gate.Input) {}) // it fails only where there is no site
		chosen = slices.IndexFunc(s.handlers, func(h placedHandler) bool { return visit.Met(h.directive) })
		chosen = max(chosen, 0)
	}

	own := s.handlers[chosen]
	block := advice.Block{Source: own.Source, OnlyChecks: p.config.AnswersChecks}
	block.Head, block.Body = replay.BlockAt(block.Source)
	for _, h := range s.handlers {
		if h.Handler == own.Handler || !own.path.isPartial() { // the others may never see this one's requests
			block.Rules = append(block.Rules, h.directive.RuleLines()...)
		}
	}
	return block
}
