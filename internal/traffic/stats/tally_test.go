package stats

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
)

var noon = time.Date(2026, 12, 1, 12, 0, 0, 0, time.UTC)

type noLists struct{}

func (noLists) Catalogue() *bots.Catalogue       { return bots.Builtin() }
func (noLists) ListOf(netip.Addr) (string, bool) { return "", false }

var roomy = Limits{Totals: 2000, Rows: 2000, Addresses: 1000}

func newCounter(limits Limits) *Counter {
	return NewCounter(Config{Directory: noLists{}, Limits: limits})
}

func reportOf(c *Counter) *Report { return c.Take(noon.Add(time.Hour)).Report("") }

func person(client int, uri string) *decision.Record {
	return &decision.Record{
		Host: "a.example", Method: "GET", URI: uri, ClientIP: testkit.Addr(client), UserAgent: "Mozilla/5.0", Enforced: true,
		Unlogged: decision.Unlogged{Time: noon, Response: decision.Response{Status: 200, Bytes: 100}},
	}
}

func bot(id, verdict, uri string) *decision.Record {
	r := person(1, uri)
	r.Bot = id
	r.Verdict = verdict
	if known := bots.Builtin().Bot(id); known != nil {
		r.Operator = known.Operator
		r.Purpose = string(known.Purpose)
	}
	return r
}

func refused(r *decision.Record, status int) *decision.Record {
	r.Action = actionOf(status)
	r.Rule = "a rule"
	r.Status = status
	r.Response.Status = status
	return r
}

func TestAFloodLosesDetailButNoRequestAndNoSearchCrawler(t *testing.T) {
	c := newCounter(Limits{Totals: 20, Rows: 20, Addresses: 5})
	const n = 20_000
	for i := range n {
		r := bot(fmt.Sprint("bot", i%500), "spoofed", "/")
		r.Host = fmt.Sprint("host", i/3)
		r.ClientIP = testkit.Addr(i / 3)
		c.Add(r)
		if i == n/2 {
			c.Add(refused(bot("googlebot", "verified", "/"), 403))
		}
	}
	tally := c.Take(noon)
	testkit.AtMost(t, "tables are bounded", max(len(tally.Impostors.rows), len(tally.Clients.ByHost.rows), len(tally.Clients.Rest.rows)), 21)
	tally.Trim(Limits{Totals: 1, Rows: 1})
	testkit.Equal(t, "requests", tally.Report("").Requests, n+1)
	r := tally.Report("a.example")
	testkit.Equal(t, "the one host", fmt.Sprintln(r.Bots[0].Bot, r.Bots[0].Denied, r.SearchRefusals[0].Requests), "googlebot 1 1\n")
}

// mixed returns a record of any of the kinds that a tally has a table for.
func mixed(random *rand.Rand, i int) *decision.Record {
	r := []*decision.Record{
		person(i, fmt.Sprint("/wiki?diff=", i)),
		person(random.IntN(5), "/?utm_source=chatgpt.com"),
		bot("gptbot", "verified", fmt.Sprint("/shop?colour=", i%20, "&x=", i%7)),
		refused(bot("googlebot", "spoofed", "/admin"), 403),
		refused(bot("googlebot", "verified", fmt.Sprint("/", i)), 403),
		bot("unlisted", "unverified", "/"),
	}[random.IntN(6)]
	r.Host = []string{"a.example", "b.example"}[random.IntN(2)]
	r.Time = noon.Add(time.Duration(i) * 20 * time.Second)
	return r
}

func TestTalliesThatAreSavedAndMergedGiveTheReportOfOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	whole, inParts := newCounter(roomy), newCounter(roomy)
	var merged Tally
	for i := range 10_000 {
		r := mixed(random, i)
		whole.Add(r)
		inParts.Add(r)
		if i%1000 == 999 {
			saved, err := json.Marshal(inParts.Take(r.Time))
			testkit.Must(t, err)
			var part Tally
			testkit.Must(t, json.Unmarshal(saved, &part))
			merged.Merge(&part, roomy)
		}
	}
	one := whole.Take(noon)
	for _, host := range []string{"", "b.example"} {
		r := one.Report(host)
		testkit.Above(t, "it has findings", min(len(r.Swarms), len(r.Traps), len(r.Impostors), len(r.Referrals), len(r.Unlisted)), 0)
		want, _ := json.Marshal(r)
		got, _ := json.Marshal(merged.Report(host))
		testkit.Equal(t, "the report of host "+host, string(got), string(want))
	}
}

func TestARowThatWasDroppedIsCountedAnew(t *testing.T) {
	var paths table[cost]
	for _, name := range []string{"/often", "/often", "/once"} {
		paths.count(key{Name: name}, 10, nil)
	}
	paths.trim(1, nil)
	counted := paths.count(key{Name: "/once"}, 10, nil)
	testkit.Equal(t, "the row is in the table", paths.find(key{Name: "/once"}), counted)
	testkit.Equal(t, "its requests", counted.Requests, 1)
}

