package challenge_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/gate/challenge/challengetest"
	"github.com/botgate/botgate/internal/gate/page"
	"github.com/botgate/botgate/internal/testkit"
)

const day = 24 * time.Hour

var start = new(testkit.Clock).Now()

func newKeys() *challenge.Keys {
	keys := new(challenge.Keys)
	keys.Generate()
	return keys
}

// request returns a browser's navigation, some time after the start.
func request(uri string, after time.Duration, cookies ...string) *challenge.Request {
	return &challenge.Request{
		Time:      start.Add(after),
		HTTPS:     true,
		Host:      "site.test",
		Method:    http.MethodGet,
		URI:       uri,
		UserAgent: "Mozilla/5.0 (X11; Linux x86_64; rv:150.0) Gecko/20100101 Firefox/150.0",
		Header:    http.Header{"Accept": {"text/html,*/*;q=0.8"}, "Cookie": cookies},
	}
}

func cookieOf(response *challenge.Response) string {
	pair, _, _ := strings.Cut(response.Header.Get("Set-Cookie"), ";")
	return pair
}

// meeting is a challenge that was given at the start, and the URIs that answer it.
type meeting struct{ solved, pressed string }

func meet(t testing.TB, keys *challenge.Keys, uri string) meeting {
	response := keys.Challenge(request(uri, 0), http.StatusTooManyRequests, page.Plain(), page.Content{})
	path, _, _ := strings.Cut(uri, "?")
	return meeting{
		solved:  path + challengetest.Solve(t, string(response.Body)),
		pressed: path + challengetest.Press(t, string(response.Body)),
	}
}

// earn returns the cookie of a new pass.
func earn(t testing.TB, keys *challenge.Keys) string {
	m := meet(t, keys, "/")
	return cookieOf(keys.Redeem(request(m.solved, 0), day).Response)
}

func TestWorkEarnsAPassForOneHostAndUserAgentUntilItExpires(t *testing.T) {
	keys := newKeys()
	m := meet(t, keys, "/wiki?a=1&b")
	result := keys.Redeem(request(m.solved, 0), day)
	testkit.Equal(t, "earned", result.Pass.Method.String(), "work")
	testkit.Equal(t, "status", result.Response.Status, http.StatusSeeOther)
	testkit.Equal(t, "location", result.Response.Header.Get("Location"), "./wiki?a=1&b")
	testkit.Contains(t, result.Response.Header.Get("Set-Cookie"),
		"__Host-botgate_pass=", "; Path=/; Max-Age=86400; HttpOnly; Secure; SameSite=Lax")

	cookie := cookieOf(result.Response)
	valid := func(change func(r *challenge.Request)) bool {
		r := request("/other", 0, "a=b", "__Host-botgate_pass=junk; "+cookie+"; c=d")
		change(r)
		return keys.Pass(r).Valid()
	}
	testkit.Equal(t, "last moment", valid(func(r *challenge.Request) { r.Time = start.Add(day - 1) }), true)
	testkit.Equal(t, "expired", valid(func(r *challenge.Request) { r.Time = start.Add(day) }), false)
	testkit.Equal(t, "clock set back", valid(func(r *challenge.Request) { r.Time = start.Add(-day) }), true)
	testkit.Equal(t, "another port", valid(func(r *challenge.Request) { r.Host = "Site.Test:8443" }), true)
	testkit.Equal(t, "another host", valid(func(r *challenge.Request) { r.Host = "site.test2" }), false)
	testkit.Equal(t, "another name", valid(func(r *challenge.Request) { r.UserAgent += "1" }), false)
	testkit.Equal(t, "another key", newKeys().Pass(request("/", 0, cookie)).Valid(), false)
}

func TestAReplayedTicketEarnsTheSameBudget(t *testing.T) {
	keys := newKeys()
	m := meet(t, keys, "/")
	redeem := func(uri string, after time.Duration, cookies ...string) challenge.Pass {
		response := keys.Redeem(request(uri, after, cookies...), day).Response
		return keys.Pass(request("/", after, cookieOf(response)))
	}
	first := redeem(m.solved, 0)
	testkit.Equal(t, "replayed", redeem(m.solved, time.Minute), first)
	testkit.Equal(t, "by button", redeem(m.pressed, time.Minute), challenge.Pass{ID: first.ID, Method: challenge.Button})

	old := earn(t, keys)
	testkit.Equal(t, "renewed", redeem(m.solved, 0, old), first)
	testkit.Equal(t, "two tickets share an id", keys.Pass(request("/", 0, old)).ID == first.ID, false)
}

