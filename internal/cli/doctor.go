package cli

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/verify"
)

func doctorCommand(loader Loader) *cobra.Command {
	f := gateFlags{loader: loader}
	var address string
	cmd := &cobra.Command{
		Use:   "doctor [flags] [<site-url>...]",
		Short: "Checks proxy trust, rules, resolvers, lists, signers' keys, the store and robots.txt",
		Long: `Checks what requests depend on, says how to mend each fault, and fails if there is one.
If the configuration's server is running, it is asked to fetch each site's robots.txt.
A site's robots.txt is also fetched from outside if its URL is given.`,
		Example: "  caddy botgate doctor --config Caddyfile https://example.com",
		RunE: func(cmd *cobra.Command, urls []string) error {
			configuration, err := f.start(f.Path, silence())
			if err != nil {
				return err
			}
			d := doctor{
				Deployment: configuration.Deployment(),
				verifier:   configuration.Gate().Verifier(),
				status:     configuration.Gate().Status(),
				hasConfig:  f.Path != "",
				server:     adminFlags{address: address, config: f.Path},
			}
			d.run(cmd.Context(), urls)
			if err := printOut(cmd, d.out.String()); err != nil || d.faults == 0 {
				return err
			}
			return fmt.Errorf("checks failed: %d", d.faults)
		},
	}
	f.add(cmd)
	cmd.Flags().StringVar(&address, "address", "", "address of the running server's admin API, if it is not that of --config")
	return cmd
}

type doctor struct {
	Deployment
	verifier  *verify.Verifier
	status    decision.Status
	hasConfig bool
	server    adminFlags
	// live is the status of the running server, or nil.
	live *decision.Status

	out    strings.Builder
	faults int
}

func (d *doctor) run(ctx context.Context, urls []string) {
	if d.server != (adminFlags{}) {
		d.live, _ = askServer[*decision.Status](d.server, http.MethodGet, StatusRoute, nil) // it need not be running
	}
	d.checkProxies()
	d.checkUserAgents()
	d.checkRules()
	d.checkResolvers(ctx)
	d.checkCatalogue()
	d.checkLists()
	d.checkGeo()
	d.checkSigners(ctx)
	d.checkStore(ctx)
	d.checkRobots(ctx, urls)
}

func (d *doctor) say(grade, subject, text string) {
	fmt.Fprintf(&d.out, "%-5s %s: %s\n", grade, subject, text)
}

func (d *doctor) ok(subject, text string)   { d.say("ok", subject, text) }
func (d *doctor) note(subject, text string) { d.say("note", subject, text) }

func (d *doctor) fault(subject, cause, fix string) {
	d.faults++
	d.say("FAIL", subject, sentence(cause)+"\n      fix: "+fix)
}

func (d *doctor) checkProxies() {
	const subject = "proxy trust"
	switch {
	case !d.hasConfig:
		d.note(subject, "not checked; give --config")
	case d.TrustsLoosely:
		d.fault(subject, LooseTrust, LooseTrustFix)
	case d.TrustsEveryone:
		d.fault(subject, "trusted_proxies takes in the whole internet, so no client's address can be known",
			"list only your proxies' ranges")
	case d.live != nil && d.live.UntrustedHop != nil:
		hop := d.live.UntrustedHop
		d.note(subject, fmt.Sprintf("at %s, a request that may be a real crawler's came through %s, which is not trusted; "+
			"if that is your proxy or CDN, add it to trusted_proxies", hop.Time.UTC().Format(time.RFC3339), hop.Address))
	case d.TrustsProxies:
		d.ok(subject, "client addresses come from trusted proxies only; they must append to X-Forwarded-For, and overwrite any other header in client_ip_headers")
	default:
		d.note(subject, "no proxy is trusted, which is right if clients connect directly; "+
			"behind a proxy or CDN, set trusted_proxies and trusted_proxies_strict")
	}
}

// checkUserAgents fails only where the configuration names CloudFront, since any client can type its name.
func (d *doctor) checkUserAgents() {
	const subject = "User-Agent"
	switch {
	case d.live == nil || d.live.UserAgentHidden == nil:
	case d.verifier.TrustsCDN("cloudfront"):
		d.fault(subject, decision.UserAgentHidden, decision.UserAgentHiddenFix)
	default:
		d.note(subject, decision.UserAgentHidden+"; if you use CloudFront, "+decision.UserAgentHiddenFix)
	}
}

