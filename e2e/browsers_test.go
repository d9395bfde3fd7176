package e2e

import (
	"cmp"
	"flag"
	"fmt"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/testkit/chromium"
)

var screenshots = flag.String("screenshots", "", "a directory in which to save pictures of pages")

// Browsers take a name under localhost for a secure one, and so send Sec-Fetch headers.
// Each name makes its visitor a new client.
func (s *server) at(name, target string) string { return "http://" + name + ":" + s.port() + target }

func TestTwentyNewVisitorsGetTheWholePageDuringASwarm(t *testing.T) {
	t.Parallel()
	for _, proxy := range []string{"direct", "nginx", "traefik"} {
		for cookies, options := range map[string]chromium.Options{"on": {}, "off": {NoCookies: true}} {
			t.Run(proxy+", cookies "+cookies, func(t *testing.T) {
				site := newRealSite(t)
				front, gate := deploy(t, proxy, "challenge any {\nover 10/s\n}", site.addr)
				front.startSwarm()
				tab := chromium.Start(t, options)
				for i := range 20 {
					host := fmt.Sprint("v", i, []string{".localhost", ".test"}[i%2])
					tab.Open(front.at(host, "/whole"))
					site.expectWhole(t, host)
				}
				testkit.Above(t, "challenges", gate.metric("botgate_challenges_total"), 20)
				t.Logf("%.0f of the 20 were challenged", gate.metric("botgate_challenges_passed_total"))
			})
		}
	}
}

func TestAPageIsWholeOnTheAllowanceAndAfterAForm(t *testing.T) {
	t.Parallel()
	site := newRealSite(t)
	s, _ := deploy(t, "direct", "challenge any {\nover 1/s\n}", site.addr)
	tab := chromium.Start(t, chromium.Options{})
	tab.Open(s.at("a.localhost", "/whole"))
	tab.WaitFor("failed []")
	site.expectWhole(t, "a.localhost")
	tab.Leave("document.forms[0].submit()")
	site.await(t, "a.localhost/posted")
	tab.WaitFor("failed []")
	testkit.Equal(t, "refusals", s.metric("botgate_decisions_total"), 0)
}

func TestFirefoxGetsTheWholePage(t *testing.T) {
	t.Parallel()
	for rules, passes := range map[string]float64{"challenge any": 1, "challenge any {\nover 5/s\n}": 0} {
		t.Run(rules, func(t *testing.T) {
			site := newRealSite(t)
			s, _ := deploy(t, "direct", rules, site.addr)
			testkit.Firefox(t, s.at("localhost", "/whole"))
			site.expectWhole(t, "localhost")
			testkit.Equal(t, "passes", s.metric("botgate_challenges_passed_total"), passes)
		})
	}
}

func TestLynxPressesTheButton(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("lynx"); err != nil {
		t.Skip("lynx is not installed")
	}
	site := newRealSite(t)
	s, _ := deploy(t, "direct", "challenge any", site.addr)
	keys := testkit.Write(t, s.home, "keys", "key ^J\nkey Q\n")
	cmd := testkit.Command("lynx", s.home, "-accept_all_cookies", "-term=vt100", "-cmd_script="+keys, s.at("localhost", "/page?a=1"))
	out, err := cmd.CombinedOutput()
	testkit.Must(t, err)
	testkit.Contains(t, string(out), "[/page?a=1]")
}

func TestTheSiteSeesTheRequestThatWasMade(t *testing.T) {
	t.Parallel()
	for _, proxy := range []string{"direct", "nginx", "traefik", "caddy"} {
		t.Run(proxy, func(t *testing.T) {
			site := newRealSite(t)
			front, gate := deploy(t, proxy, "challenge /account/* any", site.addr)
			tab := chromium.Start(t, chromium.Options{})
			describe := func(target string) string {
				r := site.await(t, target)
				return fmt.Sprintf("%s %s strict=%d lax=%d",
					r.Header.Get("Sec-Fetch-Site"), r.Referer(), len(r.CookiesNamed("strict")), len(r.CookiesNamed("lax")))
			}
			for i, c := range []struct{ domain, path, site string }{
				{"localhost", "/account/delete?id=1", "cross-site"},
				{"localhost", "/account/moved", "cross-site"},
				{"test", "/account/delete", ""},
			} {
				host := fmt.Sprint("bank", i, ".", c.domain)
				tab.Open(front.at(host, "/login"))
				tab.WaitFor("logged in")
				link := front.at("blog.example", "/link?to="+url.QueryEscape(front.at(host, c.path)))
				tab.Open(link)
				tab.WaitFor("link")
				tab.Click("#link")
				tab.WaitFor("site saw [/account/delete")
				testkit.Equal(t, "after the challenge", describe(host+"/account/delete"), c.site+" "+link+" strict=0 lax=1")

				tab.Click("#self")
				tab.WaitFor("site saw [/account/next")
				testkit.Contains(t, describe(host+"/account/next"), host, "strict=1 lax=1")
			}
			testkit.Equal(t, "passes", gate.metric("botgate_challenges_passed_total"), 3)
		})
	}
}

