// Package dashboard shows the audit's report for live traffic.
//
// Counts is a decision.Sink. It counts each request into a stats.Tally that
// covers a few minutes. Finished tallies are added to one slice of time in each
// period that the page offers, and the slices are kept compressed. A page view adds
// up the slices of its period. So a request only ever touches one small tally, and
// memory is bounded by the number of slices and the size of each.
package dashboard

import (
	"sync"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/traffic/stats"
)

// limits bound the tally that is being counted, and any sum of tallies.
var limits = stats.Limits{Totals: 1000, Rows: 200, Addresses: 16}

// liveLength is the most time that one tally counts. Every slice is a multiple of it.
const liveLength = 5 * time.Minute

// Counts holds this node's counts for the last week. It outlives a reload, and is
// safe for concurrent use.
type Counts struct {
	// mu is taken for every request, so nothing slow is done under it.
	mu sync.Mutex

	counter *stats.Counter
	// start is that of the few minutes which counter is counting.
	start time.Time
	// finished holds the tallies that are not yet in history.
	finished []finishedTally
	recent   recentRefusals

	// historyMu is taken before mu. It also lets only one report be built at a time.
	historyMu sync.Mutex
	history   history
	// changes counts the tallies that have been added to history.
	changes int

	disk disk
}

type finishedTally struct {
	start time.Time
	tally *stats.Tally
}

// New returns empty counts. Call SetDirectory before Add.
func New() *Counts {
	return &Counts{counter: stats.NewCounter(stats.Config{Limits: limits}), history: history{}}
}

// SetDirectory gives the counts the bots and lists of a new configuration.
func (c *Counts) SetDirectory(directory stats.Directory) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counter.Directory = directory
}

// Add implements decision.Sink.
func (c *Counts) Add(r *decision.Record) {
	// Filing is left to the background. If that falls behind, a request has to help.
	const maxFinished = 1
	if c.count(*r) > maxFinished {
		c.catchUp(r.Time.Add(r.Response.Duration))
	}
}

func (c *Counts) catchUp(now time.Time) {
	c.historyMu.Lock()
	defer c.historyMu.Unlock()
	c.file(now)
}

// count adds a record to the tally, and returns the number of finished tallies.
func (c *Counts) count(r decision.Record) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Requests that end together may come here out of order. Only a larger step back is the clock's.
	const clockStep = time.Minute
	end := r.Time.Add(r.Response.Duration)
	if age := end.Sub(c.start); age >= liveLength || age < -clockStep {
		c.finish(end)
		c.start = end.Truncate(liveLength)
	}
	if r.Refuses() {
		c.recent.add(&r)
	}
	if r.PassEarned != "" {
		c.recent.notePass(&r)
	}
	if r.Time.Before(c.start) { // It began in a tally that is finished.
		r.Time = c.start
	}
	c.counter.Add(&r)
	return len(c.finished)
}

// finish starts a new tally. The caller holds mu.
func (c *Counts) finish(now time.Time) {
	if tally := c.counter.Take(now); !tally.Empty() {
		c.finished = append(c.finished, finishedTally{start: c.start, tally: tally})
	}
}

// file moves all that has been counted into history. The caller holds historyMu.
func (c *Counts) file(now time.Time) {
	c.mu.Lock()
	c.finish(now)
	c.recent.expire(now)
	finished := c.finished
	c.finished = nil
	c.mu.Unlock()

	for _, f := range finished {
		c.history.add(f.start, f.tally)
		c.changes++
	}
	c.history.expire(now)
}

// report returns the report of a period's slices from some time on, for one host
// or for all. It also returns every host that they have.
func (c *Counts) report(p period, from, now time.Time, host string) (r *stats.Report, hosts []string) {
	c.historyMu.Lock()
	defer c.historyMu.Unlock()
	c.file(now)
	tally := c.history.sum(p, from, now)
	return tally.Report(host), tally.Hosts()
}

// Today returns the totals since midnight UTC.
func (c *Counts) Today(now time.Time) decision.Totals {
	r, _ := c.report(day, now.Truncate(day.length), now, "")
	totals := decision.Totals{
		Requests:   r.Requests,
		Bots:       r.Requests - r.People.Requests,
		Denied:     r.Total.Denied,
		Throttled:  r.Total.Throttled,
		Challenged: r.Total.Challenged,
	}
	for _, b := range r.Bots {
		totals.Impostors += b.Spoofed
	}
	for _, refusal := range r.SearchRefusals {
		if !refusal.Observed {
			totals.SearchRefusals += refusal.Requests
		}
	}
	return totals
}

var _ decision.Sink = (*Counts)(nil)
