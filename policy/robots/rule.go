package robots

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"
	"strings"
)

// rule is the pattern prefix*parts[0]*parts[1]..., with a final $ if anchored.
type rule struct {
	prefix   string
	parts    []string
	anchored bool
	length   int // of the pattern; the longer of two rules is the more specific
	parent   int // see ruleSet.index
	source   Result
	pattern  string // as the file spells it
}

func newRule(pattern string, source Result) rule {
	r := rule{pattern: pattern, source: source}
	pattern, r.anchored = strings.CutSuffix(pattern, "$")
	if r.anchored {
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
		last := len(r.parts) - 1
		if last >= 0 && r.parts[last] == "" {
			r.parts = r.parts[:last] // ** is *
		}
		r.parts = append(r.parts, literal)
	}
	return r
}

// decoded returns the rule as it applies to decoded URLs, if that is different.
//
// Sites write "Disallow: /*%3A" or "Disallow: /a%2F" to keep crawlers from badly
// escaped links, and do not mean every colon or the directory. So a Disallow is
// decoded only before its first wildcard, and not at all if that has an escaped slash.
func (r *rule) decoded() (other rule, differs bool) {
	if r.source.Disallowed && strings.Contains(r.prefix, "%2F") {
		return rule{}, false
	}
	literals := append([]string{r.prefix}, r.parts...)
	before := strings.Join(literals, "*")
	after := decode(before)
	if r.source.Disallowed {
		after = decode(r.prefix) + before[len(r.prefix):]
	}
	if after == before {
		return rule{}, false
	}
	if r.anchored {
		after += "$"
	}
	return newRule(after, r.source), true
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

// matches reports whether the rule matches a normalised target. Wildcards are
// matched against searched, which is the target after shorten.
func (r *rule) matches(target, searched string) bool {
	if !strings.HasPrefix(target, r.prefix) {
		return false
	}
	if len(r.parts) == 0 {
		return !r.anchored || len(target) == len(r.prefix)
	}
	// Taking the first occurrence of each part is never wrong, so there is no backtracking.
	rest, ok := strings.CutPrefix(searched, r.prefix)
	for i := 0; ok && i < len(r.parts); i++ {
		if r.anchored && i == len(r.parts)-1 {
			return strings.HasSuffix(rest, r.parts[i])
		}
		_, rest, ok = strings.Cut(rest, r.parts[i])
	}
	return ok
}

// shorten bounds the bytes that wildcard rules search between them, by dropping
// the middle of a very long URL. Real files and URLs are far below the bound.
func shorten(target string, wildcards int) string {
	const (
		searchBudget = 2 << 20
		shortest     = 256
		tail         = 64
	)
	if len(target) <= shortest {
		return target
	}
	limit := max(searchBudget/max(wildcards, 1), shortest)
	if len(target) <= limit {
		return target
	}
	return target[:limit-tail] + "\x00" + target[len(target)-tail:]
}

// ruleSet is some rules, sorted by the literal text that each starts with.
type ruleSet []rule

// index sorts the rules, and links each to its parent: the nearest earlier rule
// whose prefix starts its own. The rules that can match a URL then lie on one
// chain of parents, whose start is found by binary search.
func (rules ruleSet) index() (wildcards int) {
	slices.SortStableFunc(rules, func(a, b rule) int { return cmp.Compare(a.prefix, b.prefix) })
	for i := range rules {
		r := &rules[i]
		r.parent = i - 1
		for r.parent >= 0 && !strings.HasPrefix(r.prefix, rules[r.parent].prefix) {
			r.parent = rules[r.parent].parent
		}
		if len(r.parts) > 0 {
			wildcards++
		}
	}
	return wildcards
}

// headOf returns a text's first eight bytes as a number. Heads sort as their texts do,
// and comparing them spares most steps of a search a look at a rule.
func headOf(text string) uint64 {
	var head [8]byte
	copy(head[:], text)
	return binary.BigEndian.Uint64(head[:])
}

// heads returns the head of each rule's prefix.
func (rules ruleSet) heads() []uint64 {
	heads := make([]uint64, len(rules))
	for i := range rules {
		heads[i] = headOf(rules[i].prefix)
	}
	return heads
}

// improve returns the winner among best and those of the rules that match. heads are theirs.
func (rules ruleSet) improve(best *rule, heads []uint64, target, searched string) *rule {
	head := headOf(target)
	last := sort.Search(len(rules), func(i int) bool {
		return heads[i] > head || heads[i] == head && rules[i].prefix > target
	}) - 1
	for i := last; i >= 0; i = rules[i].parent {
		r := &rules[i]
		if r.beats(best) && r.matches(target, searched) {
			best = r
		}
	}
	return best
}
