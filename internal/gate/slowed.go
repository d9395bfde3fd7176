package gate

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// slowedWarning is how long a search crawler may be slowed before we warn.
	slowedWarning = 2 * time.Hour
	// slowedGap without a refusal ends a spell. It is longer than most Retry-Afters.
	slowedGap = 90 * time.Minute
	maxSpells = 1000
)

// Spell is a time during which a verified search crawler keeps being slowed on a host.
type Spell struct {
	Bot   string    `json:"bot"`
	Host  string    `json:"host"`
	Since time.Time `json:"since"`
	Last  time.Time `json:"last"`
}

// Length is the time from the first refusal to the latest.
func (s Spell) Length() time.Duration { return s.Last.Sub(s.Since) }

func (s Spell) over(now time.Time) bool { return now.Sub(s.Last) > slowedGap }

// spells holds at most maxSpells; further hosts go unreported.
type spells struct {
	mu      sync.Mutex
	byKey   map[[2]string]Spell
	version uint64 // changes when a spell begins, and then each minute of it
}

// extend returns how long the spell was before, and is now.
func (s *spells) extend(next Spell) (before, after time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := [2]string{next.Bot, next.Host}
	current, ok := s.byKey[key]
	switch {
	case !ok && len(s.byKey) >= maxSpells:
		return 0, 0
	case !ok || current.over(next.Since):
		s.byKey[key] = next
		s.version++
		return 0, next.Length()
	}
	before = current.Length()
	if next.Since.Before(current.Since) {
		current.Since = next.Since
	}
	if next.Last.After(current.Last) {
		current.Last = next.Last
	}
	if s.byKey[key] = current; current.Length()/time.Minute != before/time.Minute {
		s.version++
	}
	return before, current.Length()
}

// current drops the spells that are over, and returns the rest, longest first.
func (s *spells) current(now time.Time) (all []Spell, version uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all = []Spell{}
	for key, spell := range s.byKey {
		if spell.over(now) {
			delete(s.byKey, key)
		} else {
			all = append(all, spell)
		}
	}
	slices.SortFunc(all, func(a, b Spell) int {
		return cmp.Or(cmp.Compare(b.Length(), a.Length()), cmp.Compare(a.Bot, b.Bot), cmp.Compare(a.Host, b.Host))
	})
	return all, s.version
}

func (g *Gate) noteSlowed(v *Visit) {
	// Only valid UTF-8 may become a metric's label.
	spell := Spell{v.Identity.Bot.ID, strings.ToValidUTF8(HostName(v.Host), "?"), v.Time, v.Time}
	if before, after := g.state.spells.extend(spell); before <= slowedWarning && after > slowedWarning {
		g.log.Warn("a search crawler has been slowed for over two hours. It is crawling this whole host less, and after a day or two "+
			"may drop URLs; raise its budget or lift the brake", "bot", spell.Bot, "host", spell.Host, "rule", v.Decision.Rule)
	}
}
