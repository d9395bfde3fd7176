package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Refusals holds when each page was first refused, in Unix milliseconds.
type Refusals map[Page]int64

const packedRefusal = 16

// MarshalJSON packs the pairs as big-endian bytes, since there can be half a million.
func (r Refusals) MarshalJSON() ([]byte, error) {
	packed := make([]byte, 0, packedRefusal*len(r))
	for page, since := range r {
		packed = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(packed, uint64(page)), uint64(since))
	}
	return json.Marshal(packed)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (r *Refusals) UnmarshalJSON(data []byte) error {
	var packed []byte
	if err := json.Unmarshal(data, &packed); err != nil {
		return err
	}
	if len(packed)%packedRefusal != 0 {
		return errors.New("the refusals are cut short")
	}
	*r = Refusals{}
	for pair := range slices.Chunk(packed, packedRefusal) {
		(*r)[Page(binary.BigEndian.Uint64(pair))] = int64(binary.BigEndian.Uint64(pair[8:]))
	}
	return nil
}

// refusals never evicts a live record: forgetting one would restart its clock.
type refusals struct {
	count atomic.Int64

	mu    sync.Mutex
	since Refusals
	swept time.Time
}

// note keeps the earlier of two times, and reports whether anything changed.
func (r *refusals) note(now time.Time, page Page, since int64, limit int) (earliest int64, recorded, changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.swept).Abs() >= time.Hour {
		oldest := now.Add(-refusalRetention).UnixMilli()
		maps.DeleteFunc(r.since, func(_ Page, since int64) bool { return since < oldest })
		r.swept = now
	}
	known, ok := r.since[page]
	if ok && known <= since {
		return known, true, false
	}
	if !ok && len(r.since) >= limit {
		return since, false, false
	}
	r.since[page] = since
	r.count.Store(int64(len(r.since)))
	return since, true, true
}

func (r *refusals) forget(page Page) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, changed = r.since[page]
	delete(r.since, page)
	r.count.Store(int64(len(r.since)))
	return changed
}

func (r *refusals) all() Refusals {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.since)
}
