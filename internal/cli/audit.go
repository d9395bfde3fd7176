package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/botgate/botgate/internal/audit"
	"github.com/botgate/botgate/internal/report"
	"github.com/botgate/botgate/internal/stats"
	"github.com/botgate/botgate/internal/suggest"
	"github.com/botgate/botgate/policy"
)

var reportFormats = map[string]func(io.Writer, *stats.Report) error{
	"text": report.WriteText, "json": report.WriteJSON, "html": report.WriteHTML,
}

type auditFlags struct {
	gateFlags
	format, output, since, baseline string
}

func auditCommand(loader Loader) *cobra.Command {
	f := auditFlags{gateFlags: gateFlags{loader: loader}}
	cmd := &cobra.Command{
		Use:   "audit [flags] <log>...",
		Short: "Reports who crawled, who lied and what it cost",
		Long: `Reads Caddy's access log, Apache's or nginx's combined log, or botgate's decision log:
plain, gzip or zstd, from files (oldest first) or standard input ("-").

With --config it replays that configuration's rules over the log, and with --baseline
lists the decisions that differ from another's.`,
		Example: `  caddy botgate audit --robots robots.txt access.log.1.gz access.log
  caddy botgate audit --config Caddyfile.new --baseline Caddyfile --format html --output report.html access.log`,
		RunE: f.run,
	}
	f.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.format, "format", "text", "text, json or html")
	flags.StringVarP(&f.output, "output", "o", "", "file to write, in place of standard output")
	flags.StringVar(&f.since, "since", "", "leave out requests older than this, such as 24h or 7d")
	flags.StringVar(&f.baseline, "baseline", "", "configuration to compare --config with")
	flags.StringVar(&f.Host, "host", "", "host name for a log that has none")
	return cmd
}

func (f *auditFlags) run(cmd *cobra.Command, logs []string) error {
	if len(logs) == 0 {
		if term.IsTerminal(int(os.Stdin.Fd())) {
			return needsSome("one or more logs")(cmd, logs)
		}
		logs = []string{"-"}
	}
	total, err := f.check(logs)
	if err != nil {
		return err
	}
	options, run, err := f.options()
	if err != nil {
		return err
	}

	a := audit.New(options)
	bar := progressbar.DefaultBytesSilent(total)
	if term.IsTerminal(int(os.Stderr.Fd())) {
		bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowBytes(true),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetRenderBlankState(true))
	}
	for _, name := range logs {
		if err = readLog(cmd, a, name, bar); err != nil {
			break
		}
	}
	if _ = bar.Finish(); err != nil {
		return err
	}

	found := a.Report()
	if f.Path != "" {
		found.Notes = append(found.Notes, replayNotes(run)...)
	}
	var out bytes.Buffer
	if err := reportFormats[f.format](&out, found); err != nil {
		return err
	}
	if f.output != "" {
		return os.WriteFile(f.output, out.Bytes(), 0o644) //nolint:gosec // a report is made to be shared
	}
	return printOut(cmd, out.String())
}

// check finds what it can before the slow work, and returns the logs' size, or -1.
func (f *auditFlags) check(logs []string) (total int64, err error) {
	if reportFormats[f.format] == nil {
		return 0, suggest.Unknown("format", f.format, slices.Sorted(maps.Keys(reportFormats)))
	}
	if f.baseline != "" && f.Path == "" {
		return 0, errors.New("--baseline is what --config is compared with; give both")
	}
	output, _ := os.Stat(f.output) // nil if it is new
	known := true
	for _, name := range slices.Concat(logs, []string{f.Path, f.baseline, f.RobotsFile}) {
		if name == "" || name == "-" {
			known = known && name == ""
			continue
		}
		info, err := os.Stat(name)
		switch {
		case err != nil:
			return 0, err
		case output != nil && os.SameFile(info, output):
			return 0, fmt.Errorf("--output would overwrite %s, which is an input; name another file", name)
		case slices.Contains(logs, name):
			total, known = total+info.Size(), known && info.Mode().IsRegular()
		}
	}
	if !known || total == 0 {
		return -1, nil
	}
	return total, nil
}

func (f *auditFlags) options() (options audit.Options, run Configuration, err error) {
	if f.since != "" {
		age, err := caddy.ParseDuration(f.since)
		if err != nil || age <= 0 {
			return options, nil, fmt.Errorf("--since %q is not an age such as 24h or 7d", f.since)
		}
		options.Since = time.Now().Add(-age)
	}
	if options.Robots, err = f.readRobots(); err != nil {
		return options, nil, err
	}
	if run, err = f.start(f.Path, warnings()); err != nil {
		return options, nil, err
	}
	if options.Gate = run.Gate(); f.Path != "" {
		options.Rules = run
	}
	if f.baseline != "" {
		options.Baseline, err = f.start(f.baseline, silence())
	}
	return options, run, err
}

func readLog(cmd *cobra.Command, a *audit.Audit, name string, bar *progressbar.ProgressBar) error {
	if name == "-" {
		return a.Read(cmd.Context(), "standard input", progress{cmd.InOrStdin(), bar})
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return a.Read(cmd.Context(), name, progress{file, bar})
}

// progress moves a bar as a log is read.
type progress struct {
	io.Reader
	bar *progressbar.ProgressBar
}

func (p progress) Read(buffer []byte) (int, error) {
	n, err := p.Reader.Read(buffer)
	_ = p.bar.Add(n) // a log that is being written outgrows its bar
	return n, err
}

// replayNotes says where a replay falls short of the live gate.
func replayNotes(configuration Configuration) []string {
	var notes []string
	if n := configuration.Siteless(); n > 0 {
		notes = append(notes, fmt.Sprintf("%d requests were for hosts that no site of the configuration takes, so no rule saw them.", n))
	}
	sites := configuration.Deployment().Sites
	if len(sites) == 0 {
		notes = append(notes, "The configuration has no botgate directive, so it refuses nothing.")
	}
	for _, site := range sites {
		if slices.ContainsFunc(site.Rules, func(r policy.Rule) bool { return r.Concurrency > 0 }) {
			return append(notes, "Shedding by concurrency is not replayed: a log lists requests one after another.")
		}
	}
	return notes
}
