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

// NoteIncident records an incident. Of two accounts of the same one, that with the later end stands, or else the new one.
func (m *Memory) NoteIncident(next decision.Incident) {
	m.incidents.mu.Lock()
	defer m.incidents.mu.Unlock()
	list := slices.Insert(m.incidents.list, 0, next)
	slices.SortStableFunc(list, func(a, b decision.Incident) int {
		return cmp.Or(b.Began.Compare(a.Began), cmp.Compare(a.Site, b.Site), b.Ended.Compare(a.Ended))
	})
	list = slices.CompactFunc(list, func(a, b decision.Incident) bool { return a.Site == b.Site && a.Began.Equal(b.Began) })
	m.incidents.list = list[:min(len(list), maxIncidents)]
	m.touch(true)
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
