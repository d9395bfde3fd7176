package challenge_test

import (
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/testkit/chromium"
)

var screenshots = flag.String("screenshots", "", "a directory in which to save pictures of the page")

// site challenges everyone who has no pass, as the gate would.
type site struct {
	keys challenge.Keys
	url  string
	// patient makes every ticket old enough for the button.
	patient atomic.Bool
	// forgetful makes every pass and grant worthless.
	forgetful  atomic.Bool
	challenges atomic.Int32
}

func newSite(t *testing.T, scheme string) *site {
	s := new(site)
	s.keys.Generate()
	s.patient.Store(true)
	server := httptest.NewUnstartedServer(s)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // Chromium drops its spare connections
	if scheme == "https" {
		server.EnableHTTP2 = true
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	s.url = strings.Replace(server.URL, "127.0.0.1", "git.example.test", 1)
	return s
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/framing" {
		fmt.Fprintf(w, `<!doctype html><body onmessage="document.body.append(event.data)"><iframe src="%s/framed">`+
			`</iframe>`, s.url)
		return
	}
	request := &challenge.Request{
		Time:      time.Now(),
		HTTPS:     r.TLS != nil,
		Host:      r.Host,
		Method:    r.Method,
		URI:       r.RequestURI,
		UserAgent: r.UserAgent(),
		Header:    r.Header,
	}
	result := s.keys.Redeem(request, time.Hour)
	response := result.Response
	passed := result.Pass.Valid() || s.keys.Pass(request).Valid()
	if response == nil && (!passed || s.forgetful.Load()) {
		if s.patient.Load() {
			request.Time = request.Time.Add(-time.Minute)
		}
		if challenge.IsNavigation(r.Header) {
			s.challenges.Add(1)
		}
		response = s.keys.Challenge(request, http.StatusTooManyRequests, "")
	}

	switch {
	case response != nil:
		maps.Copy(w.Header(), response.Header)
		w.WriteHeader(response.Status)
		w.Write(response.Body)
	case r.URL.Path == "/style.css":
		w.Header().Set("Content-Type", "text/css")
		fmt.Fprint(w, "body { margin: 7px }")
	case r.URL.Path == "/framed":
		fmt.Fprint(w, `<!doctype html><script>parent.postMessage("the frame arrived", "*")</script>`)
	default:
		fmt.Fprintf(w, `<!doctype html><link rel="stylesheet" href="/style.css"><xmp>upstream saw [%s]</xmp>`, result.URI)
	}
}

func TestChromiumReachesTheURLThatItAskedFor(t *testing.T) {
	uris := []string{
		"/",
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
			tab := chromium.Start(t, options)
			for _, scheme := range []string{"https", "http"} {
				for _, uri := range uris {
					s := newSite(t, scheme) // with a new key, so the last pass is a foreign one
					fragment := "#L10"
					tab.Open(s.url + uri + fragment)
					if options.NoScripts {
						tab.WaitFor("Continue")
						tab.Click(".button")
					}
					tab.WaitFor("upstream saw [" + uri + "]")

					shown, shownFragment, _ := strings.Cut(tab.URL(), "#")
					testkit.Equal(t, "has a grant", challenge.HasTicket(shown), options.NoCookies)
					testkit.Equal(t, "URL", challenge.Strip(shown), s.url+uri)
					long := strings.HasPrefix(uri, "/long")
					if !long || !options.NoScripts {
						testkit.Equal(t, "fragment", "#"+shownFragment, fragment)
					}
					if !long || !options.NoCookies { // browsers cut a Referer of more than 4 KiB
						testkit.Equal(t, "the site's style", tab.Eval("getComputedStyle(document.body).margin"), "7px")
					}
					testkit.Equal(t, "challenges", s.challenges.Load(), 1)
				}
			}
		})
	}
}

func TestOneChallengeServesReloadsOtherTabsAndTheBackButton(t *testing.T) {
	s := newSite(t, "https")
	tab := chromium.Start(t, chromium.Options{})
	tab.Open(s.url + "/style.css")
	tab.WaitFor("margin")
	testkit.Equal(t, "history", tab.Eval("history.length"), "2") // the blank tab, and this

	tab.Open(s.url + "/second")
	tab.WaitFor("[/second]")
	testkit.Must(t, tab.Page.NavigateBack())
	tab.WaitFor("margin")
	testkit.Must(t, tab.Page.Reload())
	tab.WaitFor("margin")
	other := tab.NewTab()
	other.Open(s.url + "/third")
	other.WaitFor("[/third]")
	testkit.Equal(t, "challenges", s.challenges.Load(), 1)
}

func TestAButtonPressedAtOnceNeedsNoSecondPress(t *testing.T) {
	s := newSite(t, "http")
	s.patient.Store(false)
	tab := chromium.Start(t, chromium.Options{NoScripts: true})
	tab.Open(s.url + "/page?a=b%20c")
	tab.WaitFor("Continue")
	tab.Click(".button")
	tab.WaitFor("upstream saw [/page?a=b%20c]")
	testkit.Equal(t, "URL", tab.URL(), s.url+"/page?a=b%20c")
}

func TestAPageInAnotherSitesFrameArrives(t *testing.T) {
	s := newSite(t, "https")
	tab := chromium.Start(t, chromium.Options{})
	tab.Open(strings.Replace(s.url, "git.example.test", "blog.test", 1) + "/framing")
	tab.WaitFor("the frame arrived")
}

func TestTheScriptStopsWhenItsAnswersLeadBackToIt(t *testing.T) {
	for _, options := range []chromium.Options{{}, {NoCookies: true}} {
		s := newSite(t, "https")
		tab := chromium.Start(t, options)
		tab.Open(s.url + "/forged?botgate_ticket=forged.w1")
		tab.WaitFor("upstream saw [/forged]")

		s.forgetful.Store(true)
		tab.Open(s.url + "/page")
		tab.WaitFor("The check did not go through")
		tab.WaitFor("Continue")
	}
}

func TestOldLinksInOneTabWithoutCookiesAreNoLoop(t *testing.T) {
	s := newSite(t, "https")
	tab := chromium.Start(t, chromium.Options{NoCookies: true})
	for _, path := range []string{"/first", "/second", "/third"} {
		tab.Open(s.url + path + "?botgate_ticket=expired")
		tab.WaitFor("upstream saw [" + path + "]")
	}
}

func TestThePageFitsWideAndNarrowScreensInLightAndDark(t *testing.T) {
	s := newSite(t, "https")
	s.forgetful.Store(true)
	for name, options := range map[string]chromium.Options{
		"wide-light":   {NoScripts: true},
		"wide-dark":    {Dark: true},
		"narrow-light": {Width: 320, Height: 568},
		"narrow-dark":  {Width: 320, Height: 568, Dark: true, NoScripts: true},
	} {
		t.Run(name, func(t *testing.T) {
			tab := chromium.Start(t, options)
			tab.Open(s.url)
			tab.WaitFor("Continue")
			ink := map[bool]string{false: "rgb(0, 0, 0)", true: "rgb(255, 255, 255)"}[options.Dark]
			testkit.Equal(t, "the text's colour", tab.Eval("getComputedStyle(document.body).color"), ink)
			testkit.Equal(t, "scrolls sideways", tab.Eval("document.documentElement.scrollWidth > innerWidth"), "false")
			if *screenshots != "" {
				tab.Screenshot(filepath.Join(*screenshots, name+".png"))
			}
		})
	}
}
