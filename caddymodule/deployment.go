package caddymodule

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/botgate/botgate/caddymodule/internal/replay"
	"github.com/botgate/botgate/internal/cli"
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

// Block implements audit.Rules. Of a site's directives, it returns the first that all of its requests meet.
func (p *replayer) Block(host string) advice.Block {
	s, _, _ := p.siteFor(cmp.Or(host, p.settings.Host))
	if s == nil || len(s.handlers) == 0 {
		return advice.Block{}
	}
	whole := slices.IndexFunc(s.handlers, func(h placedHandler) bool { return !h.path.isPartial() })
	block := advice.Block{Source: s.handlers[max(whole, 0)].Source, OnlyChecks: p.config.AnswersChecks}
	block.Head, block.Body = replay.BlockAt(block.Source)
	for _, h := range s.handlers {
		block.Rules = append(block.Rules, h.directive.RuleLines()...)
	}
	return block
}
