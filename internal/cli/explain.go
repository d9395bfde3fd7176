package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/botgate/botgate/internal/audit/accesslog"
	"github.com/botgate/botgate/internal/gate"
)

type explainFlags struct {
	gateFlags
	ip, userAgent, method string
	headers               []string
	json                  bool
}

func explainCommand(loader Loader) *cobra.Command {
	f := explainFlags{gateFlags: gateFlags{loader: loader}}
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
	flags.StringVar(&f.Host, "host", "", "host name, for a URL that is only a path")
	flags.BoolVar(&f.json, "json", false, "print the decision log's fields")
	return cmd
}

func (f *explainFlags) run(cmd *cobra.Command, args []string) error {
	entry, err := f.entry(args[0])
	if err != nil {
		return err
	}
	configuration, err := f.start(f.Path, warnings())
	if err != nil {
		return err
	}
	entry.Time = time.Now()
	v, err := configuration.Replay(cmd.Context(), entry, func(in *gate.Input) {
		in.Headers = gate.HeadersWhole
		if len(f.headers) == 0 {
			in.Headers = gate.HeadersUnknown // or every browser would lack its usual ones
		}
	})
	if err != nil {
		return err
	}
	record := v.Record()
	if configuration.Siteless() > 0 {
		return fmt.Errorf("no site in %s takes the host %q", f.Path, record.Host)
	}
	if f.json {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(record)
	}
	return printOut(cmd, explainVisit(v))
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
