package robots

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

func targetOf(url string) string {
	url, _, _ = strings.Cut(url, "#")
	_, rest, _ := strings.Cut(url, "://")
	if i := strings.IndexAny(rest, "/?"); i >= 0 {
		return rest[i:]
	}
	return "/"
}

func TestGooglesConformanceCases(t *testing.T) {
	deliberate := []string{
		"stress/327748/1.6", "stress/369883/1.6", "stress/369883/1.10", "stress/860237/1.10", // /robots.txt is allowed
		"correctness/non-ascii-paths/2.2", "correctness/non-ascii-paths/3.2", "correctness/non-ascii-paths/4.1", // URLs are normalised
		"stress/369883/1.7", "stress/369883/1.8", "stress/369883/1.9", // names keep their digits
	}
	type row struct {
		ID, Agent, URL string
		File           []byte `json:"robots_b64"`
		Allowed        bool
	}
	rows := testkit.JSONLines[row](t, "robots/conformance.jsonl")
	testkit.Equal(t, "cases", len(rows), 400)
	for _, r := range rows {
		got := Parse(r.File).Group(r.Agent).Check(targetOf(r.URL))
		testkit.Equal(t, r.ID+" "+r.URL+" allowed", !got.Disallowed, r.Allowed != slices.Contains(deliberate, r.ID))
	}
}

func TestRealFiles(t *testing.T) {
	type row struct {
		File, Agent, URL string
		Allowed          bool
	}
	rows := testkit.JSONLines[row](t, "robots/real-cases.jsonl")
	testkit.Equal(t, "cases", len(rows), 3187)
	files := map[string]*File{}
	for _, r := range rows {
		if files[r.File] == nil {
			files[r.File] = Parse(testkit.Read(t, testkit.Corpus(t, "robots/real/"+r.File)))
		}
		got := files[r.File].Group(r.Agent).Check(targetOf(r.URL))
		testkit.Equal(t, fmt.Sprint(r, " allowed"), !got.Disallowed, r.Allowed)
	}
}

