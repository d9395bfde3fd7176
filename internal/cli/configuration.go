package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/botgate/botgate/internal/audit"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/robots/siterobots"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify/bots"
)

// Loader reads Caddy's configurations.
type Loader interface {
	// Open provisions a configuration. It does not use the network.
	Open(Settings) (Configuration, error)
	// Catalogue returns a configuration's catalogue with its feeds, without reading its lists, keys or sites.
	Catalogue(ctx context.Context, path string, log *slog.Logger) (*bots.Catalogue, error)
}

// Settings name a configuration, and what a command's flags change in it.
type Settings struct {
	// Path is a Caddyfile or a JSON configuration. Default: the bare directive.
	Path string

	Offline   bool
	RangesDir string
	Resolvers []string
	Geo       []string
	// RobotsFile, if set, replaces every site's robots.txt.
	RobotsFile string
	// Host, if set, is that of requests which were logged without one.
	Host string
	Log  *slog.Logger
}

// Configuration is a provisioned configuration that serves nobody.
type Configuration interface {
	audit.Rules
	// Start waits until every list has loaded or failed. Call it before Replay.
	Start()
	// IsProxy reports whether some server has an address in its trusted_proxies.
	IsProxy(netip.Addr) bool
	// KnowProxies reads the words of "trusted_proxies botgate", and returns a test for their addresses. Call it before Start.
	KnowProxies(words []string) (func(netip.Addr) bool, error)
	// Siteless counts the replayed requests whose host no site takes.
	Siteless() int
	Deployment() Deployment
}

// Deployment is what a configuration says besides its rules.
type Deployment struct {
	// Sites holds each directive.
	Sites []*gate.Directive
	// Warnings are those that loading it logs.
	Warnings []string
	// Unreachable says where the directives stand that no request can reach.
	Unreachable []string

	// TrustsLoosely means that a server believes the left-most forwarded address.
	TrustsProxies, TrustsLoosely, TrustsEveryone bool
	// StoreURL is nil without a store.
	StoreURL func() (string, error)
}

// gateFlags are shared by the commands that read a configuration.
type gateFlags struct {
	Settings
	loader Loader
}

func (f *gateFlags) addConfig(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.Path, "config", "c", "", "Caddyfile or JSON configuration whose botgate settings to use")
}

func (f *gateFlags) add(cmd *cobra.Command) {
	f.addConfig(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.Offline, "offline", false, "contact only what the flags or the configuration name")
	flags.StringVar(&f.RangesDir, "ranges-dir", "", "directory of address lists, named <list-id>.<extension>")
	flags.StringArrayVar(&f.Resolvers, "resolver", nil, "DNS resolver as host:port (repeatable)")
	flags.StringArrayVar(&f.Geo, "geo", nil, "MaxMind DB file or URL, for autonomous systems and countries (repeatable)")
	flags.StringVar(&f.RobotsFile, "robots", "", "the site's robots.txt, as a file")
}

// start is open, and also waits for the configuration's lists.
func (f *gateFlags) start(path string, log *slog.Logger) (Configuration, error) {
	configuration, err := f.open(path, log)
	if err != nil {
		return nil, err
	}
	configuration.Start()
	return configuration, nil
}

// open provisions the configuration at path, with the flags on top.
func (f *gateFlags) open(path string, log *slog.Logger) (Configuration, error) {
	if _, err := f.readRobots(); err != nil { // for a plainer error than Caddy's
		return nil, err
	}
	settings := f.Settings
	settings.Path = path
	settings.Log = log
	return f.loader.Open(settings)
}

// readRobots returns nil without --robots.
func (f *gateFlags) readRobots() (*robots.File, error) {
	if f.RobotsFile == "" {
		return nil, nil
	}
	data, err := persist.ReadFile(f.RobotsFile)
	if err != nil {
		return nil, err
	}
	file, err := siterobots.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.RobotsFile, err)
	}
	return file, nil
}