func TestDistinctIsExactWhileSmallAndCloseWhenLarge(t *testing.T) {
	for _, n := range []int{0, 1, ExactDistinct - 1, 5000, 500_000} {
		var d distinct
		for i := range 2 * n {
			d.add(xxhash.Sum64String(fmt.Sprint(i % n)))
		}
		allowed := 0
		if n >= ExactDistinct {
			allowed = n / 10
		}
		if got := d.count(); got < n-allowed || got > n+allowed || len(d) > ExactDistinct {
			t.Errorf("%d things counted as %d, with %d hashes", n, got, len(d))
		}
	}
}

func TestATrapIsManyURLsForTheSamePage(t *testing.T) {
	facets := func(i int) string {
		var chosen []string
		for bit, name := range []string{"farbe", "marke", "form", "stoff"} {
			if (i%15+1)&(1<<bit) != 0 {
				chosen = append(chosen, fmt.Sprint(name, "=", i/15%(3+bit)))
			}
		}
		return "/liste?" + strings.Join(chosen, "&")
	}
	each := func(format string, divisors ...int) func(int) string {
		return func(i int) string {
			args := []any{}
			for _, d := range divisors {
				args = append(args, i%d)
				i /= d
			}
			return fmt.Sprintf(format, args...)
		}
	}
	for _, c := range []struct {
		uri  func(int) string
		want string
	}{
		{uri: each("/index.php?route=product/product&product_id=%d", 400)},
		{uri: each("/index.php?route=product/product&path=%d&product_id=%d", 3, 400)},
		{uri: each("/index.php?option=com_content&artikel=%d", 400)},
		{uri: each("/index.php?q=node/%d", 400)},
		{uri: each("/?p=%d", 400)},
		{uri: each("/_next/image?w=%d&q=75&url=%%2Fa%d", 10, 40)},
		{uri: each("/thumb?size=%d&from=/a%d.jpg", 10, 40)},
		{uri: each("/blog?sort=%d&page=%d", 2, 200)},
		{uri: each("/tea?utm_source=%d&utm_campaign=%d&fbclid=x", 20, 20)},
		{uri: each("/product/%d?colour=red", 400)},
		{uri: each("/product/2%03d/1", 400)},
		{uri: each("/app.js?build=%d&x=%d", 20, 20)},

		{uri: each("/shoes?q=Colour-%d-Size-%d", 20, 20), want: "facets /shoes [q]"},
		{uri: each("/shoes?q=Colour-%d/Size-%d", 20, 20), want: "facets /shoes [q]"},
		{uri: each("/shoes?wahl=farbe-%d-form-%d", 20, 20), want: "facets /shoes [wahl]"},
		{uri: facets, want: "facets /liste [farbe form marke stoff]"},
		{uri: each("/index.php?route=product/category&sort=%d&filter=%d", 4, 100), want: "facets /index.php [filter sort]"},
		{uri: each("/forum?t=%d&sid=%d", 10, 40), want: "facets /forum [sid]"},
		{uri: each("/caf%%C3%%A9/%d?sort=%d", 4, 100), want: "facets /caf%C3%A9/* [sort]"},
		{uri: each("/events/21%02d/1", 100), want: "calendar /events/*/* []"},
	} {
		counter := newCounter(roomy)
		for i := range 400 {
			counter.Add(bot("gptbot", "verified", c.uri(i)))
		}
		got := ""
		for _, trap := range reportOf(counter).Traps {
			got += fmt.Sprint(trap.Kind, " ", trap.Path, " ", slices.Sorted(slices.Values(trap.Parameters)))
		}
		testkit.Equal(t, c.uri(399), got, c.want)
	}
}

