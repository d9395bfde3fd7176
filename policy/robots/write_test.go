package robots

import (
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func TestAdditionCannotSmuggleInALine(t *testing.T) {
	for want, addition := range map[string]Addition{
		"not a robots.txt token": {Agent: "a\nUser-agent: *", Disallow: []string{"/"}},
		"cannot add":             {Agent: "a", Disallow: []string{"/#a"}},
		"to the group for *":     {Agent: Wildcard, Disallow: []string{"/"}},
		"not one line":           {Agent: Wildcard, Signals: []string{"ai-train=no\rDisallow: /"}},
	} {
		_, err := Merge(nil, []Addition{addition})
		testkit.Fails(t, err, want)
	}
}

func TestCheckAll(t *testing.T) {
	for _, c := range []struct {
		rules, pattern string
		want           Result
	}{
		{"Disallow: /*", "/a", Result{Disallowed: true, Line: 2, Text: "Disallow: /*"}},
		{"Disallow: /a$", "/a$", Result{Disallowed: true, Line: 2, Text: "Disallow: /a$"}},
		{"Disallow: /a$", "/a", Result{}},
		{"Disallow: /a/b", "/a", Result{}},
		{"Disallow: /a\nAllow: /\nAllow: /b/c", "/a/", Result{Disallowed: true, Line: 2, Text: "Disallow: /a"}},
		{"Disallow: /a\nAllow: /a/b", "/a/", Result{Line: 3, Text: "Allow: /a/b"}},
		{"Disallow: /a\nAllow: /*.css", "/a/", Result{Line: 3, Text: "Allow: /*.css"}},
		{"Disallow: /a\nAllow: /a/b\nDisallow: /a/b*", "/a/", Result{Disallowed: true, Line: 2, Text: "Disallow: /a"}},
	} {
		got := Parse([]byte("User-agent: *\n" + c.rules)).Group().CheckAll(c.pattern)
		testkit.Equal(t, c.rules+" at "+c.pattern, got, c.want)
	}
}

// FuzzMerge checks that nothing is opened, and that only what was added is closed.
func FuzzMerge(f *testing.F) {
	f.Add(sample, "/private/menu")
	f.Add("\xef\xbballow: /shop/a\nuseragent: b\rallow:/*a$\nuser-agent: c", "/shop/a")
	f.Fuzz(func(t *testing.T, site, target string) {
		merged, err := Merge([]byte(site), []Addition{
			{Agent: "a", Disallow: []string{"/"}},
			{Agent: "b", Disallow: []string{"/shop/"}},
			{Agent: Wildcard, Signals: []string{"ai-train=no"}},
		})
		if err != nil || !isPlain(target) || target == "/robots.txt" || len(target) > 256 {
			return
		}
		before, after := Parse([]byte(site)), Parse(merged)
		testkit.Equal(t, "a is disallowed", after.Group("a").Check(target).Disallowed, true)
		testkit.Equal(t, "c is disallowed", after.Group("c").Check(target).Disallowed, before.Group("c").Check(target).Disallowed)
		was, is := before.Group("b").Check(target).Disallowed, after.Group("b").Check(target).Disallowed
		if !strings.HasPrefix(target, "/shop/") {
			testkit.Equal(t, "b is disallowed", is, was)
		} else if was || after.Group("b").CheckAll("/shop/").Disallowed {
			testkit.Equal(t, "b is disallowed the shop", is, true)
		}
	})
}
