package audit

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/botgate/botgate/internal/accesslog"
	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

const (
	// maxRemembered bounds each cache of an audit; a full one starts again.
	maxRemembered = 20_000
	parallelDNS   = 64
)

// judge turns entries into decision records.
type judge struct {
	gate      *gate.Gate
	rules     Rules        // may be nil
	robots    *robots.File // may be nil
	catalogue *bots.Catalogue
	oldBefore time.Time

	// claims holds what each entry of the current batch claims.
	claims     []*bots.Bot
	identities map[claimant]*verify.Identity
	// recorded stands in for bots that a decision log names and the catalogue lacks.
	recorded map[string]*bots.Bot
	known    gate.Known
	last     decision.Record
}

// claimant is all that an unsigned request's identity depends on.
type claimant struct {
	bot  *bots.Bot
	addr netip.Addr
	old  bool
}

func newJudge(g *gate.Gate, rules Rules, file *robots.File) *judge {
	return &judge{
		gate: g, rules: rules, robots: file, catalogue: g.Verifier().Catalogue(), oldBefore: g.Verifier().OldBefore(),
		identities: map[claimant]*verify.Identity{}, recorded: map[string]*bots.Bot{},
	}
}

// prepare verifies a batch's new claimants side by side: one after another, DNS would take hours.
func (j *judge) prepare(ctx context.Context, batch []accesslog.Entry) {
	if len(j.identities) > maxRemembered {
		clear(j.identities)
	}
	var lookups errgroup.Group
	lookups.SetLimit(parallelDNS)
	j.claims = j.claims[:0]
	for i := range batch {
		e := &batch[i]
		bot := j.catalogue.Claim(e.UserAgent)
		if j.claims = append(j.claims, bot); bot == nil || e.Decision != nil {
			continue
		}
		if key := (claimant{bot, e.Addr, e.Time.Before(j.oldBefore)}); j.identities[key] == nil {
			id := new(verify.Identity)
			j.identities[key] = id
			lookups.Go(func() error {
				*id = j.gate.Verifier().Identify(ctx, verify.Request{Time: e.Time, UserAgent: e.UserAgent, Addr: e.Addr})
				return nil
			})
		}
	}
	_ = lookups.Wait() // none fails
}

// record returns the record of the batch's ith entry. It is valid until the next call.
func (j *judge) record(ctx context.Context, i int, e *accesslog.Entry) (*decision.Record, error) {
	v, err := j.visit(ctx, i, e)
	if err != nil {
		return nil, err
	}
	if j.robots != nil && v.Identity().Bot != nil && e.URI != "" {
		v.CheckRobots(j.robots)
	}
	v.Describe(&j.last)
	if j.rules == nil {
		setAsLogged(&j.last, e)
	}
	j.last.Response = decision.Response{Status: e.Status, Bytes: e.Bytes, Duration: e.Duration}
	if e.Detail != nil {
		j.last.Response.ContentType = e.Detail.ContentType
	}
	return &j.last, nil
}

// visit returns the batch's ith entry, identified and, if there are rules, decided.
func (j *judge) visit(ctx context.Context, i int, e *accesslog.Entry) (*gate.Visit, error) {
	if j.rules != nil && e.URI != "" {
		return j.rules.Replay(ctx, e, func(in *gate.Input) { in.Known = j.knownOf(j.claims[i], e, in) })
	}
	in := gate.Input{Time: e.Time, Addr: e.Addr, Host: e.Host, Method: e.Method, URI: e.URI, UserAgent: e.UserAgent}
	if e.Detail != nil {
		in.Header = e.Detail.Header
		in.HTTPS = e.Detail.TLS
	}
	in.Known = j.knownOf(j.claims[i], e, &in)
	return j.gate.Begin(ctx, &in), nil
}

// knownOf returns nil if the gate must verify the request itself.
func (j *judge) knownOf(claim *bots.Bot, e *accesslog.Entry, in *gate.Input) *gate.Known {
	switch {
	case e.Decision != nil:
		j.known = gate.KnownFrom(e.Decision, j.recordedBot(e.Decision))
	case webbotauth.MayBeSigned(in.Header):
		return nil
	case claim == nil:
		j.known = gate.Known{}
	case in.Addr != e.Addr || in.IsProxy != nil && in.IsProxy(in.Addr): // more than prepare knew
		return nil
	default:
		j.known = gate.Known{Identity: *j.identities[claimant{claim, e.Addr, e.Time.Before(j.oldBefore)}]}
	}
	return &j.known
}

func (j *judge) recordedBot(r *decision.Record) *bots.Bot {
	if r.Bot == "" {
		return nil
	}
	if bot := j.catalogue.Bot(r.Bot); bot != nil {
		return bot
	}
	const maxRecorded = 1000
	if j.recorded[r.Bot] == nil && r.Bot != bots.Unlisted.ID && len(j.recorded) < maxRecorded {
		j.recorded[r.Bot] = &bots.Bot{ID: r.Bot, Operator: r.Operator, Purpose: bots.Purpose(r.Purpose), RobotsTokens: []string{r.Bot}}
	}
	return cmp.Or(j.recorded[r.Bot], bots.Unlisted)
}

// setAsLogged gives a record the answer that the log shows. In an access log,
// a refusal by whichever part of the site is read from its status.
func setAsLogged(r *decision.Record, e *accesslog.Entry) {
	if logged := e.Decision; logged != nil {
		r.Action = cmp.Or(logged.Action, decision.Allow)
		r.Rule = logged.Rule
		r.Status = logged.Status
		r.RetryAfter = logged.RetryAfter
		r.Enforced = logged.Enforced
		return
	}
	switch e.Status {
	case http.StatusUnauthorized, http.StatusForbidden:
		r.Action = decision.Deny
		r.Status = e.Status
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		r.Action = decision.Throttle
		r.Status = e.Status
	}
}
