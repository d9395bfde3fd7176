package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/spf13/cobra"

	"github.com/botgate/botgate/internal/decision"
)

// adminFlags find the running server, as those of caddy reload do.
type adminFlags struct{ address, config, adapter string }

func (f *adminFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.address, "address", "", "address of the admin API, if it is not the default or that of --config")
	flags.StringVarP(&f.config, "config", "c", "", "configuration that gives the admin API's address")
	flags.StringVarP(&f.adapter, "adapter", "a", "", "name of the configuration's adapter")
}

func askServer[T any](f adminFlags, method, route string, body io.Reader) (answer T, err error) {
	address, err := caddycmd.DetermineAdminAPIAddress(f.address, nil, f.config, f.adapter)
	if err != nil {
		return answer, err
	}
	response, err := caddycmd.AdminAPIRequest(address, method, route, nil, body)
	if err != nil {
		return answer, adminError(address, err)
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}

// adminError returns the server's own words, if it answered.
func adminError(address string, err error) error {
	var refusal struct{ Error string }
	_, body, ok := strings.Cut(err.Error(), "{")
	if ok && json.Unmarshal([]byte("{"+body), &refusal) == nil {
		return errors.New(refusal.Error)
	}
	return fmt.Errorf("no answer from botgate at %s; is Caddy running, and is that its --address? (%w)", address, err)
}

func brakeCommand() *cobra.Command {
	var f adminFlags
	var request BrakeRequest
	var duration string
	var lift bool
	cmd := &cobra.Command{
		Use:   "brake <who> --for <duration> [--challenge] | --lift <who>",
		Short: "Answers some bots, networks or addresses with 503 for a while, or challenges them",
		Long: `Has the running server answer the selected clients with 503 until the brake expires.
A brake survives reloads and restarts, and reaches every node that shares a store.
One that reaches a search crawler lasts at most 48 hours. One on an address or a prefix reaches none.
With --challenge, new browsers are checked once, and search crawlers are let by.`,
		Example: "  caddy botgate brake ai seo --for 2h --host shop.example.com\n" +
			"  caddy botgate brake 203.0.113.0/24 --for 30m\n  caddy botgate brake browser --challenge --for 1h\n" +
			"  caddy botgate brake --lift ai seo",
		Args: needsSome("whom the brake is for"),
		RunE: func(cmd *cobra.Command, who []string) error {
			request.Who = who
			method := http.MethodDelete
			if lift == (duration != "") {
				return errors.New("give either --for <duration>, to set a brake, or --lift")
			}
			if !lift {
				d, err := caddy.ParseDuration(duration)
				if err != nil {
					return fmt.Errorf("--for %q is not a duration such as 30m or 2h", duration)
				}
				request.For = caddy.Duration(d)
				method = http.MethodPost
			}
			body := bytes.NewReader(caddyconfig.JSON(request, nil))
			brakes, err := askServer[[]decision.BrakeStatus](f, method, BrakesRoute, body)
			if err != nil {
				return err
			}
			var out strings.Builder
			for _, brake := range brakes {
				if lift {
					fmt.Fprintf(&out, "Lifted: %s\n", brake.Target())
				} else {
					fmt.Fprintf(&out, "Braking: %s\n", brake)
				}
				for _, warning := range brake.Warnings {
					fmt.Fprintf(&out, "Warning: %s\n", warning)
				}
			}
			return printOut(cmd, out.String())
		},
	}
	f.add(cmd)
	cmd.Flags().StringVar(&duration, "for", "", "how long the brake lasts, such as 2h")
	cmd.Flags().StringVar(&request.Host, "host", "", "only this host, or those that fit *.example.com, in place of all")
	cmd.Flags().BoolVar(&request.Challenge, "challenge", false, "challenge, in place of answering 503")
	cmd.Flags().BoolVar(&lift, "lift", false, "end the brake that was set for <who>")
	return cmd
}

func passesCommand() *cobra.Command {
	var f adminFlags
	var revoke bool
	cmd := &cobra.Command{
		Use:   "passes --revoke",
		Short: "Ends every pass and membership",
		Long: `Has the running server replace the key that signs passes and memberships.
Nodes that share its storage or store follow within seconds.`,
		Example: "  caddy botgate passes --revoke",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !revoke {
				return errors.New("add --revoke to end every pass and membership")
			}
			revoked, err := askServer[Revoked](f, http.MethodDelete, PassesRoute, nil)
			if err != nil {
				return err
			}
			lines := append([]string{"Revoked every pass and membership. Other nodes follow within 15 seconds."}, revoked.Warnings...)
			return printOut(cmd, strings.Join(lines, "\nWarning: ")+"\n")
		},
	}
	f.add(cmd)
	cmd.Flags().BoolVar(&revoke, "revoke", false, "end every pass and membership, on all nodes")
	return cmd
}

func statusCommand() *cobra.Command {
	var f adminFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Shows what is happening now, and how the running server's lists and brakes stand",
		Example: "  caddy botgate status --address localhost:2019",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := askServer[decision.Status](f, http.MethodGet, StatusRoute, nil)
			if err != nil {
				return err
			}
			if asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(status)
			}
			return printOut(cmd, describeStatus(status, time.Now()))
		},
	}
	f.add(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
