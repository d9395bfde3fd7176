package robots

import (
	"iter"
	"slices"
	"strings"
)

// CheckAll answers for all the URLs that match a pattern without a *. The Result
// is Disallowed only if every one of them surely is. Otherwise it has the Allow
// line that may let one through, or is zero if no Disallow line covers them all.
func (g *Group) CheckAll(pattern string) Result {
	area := newRule(pattern, Result{})
	cover := &noRule
	disallowed := map[string]bool{}
	for r := range g.rules() {
		if !r.source.Disallowed {
			continue
		}
		if len(r.parts) > 0 { // every override has a wildcard
			disallowed[r.pattern] = true
		}
		isSame := r.anchored && area.anchored && len(r.parts) == 0 && r.prefix == area.prefix
		if (isSame || r.contains(&area)) && r.beats(cover) {
			cover = r
		}
	}
	for r := range g.rules() {
		if !r.source.Disallowed && r.beats(cover) && r.mayMeet(&area) && !disallowed[r.override()] {
			return r.source
		}
	}
	return cover.source
}

// rules yields the group's Allow and Disallow rules.
func (g *Group) rules() iter.Seq[*rule] {
	return func(yield func(*rule) bool) {
		if g == nil {
			return
		}
		for _, s := range g.sections {
			for i := range s.rules {
				if !yield(&s.rules[i]) {
					return
				}
			}
		}
	}
}

// contains reports whether r is a plain prefix, which every URL that other matches begins with.
func (r *rule) contains(other *rule) bool {
	isPrefix := !r.anchored && (len(r.parts) == 0 || slices.Equal(r.parts, []string{""}))
	return isPrefix && (r.prefix == "/" || strings.HasPrefix(other.prefix, r.prefix))
}

// mayMeet is false if no URL matches both r and area, which has no wildcard.
func (r *rule) mayMeet(area *rule) bool {
	switch {
	case area.anchored:
		return r.matches(area.prefix, area.prefix)
	case strings.HasPrefix(r.prefix, area.prefix):
		return true
	}
	return strings.HasPrefix(area.prefix, r.prefix) && (!r.anchored || len(r.parts) > 0)
}
