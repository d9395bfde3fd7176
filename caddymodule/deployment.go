package caddymodule

import (
	"net/netip"

	"github.com/botgate/botgate/internal/cli"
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
