package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify/bots"
)

func botsCommand(loader Loader) *cobra.Command {
	f := gateFlags{loader: loader}
	cmd := &cobra.Command{
		Use:     "bots [<who>]",
		Short:   "Lists the bots that a selector reaches, and how each is verified",
		Example: "  caddy botgate bots operator:google+user_triggered\n  caddy botgate bots ai '!ai_search'",
		RunE: func(cmd *cobra.Command, who []string) error {
			catalogue, err := loader.Catalogue(cmd.Context(), f.Path, warnings())
			if err != nil {
				return err
			}
			reached, err := reachedBy(who, catalogue)
			if err != nil {
				return err
			}
			return printOut(cmd, describeBots(reached))
		},
	}
	f.addConfig(cmd)
	return cmd
}

func reachedBy(who []string, catalogue *bots.Catalogue) ([]*bots.Bot, error) {
	if len(who) == 0 {
		return catalogue.Bots(), nil
	}
	if bot := catalogue.Bot(strings.ToLower(who[0])); bot != nil && len(who) == 1 { // even one that no selector can reach
		return []*bots.Bot{bot}, nil
	}
	selector, err := policy.NewVocabulary(catalogue).Parse(who, policy.ToRefuse)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(catalogue.Bots(), func(bot *bots.Bot) bool { return !selector.Reaches(bot) }), nil
}
