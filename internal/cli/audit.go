package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/botgate/botgate/internal/audit"
	"github.com/botgate/botgate/internal/audit/accesslog"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/text/suggest"
	"github.com/botgate/botgate/internal/traffic/report"
	"github.com/botgate/botgate/internal/traffic/stats"
	"github.com/botgate/botgate/policy"
)

var reportFormats = map[string]func(io.Writer, *stats.Report) error{
	"text": report.WriteText, "json": report.WriteJSON, "html": report.WriteHTML,
}

var formatByExtension = map[string]string{".json": "json", ".html": "html", ".htm": "html"}

type auditFlags struct {
	gateFlags
	format, output     string
	since, until, site string
	baseline           string
	logFormat          string
	trustedProxies     []string
	wholeURLs          bool
}

func auditCommand(loader Loader) *cobra.Command {
	f := auditFlags{gateFlags: gateFlags{loader: loader}}
	cmd := &cobra.Command{
		Use:   "audit [flags] <log>...",
		Short: "Reports who crawled, who lied and what it cost",
		Long: `Reads the access logs of Caddy, nginx, Apache, Traefik, IIS, Cloudflare, CloudFront, AWS
load balancers and Nginx Proxy Manager, and botgate's decision log. They may be packed,
inside Docker's, Kubernetes' or the journal's lines, in any order, or on standard input ("-").

With --config it replays that configuration's rules over the log, and with --baseline
lists the decisions that differ from another's.`,
		Example: `  caddy botgate audit --robots robots.txt --output report.html /var/log/nginx/access.log*
  journalctl -u caddy | caddy botgate audit --trusted-proxies cloudflare --since 7d
  caddy botgate audit --config Caddyfile.new --baseline Caddyfile access.log`,
		RunE: f.run,
	}
	f.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.format, "format", "", "text, json or html (default: by the extension of --output, or text)")
	flags.StringVarP(&f.output, "output", "o", "", "file to write, in place of standard output")
	flags.StringVar(&f.since, "since", "", "leave out requests before this age or date, such as 7d or 2026-12-01")
	flags.StringVar(&f.until, "until", "", "leave out requests after this age or date")
	flags.StringVar(&f.site, "site", "", "leave out requests for other hosts than this")
	flags.StringVar(&f.baseline, "baseline", "", "configuration to compare --config with")
	flags.StringVar(&f.Host, "host", "", "host name for a log that has none")
	flags.StringVar(&f.logFormat, "log-format", "", "nginx log_format text, for a layout that is not recognised")
	flags.BoolVar(&f.wholeURLs, "whole-urls", false, "show query values and tokens in URLs, which may be secrets")
	flags.StringSliceVar(&f.trustedProxies, "trusted-proxies", nil,
		"a CDN's name, a range or private_ranges, whose forwarded field names the client (repeatable)")
	return cmd
}

func (f *auditFlags) run(cmd *cobra.Command, names []string) error {
	if len(names) == 0 {
		if term.IsTerminal(int(os.Stdin.Fd())) {
			return needsSome("one or more logs")(cmd, names)
		}
		names = []string{"-"}
	}
	format := cmp.Or(f.format, formatByExtension[strings.ToLower(filepath.Ext(f.output))], "text")
	write := reportFormats[format]
	if write == nil {
		return suggest.Unknown("format", format, slices.Sorted(maps.Keys(reportFormats)))
	}
	if err := f.checkOutput(names); err != nil {
		return err
	}
	logs, err := findLogs(names, cmd.InOrStdin())
	if err != nil {
		return err
	}
	options, err := f.readingOptions()
	if err != nil {
		return err
	}
	debug.SetGCPercent(200) // an audit keeps little and reads much, so the collector would run all the time
	configuration, err := f.addRules(&options)
	if err != nil {
		return err
	}

	logs.showProgress()
	found, err := audit.Run(cmd.Context(), options, logs.sources)
	logs.hideProgress()
	if err != nil {
		return err
	}
	if f.Path != "" {
		found.Notes = append(found.Notes, replayNotes(configuration)...)
		found.Warnings = append(found.Warnings, configuration.Deployment().Warnings...)
	}
	var out bytes.Buffer
	if err := write(&out, found); err != nil {
		return err
	}
	if f.output != "" {
		return os.WriteFile(f.output, out.Bytes(), 0o644) //nolint:gosec // a report is made to be shared
	}
	return printOut(cmd, out.String())
}