const sample = `User-agent: *
Disallow: /private/ # staff only
Allow: /private/menu
Disallow: /*.pdf$
Disallow: /café
Disallow: /price%24

User-agent: MJ12bot
User-agent: Sogou web spider
Disallow: /

User-agent: Googlebot/2.1
Disallow:
`

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		tokens, target string
		line           int
		disallowed     bool
	}{
		{"a", "/", 0, false},
		{"a", "/private/a", 2, true},
		{"a", "/Private/a", 0, false},
		{"a", "/private/menu", 3, false},
		{"a", "//private/a", 2, true},
		{"a", "/%70rivate/a", 2, true},
		{"a", "/private%2fa", 2, true},
		{"a", "/robots.txt/../private/a", 2, true},
		{"a", "/private/menu/%2e%2e/a", 2, true},
		{"a", "/private/../public", 2, true},
		{"a", "/a?next=//private/../", 0, false},
		{"a", "/a.pdf", 4, true},
		{"a", "/a.pdf?page=2", 0, false},
		{"a", "/caf%c3%a9", 5, true},
		{"a", "/price$", 6, true},
		{"mj12BOT", "/a", 10, true},
		{"MJ12bot", "/robots.txt", 0, false},
		{"MJ", "/a", 0, false},
		{"Sogou-web-spider", "/a", 10, true},
		{"Googlebot-Image,Googlebot,MJ12bot", "/private/a", 0, false},
	} {
		got := Parse([]byte(sample)).Group(strings.Split(c.tokens, ",")...).Check(c.target)
		if got.Line != c.line || got.Disallowed != c.disallowed {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestEscapesThatAServerDecodesDoNotSidestepARule(t *testing.T) {
	group := Parse([]byte(`User-agent: *
Disallow: /wiki/Special:
Allow: /wiki/Special%3ARandom
Disallow: /wiki/User%3a
Disallow: /*?title=Talk:
Disallow: /@
Disallow: /a!b;c=(d)
Disallow: /*?filter[
Disallow: /find?q=a+b
Disallow: /*?a=1&b=
Disallow: /page?
Disallow: /*%2C
Disallow: /docs%2F
`)).Group()
	for target, line := range map[string]int{
		"/wiki/Special%3AExport":      2,
		"/wiki%2fSpecial%3aExport":    2,
		"/x/../wiki/Special%3AExport": 2,
		"/wiki/Special%3ARandom":      0,
		"/wiki/Special%253AExport":    0,
		"/wiki/User:Ann":              4,
		"/w?title=Talk%3AMain":        5,
		"/%40ann":                     6,
		"/a%21b%3Bc%3D%28d%29":        7,
		"/list?filter%5Bsize%5D=2":    8,
		"/find?q=a%20b":               9,
		// An escaped delimiter is data, and so is another URL.
		"/find?q=a%2Bb": 0,
		"/x?a=1%26b=2":  0,
		"/page%3Fa":     0,
		// These rules are about the escapes themselves.
		"/x%2Cy":    12,
		"/x,y":      0,
		"/docs%2Fa": 13,
		"/docs/a":   0,
	} {
		got := group.Check(target)
		testkit.Equal(t, target+" disallowed", got.Disallowed, line != 0)
		if got.Disallowed {
			testkit.Equal(t, target+" line", got.Line, line)
		}
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	for form, text := range testkit.AsSaved(sample) {
		file := Parse([]byte(text))
		if strings.HasPrefix(form, "UTF-16") {
			testkit.Contains(t, fmt.Sprint(file.Mistakes()), "UTF-16", "save it as UTF-8")
			continue
		}
		testkit.Equal(t, form, file.Group("a").Check("/private/a").Text, "Disallow: /private/")
		testkit.Equal(t, form+": mistakes", len(file.Mistakes()), 0)
	}
}

func TestCrawlDelayDoesNotEndAGroup(t *testing.T) {
	file := Parse([]byte("User-agent: bingbot\nCrawl-delay: 30\nUser-agent: AhrefsBot\nDisallow: /\nUser-agent: c\nDisallow: /c\nCrawl-delay: 0.5"))
	testkit.Equal(t, "bingbot disallowed", file.Group("bingbot").Check("/").Disallowed, true)
	testkit.Equal(t, "bingbot's delay", file.Group("bingbot").Delay, 30*time.Second)
	testkit.Equal(t, "AhrefsBot's delay", file.Group("ahrefsbot").Delay, 0)
	testkit.Equal(t, "c's delay", file.Group("c").Delay, time.Second/2)
	testkit.Contains(t, fmt.Sprint(file.Mistakes()), "{3 the Crawl-delay on line 2 does not end its group")
}

func TestOnlyWholeLinesOfTheFirst500KiBCount(t *testing.T) {
	head, cut := "User-agent: *\nDisallow: /early\n", "Disallow: /"
	padding := strings.Repeat("\n", MaxSize-len(head)-len(cut))
	group := Parse([]byte(head + padding + cut + "cut\nDisallow: /late\n")).Group()
	for target, want := range map[string]bool{"/early": true, "/cut": false, "/late": false} {
		testkit.Equal(t, target, group.Check(target).Disallowed, want)
	}
}

// wildcards is as many hard rules as fit in a file.
func wildcards() *Group {
	text := []byte("User-agent: *\nDisallow: /*.pdf$\nDisallow: /*secret\n")
	for i := 0; len(text) < MaxSize-40; i++ {
		text = fmt.Appendf(text, "Disallow:/*a*aa*aaaa%d\n", i)
	}
	return Parse(text).Group()
}

func TestPaddingAURLDoesNotHideItsEnds(t *testing.T) {
	group, padding := wildcards(), strings.Repeat("a", 1<<20)
	testkit.Equal(t, "start", group.Check("/secret?"+padding).Line, 3)
	testkit.Equal(t, "end", group.Check("/"+padding+".pdf").Line, 2)
	testkit.Equal(t, "neither", group.Check("/"+padding).Line, 0)
}

// FuzzCheck compares the indexed matcher with a regexp for every rule.
func FuzzCheck(f *testing.F) {
	f.Add(sample, "/private/menu.pdf")
	f.Add("user-agent:*\nallow:/a**b$\ndisallow:/a*\nallow:/\ndisallow:/ab\ncrawl-delay:NaN", "/aab")
	f.Fuzz(func(t *testing.T, text, target string) {
		group := Parse([]byte(text)).Group("googlebot")
		group.Check(target)
		target = normalise(target)
		if group == nil || len(target) > 256 || target == "/robots.txt" {
			return
		}
		best := &rule{}
		for _, s := range group.sections {
			for _, r := range s.rules {
				expr := "^" + regexp.QuoteMeta(r.prefix)
				for _, part := range r.parts {
					expr += ".*" + regexp.QuoteMeta(part)
				}
				if r.anchored {
					expr += "$"
				}
				if regexp.MustCompile(expr).MatchString(target) && r.beats(best) {
					best = &r
				}
			}
		}
		testkit.Equal(t, "result", group.match(target, false), best.source)
		testkit.AtLeast(t, "delay in range", group.Delay, 0)
		testkit.AtMost(t, "delay in range", group.Delay, maxDelay)
	})
}

func BenchmarkCheck(b *testing.B) {
	for _, lines := range []int{100, 1000} {
		text := []byte("User-agent: *\n")
		for i := range lines / 10 {
			text = fmt.Appendf(text, "Disallow: /*?facet%d=\n", i)
			for j := range 9 {
				text = fmt.Appendf(text, "Disallow: /section-%d/page-%d\n", i, j)
			}
		}
		group := Parse(text).Group()
		b.Run(fmt.Sprint("lines=", lines), func(b *testing.B) {
			for b.Loop() {
				group.Check("/section-5/article?page=2")
			}
		})
	}
}

func BenchmarkWildcardsAgainstLongURL(b *testing.B) {
	group, target := wildcards(), "/"+strings.Repeat("a", 16<<10)
	for b.Loop() {
		group.Check(target)
	}
}

func TestAllowWinsATieWithDisallow(t *testing.T) {
	for _, rules := range []string{
		"Allow: /page\nDisallow: /page",
		"Disallow: /page\nAllow: /page",
		"Disallow: /p*ge\nAllow: /page",
		"Disallow: /page\nUser-agent: *\nAllow: /pag*",
	} {
		got := Parse([]byte("User-agent: *\n" + rules)).Group().Check("/page")
		testkit.Equal(t, rules+": disallowed", got.Disallowed, false)
		testkit.Contains(t, got.Text, "Allow: /pag")
	}
	longer := Parse([]byte("User-agent: *\nAllow: /page\nDisallow: /page$")).Group().Check("/page")
	testkit.Equal(t, "by a longer Disallow", longer.Disallowed, true)
}
