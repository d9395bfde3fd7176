package accesslog

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Result says how the reading of some logs went.
type Result struct {
	Files []Summary
	// Joined counts the requests that were in both an access log and the decision log.
	Joined int
	// Late counts the files that were read after their time, because too many others overlap them.
	Late int
}

// Read merges logs by time, and hands their entries to use, a batch at a time.
// The next batch is parsed meanwhile. layout may be nil.
//
// A damaged line or archive is counted in its file's Summary. An error means
// that a whole log is of no use, or is the one that use returned.
func Read(ctx context.Context, sources []Source, layout *Layout, use func([]Entry) error) (Result, error) {
	workers := startWorkers()
	defer workers.stop()
	m := new(merger)
	defer m.release()
	for _, source := range sources {
		if err := m.add(&file{Source: source, layout: layout, workers: workers}); err != nil {
			return Result{}, err
		}
	}

	batches := make(chan []Entry, 1)
	used := make(chan []Entry, 3)
	j := &joiner{used: used}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(batches)
		for more := true; more; {
			var err error
			more, err = j.fill(m)
			if err != nil {
				return err
			}
			select {
			case batches <- j.take(more):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	group.Go(func() error {
		for batch := range batches {
			if err := use(batch); err != nil {
				return err
			}
			select {
			case used <- batch:
			default:
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return Result{}, err
	}

	result := Result{Joined: j.joined, Late: m.late}
	for _, f := range m.files {
		result.Files = append(result.Files, f.summary)
	}
	return result, result.checkUserAgents()
}

// checkUserAgents refuses logs that can name no bot. A report of them would say "no bots".
func (r Result) checkUserAgents() error {
	if slices.ContainsFunc(r.Files, func(s Summary) bool { return s.UserAgents > 0 }) {
		return nil
	}
	for _, s := range r.Files {
		if s.Requests > 0 {
			return fmt.Errorf("%s: no line has a User-Agent, so no bot can be named. The first line is:\n  %s\n%s",
				s.Name, s.FirstLine, howToLogUserAgents)
		}
	}
	return nil
}

const howToLogUserAgents = `If none was logged, use the "combined" format rather than "common", or stop filtering ` +
	`that header out (in Traefik, set accessLog.fields.headers.names.User-Agent=keep). ` +
	`If it is there, say where with --log-format`
