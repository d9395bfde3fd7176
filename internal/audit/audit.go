// Package audit works out from logs who crawled a site, who lied, what it cost,
// and what a policy would have done. Its memory does not grow with the log.
package audit

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/botgate/botgate/internal/accesslog"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/report"
	"github.com/botgate/botgate/internal/stats"
	"github.com/botgate/botgate/policy/robots"
)

// Rules is a configuration that can be run on logged requests.
type Rules interface {
	Gate() *gate.Gate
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
	// Since leaves out earlier requests.
	Since time.Time
}

// Audit gathers a report from one log after another.
type Audit struct {
	options         Options
	judge, baseline *judge
	tally           *stats.Tally
	// read holds what is known of the files.
	read stats.Report
}

// New begins an audit.
func New(options Options) *Audit {
	a := &Audit{options: options, judge: newJudge(options.Gate, options.Rules, options.Robots), tally: stats.New(options.Gate.Verifier())}
	if options.Baseline != nil {
		a.baseline = newJudge(options.Baseline.Gate(), options.Baseline, nil)
	}
	return a
}

// Read adds a log. Give the oldest first, or budgets are replayed out of order.
func (a *Audit) Read(ctx context.Context, name string, log io.Reader) error {
	summary, err := accesslog.Read(log, func(batch []accesslog.Entry) error { return a.add(ctx, batch) })
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	r := &a.read
	r.Lines, r.Skipped = r.Lines+summary.Lines, r.Skipped+summary.Unreadable
	for _, problem := range summary.Problems {
		r.Unreadable = append(r.Unreadable, name+": "+problem)
	}
	if summary.Doubled > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("%s holds both access and decision lines; %d of one kind were left out, so that no request counts twice.", name, summary.Doubled))
	}
	return nil
}

func (a *Audit) add(ctx context.Context, batch []accesslog.Entry) error {
	if !a.options.Since.IsZero() {
		batch = slices.DeleteFunc(batch, func(e accesslog.Entry) bool { return e.Time.Before(a.options.Since) })
	}
	a.judge.prepare(ctx, batch)
	if a.baseline != nil {
		a.baseline.prepare(ctx, batch)
	}
	for i := range batch {
		e := &batch[i]
		r, err := a.judge.record(ctx, i, e)
		if err != nil {
			return err
		}
		a.tally.Add(r)
		if a.baseline != nil {
			before, err := a.baseline.record(ctx, i, e)
			if err != nil {
				return err
			}
			a.tally.Compare(before, r)
		}
	}
	return ctx.Err()
}

// Report returns what was found.
func (a *Audit) Report() *stats.Report {
	r := a.tally.Report()
	r.Lines = a.read.Lines
	r.Skipped = a.read.Skipped
	r.Unreadable = a.read.Unreadable
	r.Notes = slices.Clone(a.read.Notes)
	r.Replayed = a.options.Rules != nil
	r.Compared = a.baseline != nil
	report.Explain(r, a.judge.catalogue)
	return r
}
