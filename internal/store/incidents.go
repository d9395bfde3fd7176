package store

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/botgate/botgate/internal/decision"
)

const (
	maxIncidents     = 200
	incidentsKeptFor = 7 * 24 * time.Hour
)

// incidents holds the latest maxIncidents, the latest first. It is safe for concurrent use.
type incidents struct {
	mu   sync.Mutex
	list []decision.Incident
}

// NoteIncident records an incident, in place of any earlier account of it that says less.
func (m *Memory) NoteIncident(next decision.Incident) {
	m.incidents.mu.Lock()
	defer m.incidents.mu.Unlock()
	list := m.incidents.list
	i := slices.IndexFunc(list, func(kept decision.Incident) bool { return kept.Site == next.Site && kept.Began.Equal(next.Began) })
	switch {
	case i < 0:
		list = append(list, next)
	case supersedes(next, list[i]):
		list[i] = next
	}
	slices.SortFunc(list, func(a, b decision.Incident) int { return cmp.Or(b.Began.Compare(a.Began), cmp.Compare(a.Site, b.Site)) })
	m.incidents.list = list[:min(len(list), maxIncidents)]
	m.touch(true)
}

// supersedes compares two accounts of one incident. A final one stands over one that is
// cut short, even a later one: an old configuration still saves after the new one has begun.
func supersedes(next, kept decision.Incident) bool {
	if next.IsCutShort != kept.IsCutShort {
		return kept.IsCutShort
	}
	return !next.Ended.Before(kept.Ended)
}

// Incidents returns those of the last week, the latest first.
func (m *Memory) Incidents(now time.Time) []decision.Incident {
	return slices.DeleteFunc(m.incidents.all(), func(in decision.Incident) bool { return now.Sub(in.Ended) > incidentsKeptFor })
}

func (s *incidents) all() []decision.Incident {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.list)
}
