package caddymodule

import (
	"context"
	"log/slog"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"github.com/botgate/botgate/internal/cli"
	"github.com/botgate/botgate/internal/gate/catalogue"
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

func (loader) Catalogue(ctx context.Context, path string, log *slog.Logger) (*bots.Catalogue, error) {
	_, app, err := readConfig(cli.Settings{Path: path})
	if err != nil {
		return nil, err
	}
	feeds := app.catalogueConfig()
	feeds.Log = log
	follower, err := catalogue.Open(feeds)
	if err != nil {
		return nil, err
	}
	follower.Update(ctx)
	follower.Wait()
	follower.Update(ctx)
	return follower.Current(), nil
}