func TestChromiumReachesAnyURLWithAnySettings(t *testing.T) {
	t.Parallel()
	uris := []string{
		"/wiki?title=Main_Page&diff=7",
		"/a%2Fb/caf%C3%A9?q=a+b%20c&flag&x=%FF;y=~*&&submit=%22%3E&getAttribute=1&hidden=1&_charset_=x",
		"//other.test/page?",
		"/long?q=" + strings.Repeat("a,", 3000),
	}
	for name, options := range map[string]chromium.Options{
		"as it comes": {},
		"no scripts":  {NoScripts: true},
		"no cookies":  {NoCookies: true},
		"neither":     {NoScripts: true, NoCookies: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, _ := deploy(t, "direct", "challenge any", newRealSite(t).addr)
			tab := chromium.Start(t, options)
			for i, uri := range uris {
				for _, domain := range []string{".localhost", ".test"} {
					asked := s.at(fmt.Sprint("v", i, domain), uri) + "#L10"
					tab.Open(asked)
					if options.NoScripts {
						tab.WaitFor("Press Continue")
						tab.Click(".button")
					}
					tab.WaitFor("site saw [" + uri + "]")
					if options.NoScripts && strings.HasPrefix(uri, "/long") {
						asked = strings.TrimSuffix(asked, "#L10")
					}
					testkit.Equal(t, "the address", tab.URL(), asked)
					testkit.Equal(t, "the site's style", tab.Eval("getComputedStyle(document.body).margin"), "7px")
				}
			}
			testkit.Equal(t, "challenges", s.metric("botgate_challenges_total"), float64(2*len(uris)))
		})
	}
}

func TestOneChallengeServesReloadsOtherTabsAndTheBackButton(t *testing.T) {
	t.Parallel()
	for _, options := range []chromium.Options{{}, {NoCookies: true}} {
		s, _ := deploy(t, "direct", "challenge any", newRealSite(t).addr)
		tab := chromium.Start(t, options)
		tab.Open(s.at("a.localhost", "/first"))
		tab.WaitFor("[/first]")
		testkit.Equal(t, "history", tab.Eval("history.length"), "2") // the blank tab, and this
		tab.Open(s.at("a.localhost", "/second"))
		tab.WaitFor("[/second]")
		tab.Leave("history.back()")
		tab.WaitFor("[/first]")
		for range 6 {
			tab.Leave("location.reload()")
			tab.WaitFor("[/first]")
		}
		other := tab.NewTab()
		other.Open(s.at("a.localhost", "/third"))
		other.WaitFor("[/third]")
		testkit.Equal(t, "challenges", s.metric("botgate_challenges_total"), 1)
	}
}

func TestLinksToAFrameADownloadAndAText(t *testing.T) {
	t.Parallel()
	site := newRealSite(t)
	s, _ := deploy(t, "direct", "allow /frame any\nchallenge any", site.addr)
	tab := chromium.Start(t, chromium.Options{})
	tab.Open(s.at("blog.test", "/frame?to="+s.at("a.localhost", "/framed")))
	tab.WaitFor("the frame arrived")

	tab.Open(s.at("b.localhost", "/a.zip"))
	site.await(t, "b.localhost/a.zip")
	tab.WaitFor("If the link was a download, it has begun")

	tab.Open(s.at("c.localhost", "/page#:~:text=Far%20below"))
	tab.WaitFor("site saw")
	tab.WaitUntil("scrollY > 3000") // where the text is
}

func TestTheScriptStopsWhenItsAnswersLeadBackToIt(t *testing.T) {
	t.Parallel()
	var next atomic.Int64
	gate, _ := deploy(t, "direct", "challenge any", newRealSite(t).addr)
	// This proxy loses every cookie, and gives each request another address.
	proxy := upstream(t, (&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: gate.addr})
		r.Out.Header.Del("Cookie")
		r.Out.Header.Set("X-Forwarded-For", testkit.Addr(int(next.Add(1))).String())
	}}).ServeHTTP)
	for _, options := range []chromium.Options{{}, {NoCookies: true}} {
		tab := chromium.Start(t, options)
		tab.Open("http://" + proxy + "/page")
		tab.WaitFor("The check did not go through")
	}
}

func TestThePageFitsEveryScreenAndLanguage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rules := fmt.Sprintf("challenge /check any\ndeny /closed anonymous\npage {\nname \"Tea & Co\"\nlogo %s\ncss %s\ncontact mailto:help@example.com\n}",
		testkit.Write(t, dir, "logo.svg", logo), testkit.Write(t, dir, "page.css", "h1 {\r\n\tcolor: rgb(204, 102, 68);\r\n}\r\n"))
	s := startChallenging(t, config{rules: rules})
	for name, options := range map[string]chromium.Options{
		"wide-light":    {},
		"wide-dark":     {Dark: true, Language: "ja"},
		"narrow-arabic": {Width: 320, Height: 568, Language: "ar"},
		"narrow-dark":   {Width: 320, Height: 568, Dark: true, Language: "de"},
	} {
		options.NoScripts = true
		tab := chromium.Start(t, options)
		for _, path := range []string{"check", "closed"} {
			tab.Open(s.at("git.example.test", "/"+path))
			tab.WaitFor("Tea & Co")
			ink := map[bool]string{false: "rgb(0, 0, 0)", true: "rgb(255, 255, 255)"}[options.Dark]
			testkit.Equal(t, "the text's colour", tab.Eval("getComputedStyle(document.body).color"), ink)
			testkit.Equal(t, "the owner's colour", tab.Eval("getComputedStyle(document.querySelector('h1')).color"), "rgb(204, 102, 68)")
			testkit.Equal(t, "the logo's width", tab.Eval("document.images[0].naturalWidth"), "48")
			testkit.Equal(t, "the language", tab.Eval("document.documentElement.lang"), cmp.Or(options.Language, "en"))
			testkit.Equal(t, "scrolls sideways", tab.Eval("document.documentElement.scrollWidth > innerWidth"), "false")
			if *screenshots != "" {
				tab.Screenshot(filepath.Join(*screenshots, name+"-"+path+".png"))
			}
		}
	}
}
