package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/botgate/botgate/internal/decision"
)

// Snapshot is the part of a Memory that must survive a restart.
type Snapshot struct {
	savedRefusals                       // of verified crawlers
	Unproven      *savedRefusals        `json:"unproven,omitempty"`
	Brakes        []Brake               `json:"brakes"`
	Slowed        []decision.SlowPeriod `json:"slowed"`
	Incidents     []decision.Incident   `json:"incidents,omitempty"`

	// Write names the process that saved the snapshot, and which of its saves this is.
	Write string `json:"write,omitempty"`
}

// savedRefusals is the saved form of a refusalTable.
type savedRefusals struct {
	Refusals Refusals `json:"refusals"`
	Filters  []filter `json:"filters,omitempty"`
}

// Snapshot returns a copy.
func (m *Memory) Snapshot() Snapshot {
	snapshot := Snapshot{savedRefusals: m.verified.save(), Brakes: *m.Brakes(), Slowed: m.slowed.all(), Incidents: m.incidents.all()}
	if m.unproven.inUse.Load() {
		snapshot.Unproven = new(m.unproven.save())
	}
	return snapshot
}

// Restore adds a snapshot to what the store has learned since it started.
func (m *Memory) Restore(now time.Time, snapshot Snapshot) {
	m.verified.restore(now, snapshot.savedRefusals)
	if snapshot.Unproven != nil {
		m.unproven.restore(now, *snapshot.Unproven)
	}
	m.touch(m.HasRefusals())
	m.mergeBrakes(now, snapshot.Brakes)
	for _, period := range snapshot.Slowed {
		m.extendSlowed(period)
	}
	for _, incident := range snapshot.Incidents {
		m.NoteIncident(incident)
	}
}

// size is about how many bytes the snapshot has, before it is encoded.
func (s *Snapshot) size() int { return s.savedRefusals.size() + s.Unproven.size() }

func (s *savedRefusals) size() int {
	if s == nil {
		return 0
	}
	size := packedRefusal * len(s.Refusals)
	for _, f := range s.Filters {
		size += len(f.Bits)
	}
	return size
}

func (t *refusalTable) save() savedRefusals {
	t.mu.Lock()
	defer t.mu.Unlock()
	saved := savedRefusals{Refusals: maps.Clone(t.records)}
	for i := range t.filters {
		if !t.filters[i].isEmpty() {
			saved.Filters = append(saved.Filters, t.filters[i].clone())
		}
	}
	return saved
}

// restore takes every record, even past the limit: an earlier release saved more.
// The next new refusal moves the surplus to the filters.
func (t *refusalTable) restore(now time.Time, saved savedRefusals) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweepLocked(now)
	oldest := oldestKept(now)
	for hash, since := range saved.Refusals {
		known, ok := t.records[hash]
		if since > oldest && (!ok || since < known) {
			t.records[hash] = since
		}
	}
	for _, f := range saved.Filters {
		if f.Latest >= oldest && len(f.Bits) == t.limits.filterBytes {
			t.filters[filterFor(f.Latest)].merge(f)
		}
	}
	t.noteUseLocked()
}

// Refusals holds when pages were first refused, in Unix milliseconds, by each page's hash.
type Refusals map[uint64]int64

const packedRefusal = 16

// MarshalJSON packs the pairs as big-endian bytes, since there can be half a million.
func (r Refusals) MarshalJSON() ([]byte, error) {
	packed := make([]byte, 0, packedRefusal*len(r))
	for hash, since := range r {
		packed = binary.BigEndian.AppendUint64(packed, hash)
		packed = binary.BigEndian.AppendUint64(packed, uint64(since))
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
		hash := binary.BigEndian.Uint64(pair)
		(*r)[hash] = int64(binary.BigEndian.Uint64(pair[8:]))
	}
	return nil
}