func TestTheButtonWorksAfterAFewSeconds(t *testing.T) {
	keys := newKeys()
	m := meet(t, keys, "/shop?sort=price&q=a%20b")
	testkit.Contains(t, m.pressed, "?sort=price&q=a+b&") // matchers see the same parameters

	early := keys.Redeem(request(m.pressed, time.Second), day)
	testkit.Equal(t, "pressed early", early, challenge.Redemption{Wait: 2 * time.Second})
	wait := challenge.Wait(request(m.pressed, time.Second), page.Plain(), page.Content{}, early.Wait)
	testkit.Equal(t, "refresh", wait.Header.Get("Refresh"), "2")
	testkit.Equal(t, "the second press", "/shop"+challengetest.Press(t, string(wait.Body)), m.pressed)

	onTime := keys.Redeem(request(m.pressed, 3*time.Second), day)
	testkit.Equal(t, "location", onTime.Response.Header.Get("Location"), "./shop?sort=price&q=a%20b")
	testkit.Equal(t, "method", keys.Pass(request("/", 0, cookieOf(onTime.Response))).Method, challenge.Button)

	late := keys.Redeem(request(m.pressed, time.Hour), day)
	testkit.Lacks(t, fmt.Sprint(late.Response.Header), "botgate_pass")
	testkit.Equal(t, "late location", late.Response.Header.Get("Location"), "./shop?sort=price&q=a%20b")
}

func TestABadTicketIsOnlyRemoved(t *testing.T) {
	keys := newKeys()
	m := meet(t, keys, "/page?a=1")
	ticket, _, _ := strings.Cut(m.solved, ".w")
	_, pass, _ := strings.Cut(earn(t, keys), "=")
	post := request(m.solved, 0)
	post.Method = http.MethodPost
	elsewhere := request(m.solved, 0)
	elsewhere.Host = "other.test"
	for name, r := range map[string]*challenge.Request{
		"expired":         request(m.solved, 10*time.Minute),
		"from the future": request(m.solved, -time.Hour),
		"no work":         request(ticket+".w", time.Minute),
		"another key's":   request(meet(t, newKeys(), "/page?a=1").solved, 0),
		"another path's":  request(strings.Replace(meet(t, keys, "/else?a=1").solved, "else", "page", 1), 0),
		"another query's": request(strings.Replace(meet(t, keys, "/page?a=2").solved, "a=2", "a=1", 1), 0),
		"another host's":  elsewhere,
		"a pass":          request("/page?a=1&botgate_ticket="+pass, 0),
		"oversized":       request(ticket+strings.Repeat("A", 1<<20), 0),
		"empty, twice":    request("/page?botgate_ticket=&a=1&botgate_ticket=", 0),
		"on a POST":       post,
	} {
		testkit.Equal(t, name, earnsNothing(keys.Redeem(r, day)), true)
	}

	// Solve finds the lowest nonce, so 0 is wrong unless it is the answer.
	if ticket+".w0" != m.solved {
		testkit.Equal(t, "wrong work", earnsNothing(keys.Redeem(request(ticket+".w0", 0), day)), true)
	}
	bookmark := keys.Redeem(request(m.solved, time.Hour, earn(t, keys)), day).Response
	testkit.Equal(t, "with a pass", bookmark.Header.Get("Location"), "./page?a=1")
	testkit.Lacks(t, fmt.Sprint(bookmark.Header), "botgate_pass")
}

