package store

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/botgate/botgate/internal/decision"
)

// refusalRetention is how long a refusal is remembered if the crawler never returns.
const refusalRetention = 35 * 24 * time.Hour

// refusalLimits bound one refusalTable.
type refusalLimits struct {
	records     int
	filterBytes int
	// forgetsWhenFull says what gives way when a filter is full. If it is false,
	// the filter takes more pages, and so lets ever more new ones pass. If it is
	// true, further pages are forgotten, and so their clocks start again.
	forgetsWhenFull bool
}

// refusalTable remembers since when pages have been refused to search crawlers.
//
// The newest refusals have exact records. A crawl trap can make any number of
// refusals, so the oldest records overflow into a filter. For a page that is in
// the filter, the answer is the earliest time of any page there. That is never
// too late, so the page passes early rather than late.
//
// A filter cannot drop one page. So there are two, which take turns for 35 days
// each, and one is emptied when all of its pages are older than that. And when a
// page in a filter is served, a note of that overrules the filter.
//
// All times are Unix milliseconds. It is safe for concurrent use.
type refusalTable struct {
	limits refusalLimits
	inUse  atomic.Bool // it has a record or a filter

	mu      sync.Mutex
	records Refusals
	filters [2]filter
	// served is when pages in the filters were served. It is emptied when it is
	// full, and is not saved: without its note, a page only passes once more.
	served map[uint64]int64
	swept  time.Time
}

func newRefusalTable(limits refusalLimits) *refusalTable {
	return &refusalTable{limits: limits, records: Refusals{}, served: map[uint64]int64{}}
}

// refusal says when a page was first refused. The two times are equal for an exact record.
type refusal struct {
	earliest, latest int64
	// guessed is set if the answer is from a filter that is too full to trust.
	guessed bool
}

func exactly(since int64) refusal { return refusal{earliest: since, latest: since} }

func oldestKept(now time.Time) int64 { return now.Add(-refusalRetention).UnixMilli() }

// refuse returns a page's refusal, and records one if there is none.
func (t *refusalTable) refuse(now time.Time, hash uint64) (found refusal, changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweepLocked(now)
	if found, ok := t.findLocked(hash); ok {
		return found, false
	}
	t.recordLocked(now, hash, now.UnixMilli())
	return exactly(now.UnixMilli()), true
}

// backdate records that another node refused a page earlier than this one.
func (t *refusalTable) backdate(now time.Time, hash uint64, since int64) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known, ok := t.records[hash]; ok && known <= since {
		return false
	}
	t.recordLocked(now, hash, since)
	return true
}

func (t *refusalTable) findLocked(hash uint64) (found refusal, ok bool) {
	if since, ok := t.records[hash]; ok {
		return exactly(since), true
	}
	for i := range t.filters {
		f := &t.filters[i]
		if !f.holds(hash) || t.served[hash] > f.Latest {
			continue
		}
		if !ok {
			found = refusal{earliest: f.Earliest, latest: f.Latest}
			ok = true
		}
		found.earliest = min(found.earliest, f.Earliest)
		found.latest = max(found.latest, f.Latest)
		found.guessed = found.guessed || (f.isFull() && !t.limits.forgetsWhenFull)
	}
	return found, ok
}

func (t *refusalTable) recordLocked(now time.Time, hash uint64, since int64) {
	_, known := t.records[hash]
	if !known && len(t.records) >= t.limits.records {
		t.overflowLocked(now)
	}
	t.records[hash] = since
	delete(t.served, hash)
	t.inUse.Store(true)
}

// overflowLocked moves the oldest records to the filters, and leaves the table
// three quarters full.
func (t *refusalTable) overflowLocked(now time.Time) {
	times := slices.AppendSeq(make([]int64, 0, len(t.records)), maps.Values(t.records))
	slices.Sort(times)
	moving := len(times) - t.limits.records*3/4
	boundary := times[moving-1]
	older, _ := slices.BinarySearch(times, boundary)
	movingAtBoundary := moving - older // many records can have the same time

	// A new map, because one that has had many deletions grows.
	kept := make(Refusals, t.limits.records)
	oldest := oldestKept(now)
	for hash, since := range t.records {
		if since > boundary || (since == boundary && movingAtBoundary == 0) {
			kept[hash] = since
			continue
		}
		if since == boundary {
			movingAtBoundary--
		}
		if since >= oldest {
			t.addToFilterLocked(hash, since)
		}
	}
	t.records = kept
}

// addToFilter remembers that a page was refused now, whatever becomes of its record.
func (t *refusalTable) addToFilter(now time.Time, hash uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.addToFilterLocked(hash, now.UnixMilli())
	delete(t.served, hash)
}

func (t *refusalTable) addToFilterLocked(hash uint64, since int64) {
	f := &t.filters[filterFor(since)]
	if !t.limits.forgetsWhenFull || !f.isFull() {
		f.add(hash, since, t.limits.filterBytes)
	}
}

// filterFor says which filter's turn it was at a time.
func filterFor(since int64) int { return int(since / refusalRetention.Milliseconds() & 1) }

// sweepLocked drops what is older than refusalRetention. It looks through the
// records once an hour.
func (t *refusalTable) sweepLocked(now time.Time) {
	oldest := oldestKept(now)
	for i := range t.filters {
		if t.filters[i].Latest < oldest {
			t.filters[i] = filter{}
		}
	}
	if now.Sub(t.swept).Abs() >= time.Hour {
		maps.DeleteFunc(t.records, func(_ uint64, since int64) bool { return since < oldest })
		t.swept = now
	}
}

// serve ends a page's refusal.
func (t *refusalTable) serve(now time.Time, hash uint64) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, changed = t.records[hash]
	delete(t.records, hash)
	if t.filters[0].holds(hash) || t.filters[1].holds(hash) {
		if len(t.served) > t.limits.records/8 {
			clear(t.served)
		}
		t.served[hash] = now.UnixMilli()
	}
	t.noteUseLocked()
	return changed
}

func (t *refusalTable) noteUseLocked() {
	t.inUse.Store(len(t.records) > 0 || !t.filters[0].isEmpty() || !t.filters[1].isEmpty())
}

// find returns the refusals of those pages that still have one.
func (t *refusalTable) find(hashes []uint64) []pageRefusal {
	t.mu.Lock()
	defer t.mu.Unlock()
	var pages []pageRefusal
	for _, hash := range hashes {
		if found, ok := t.findLocked(hash); ok {
			pages = append(pages, pageRefusal{hash: hash, refusal: found})
		}
	}
	return pages
}

func (t *refusalTable) usage(now time.Time, kind string) decision.RefusalUsage {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweepLocked(now)
	return decision.RefusalUsage{
		Kind:     kind,
		Records:  len(t.records),
		Room:     t.limits.records,
		Overflow: max(t.filters[0].usage(), t.filters[1].usage()),
	}
}
