package gate

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy"
)

func publishingNode(t *testing.T, origin http.HandlerFunc) *node {
	n := newNode(t, policy.Rule{Action: policy.Deny, Who: []string{"ai_training"}})
	n.directive.PublishRobots = true
	n.origin = origin
	return n
}

// published returns the robots.txt that the gate gives Googlebot, or "" if it leaves that to the site.
func (n *node) published(host string) string {
	in := n.input("Googlebot", "192.0.2.1", "/robots.txt")
	in.Host = host
	w, _ := n.send(in, nil, answerWith(http.StatusOK))
	return w.Body.String()
}

func TestNoHostGetsAnotherHostsRobotsTxt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := publishingNode(t, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(100 * time.Millisecond)
			fmt.Fprintf(w, "# for %s.\nUser-agent: *\n", r.Host)
			if r.Host == "staging.test" {
				fmt.Fprint(w, "Disallow: /")
			}
		})
		staging := n.input("GPTBot", "198.51.100.17", "/robots.txt")
		staging.Host = "staging.test"
		w, _ := n.send(staging, nil, answerWith(http.StatusOK))
		testkit.Contains(t, w.Body.String(), "for staging.test.")

		var own atomic.Int64
		var crawls sync.WaitGroup
		for i := range 300 {
			host := fmt.Sprintf("shop%d.test", i)
			crawls.Go(func() {
				if file := n.published(host); file != "" {
					testkit.Contains(t, file, "for "+host+".")
					own.Add(1)
				}
				in := n.input("ChatGPT-User", "198.51.100.1", "/")
				in.Host = host
				testkit.Equal(t, "a bot's status at "+host, n.serve(in).Status, 0)
			})
		}
		crawls.Wait()
		testkit.AtLeast(t, "files published", own.Load(), 90)
	})
}

func TestFetchesAndMergesAreBoundedByTime(t *testing.T) {
	var fetches atomic.Int64
	n := publishingNode(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "# version %d\n", fetches.Add(1)) })
	files := map[string]bool{}
	for range 40 {
		files[n.published("site.example")] = true
		testkit.Equal(t, "status", n.serve(n.input("GPTBot", "198.51.100.17", "/a1/xrobots.txt")).Status, 403)
		n.clock.Advance(100 * time.Millisecond)
	}
	testkit.Equal(t, "fetches in four seconds", fetches.Load(), 2)
	testkit.Equal(t, "merges", len(files), 2)
}

func TestAFileThatMayBeMeantOnlyForUsIsNotPublished(t *testing.T) {
	n := publishingNode(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Vary", "Accept-Encoding, User-Agent")
		fmt.Fprint(w, "User-agent: *\nDisallow: /"+strings.TrimSuffix(r.Host, "site.example"))
	})
	testkit.Equal(t, "a file that closes the site", n.published("site.example"), "")
	testkit.Contains(t, n.log.String(), "depends on the User-Agent")
	testkit.Contains(t, n.published("private"), "Disallow: /private")
}

func TestASearchCrawlerIsNotShutOutByAFileForStrangers(t *testing.T) {
	const forStrangers, forSearch = "User-agent: *\nDisallow: /", "User-agent: *\nDisallow: /private"
	site := func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Host == "docs.example":
			fmt.Fprint(w, forStrangers+"\nAllow: /docs/")
		case r.UserAgent() == "botgate":
			fmt.Fprint(w, forStrangers)
		default:
			fmt.Fprint(w, forSearch)
		}
	}
	n := publishingNode(t, site)
	ask := func(agent, address string) string {
		w, _ := n.send(n.input(agent, address, "/robots.txt"), nil, site)
		return w.Body.String()
	}
	testkit.Equal(t, "Googlebot's file", ask("Googlebot", "192.0.2.1"), forSearch)
	testkit.Equal(t, "the file of a search crawler without proof", ask("bingbot/2.0", "10.0.0.1"), forSearch)
	testkit.Contains(t, ask("GPTBot", "198.51.100.17"), "Content-Signal")
	testkit.Contains(t, n.published("docs.example"), "Google-Extended")
}

func TestWhatIsPublishedForEachAnswerOfTheSite(t *testing.T) {
	const own = "User-agent: *\nDisallow: /private"
	var status int
	var body string
	site := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "https://elsewhere.example/robots.txt")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
	n := publishingNode(t, site)
	huge := own + "\n" + strings.Repeat("# filler\n", 60_000)
	var served string
	for _, step := range []struct {
		status     int
		body, want string
	}{
		{503, "", "503 ours=false site's=false"},
		{404, "not found", "200 ours=true site's=false"},
		{200, "<!doctype html><p>Welcome", "200 ours=true site's=false"},
		{200, own, "200 ours=true site's=true"},
		{500, "", "200 ours=true site's=true"},
		{429, "", "200 ours=true site's=true"},
		{302, "", "302 ours=false site's=false"},
		{200, huge, "200 ours=false site's=true"},
	} {
		status, body = step.status, step.body
		n.clock.Advance(time.Minute)
		w, _ := n.send(n.input("Googlebot", "192.0.2.1", "/robots.txt"), nil, site)
		served = w.Body.String()
		got := fmt.Sprintf("%d ours=%t site's=%t", w.Code, strings.Contains(served, "GPTBot"), strings.Contains(served, own))
		testkit.Equal(t, fmt.Sprintf("after %d %.20q", step.status, step.body), got, step.want)
		testkit.Lacks(t, served, "Welcome")
	}
	testkit.Equal(t, "the huge file is whole", served == huge, true)
	testkit.Equal(t, "warnings", n.log.Count("robots.txt untouched"), 1)
}