func TestNoTicketLeadsToAnotherSite(t *testing.T) {
	keys := newKeys()
	for uri, want := range map[string]string{
		"//evil.test/":       "/.//evil.test/",
		`/\evil.test/?a=\`:   `/%5Cevil.test/?a=\`,
		"/\t/evil.test":      "/%09/evil.test",
		"https://evil.test/": "/https://evil.test/",
		"@evil.test":         "/@evil.test",
		"/a?b=\r\nC: é#":     "/a?b=%0D%0AC:%20%C3%A9%23",
	} {
		m := meet(t, keys, uri)
		for _, answer := range []string{m.solved, m.pressed} {
			r := request(answer, time.Minute)
			testkit.Equal(t, uri, keys.Redeem(r, day).Response.Header.Get("Location"), "."+want[strings.LastIndex(want, "/"):])
			r.ForwardAuth = true
			testkit.Equal(t, uri, keys.Redeem(r, day).Response.Header.Get("Location"), "https://site.test"+want)
		}
	}
}

func TestStripKeepsEveryOtherByte(t *testing.T) {
	for uri, want := range map[string]string{
		"/a?botgate_ticket=x":                 "/a",
		"/a?&botgate_ticket=x":                "/a?",
		"/a?b=%zz&botgate_ticket=x&&c":        "/a?b=%zz&&c",
		"https://site.test/?botgate_ticket=x": "https://site.test/",
		"/botgate_ticket=x":                   "/botgate_ticket=x",
		"/a?my_botgate_ticket=x":              "/a?my_botgate_ticket=x",
		"/a?botgate_ticket=x;title=Page":      "/a?botgate_ticket=x;title=Page",
	} {
		testkit.Equal(t, uri, challenge.Strip(uri), want)
	}
	testkit.Equal(t, "a query", challenge.StripQuery("a=1&botgate_ticket=x"), "a=1")
}

func TestThePageIsSmallAndTextStaysText(t *testing.T) {
	keys := newKeys()
	r := request(`/?"><img>="><img>`, 0)
	r.Host = "<img>"
	response := keys.Challenge(r, http.StatusServiceUnavailable, page.Plain(), page.Content{Text: "We are <img> busy {{host}}"})
	html := string(response.Body)
	testkit.Equal(t, "status", response.Status, http.StatusServiceUnavailable)
	testkit.Equal(t, "caching", response.Header.Get("Cache-Control"), "no-store, no-cache")
	testkit.Contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'sha256-")
	testkit.Contains(t, html, "We are &lt;img&gt; busy {{host}}")
	testkit.Lacks(t, html, "<img", "noindex", "://")
	testkit.Below(t, "bytes", len(html), 6<<10)

	r.Header.Set("Accept", "*/*")
	response = keys.Challenge(r, http.StatusTooManyRequests, page.Plain(), page.Content{Text: "Busy."})
	testkit.Equal(t, "type", response.Header.Get("Content-Type"), "text/plain; charset=utf-8")
	testkit.Contains(t, string(response.Body), "Busy.\n", "web browser")
}

func FuzzRedeem(f *testing.F) {
	keys := newKeys()
	m := meet(f, keys, "/page?a=b%20c")
	pass := earn(f, keys)
	for _, uri := range []string{m.solved, m.pressed, "//a?botgate_ticket=.q", `/\a?botgate_ticket=.w1&b`} {
		f.Add(uri, true)
		f.Add(uri, false)
	}
	f.Fuzz(func(t *testing.T, uri string, hasPass bool) {
		r := request(uri, time.Minute)
		if hasPass {
			r.Header.Add("Cookie", pass)
		}
		result := keys.Redeem(r, day)
		testkit.Equal(t, "stripped again", challenge.Strip(challenge.Strip(uri)), challenge.Strip(uri))
		testkit.Equal(t, "markup in the page",
			strings.Count(string(keys.Challenge(r, http.StatusTooManyRequests, page.Plain(), page.Content{}).Body), "<script"), 1)
		if result.Response == nil {
			return
		}
		location := result.Response.Header.Get("Location")
		if result.Pass.Valid() {
			testkit.Equal(t, "earned for", location, "./page?a=b%20c")
		}
		path, _, _ := strings.Cut(location, "?")
		target, err := url.Parse(strings.ReplaceAll(path, "%", "%25"))
		testkit.Must(t, err)
		if target.Host != "" || !strings.HasPrefix(path, "./") || strings.Count(path, "/") != 1 || strings.Contains(path, `\`) {
			t.Errorf("%q may leave the site", location)
		}
	})
}

func FuzzPass(f *testing.F) {
	keys := newKeys()
	cookie := earn(f, keys)
	f.Add("a=b; "+cookie, "")
	f.Add(cookie[:len(cookie)-1], "https://site.test/?botgate_ticket=x")
	f.Fuzz(func(t *testing.T, cookies, referer string) {
		r := request("/", 0, cookies)
		r.Header.Set("Referer", referer)
		for _, back := range keys.Returns(r) {
			t.Errorf("a return that was never given is valid: %v", back)
		}
		if keys.Pass(r).Valid() && !strings.Contains(cookies, cookie) {
			t.Error("a pass that was never given is valid")
		}
	})
}

func BenchmarkPass(b *testing.B) {
	keys := newKeys()
	r := request("/", 0, "theme=dark; session=0123456789abcdef; "+earn(b, keys))
	b.ReportAllocs()
	for b.Loop() {
		if !keys.Pass(r).Valid() {
			b.Fatal("no pass")
		}
	}
}

func BenchmarkChallenge(b *testing.B) {
	keys := newKeys()
	r := request("/index.php?title=Main_Page&diff=7", 0)
	b.ReportAllocs()
	for b.Loop() {
		keys.Challenge(r, http.StatusTooManyRequests, page.Plain(), page.Content{})
	}
}

func earnsNothing(r challenge.Redemption) bool {
	return r.Response == nil && r.Wait == 0 && !r.Pass.Valid()
}

func TestURLsForPrograms(t *testing.T) {
	for want, uris := range map[bool]string{
		true: `/feed /blog/feed/ /tag/caf%C3%A9/rss.xml /owner/repo.atom /sitemap.xml /post-sitemap2.xml.gz /favicon.ico?v=2
			/img/apple-touch-icon-180x180.png /site.webmanifest /.well-known/security.txt /r.git/HEAD /r/info/refs
			/r.git/info/refs?service=git-upload-pack /r.git/objects/info/packs /r.git/objects/pack/pack-0a.idx
			/r.git/info/lfs/objects/0a /rss.php /?feed=rss2 /index.php?format=atom&id=1 /feeds/all /api.php?action=feedrecentchanges`,
		false: `/ /feedback /photo.png /sitemap /atomic /a/.well-known/x /r/objects/page /page?service=git-upload-pack`,
	} {
		for uri := range strings.FieldsSeq(uris) {
			testkit.Equal(t, uri, challenge.IsForPrograms(uri), want)
		}
	}
}

// follow takes a link from another site through a challenge. It returns the headers that the site would see.
func follow(t *testing.T, firstAddr string, change func(ticket string) string) string {
	keys := newKeys()
	first := request("/delete", 0, "lax=1")
	first.Addr = netip.MustParseAddr(firstAddr)
	first.Header.Set("Sec-Fetch-Site", "cross-site")
	first.Header.Set("Referer", "https://blog.test/post")
	html := keys.Challenge(first, http.StatusTooManyRequests, page.Plain(), page.Content{}).Body

	next := request(change("/delete"+challengetest.Solve(t, string(html))), 0, "lax=1; strict=1")
	next.Addr = netip.MustParseAddr("192.0.2.1")
	next.Header.Set("Sec-Fetch-Site", "same-origin")
	back := keys.Redeem(next, day).Return
	next.Header.Add("Cookie", "new=1") // a redirect of the site's has set it
	back.Restore(next.Header)
	return fmt.Sprint(next.Header["Sec-Fetch-Site"], next.Header["Referer"], next.Header["Cookie"])
}

func TestAReturnGivesNoMoreRightsThanTheFirstRequestHad(t *testing.T) {
	same := func(ticket string) string { return ticket }
	testkit.Equal(t, "a good ticket", follow(t, "192.0.2.200", same), "[cross-site] [https://blog.test/post] [lax=1; new=1]")
	testkit.Equal(t, "someone else's", follow(t, "203.0.113.1", same), "[cross-site] [] [lax=1; new=1]")
	spoil := func(ticket string) string { return strings.Replace(ticket, "=", "=A", 1) }
	testkit.Equal(t, "a spoilt one", follow(t, "192.0.2.200", spoil), "[cross-site] [] [new=1]")
}
