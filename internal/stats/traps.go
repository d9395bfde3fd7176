package stats

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/botgate/botgate/internal/decision"
)

// The kinds of trap, and the distinct URLs from which each is likely.
const (
	facets, minFacetURLs      = "facets", 20
	calendar, minCalendarURLs = "calendar", 10

	// MaxTrapURLs is where the count of a trap's distinct URLs stops.
	MaxTrapURLs       = 500
	maxTrapParameters = 16
)

var (
	date   = regexp.MustCompile(`(?i)(?:^|\D)(2\d{3})[-/](?:0?[1-9]|1[0-2])(?:\D|$)|\b(?:year|y)=(2\d{3})\b`)
	number = regexp.MustCompile(`\d+`)
)

// noteTrap counts a bot's URL if it has a date that is years ahead, or combines parameters.
func (f *findings) noteTrap(r *decision.Record) {
	path, query, _ := strings.Cut(r.URI, "?")
	kind := facets
	if isFarAhead(r.URI, r.Time.Year()) {
		kind = calendar
	} else if !strings.Contains(query, "&") {
		return
	}
	var names []string
	for pair := range strings.SplitSeq(query, "&") {
		if name, _, _ := strings.Cut(pair, "="); name != "" && !strings.HasPrefix(name, "utm_") {
			names = append(names, name)
		}
	}
	if kind == facets && len(names) < 2 {
		return
	}

	trap := f.traps.add(key{kind, number.ReplaceAllString(path, "*")}, func(k key) *Trap {
		return &Trap{Kind: kind, Path: k[1], Example: keep(r.URI), seen: map[uint64]bool{}, parameters: map[string]int{}}
	})
	if len(trap.seen) < MaxTrapURLs {
		trap.seen[xxhash.Sum64String(r.URI)] = true
	}
	for _, name := range names {
		if name = keep(name); trap.parameters[name] > 0 || len(trap.parameters) < maxTrapParameters {
			trap.parameters[name]++
		}
	}
}

// isFarAhead reports whether a URL has a month or year beyond next year.
func isFarAhead(uri string, thisYear int) bool {
	mayBe := false // the regexp is too slow for every line
	for i := 0; i+4 <= len(uri) && !mayBe; i++ {
		if uri[i] == '2' && isDigit(uri[i+1]) && isDigit(uri[i+2]) && isDigit(uri[i+3]) {
			year, _ := strconv.Atoi(uri[i : i+4])
			mayBe = year > thisYear+1
		}
	}
	return mayBe && slices.ContainsFunc(date.FindAllStringSubmatch(uri, 4), func(match []string) bool {
		year, _ := strconv.Atoi(match[1] + match[2])
		return year > thisYear+1
	})
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func likelyTraps(candidates []*Trap) []*Trap {
	for _, t := range candidates {
		t.URLs = len(t.seen)
		t.Parameters = slices.SortedFunc(maps.Keys(t.parameters), func(a, b string) int {
			return cmp.Or(cmp.Compare(t.parameters[b], t.parameters[a]), cmp.Compare(a, b))
		})
	}
	return slices.DeleteFunc(candidates, func(t *Trap) bool {
		return t.Kind == facets && t.URLs < minFacetURLs || t.URLs < minCalendarURLs
	})
}
