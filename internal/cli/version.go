package cli

import (
	"cmp"
	"fmt"
	"runtime/debug"

	"github.com/caddyserver/caddy/v2"
	"github.com/spf13/cobra"
)

const modulePath = "github.com/botgate/botgate"

// release is set by packaging/build, through the linker.
var release string

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Prints botgate's version and Caddy's",
		Example: "  caddy botgate version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			caddyVersion, _ := caddy.Version()
			return printOut(cmd, fmt.Sprintf("botgate %s\nCaddy %s\n", ownVersion(), caddyVersion))
		},
	}
}

// ownVersion is the release's, or else what Go has recorded: a module's version, or a clone's commit.
func ownVersion() string {
	const unknown = "(built from source, with no version)"
	build, ok := debug.ReadBuildInfo()
	if release != "" || !ok {
		return cmp.Or(release, unknown)
	}
	for _, module := range append(build.Deps, &build.Main) {
		if module.Path == modulePath && module.Replace == nil && module.Version != "(devel)" {
			return module.Version
		}
	}
	return unknown
}