// checkOutput finds a bad --output before the slow work.
func (f *auditFlags) checkOutput(logs []string) error {
	if _, err := os.Stat(filepath.Dir(f.output)); err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	output, _ := os.Stat(f.output) // nil if it is new
	for _, name := range slices.Concat(logs, []string{f.Path, f.baseline, f.RobotsFile}) {
		if input, err := os.Stat(name); err == nil && os.SameFile(input, output) {
			return fmt.Errorf("--output would overwrite %s, which is an input; name another file", name)
		}
	}
	return nil
}

// readingOptions returns the options that say how to read the logs, and which part of them.
func (f *auditFlags) readingOptions() (audit.Options, error) {
	options := audit.Options{Host: f.Host, Site: f.site, WholeURLs: f.wholeURLs}
	var err error
	now := time.Now()
	options.Since, _, err = parsePeriod("since", f.since, now)
	if err != nil {
		return options, err
	}
	_, options.Until, err = parsePeriod("until", f.until, now)
	if err != nil {
		return options, err
	}
	if f.until != "" && !options.Since.Before(options.Until) {
		return options, fmt.Errorf("--since %s is not before --until %s; swap them", f.since, f.until)
	}
	if f.logFormat != "" {
		options.Layout, err = accesslog.ParseLayout(f.logFormat)
		if err != nil {
			return options, fmt.Errorf("--log-format: %w", err)
		}
	}
	return options, nil
}

// parsePeriod reads an age, a time or a date. Only a date has an end that is after its start.
func parsePeriod(flag, text string, now time.Time) (start, end time.Time, err error) {
	if text == "" {
		return start, end, nil
	}
	if age, err := caddy.ParseDuration(text); err == nil && age > 0 {
		return now.Add(-age), now.Add(-age), nil
	}
	if day, err := time.Parse(time.DateOnly, text); err == nil {
		return day, day.AddDate(0, 0, 1), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if at, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return at, at, nil
		}
	}
	return start, end, fmt.Errorf(`--%s %q is not an age such as 24h or 7d, `+
		`or a date in UTC such as 2026-12-01 or "2026-12-01 15:00"`, flag, text)
}

// addRules starts the configurations that the flags name, and returns that of --config, or the default one.
func (f *auditFlags) addRules(options *audit.Options) (Configuration, error) {
	if f.baseline != "" && f.Path == "" {
		return nil, errors.New("--baseline is what --config is compared with; give both")
	}
	var err error
	options.Robots, err = f.readRobots()
	if err != nil {
		return nil, err
	}
	configuration, err := f.open(f.Path, warnings())
	if err != nil {
		return nil, err
	}
	options.Gate = configuration.Gate()
	options.IsProxy = configuration.IsProxy
	if words := strings.Fields(strings.Join(f.trustedProxies, " ")); len(words) > 0 {
		// A CDN's list is downloaded only if it is named before the start.
		trusted, err := configuration.KnowProxies(words)
		if err != nil {
			return nil, fmt.Errorf("--trusted-proxies: %w", err)
		}
		options.IsProxy = func(addr netip.Addr) bool { return trusted(addr) || configuration.IsProxy(addr) }
	}
	configuration.Start()

	if f.Path != "" {
		options.Rules = configuration
	}
	if f.baseline != "" {
		options.Baseline, err = f.start(f.baseline, silence())
	}
	return configuration, err
}

// replayNotes says where a replay falls short of the live gate.
func replayNotes(configuration Configuration) []string {
	var notes []string
	if n := configuration.Siteless(); n > 0 {
		notes = append(notes, report.Were(n, "request")+" for hosts that no site of the configuration takes, so no rule applied.")
	}
	sites := configuration.Deployment().Sites
	if len(sites) == 0 {
		notes = append(notes, "The configuration has no botgate directive, so it refuses nothing.")
	}
	hasRule := func(wanted func(policy.Rule) bool) bool {
		return slices.ContainsFunc(sites, func(site *gate.Directive) bool { return slices.ContainsFunc(site.Rules, wanted) })
	}
	if hasRule(func(r policy.Rule) bool { return r.Concurrency > 0 }) {
		notes = append(notes, "Shedding by concurrency is not replayed: a log lists requests one after another.")
	}
	if hasRule(func(r policy.Rule) bool { return r.Action == policy.Protect }) {
		notes = append(notes, "protect is not replayed: it acts on how the site answers, which it would have changed.")
	}
	return notes
}