func TestASwarmIsToldFromAnAudience(t *testing.T) {
	for name, c := range map[string]struct {
		visit func(add func(uri, referer string), i int)
		want  string
	}{
		"diffs of a wiki": {want: "[diff  0]", visit: func(add func(string, string), i int) {
			add(fmt.Sprint("/w/index.php?title=Page", i%50, "&diff=", i, "&oldid=", i-1), "https://www.google.com/")
		}},
		"commits and blames": {want: "[ blame 3][ commit 3]", visit: func(add func(string, string), i int) {
			add(fmt.Sprint("/tea/pot/", []string{"commit", "blame"}[i%2], "/", i), "")
		}},
		"every page": {want: "[  0]", visit: func(add func(string, string), i int) { add(fmt.Sprint("/page-", i), "") }},

		"a popular post": {visit: func(add func(string, string), i int) { add(fmt.Sprint("/blog/tea?fbclid=", i), "") }},
		"visitors from search": {visit: func(add func(string, string), i int) {
			add(fmt.Sprint("/wiki/Page", i), "https://www.google.com/")
		}},
		"browsers that load styles": {visit: func(add func(string, string), i int) {
			add(fmt.Sprint("/order?id=", i), "")
			add("/site.css", "https://a.example/order")
		}},
		"readers of many pages": {visit: func(add func(string, string), i int) {
			for page := range 8 {
				add(fmt.Sprint("/wiki/Page", 8*i+page), "")
			}
		}},
	} {
		counter := newCounter(roomy)
		for i := range 3000 {
			c.visit(func(uri, referer string) {
				r := person(i, uri)
				r.Referer = referer
				counter.Add(r)
			}, i)
			if i%10 == 0 {
				counter.Add(person(i%7, fmt.Sprint("/w/index.php?title=Page", i%50)))
			}
		}
		got := ""
		for _, s := range reportOf(counter).Swarms {
			got += fmt.Sprint([]any{s.Parameter, s.Directory, s.Depth})
		}
		testkit.Equal(t, name, got, c.want)
	}
}

func TestThoseWhomProtectHeldBackAreASwarmEvenOnFewURLs(t *testing.T) {
	for rule, swarms := range map[string]int{"protect": 1, "protect /tea/*": 1, "deny anonymous": 0} {
		counter := newCounter(roomy)
		for i := range 3000 {
			r := person(i, fmt.Sprint("/tea/pot/blame/", i%100))
			r.Rule = rule
			counter.Add(r)
			if i%4 == 0 { // These must not make it a second swarm, on any page.
				counter.Add(person(5000+i%40, fmt.Sprint("/page-", i)))
			}
		}
		testkit.Equal(t, "swarms under "+rule, len(reportOf(counter).Swarms), swarms)
	}
}

func TestABotThatHalvesItsPaceAfterA429HasSlowedDown(t *testing.T) {
	c := newCounter(roomy)
	for second := range 150 {
		for _, id := range []string{"gptbot", "claudebot"} {
			r := bot(id, "verified", "/")
			r.Time = noon.Add(time.Duration(second) * time.Second)
			if second == 70 {
				refused(r, 429)
			}
			if second <= 70 || id == "claudebot" || second%10 == 0 {
				c.Add(r)
			}
		}
	}
	r := reportOf(c)
	testkit.Equal(t, r.Bots[0].Bot, r.Bots[0].After429, Backoff{Times: 1, RequestsBefore: 60, RequestsAfter: 60})
	testkit.Equal(t, r.Bots[1].Bot, r.Bots[1].After429, Backoff{Times: 1, Slowed: 1, RequestsBefore: 60, RequestsAfter: 6})
}

func TestReferralsStandBesideTheOperatorsCrawl(t *testing.T) {
	c := newCounter(roomy)
	for uri, referer := range map[string]string{
		"/a":                        "https://chatgpt.com/",
		"/b?utm_source=chatgpt.com": "",
		"/c":                        "https://www.perplexity.ai/search/x",
		"/d":                        "https://chatgpt.com.example/",
		"/icon.png":                 "https://chatgpt.com/",
	} {
		r := person(1, uri)
		r.Referer = referer
		c.Add(r)
	}
	c.Add(bot("gptbot", "verified", "/"))
	c.Add(bot("gptbot", "spoofed", "/"))
	c.Add(bot("googlebot", "verified", "/"))
	r := reportOf(c)
	testkit.Equal(t, "referrals", fmt.Sprint(len(r.Referrals), *r.Referrals[0], *r.Referrals[1]), "2 {ChatGPT openai 2 1 100} {Perplexity perplexity 1 0 0}")

	var purposes []string
	for _, p := range r.Purposes {
		purposes = append(purposes, fmt.Sprint(p.Purpose, " ", p.Requests))
	}
	testkit.Equal(t, "purposes", fmt.Sprint(purposes), "[anonymous 5 ai_training 1 impostor 1 search 1]")
}

func TestAReplaySavesOnlyWhatTheSiteServed(t *testing.T) {
	c := NewCounter(Config{Directory: noLists{}, Limits: roomy, Replayed: true})
	for _, logged := range []int{200, 404, 403} {
		r := refused(bot("gptbot", "verified", "/"), 403)
		r.Response = decision.Response{Status: logged, Bytes: 10, Duration: time.Second}
		c.Add(r)
	}
	allowedNow := bot("gptbot", "verified", "/")
	allowedNow.Response.Status = 403
	c.Add(allowedNow)
	r := reportOf(c)
	testkit.Equal(t, "saved", r.Saved, Saved{Requests: 2, Bytes: 20, UpstreamSeconds: 2})
	testkit.Equal(t, "denied", r.Total.Denied, 3)
}
