package robots

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"
)

// Wildcard is the name of the group for bots that no other group names.
const Wildcard = "*"

// Group is everything that a file says to one name. A nil Group allows everything.
type Group struct {
	Name  string        // as the file spells it
	Line  int           // where the name first stands
	Delay time.Duration // the Crawl-delay, or 0

	// Sections are shared, not merged: many names over many rules would multiply.
	sections []*section
}

// Group returns the group of the first token that has one, else the wildcard
// group, else nil.
func (f *File) Group(tokens ...string) *Group {
	if f == nil {
		return nil
	}
	lower := make([]byte, 0, 64) // on the stack, unlike strings.ToLower's result
	for _, token := range tokens {
		lower = append(lower[:0], token...)
		for i, c := range lower {
			if 'A' <= c && c <= 'Z' {
				lower[i] += 'a' - 'A'
			}
		}
		if group := f.groups[string(lower)]; group != nil {
			return group
		}
	}
	return f.groups[Wildcard]
}

// Restricts reports whether the group has any Disallow rule.
func (g *Group) Restricts() bool {
	return g != nil && slices.ContainsFunc(g.sections, func(s *section) bool {
		return slices.ContainsFunc(s.rules, func(r rule) bool { return r.source.Disallowed })
	})
}

// Result is a group's answer for one URL. The zero Result is an allowed URL
// that no rule matched.
type Result struct {
	Disallowed bool
	Line       int    // the line that decided
	Text       string // that line, without its comment
}

// Check answers for a path and query as the client sent them. Servers read
// //a, /x/../a and /a alike, so the cleaned path is checked too, and either
// form can disallow.
func (g *Group) Check(target string) Result {
	if g == nil {
		return Result{}
	}
	target = normalise(target)
	result := g.match(target)
	if cleaned := clean(target); !result.Disallowed && cleaned != target {
		if other := g.match(cleaned); other.Disallowed {
			return other
		}
	}
	return result
}

// match finds the most specific rule for a normalised target.
func (g *Group) match(target string) Result {
	if target == "/robots.txt" {
		return Result{}
	}
	wildcards := 0
	for _, s := range g.sections {
		wildcards += s.wildcards
	}
	searched := shorten(target, wildcards)

	best := &rule{}
	for _, s := range g.sections {
		for i := s.lastCandidate(target); i >= 0; i = s.rules[i].parent {
			r := &s.rules[i]
			if r.beats(best) && strings.HasPrefix(target, r.prefix) && r.matchesRest(target, searched) {
				best = r
			}
		}
	}
	return best.source
}

// shorten bounds the bytes that wildcard rules search between them, by dropping
// the middle of a very long URL. Real files and URLs are far below the bound.
func shorten(target string, wildcards int) string {
	const searchBudget, shortest, tail = 2 << 20, 256, 64
	limit := max(searchBudget/max(wildcards, 1), shortest)
	if len(target) <= limit {
		return target
	}
	return target[:limit-tail] + "\x00" + target[len(target)-tail:]
}

// section is a run of rules, sorted by the literal text that each starts with.
type section struct {
	rules     []rule
	wildcards int
}

// index links each rule to the nearest earlier one whose prefix starts its own.
// The rules that can match a URL then lie on one chain, found by binary search.
func (s *section) index() {
	slices.SortStableFunc(s.rules, func(a, b rule) int { return cmp.Compare(a.prefix, b.prefix) })
	for i := range s.rules {
		r := &s.rules[i]
		r.parent = i - 1
		for r.parent >= 0 && !strings.HasPrefix(r.prefix, s.rules[r.parent].prefix) {
			r.parent = s.rules[r.parent].parent
		}
		if len(r.parts) > 0 {
			s.wildcards++
		}
	}
}

func (s *section) lastCandidate(target string) int {
	return sort.Search(len(s.rules), func(i int) bool { return s.rules[i].prefix > target }) - 1
}

// rule is the pattern prefix*parts[0]*parts[1]..., with a final $ if anchored.
type rule struct {
	prefix   string
	parts    []string
	anchored bool
	length   int // its specificity
	parent   int
	source   Result
}

func newRule(pattern string, source Result) rule {
	r := rule{source: source}
	if pattern, r.anchored = strings.CutSuffix(pattern, "$"); r.anchored {
		r.length++
	}
	for i, literal := range strings.Split(pattern, "*") {
		literal = escape(literal)
		r.length += len(literal)
		if i == 0 {
			r.prefix = literal
			continue
		}
		r.length++
		if n := len(r.parts); n > 0 && r.parts[n-1] == "" {
			r.parts = r.parts[:n-1] // ** is *
		}
		r.parts = append(r.parts, literal)
	}
	return r
}

// beats orders rules: the longer wins, then Allow, then the earlier line.
func (r *rule) beats(other *rule) bool {
	switch {
	case r.length != other.length:
		return r.length > other.length
	case r.source.Disallowed != other.source.Disallowed:
		return other.source.Disallowed
	}
	return r.source.Line < other.source.Line
}

// matchesRest matches what follows the prefix. Taking the first occurrence of
// each part is never wrong, so there is no backtracking.
func (r *rule) matchesRest(target, searched string) bool {
	if len(r.parts) == 0 {
		return !r.anchored || len(target) == len(r.prefix)
	}
	rest, ok := strings.CutPrefix(searched, r.prefix)
	for i := 0; ok && i < len(r.parts); i++ {
		if r.anchored && i == len(r.parts)-1 {
			return strings.HasSuffix(rest, r.parts[i])
		}
		_, rest, ok = strings.Cut(rest, r.parts[i])
	}
	return ok
}
