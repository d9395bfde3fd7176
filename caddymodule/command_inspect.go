package caddymodule

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/botgate/botgate/internal/accesslog"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/inspect"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify/bots"
)

type explainFlags struct {
	gateFlags
	ip, userAgent, method, host string
	headers                     []string
	json                        bool
}

func explainCommand() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:     "explain --ip <ip> --user-agent <ua> [flags] <url>",
		Short:   "Shows each step of the decision for one request",
		Long:    "Shows the claim, proof, robots.txt group and line, rule and answer for one request.\nWithout --config, the default rules apply. Budgets start full.",
		Example: `  caddy botgate explain --config Caddyfile --ip 66.249.66.1 --user-agent Googlebot/2.1 https://example.com/page`,
		Args:    needsOne("one URL"),
		RunE:    f.run,
	}
	f.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.ip, "ip", "", "address that the request comes from")
	flags.StringVarP(&f.userAgent, "user-agent", "A", "", "its User-Agent")
	flags.StringVarP(&f.method, "method", "X", http.MethodGet, "its method")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, `a header, as "Name: value" (repeatable)`)
	flags.StringVar(&f.host, "host", "", "host name, for a URL that is only a path")
	flags.BoolVar(&f.json, "json", false, "print the decision log's fields")
	return cmd
}

func (f *explainFlags) run(cmd *cobra.Command, args []string) error {
	entry, err := f.entry(args[0])
	if err != nil {
		return err
	}
	run, err := f.open(f.config, &dryRunSettings{log: warnings(), host: f.host})
	if err != nil {
		return err
	}
	entry.Time = time.Now()
	v, err := run.Replay(entry, func(v *gate.Visit) { run.Gate().Identify(cmd.Context(), v) })
	if err != nil {
		return err
	}
	if run.siteless > 0 {
		return fmt.Errorf("no site in %s takes the host %q", f.config, v.Host)
	}
	if f.json {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(v.Record())
	}
	return printOut(cmd, inspect.Explain(v))
}

func (f *explainFlags) entry(rawURL string) (*accesslog.Entry, error) {
	addr, err := netip.ParseAddr(f.ip)
	if err != nil {
		return nil, fmt.Errorf("--ip %q is not an address such as 66.249.66.1", f.ip)
	}
	target, err := url.Parse(rawURL)
	if err != nil || target.Host == "" && !strings.HasPrefix(rawURL, "/") {
		return nil, fmt.Errorf("%q is not a URL such as https://example.com/page", rawURL)
	}
	header, err := parseHeaders(f.headers)
	if err != nil {
		return nil, err
	}
	if f.userAgent != "" {
		header.Set("User-Agent", f.userAgent)
	}
	detail := &accesslog.Detail{Peer: addr, TLS: target.Scheme == "https", Header: header}
	return &accesslog.Entry{Addr: addr, Host: target.Host, Method: f.method, URI: target.RequestURI(), Detail: detail}, nil
}

// parseHeaders also takes several lines in one flag, as sign prints them.
func parseHeaders(flags []string) (http.Header, error) {
	header := http.Header{}
	for line := range strings.Lines(strings.Join(flags, "\n")) {
		name, value, ok := strings.Cut(line, ":")
		if !ok && strings.TrimSpace(line) != "" {
			return nil, fmt.Errorf(`--header %q is not "Name: value"`, strings.TrimSpace(line))
		}
		if ok {
			header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
	return header, nil
}

// catalogue returns that of --config, without verifying anything.
func (f *gateFlags) catalogue() (*bots.Catalogue, error) {
	config, err := readDryConfig(f.config)
	if err != nil {
		return nil, err
	}
	catalogue, _, err := config.Apps.Botgate.catalogue()
	return catalogue, err
}

func botsCommand() *cobra.Command {
	var f gateFlags
	cmd := &cobra.Command{
		Use:     "bots [<who>]",
		Short:   "Lists the bots that a selector reaches, and how each is verified",
		Example: "  caddy botgate bots operator:google+user_triggered\n  caddy botgate bots ai '!ai_search'",
		RunE: func(cmd *cobra.Command, who []string) error {
			catalogue, err := f.catalogue()
			if err != nil {
				return err
			}
			reached, err := reachedBy(who, catalogue)
			if err != nil {
				return err
			}
			return printOut(cmd, inspect.Bots(reached))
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
	vocabulary, err := policy.NewVocabulary(catalogue)
	if err != nil {
		return nil, err
	}
	selector, err := vocabulary.Parse(who, policy.ToRefuse)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(catalogue.Bots(), func(bot *bots.Bot) bool { return !selector.Reaches(bot) }), nil
}

func robotsCommand() *cobra.Command {
	var f gateFlags
	cmd := &cobra.Command{
		Use:     "robots <file>",
		Short:   "Shows each bot's group in a robots.txt, whom it does not stop, and likely mistakes",
		Example: "  caddy botgate robots /srv/www/robots.txt",
		Args:    needsOne("one robots.txt file"),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.robots = args[0]
			file, err := f.readRobots()
			if err != nil || file == nil {
				return cmp.Or(err, errors.New("the file's name is empty"))
			}
			catalogue, err := f.catalogue()
			if err != nil {
				return err
			}
			return printOut(cmd, inspect.Robots(file, catalogue))
		},
	}
	f.addConfig(cmd)
	return cmd
}
