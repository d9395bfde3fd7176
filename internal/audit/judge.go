package audit

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/botgate/botgate/internal/audit/accesslog"
	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

const (
	// maxRemembered bounds the identities that a judge keeps. Past it, it starts again.
	maxRemembered = 20_000
	// maxRecorded bounds the bots and rules that only a decision log knows, and the hosts whose proxy is watched.
	maxRecorded = 1000
	parallelDNS = 64
)

// judge turns entries into decision records.
type judge struct {
	options   *Options
	gate      *gate.Gate
	rules     Rules // may be nil
	catalogue *bots.Catalogue
	oldBefore time.Time

	// claims holds the identity of each entry of the current batch, or nil if it names no bot or has a decision.
	claims     []*verify.Identity
	identities map[claimant]*verify.Identity
	// recorded stands in for bots that a decision log names and the catalogue lacks.
	recorded map[string]*bots.Bot
	// loggedHeaders holds, by host, the browser headers that are known to reach the log.
	loggedHeaders map[string]*verify.ProxyHeaders
}

// claimant is all that an unsigned request's identity depends on.
type claimant struct {
	bot  *bots.Bot
	addr netip.Addr
	old  bool
}

func newJudge(g *gate.Gate, rules Rules, options *Options) *judge {
	return &judge{
		options:       options,
		gate:          g,
		rules:         rules,
		catalogue:     g.Verifier().Catalogue(),
		oldBefore:     g.Verifier().OldBefore(),
		identities:    map[claimant]*verify.Identity{},
		recorded:      map[string]*bots.Bot{},
		loggedHeaders: map[string]*verify.ProxyHeaders{},
	}
}

func (j *judge) claimantOf(bot *bots.Bot, e *accesslog.Entry) claimant {
	c := claimant{bot: bot, addr: e.Addr, old: e.Time.Before(j.oldBefore)}
	if e.Doubt == decision.MaskedAddress {
		c.addr = netip.Addr{} // Part of an address proves nothing either.
	}
	return c
}

// prepare verifies a batch's new claimants side by side. One after another, DNS would take hours.
func (j *judge) prepare(ctx context.Context, batch []accesslog.Entry) {
	if len(j.identities) > maxRemembered {
		clear(j.identities)
	}
	var lookups errgroup.Group
	lookups.SetLimit(parallelDNS)
	j.claims = j.claims[:0]
	for i := range batch {
		j.claims = append(j.claims, j.identify(ctx, &batch[i], &lookups))
	}
	_ = lookups.Wait() // none fails
}

// identify returns an identity that is complete once the lookups have ended, or nil if the entry needs none.
func (j *judge) identify(ctx context.Context, e *accesslog.Entry, lookups *errgroup.Group) *verify.Identity {
	bot := j.catalogue.Claim(e.UserAgent)
	if bot == nil || e.Decision != nil {
		return nil
	}
	who := j.claimantOf(bot, e)
	if id := j.identities[who]; id != nil {
		return id
	}
	id := new(verify.Identity)
	j.identities[who] = id
	request := verify.Request{Time: e.Time, UserAgent: e.UserAgent, Addr: who.addr, IsProxy: j.options.IsProxy}
	lookups.Go(func() error {
		*id = j.gate.Verifier().Identify(ctx, request)
		return nil
	})
	return id
}

// visit takes the entry through the rules, or without rules only finds out who it is from.
func (j *judge) visit(ctx context.Context, e *accesslog.Entry, known *gate.Known) (*gate.Visit, error) {
	if j.rules == nil || e.URI == "" {
		return j.gate.Begin(ctx, j.inputOf(e, known)), nil
	}
	return j.rules.Replay(ctx, e, func(in *gate.Input) {
		in.Headers = gate.HeadersFiltered
		if e.Detail == nil {
			in.Headers = gate.HeadersUnknown
		}
		if e.Detail != nil && e.Detail.Resolved {
			in.IsProxy = e.ProxyTest(j.options.IsProxy) // The log knows more proxies than the rules do.
		}
		// An old Caddy log leaves it to the replay to find the client.
		if in.Addr == e.Addr || known == nil || known.Identity.Bot == nil || e.Decision != nil {
			in.Known = known
		}
	})
}

// record overwrites r with the record of the batch's ith entry.
func (j *judge) record(ctx context.Context, i int, e *accesslog.Entry, r *decision.Record) error {
	doubt := j.doubtOf(e)
	v, err := j.visit(ctx, e, j.knownOf(j.claims[i], e, doubt))
	if err != nil {
		return err
	}
	id := &v.Client().Identity
	if j.options.Robots != nil && id.Bot != nil && e.URI != "" {
		v.CheckRobots(j.options.Robots)
	}
	*r = v.Record()
	addLogsDoubt(r, id, doubt)

	r.Host = e.Host // A replay may have sent it under the site's name.
	r.Referer = e.Referer
	r.WholeURI = j.options.WholeURLs
	r.Response = decision.Response{Status: e.Status, Bytes: e.Bytes, Duration: e.Duration}
	if e.Detail != nil {
		r.Response.ContentType = e.Detail.ContentType
	}

	// A replay judges a bare User-Agent for its rules. In a report, that would call every browser plausible.
	if e.Detail == nil && e.Decision == nil {
		r.Browser = ""
		r.Signals = ""
	}
	if e.HadAnswer && e.Status == http.StatusSeeOther && j.rules == nil {
		r.PassEarned = "ticket" // The log does not say how.
	}
	logged := e.Decision
	if logged == nil {
		return nil
	}
	r.LoggedRule = logged.Rule
	if j.rules == nil {
		r.Action = cmp.Or(logged.Action, decision.Allow)
		r.Rule = logged.Rule
		r.Status = logged.Status
		r.Enforced = logged.Enforced
	}
	return nil
}

