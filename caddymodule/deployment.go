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
func (p *replayer) Block(host string, directive int) advice.Block {
	var handlers []placedHandler
	if s, _, _ := p.siteFor(cmp.Or(host, p.settings.Host)); s != nil {
		handlers = s.handlers
	}
	chosen := slices.IndexFunc(handlers, func(h placedHandler) bool { return !h.path.isPartial() })
	if chosen < 0 {
		chosen = slices.IndexFunc(handlers, func(h placedHandler) bool { return h.directive.Number() == directive })
	}
	if chosen < 0 {
		return advice.Block{OnlyChecks: p.config.AnswersChecks}
	}

	var rules []string
	for i, h := range handlers {
		if i == chosen || !h.path.isPartial() { // the others may never see this one's requests
			rules = append(rules, h.directive.RuleLines()...)
		}
	}
	block := advice.Combine(rules)
	block.Source = handlers[chosen].Source
	block.Head, block.Body = replay.BlockAt(block.Source)
	block.OnlyChecks = p.config.AnswersChecks
	return block
}

// HomeDirective implements audit.Rules.
func (p *replayer) HomeDirective(ctx context.Context, host string) int {
	s, _, _ := p.siteFor(cmp.Or(host, p.settings.Host))
	if s == nil || len(s.handlers) == 0 {
		return 0
	}
	home := &accesslog.Entry{Time: p.now(), Host: host, Method: http.MethodGet, URI: "/"}
	visit, _ := p.Replay(ctx, home, func(*gate.Input) {}) // it fails only where there is no site
	return cmp.Or(visit.Record().Directive, s.handlers[0].directive.Number())
}
