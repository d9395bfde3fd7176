package caddymodule

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/botgate/botgate/internal/inspect"
	"github.com/botgate/botgate/internal/printable"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/internal/textfile"
	"github.com/botgate/botgate/policy/robots"
)

func doctorCommand() *cobra.Command {
	var f gateFlags
	cmd := &cobra.Command{
		Use:   "doctor [flags] [<site-url>...]",
		Short: "Checks proxy trust, resolvers, lists, the store and robots.txt",
		Long: `Checks what verification depends on, says how to mend each fault, and fails if there is one.
It only pings the store. A site's live robots.txt is fetched if its URL is given.`,
		Example: "  caddy botgate doctor --config Caddyfile https://example.com",
		RunE: func(cmd *cobra.Command, urls []string) error {
			run, err := f.open(f.config, &dryRunSettings{log: slog.New(slog.DiscardHandler)})
			if err != nil {
				return err
			}
			d := doctor{dryRun: run}
			d.checkProxies(f.config != "")
			d.checkRules()
			d.checkResolvers(cmd.Context())
			d.checkLists()
			d.checkStore(cmd.Context())
			d.checkRobots(cmd.Context(), urls)
			if err := printOut(cmd, d.out.String()); err != nil || d.faults == 0 {
				return err
			}
			return fmt.Errorf("checks failed: %d", d.faults)
		},
	}
	f.add(cmd)
	return cmd
}

type doctor struct {
	*dryRun
	out    strings.Builder
	faults int
}

func (d *doctor) say(grade, subject, text string) {
	fmt.Fprintf(&d.out, "%-5s %s: %s\n", grade, subject, text)
}

func (d *doctor) ok(subject, text string)   { d.say("ok", subject, text) }
func (d *doctor) note(subject, text string) { d.say("note", subject, text) }

func (d *doctor) fault(subject, cause, fix string) {
	d.faults++
	d.say("FAIL", subject, printable.Text(cause)+"\n      fix: "+fix)
}

func (d *doctor) checkProxies(hasConfig bool) {
	const subject = "proxy trust"
	switch {
	case !hasConfig:
		d.note(subject, "not checked; give --config")
	case slices.ContainsFunc(d.sites, func(s *site) bool { return trustsLoosely(s.server) }):
		cause, fix, _ := strings.Cut(looseTrust, "; ")
		d.fault(subject, cause, fix)
	case slices.ContainsFunc(d.sites, func(s *site) bool { return trusts(s.server, netip.MustParseAddr("8.8.8.8")) }):
		d.fault(subject, "trusted_proxies takes in the whole internet, so no client's address can be known", "list only your proxies' ranges")
	case slices.ContainsFunc(d.sites, func(s *site) bool { return trustsProxies(s.server) }):
		d.ok(subject, "client addresses come from trusted proxies only")
	default:
		d.note(subject, "no proxy is trusted, which is right if clients connect directly; behind a proxy or CDN, set trusted_proxies and trusted_proxies_strict")
	}
}

func (d *doctor) checkRules() {
	for _, h := range d.app.handlers {
		for _, warning := range h.site.Policy.Warnings() {
			d.note("rules", warning)
		}
	}
}

func (d *doctor) checkResolvers(ctx context.Context) {
	const subject = "resolvers"
	verifier, googlebot := d.Gate().Verifier, netip.MustParseAddr("66.249.66.1")
	if verifier.DNSCounts() == nil {
		d.note(subject, `reverse DNS is off; under "offline" it needs "resolvers"`)
	} else if err := verifier.CheckDNS(ctx, googlebot); err != nil {
		d.fault(subject, err.Error(), `name a working recursive resolver with "resolvers", or raise "dns_timeout"`)
	} else {
		d.ok(subject, "a reverse look-up was answered")
	}
}

func (d *doctor) checkLists() {
	const subject = "lists"
	lists, loaded := d.Gate().Verifier.Lists(), 0
	for _, list := range lists {
		if list.Current {
			loaded++
			continue
		}
		d.fault(subject, list.ID+": "+inspect.ListState(list), fmt.Sprintf(`mend %s, or give another source with "ranges %s <url|file>"`, list.Source, list.ID))
	}
	if len(lists) == 0 {
		d.note(subject, `none is switched on; under "offline" they need "ranges_dir" or "ranges"`)
	} else if loaded > 0 {
		d.ok(subject, fmt.Sprintf("%d of %d loaded", loaded, len(lists)))
	}
}

func (d *doctor) checkStore(ctx context.Context) {
	const subject = "store"
	if d.app.Store == "" {
		d.ok(subject, "memory, which is right for one node")
		return
	}
	url, err := storeURL(d.app.Store)
	if err == nil {
		err = store.Ping(ctx, url)
	}
	if err != nil {
		d.fault(subject, err.Error(), `start the server, or mend the address and password in "store"; until then each node keeps its own budgets`)
		return
	}
	d.ok(subject, "it answers")
}

const robotsSubject = "robots.txt"

func (d *doctor) checkRobots(ctx context.Context, urls []string) {
	var paths []string
	for _, h := range d.app.handlers {
		if h.site.RobotsFile != "" {
			paths = append(paths, h.site.RobotsFile)
		}
	}
	for _, path := range sortedSet(paths) {
		data, err := textfile.Read(path)
		d.judgeRobots(path, data, err)
	}
	for _, site := range urls {
		data, err := downloadRobots(ctx, site)
		d.judgeRobots(site, data, err)
	}
	if len(paths)+len(urls) == 0 {
		d.note(robotsSubject, "not checked; give the site's URL, or --robots")
	}
}

func (d *doctor) judgeRobots(source string, data []byte, err error) {
	if err != nil {
		d.fault(robotsSubject, source+": "+err.Error(), "make it answer 200, or 404 for no rules; Google stops crawling a site whose robots.txt fails")
		return
	}
	mistakes := inspect.Mistakes(robots.Parse(data), d.Gate().Verifier.Catalogue())
	for _, mistake := range mistakes {
		d.note(robotsSubject, source+": "+mistake)
	}
	if mistakes == nil {
		d.ok(robotsSubject, fmt.Sprintf("%s: %d bytes, and no likely mistake", source, len(data)))
	}
}

func downloadRobots(ctx context.Context, site string) ([]byte, error) {
	target, err := url.Parse(site)
	if err != nil || target.Host == "" {
		return nil, errors.New("not a URL such as https://example.com")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.Scheme+"://"+target.Host+"/robots.txt", nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Timeout: 10 * time.Second}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch status := response.StatusCode; status {
	case http.StatusOK:
		return io.ReadAll(io.LimitReader(response.Body, robots.MaxSize+1))
	case http.StatusNotFound, http.StatusGone:
		return nil, nil
	default:
		return nil, fmt.Errorf("it answered %d", status)
	}
}
