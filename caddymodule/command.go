package caddymodule

import (
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/textfile"
	"github.com/botgate/botgate/policy/robots"
)

func init() {
	caddycmd.RegisterCommand(caddycmd.Command{
		Name:  appName,
		Usage: "<command>",
		Short: "Audits logs, explains decisions and slows bots",
		Long:  "Commands of the botgate module, which verifies bots and holds them to robots.txt and a policy.",
		CobraFunc: func(cmd *cobra.Command) {
			cmd.Example = "  caddy botgate audit access.log"
			// Without these, cobra answers a mistyped command with help and success.
			cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
			cmd.AddCommand(
				auditCommand(), explainCommand(), botsCommand(), robotsCommand(), doctorCommand(),
				brakeCommand(), statusCommand(), keygenCommand(), signCommand(),
			)
		},
	})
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

// gateFlags are shared by the commands that verify.
type gateFlags struct {
	config, rangesDir, robots string
	offline                   bool
	resolvers                 []string
}

func (f *gateFlags) addConfig(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.config, "config", "c", "", "Caddyfile or JSON configuration whose botgate settings to use")
}

func (f *gateFlags) add(cmd *cobra.Command) {
	f.addConfig(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.offline, "offline", false, "contact only what the flags or the configuration name")
	flags.StringVar(&f.rangesDir, "ranges-dir", "", "directory of address lists, named <list-id>.<extension>")
	flags.StringArrayVar(&f.resolvers, "resolver", nil, "DNS resolver as host:port (repeatable)")
	flags.StringVar(&f.robots, "robots", "", "the site's robots.txt, as a file")
}

// open provisions the configuration at path, with the flags on top, and waits for its lists.
func (f *gateFlags) open(path string, settings *dryRunSettings) (*dryRun, error) {
	config, err := readDryConfig(path)
	if err != nil {
		return nil, err
	}
	app := &config.Apps.Botgate
	app.Offline = app.Offline || f.offline
	if f.rangesDir != "" {
		app.RangesDir = f.rangesDir
	}
	if f.resolvers != nil {
		app.Resolvers = f.resolvers
	}
	if _, err := f.readRobots(); err != nil { // for a plainer error than Caddy's
		return nil, err
	}
	settings.robotsFile = f.robots
	run, err := newDryRun(config, settings)
	if err != nil {
		return nil, err
	}
	run.loadLists()
	return run, nil
}

// readRobots returns nil without --robots.
func (f *gateFlags) readRobots() (*robots.File, error) {
	if f.robots == "" {
		return nil, nil
	}
	data, err := textfile.Read(f.robots)
	if err != nil {
		return nil, err
	}
	file, err := gate.ParseRobots(data)
	return file, at(f.robots, err)
}

// warnings logs to standard error, without the times that a server's log has.
func warnings() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))
}
