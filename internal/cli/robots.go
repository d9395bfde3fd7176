package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/botgate/botgate/internal/inspect"
)

func robotsCommand(loader Loader) *cobra.Command {
	f := gateFlags{loader: loader}
	cmd := &cobra.Command{
		Use:     "robots <file>",
		Short:   "Shows each bot's group in a robots.txt, whom it does not stop, and likely mistakes",
		Example: "  caddy botgate robots /srv/www/robots.txt",
		Args:    needsOne("one robots.txt file"),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.RobotsFile = args[0]
			file, err := f.readRobots()
			if err != nil || file == nil {
				return cmp.Or(err, errors.New("the file's name is empty"))
			}
			catalogue, err := loader.Catalogue(f.Path)
			if err != nil {
				return err
			}
			return printOut(cmd, inspect.Robots(file, catalogue))
		},
	}
	f.addConfig(cmd)
	return cmd
}
