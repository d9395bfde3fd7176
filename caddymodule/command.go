package caddymodule

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"github.com/botgate/botgate/internal/cli"
	"github.com/botgate/botgate/verify/bots"
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:      appName,
		Usage:     "<command>",
		Short:     "Audits logs, explains decisions and slows bots",
		Long:      "Commands of the botgate module, which verifies bots and holds them to robots.txt and a policy.",
		CobraFunc: func(cmd *cobra.Command) { cli.AddCommands(cmd, loader{}) },
	})
}

// loader implements cli.Loader.
type loader struct{}

func (loader) Open(settings cli.Settings) (cli.Configuration, error) { return openReplay(settings) }

func (loader) Catalogue(path string) (*bots.Catalogue, error) {
	config, err := readReplayConfig(path)
	if err != nil {
		return nil, err
	}
	catalogue, _, err := config.Apps.Botgate.catalogue()
	return catalogue, err
}
