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

// Records are counted in batches, which takes a third of the CPU: between two
// requests, the tables and their code fall out of the CPU's cache.
const (
	batchSize = 32
	// maxWaitingText is the most client text that a record may keep in memory while it waits.
	maxWaitingText = 8 << 10
)

// Counts holds this node's counts for the last week. It outlives a reload, and is
// safe for concurrent use.
type Counts struct {
	// mu is taken for every request, so nothing slow is done under it.
	mu sync.Mutex
	// waiting holds the records that are still to be counted.
	waiting []decision.Record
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
	return &Counts{
		counter: stats.NewCounter(stats.Config{Limits: limits}),
		waiting: make([]decision.Record, 0, batchSize),
		history: history{},
		disk:    disk{turn: make(chan struct{}, 1)},
	}
}

// SetDirectory gives the counts the bots and lists of a new configuration.
func (c *Counts) SetDirectory(directory stats.Directory) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.countWaiting()
	c.counter.Directory = directory
}

// Add implements decision.Sink. It allocates only when a row is new.
func (c *Counts) Add(r *decision.Record) {
	// Filing is left to the background. If that falls behind, a request has to help.
	const maxFinished = 1
	if c.queue(r) > maxFinished {
		c.catchUp(r.Time.Add(r.Response.Duration))
	}
}

func (c *Counts) catchUp(now time.Time) {
	c.historyMu.Lock()
	defer c.historyMu.Unlock()
	c.file(now)
}

// queue adds a record to the batch, and returns the number of finished tallies.
func (c *Counts) queue(r *decision.Record) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, *r)
	text := len(r.Host) + len(r.Method) + len(r.URI) + len(r.UserAgent) + len(r.Referer)
	if len(c.waiting) == batchSize || text > maxWaitingText {
		c.countWaiting()
	}
	return len(c.finished)
}

// countWaiting counts the batch. The caller holds mu.
func (c *Counts) countWaiting() {
	for i := range c.waiting {
		c.count(&c.waiting[i])
	}
	clear(c.waiting)
	c.waiting = c.waiting[:0]
}

func (c *Counts) count(r *decision.Record) {
	// Requests that end together may come here out of order. Only a larger step back is the clock's.
	const clockStep = time.Minute
	end := r.Time.Add(r.Response.Duration)
	if age := end.Sub(c.start); age >= liveLength || age < -clockStep {
		c.finish(end)
		c.start = end.Truncate(liveLength)
	}
	if r.Refuses() {
		c.recent.add(r)
	}
	if r.Time.Before(c.start) { // It began in a tally that is finished.
		r.Time = c.start
	}
	c.counter.Add(r)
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
	c.countWaiting()
	c.finish(now)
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
