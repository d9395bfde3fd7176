package caddymodule

import (
	"net/http"
	"net/netip"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/caddymodule/internal/proxies"
)

func init() {
	caddy.RegisterModule(new(IPSource))
}

// IPSource gives trusted_proxies the edges of CDNs, from lists that are stored
// and refreshed like those of bots.
type IPSource struct {
	// CDN names, prefixes, private_ranges, and the URLs or files of lists.
	Ranges []string `json:"ranges,omitempty"`
	// Where a Caddyfile has the option, for messages.
	Position string `json:"position,omitempty"`

	open *proxies.Ranges
}

// CaddyModule returns the Caddy module information.
func (*IPSource) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.ip_sources.botgate", New: func() caddy.Module { return new(IPSource) }}
}

// UnmarshalCaddyfile reads "botgate <cdn|cidr|private_ranges|url|file>...".
func (s *IPSource) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	d.Next()
	s.Position = position(d)
	s.Ranges = d.RemainingArgs()
	if err := proxies.Check(s.Ranges); err != nil {
		return at(s.Position, err)
	}
	return block{}.parse(d)
}

// Provision reads files and stored lists. It does not use the network.
func (s *IPSource) Provision(ctx caddy.Context) error {
	app, err := appOf(ctx)
	if err != nil {
		return err
	}
	s.open, err = proxies.Open(app.gate.Verifier(), s.Ranges)
	return at(s.Position, err)
}

// GetIPRanges implements caddyhttp.IPRangeSource.
func (s *IPSource) GetIPRanges(*http.Request) []netip.Prefix { return s.open.Prefixes() }

var (
	_ caddy.Provisioner       = (*IPSource)(nil)
	_ caddyfile.Unmarshaler   = (*IPSource)(nil)
	_ caddyhttp.IPRangeSource = (*IPSource)(nil)
)
