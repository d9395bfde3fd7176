// Package cli holds the subcommands of caddy botgate.
//
// A command that judges requests runs them through a Configuration: a Caddy
// configuration, provisioned without its listeners, upstreams or storage. Package
// caddymodule makes those. brake and status talk to a running server's admin API.
package cli

import (
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"

	"github.com/spf13/cobra"
)

// AddCommands gives the botgate command its subcommands.
func AddCommands(root *cobra.Command, loader Loader) {
	root.Example = "  caddy botgate audit access.log"
	// Without these two, cobra answers a mistyped command with help and success.
	root.Args = cobra.NoArgs
	root.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	root.AddCommand(
		auditCommand(loader), explainCommand(loader), botsCommand(loader), robotsCommand(loader), doctorCommand(loader),
		brakeCommand(), passesCommand(), statusCommand(), keygenCommand(), signCommand(), versionCommand(),
	)
}

func needsOne(what string) cobra.PositionalArgs  { return needs(what, 1) }
func needsSome(what string) cobra.PositionalArgs { return needs(what, math.MaxInt) }

// needs is cobra.RangeArgs with an error that shows an example.
func needs(what string, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || len(args) > most {
			return fmt.Errorf("give %s, as in:\n%s", what, cmd.Example)
		}
		return nil
	}
}

func printOut(cmd *cobra.Command, text string) error {
	_, err := io.WriteString(cmd.OutOrStdout(), text)
	return err
}

// warnings logs to standard error, without the times that a server's log has.
func warnings() *slog.Logger {
	dropTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: dropTime}))
}

func silence() *slog.Logger { return slog.New(slog.DiscardHandler) }
