package publish

import (
	"net/url"
	"slices"
	"strings"
)

// area is a set of URL paths: one path, or all that begin with some text.
type area struct {
	path  string // decoded
	exact bool
}

var wholeSite = area{path: "/"}

// special are the characters that make one of Caddy's patterns more than a path:
// globs, placeholders, and escapes that it compares undecoded.
const special = `*?[\{%`

// areaOf returns the paths that one of Caddy's patterns matches. If robots.txt
// cannot say the pattern, plain is false and the area is larger than it.
//
// A wildcard can be said only at the end. Elsewhere, that of robots.txt would
// also match slashes and the query: /*.pdf$ matches /search?q=a.pdf.
func areaOf(pattern string) (a area, plain bool) {
	if pattern == "*" {
		return wholeSite, true
	}
	path, isPrefix := strings.CutSuffix(pattern, "*")
	if !strings.HasPrefix(path, "/") {
		return wholeSite, false
	}
	end := strings.IndexAny(path, special)
	if end >= 0 {
		return area{path: path[:end]}, false
	}
	isClean := !strings.Contains(path, "//") && !strings.Contains(path, "/./") && !strings.Contains(path, "/../")
	return area{path: path, exact: !isPrefix}, isClean
}

func (a area) contains(other area) bool {
	if a.exact {
		return a == other
	}
	return strings.HasPrefix(other.path, a.path)
}

// overlaps ignores case, as Caddy's path matcher does.
func (a area) overlaps(other area) bool {
	a.path = strings.ToLower(a.path)
	other.path = strings.ToLower(other.path)
	return a.contains(other) || other.contains(a)
}

func (a area) hasLetters() bool { return strings.ToLower(a.path) != strings.ToUpper(a.path) }

// patterns says the area in robots.txt, whose patterns also see the query.
func (a area) patterns() []string {
	path := (&url.URL{Path: a.path}).EscapedPath()
	// Links have these three bare, and robots.txt reads a $ as the end.
	path = strings.NewReplacer("%21", "!", "%28", "(", "%29", ")", "$", "%24").Replace(path)
	if a.exact {
		return []string{path + "$", path + "?"}
	}
	return []string{path}
}

// areas is a union in which no area contains another.
type areas []area

func (as areas) contains(other area) bool {
	return slices.ContainsFunc(as, func(a area) bool { return a.contains(other) })
}

func (as areas) containsAll(others areas) bool {
	return !slices.ContainsFunc(others, func(other area) bool { return !as.contains(other) })
}

func (as areas) isWholeSite() bool { return as.contains(wholeSite) }

// with returns the union with one more area.
func (as areas) with(added area) areas {
	if as.contains(added) {
		return as
	}
	return append(slices.DeleteFunc(slices.Clone(as), added.contains), added)
}

func (as areas) intersection(others areas) (both areas) {
	for _, a := range slices.Concat(as, others) {
		if as.contains(a) && others.contains(a) {
			both = both.with(a)
		}
	}
	return both
}

func (as areas) patterns() (patterns []string) {
	for _, a := range as {
		patterns = append(patterns, a.patterns()...)
	}
	return patterns
}