func (d *doctor) checkRules() {
	const subject = "rules"
	if len(d.Sites) == 0 {
		d.note(subject, "no site has the botgate directive, so nothing is refused")
	}
	if slices.ContainsFunc(d.Sites, func(site *gate.Directive) bool { return site.Observe }) {
		d.note(subject, `under "mode observe", a directive refuses nothing and publishes nothing; what follows describes it as if it enforced`)
	}
	for _, source := range d.Unreachable {
		d.fault(subject, source+": this botgate never runs, because an earlier handler or handle block takes every such request",
			"move it to the top of its route block, or up to the site block")
	}
	for _, warning := range d.Warnings {
		if !strings.HasPrefix(warning, LooseTrust) {
			d.note(subject, warning)
		}
	}
}

func (d *doctor) checkResolvers(ctx context.Context) {
	const subject = "resolvers"
	if d.verifier.DNSCounts() == nil {
		d.note(subject, `reverse DNS is off; under "offline" it needs "resolvers"`)
		return
	}
	host, err := d.verifier.CheckCrawlerDNS(ctx)
	if err != nil {
		d.fault(subject, err.Error(), `name a working recursive resolver with "resolvers", or raise "dns_timeout"`)
		return
	}
	d.ok(subject, "a known crawler's address was confirmed, as "+printable.Text(host))
}

func (d *doctor) checkSigners(ctx context.Context) {
	const subject = "signers"
	var loaded, off int
	for _, signer := range d.verifier.CheckSigners(ctx) {
		switch {
		case signer.Off:
			off++
		case signer.Error != "":
			fix := fmt.Sprintf(`let this server reach it, or give its keys with "signatures { keys %s <file> }"`, signer.Signer)
			d.fault(subject, signer.Signer+": "+signer.Error, fix)
		default:
			loaded++
		}
	}
	if loaded > 0 {
		d.ok(subject, fmt.Sprintf("the keys of %d were read", loaded))
	}
	if off > 0 {
		d.note(subject, fmt.Sprintf(`%d cannot be verified, because "offline" keeps their keys from being fetched`, off))
	}
}

func (d *doctor) checkCatalogue() {
	const subject = "catalogue"
	for _, feed := range d.status.Feeds {
		if feed.Error != "" {
			d.fault(subject, feed.Option+": "+feedState(feed), "mend the feed; until then a server keeps its last good copy")
		} else {
			d.ok(subject, feed.Option+": "+sentence(feedState(feed)))
		}
	}
	d.ok(subject, "bots: "+origins(d.status.Bots))
}

func (d *doctor) checkLists() {
	const subject = "lists"
	lists := d.status.Lists
	loaded := 0
	for _, list := range lists {
		if list.Current {
			loaded++
			continue
		}
		fix := fmt.Sprintf(`mend %s, or give another source with "ranges %s <url|file>"`, list.Source, list.ID)
		if list.IsOfNetwork() {
			fix = "mend " + list.Source + "; without it, its network refuses and allows nobody"
		}
		d.fault(subject, list.ID+": "+decision.DescribeList(list), fix)
	}
	if len(lists) == 0 {
		d.note(subject, `none is switched on; under "offline" they need "ranges_dir" or "ranges"`)
	} else if loaded > 0 {
		d.ok(subject, fmt.Sprintf("%d of %d loaded", loaded, len(lists)))
	}
}

func (d *doctor) checkGeo() {
	const subject = "geo"
	for _, database := range d.status.Geo {
		if database.Error != "" {
			d.fault(subject, database.String(), "give a whole .mmdb file, which may be gzipped; until then a server keeps its last good copy")
		} else {
			d.ok(subject, printable.Text(database.String()))
		}
	}
	if cause, fix, ok := strings.Cut(d.status.GeoProblem, "; "); ok {
		d.fault(subject, cause, fix)
	}
}

func (d *doctor) checkStore(ctx context.Context) {
	const subject = "store"
	if d.StoreURL == nil {
		d.ok(subject, "memory, which is right for one node")
		return
	}
	url, err := d.StoreURL()
	if err == nil {
		err = store.Check(ctx, url)
	}
	if err != nil {
		d.fault(subject, err.Error(), `mend that, or the address and password in "store"; until then each node keeps its own budgets`)
		return
	}
	d.ok(subject, "it runs the scripts that requests need")
}
