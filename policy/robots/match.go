package robots

import (
	"slices"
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
	sections   []membership
	wildcards  int  // how many of its rules have one
	hasDecoded bool // some section has decoded rules
}

// section is a run of User-agent lines, and the lines that follow them.
type section struct {
	rules ruleSet
	heads []uint64
	// decoded has those of the rules that read differently in a decoded URL.
	decoded      ruleSet
	decodedHeads []uint64
	wildcards    int
	statements   []statement
}

// membership is a section that names a group.
type membership struct {
	*section
	line int // of the name
}

// Group returns the group of the first token that has one, else the wildcard
// group, else nil.
func (f *File) Group(tokens ...string) *Group {
	if f == nil {
		return nil
	}
	if f.namesNobody {
		return f.wildcard
	}
	lower := make([]byte, 0, 64) // on the stack, unlike strings.ToLower's result
	for _, token := range tokens {
		lower = append(lower[:0], token...)
		for i, c := range lower {
			if 'A' <= c && c <= 'Z' {
				lower[i] += 'a' - 'A'
			}
		}
		if group, ok := f.groups[string(lower)]; ok {
			return group
		}
	}
	return f.wildcard
}

// Restricts reports whether the group has any Disallow rule.
func (g *Group) Restricts() bool {
	return g != nil && slices.ContainsFunc(g.sections, func(s membership) bool {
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
// //a, /x/../a and /a alike, and also /a%3Ab and /a:b. So the URL is checked as
// a server reads it too, and either form can disallow.
func (g *Group) Check(target string) Result {
	if g == nil {
		return Result{}
	}
	normal, decoded := forms(target)
	result := g.match(normal, false)
	if result.Disallowed || (decoded == normal && !g.hasDecoded) {
		return result
	}
	other := g.match(decoded, true)
	if other.Disallowed {
		return other
	}
	return result
}

// noRule loses to every rule.
var noRule rule

// match finds the most specific rule for one form of a target.
func (g *Group) match(target string, isDecoded bool) Result {
	if target == "/robots.txt" {
		return Result{}
	}
	searched := shorten(target, g.wildcards)
	best := &noRule
	for _, s := range g.sections {
		best = s.rules.improve(best, s.heads, target, searched)
		if isDecoded {
			best = s.decoded.improve(best, s.decodedHeads, target, searched)
		}
	}
	return best.source
}