func (j *judge) inputOf(e *accesslog.Entry, known *gate.Known) *gate.Input {
	in := &gate.Input{
		Time:      e.Time,
		Addr:      e.Addr,
		Host:      e.Host,
		Method:    e.Method,
		URI:       e.URI,
		UserAgent: e.UserAgent,
		Known:     known,
	}
	if known == nil {
		in.Header = e.Detail.Header
		in.HTTPS = e.Detail.TLS
		in.IsProxy = e.ProxyTest(j.options.IsProxy)
	}
	return in
}

// addLogsDoubt adds the causes of doubt that only a log has, and that the gate does not know.
func addLogsDoubt(r *decision.Record, id *verify.Identity, doubt string) {
	isUnproven := id.MissedByAddress() || id.Reason == verify.ProxyAddress || id.Reason == verify.OldLog
	switch {
	case doubt == "":
	case id.Bot == nil, doubt == decision.UntrustedForwarder && id.Reason == verify.OldLog:
		r.Doubt = doubt
	case doubt != decision.UntrustedForwarder && isUnproven:
		r.Doubt = doubt
		r.Reason = doubt
	}
}

// doubtOf returns the reason to doubt that an entry's verdict is about the client, or "".
func (j *judge) doubtOf(e *accesslog.Entry) string {
	logged := e.Decision
	if logged == nil && e.IsCutOff && !e.Time.Before(j.oldBefore) { // An old line disproves nothing anyway.
		return cmp.Or(e.Doubt, decision.CutOff)
	}
	if logged == nil {
		return e.Doubt
	}
	// The gate saw the whole address, whatever the log has kept of it. Older logs have no
	// doubt field. They show a further hop only where a 429 took the place of a denial.
	wasSoftened := logged.Action == decision.Throttle && strings.HasPrefix(logged.Rule, "deny")
	wasForwarded := e.Doubt == decision.UntrustedForwarder || logged.Doubt == decision.UntrustedForwarder
	if wasForwarded || wasSoftened && logged.Verdict == verify.Spoofed.String() {
		return decision.UntrustedForwarder
	}
	return ""
}

// knownOf returns who an entry is from, or nil if it is signed and the gate must verify it.
func (j *judge) knownOf(claim *verify.Identity, e *accesslog.Entry, doubt string) *gate.Known {
	var known gate.Known
	switch {
	case e.Decision != nil:
		known = gate.KnownFrom(e.Decision, j.recordedBot(e.Decision))
	case e.Detail != nil && webbotauth.MayBeSigned(e.Detail.Header):
		return nil
	case claim != nil:
		known.Identity = *claim
	}

	id := &known.Identity
	if id.Bot == nil {
		known.Browser = j.browserOf(e)
	}
	id.Forwarded = doubt == decision.UntrustedForwarder
	if doubt != "" && !id.Forwarded && id.MissedByAddress() { // the log hides the address, as a proxy can
		id.Verdict = verify.Unverified
		id.Reason = verify.ProxyAddress
	}
	return &known
}

func (j *judge) recordedBot(r *decision.Record) *bots.Bot {
	if r.Bot == "" {
		return nil
	}
	if bot := j.catalogue.Bot(r.Bot); bot != nil {
		return bot
	}
	if j.recorded[r.Bot] == nil && r.Bot != bots.Unlisted.ID && len(j.recorded) < maxRecorded {
		j.recorded[r.Bot] = &bots.Bot{
			ID:           r.Bot,
			Operator:     r.Operator,
			Purpose:      bots.Purpose(r.Purpose),
			RobotsTokens: []string{r.Bot},
		}
	}
	return cmp.Or(j.recorded[r.Bot], bots.Unlisted)
}

// browserOf checks a browser's claim against what the log has of its request.
func (j *judge) browserOf(e *accesslog.Entry) verify.Browser {
	if logged := e.Decision; logged != nil && logged.Browser != "" {
		return verify.ParseBrowser(e.UserAgent, logged.Browser, logged.Signals)
	}
	if !strings.HasPrefix(e.UserAgent, "Mozilla/") || e.Detail == nil && j.rules == nil {
		return verify.Browser{}
	}
	request := verify.BrowserRequest{UserAgent: e.UserAgent, Method: e.Method}
	if e.Detail != nil {
		// A log filter drops headers as a proxy does, so a missing one counts only once it has been seen.
		request.Proxy = j.loggedHeaders[e.Host]
		if request.Proxy == nil {
			request.Proxy = new(verify.ProxyHeaders)
			if len(j.loggedHeaders) < maxRecorded && len(e.Host) <= netaddr.MaxHostLength {
				j.loggedHeaders[strings.Clone(e.Host)] = request.Proxy
			}
		}
		request.Header = e.Detail.Header
		request.HTTP1 = strings.HasPrefix(e.Proto, "HTTP/1")
		request.HTTPS = e.Detail.TLS
		if scheme := request.Header["X-Forwarded-Proto"]; len(scheme) > 0 && scheme[0] != "" {
			request.HTTPS = scheme[0] == "https"
		}
	}
	return verify.CheckBrowser(&request)
}
