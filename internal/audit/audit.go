// Package audit works out from logs who crawled a site, who lied, what it cost,
// and what a policy would have done.
//
// It is a loop. Package accesslog gives the requests in the order of time, a
// judge turns each into the record that the live gate would have made, and
// package stats counts the records. Its memory does not grow with the log.
package audit

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"github.com/botgate/botgate/internal/audit/accesslog"
	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/traffic/advice"
	"github.com/botgate/botgate/internal/traffic/report"
	"github.com/botgate/botgate/internal/traffic/stats"
	"github.com/botgate/botgate/policy/robots"
)

// Rules is a configuration that can be run on logged requests.
type Rules interface {
	Gate() *gate.Gate
	// Block returns the botgate block in which a rule would reach the requests that a host's
	// directive judges, which is given by its number. If there is none, the Block has no Rules.
	Block(host string, directive int) advice.Block
	// HomeDirective returns the number of the directive that judges a host's home page, or else of its first.
	HomeDirective(ctx context.Context, host string) int
	// ReadsURLs reports whether a request's path or query can change the answer.
	ReadsURLs() bool
	// Replay runs the rules on the entry's own clock. It calls prepare once,
	// before the visit begins, and returns a visit that has ended.
	Replay(ctx context.Context, e *accesslog.Entry, prepare func(*gate.Input)) (*gate.Visit, error)
}

// Options says what to audit against.
type Options struct {
	// Gate verifies. With Rules, it is theirs.
	Gate *gate.Gate
	// Rules, if set, decide in place of what the log says happened.
	Rules Rules
	// Baseline, if set, is what Rules are compared with.
	Baseline Rules
	// Robots, if set, is checked for every bot's request.
	Robots *robots.File

	// Layout, if set, is that of the access logs.
	Layout *accesslog.Layout
	// IsProxy, if set, reports whether an address is a trusted proxy's.
	IsProxy func(netip.Addr) bool
	// Host, if set, is that of the requests that were logged without one.
	Host string

	// Since and Until, if set, leave out the requests before Since, and those from Until on.
	Since, Until time.Time
	// Site, if set, leaves out the requests for other hosts.
	Site string
	// WholeURLs turns off the masking of secrets in the report.
	WholeURLs bool
}

var limits = stats.Limits{Totals: 5000, Rows: 2000, Addresses: 1000}

// audit is one run over some logs.
type audit struct {
	Options
	judge, baseline *judge
	counting        *counting
	changes         stats.Changes
	seen            seen
}

// Run audits some logs, which may be in any order.
func Run(ctx context.Context, options Options, logs []accesslog.Source) (*stats.Report, error) {
	if options.IsProxy == nil {
		options.IsProxy = func(netip.Addr) bool { return false }
	}
	options.Site = netaddr.CanonicalHost(options.Site)
	counter := stats.NewCounter(stats.Config{
		Directory: options.Gate.Verifier(),
		Limits:    limits,
		Replayed:  options.Rules != nil,
	})
	a := &audit{
		Options:  options,
		judge:    newJudge(options.Gate, options.Rules, &options),
		counting: startCounting(counter),
		seen:     seen{rules: map[string]bool{}},
	}
	if options.Baseline != nil {
		a.baseline = newJudge(options.Baseline.Gate(), options.Baseline, &options)
	}

	read, err := accesslog.Read(ctx, logs, options.Layout, func(batch []accesslog.Entry) error {
		return a.add(ctx, a.choose(batch))
	})
	a.counting.finish()
	if err != nil {
		return nil, err
	}

	r := counter.Take(a.seen.latestCounted).Report("")
	r.PlaceNetworks(options.Gate.Place)
	r.Replayed = a.Rules != nil
	r.Compared = a.baseline != nil
	r.Changes = a.changes.List()
	a.describeLogs(r, read)
	report.Explain(r)
	a.advise(ctx, r)
	return r, nil
}

// choose returns the entries that the options ask for, each with its client's address.
func (a *audit) choose(batch []accesslog.Entry) []accesslog.Entry {
	chosen := 0
	for i := range batch {
		e := &batch[i]
		e.Host = cmp.Or(e.Host, a.Host)
		a.seen.noteLogged(e)
		inPeriod := !e.Time.Before(a.Since) && (a.Until.IsZero() || e.Time.Before(a.Until))
		if !inPeriod || a.Site != "" && netaddr.CanonicalHost(e.Host) != a.Site {
			continue
		}
		e.FindClient(a.IsProxy)
		if chosen != i {
			batch[chosen] = *e
		}
		chosen++
	}
	return batch[:chosen]
}

func (a *audit) add(ctx context.Context, batch []accesslog.Entry) error {
	a.judge.prepare(ctx, batch)
	if a.baseline != nil {
		a.baseline.prepare(ctx, batch)
	}
	var before decision.Record
	for i := range batch {
		e := &batch[i]
		r := a.counting.next()
		if err := a.judge.record(ctx, i, e, r); err != nil {
			return err
		}
		a.seen.noteCounted(e, r)
		if a.baseline != nil {
			if err := a.baseline.record(ctx, i, e, &before); err != nil {
				return err
			}
			a.changes.Add(&before, r)
		}
	}
	return ctx.Err()
}
