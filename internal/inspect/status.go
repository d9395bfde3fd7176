package inspect

import (
	"fmt"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/verify"
)

// Status describes a running gate.
func Status(s gate.Status, now time.Time) string {
	var out strings.Builder
	section := func(title string, rows [][]string) {
		if rows == nil {
			rows = [][]string{{"none"}}
		}
		out.WriteString(title + "\n")
		for line := range strings.Lines(columns(rows)) {
			out.WriteString("  " + line)
		}
	}
	var lists, brakes, slowed [][]string
	for _, list := range s.Lists {
		lists = append(lists, []string{list.ID, ListState(list)})
	}
	for _, brake := range s.Brakes {
		brakes = append(brakes, []string{Brake(brake), brake.Until.Sub(now).Round(time.Second).String() + " left"})
	}
	for _, spell := range s.Slowed {
		slowed = append(slowed, []string{spell.Bot, spell.Host, "for " + spell.Length().Round(time.Second).String(), "last at " + spell.Last.UTC().Format(time.RFC3339)})
	}
	section("Lists", lists)
	section("Brakes", brakes)
	section("Search crawlers being slowed", slowed)
	if s.Store != nil && s.Store.Up {
		section("Store", [][]string{{"in use"}})
	} else if s.Store != nil {
		section("Store", [][]string{{"unavailable, so this node runs from memory: " + s.Store.Error}})
	}
	return out.String()
}

// ListState says in a line how a list stands.
func ListState(list verify.ListStatus) string {
	age := time.Duration(list.AgeSeconds) * time.Second
	text := fmt.Sprintf("%d prefixes, age %s", list.Prefixes, age)
	if list.Prefixes == 0 {
		text = "not loaded"
	} else if !list.Current {
		text += ", too old to disprove a claim"
	}
	if list.Error != "" {
		text += "; last attempt: " + list.Error
	}
	return text
}

// Brake says in a line what a brake does.
func Brake(b gate.BrakeStatus) string {
	host := b.Host
	if host == "" {
		host = "every host"
	}
	return fmt.Sprintf("%s on %s until %s", b.Who, host, b.Until.UTC().Format(time.RFC3339))
}
