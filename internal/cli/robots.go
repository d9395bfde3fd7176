package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/persist"
)

type robotsFlags struct {
	gateFlags
	published bool
}

func robotsCommand(loader Loader) *cobra.Command {
	f := robotsFlags{gateFlags: gateFlags{loader: loader}}
	cmd := &cobra.Command{
		Use:   "robots [--config <file>] [<robots.txt>]",
		Short: "Shows each bot's group in a robots.txt, likely mistakes, and where it disagrees with the rules",
		Long: `Shows which group each bot reads, whom the file does not stop, and likely mistakes.
With --config it also lists where the file and the rules disagree. The file may then be
left out: robots_file is used, or else the site is taken to have none.`,
		Example: "  caddy botgate robots /srv/www/robots.txt\n  caddy botgate robots --config Caddyfile --published /srv/www/robots.txt",
		Args: func(cmd *cobra.Command, args []string) error {
			if f.Path != "" && len(args) == 0 {
				return nil
			}
			return needsOne("one robots.txt file")(cmd, args)
		},
		RunE: f.run,
	}
	f.addConfig(cmd)
	cmd.Flags().BoolVar(&f.published, "published", false, "print the file that publish_robots would serve")
	cmd.Flags().StringVar(&f.Host, "host", "", "only the site that takes this host")
	return cmd
}

func (f *robotsFlags) run(cmd *cobra.Command, args []string) error {
	if f.published && f.Path == "" {
		return errors.New("--published needs the rules; give --config too")
	}
	if len(args) > 0 {
		f.RobotsFile = args[0]
	}
	file, err := f.readRobots()
	if err != nil {
		return err
	}
	catalogue, err := f.loader.Catalogue(cmd.Context(), f.Path, warnings())
	if err != nil {
		return err
	}
	if file != nil && !f.published {
		if err := printOut(cmd, describeRobots(file, catalogue)); err != nil {
			return err
		}
	}
	if f.Path == "" {
		return nil
	}

	sites, err := f.sites()
	switch {
	case err != nil && file != nil && !f.published: // the file's own report stands
		return printOut(cmd, "\nThe rules were not compared: "+err.Error()+"\n")
	case err != nil:
		return err
	case f.published:
		return printPublished(cmd, sites)
	}
	return printComparison(cmd, sites)
}

// sites returns the directives that the command is about. It contacts nobody.
func (f *robotsFlags) sites() ([]*gate.Directive, error) {
	settings := f.Settings
	settings.Log = silence()
	configuration, err := f.loader.Open(settings)
	if err != nil {
		return nil, err
	}
	var sites []*gate.Directive
	for _, site := range configuration.Deployment().Sites {
		if f.Host == "" || site.TakesHost(netaddr.CanonicalHost(f.Host)) {
			sites = append(sites, site)
		}
	}
	if sites == nil {
		return nil, fmt.Errorf("%s has no botgate directive for %s", f.Path, cmp.Or(f.Host, "any site"))
	}
	return sites, nil
}

// ownRobots returns the site's own file, or nil if none was given.
func ownRobots(site *gate.Directive) ([]byte, error) {
	if site.RobotsFile == "" {
		return nil, nil
	}
	return persist.ReadFile(site.RobotsFile)
}

func printComparison(cmd *cobra.Command, sites []*gate.Directive) error {
	var out strings.Builder
	for _, site := range sites {
		own, err := ownRobots(site)
		if err != nil {
			return err
		}
		out.WriteString(describeComparison(site, own))
	}
	return printOut(cmd, out.String())
}

func printPublished(cmd *cobra.Command, sites []*gate.Directive) error {
	files := map[string]bool{}
	var body []byte
	for _, site := range sites {
		if !site.Publishes() {
			continue
		}
		own, err := ownRobots(site)
		if err != nil {
			return err
		}
		published := site.Publisher().Publish(own)
		if published.Untouched != "" {
			cmd.PrintErrf("The site's file would be served untouched: %s\n", published.Untouched)
		}
		body = published.Body
		if body == nil {
			body = own
		}
		files[string(body)] = true
	}
	switch len(files) {
	case 0:
		return errors.New(`nothing is published; add "publish_robots" to a directive that has no matcher and is not under "mode observe"`)
	case 1:
		return printOut(cmd, string(body))
	}
	return errors.New("the sites publish different files; say which with --host")
}
