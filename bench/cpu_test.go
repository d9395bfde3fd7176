//go:build linux

package bench

import (
	"context"
	"crypto/ed25519"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/gate/challenge/challengetest"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// nameList is the header_regexp that Caddy users write today, with as many names as is usual.
func nameList() string {
	var names []string
	for _, bot := range bots.Builtin().Bots() {
		if len(bot.UserAgents) > 0 && bot.Anchor == "" && len(names) < 166 {
			names = append(names, regexp.QuoteMeta(bot.UserAgents[0]))
		}
	}
	return "@bots header_regexp User-Agent `(?i)(" + strings.Join(names, "|") + ")`\nrespond @bots 403"
}

const replayRequests = `
local requests, i = {}, 0
function init(args)
  for request in io.open(args[1]):read("*a"):gmatch(".-\r\n\r\n") do requests[#requests + 1] = request end
end
function request()
  i = i % #requests + 1
  return requests[i]
end`

// freshSignatures returns wrk's arguments for more signed requests than a round can use.
func freshSignatures(b *testing.B, dir string, signer webbotauth.Signer) []string {
	var requests strings.Builder
	for range 20_000 {
		r, _ := http.NewRequest(http.MethodGet, "http://site.example/wiki/Kettle", nil)
		r.Header = http.Header{"User-Agent": {browser}, "X-Forwarded-For": {"203.0.113.1"}}
		testkit.Must(b, signer.Sign(r, time.Now()))
		testkit.Must(b, r.Write(&requests))
	}
	return []string{"-s", testkit.Write(b, dir, "replay.lua", replayRequests), "--", testkit.Write(b, dir, "requests", requests.String())}
}

// costs holds what the rows of BenchmarkCPU share.
type costs struct {
	inputs
	binary string
	// answer is the directive that answers each request: a proxy to an nginx that answers at once.
	answer string
}

// BenchmarkCPU sends the same requests to Caddy with and without the directive.
// Each row also proves that its requests were judged as its name says.
func BenchmarkCPU(b *testing.B) {
	need(b, "wrk", "taskset")
	c := costs{inputs: chooseInputs(b), binary: build(b)}
	c.answer = "reverse_proxy " + startNginx(b, "1", "server {\nlisten 80;\nkeepalive_requests 1000000;\nreturn 200 ok;\n}").addr
	b.Run("person", func(b *testing.B) { checkLimit(b, c.person(b, c.throttle()), 1.05) })
	b.Run("browser_with_dashboard", func(b *testing.B) { checkLimit(b, c.browserOverTLS(b, "challenge suspect"), 1.10) })
	b.Run("browser_under_protect", func(b *testing.B) { checkLimit(b, c.browserOverTLS(b, "protect"), 1.15) })
	b.Run("stranger_turned_away", func(b *testing.B) { checkLimit(b, c.turnedAway(b), 1) })
	b.Run("browser_with_pass", func(b *testing.B) { c.browserWithPass(b) })
	b.Run("challenge_page", func(b *testing.B) { c.challengePage(b) })
	b.Run("crawler_unlogged", func(b *testing.B) { checkLimit(b, c.crawler(b, logOff), 1.15) })
	b.Run("crawler_logged", func(b *testing.B) { checkLimit(b, c.crawler(b, logToFile), 1.30) })
	b.Run("signed", func(b *testing.B) { checkLimit(b, c.signed(b), 1.90) })
	b.Run("without_botgate_regexp", func(b *testing.B) { c.withoutBotgate(b, nameList()) })
	b.Run("without_botgate_access_log", func(b *testing.B) { c.withoutBotgate(b, "log {\noutput file HOME/access.log\n}") })
}

func (c costs) throttle() string {
	return "botgate {\nrobots_file " + c.robots + "\nthrottle search 1000000/s\n}"
}

// pair starts bare Caddy, and one that has these options and directives.
func (c costs) pair(b *testing.B, global, site string) (bare, gated *server) {
	return serve(b, c.binary, true, "", c.answer), serve(b, c.binary, true, global, site+"\n"+c.answer)
}

func (c costs) person(b *testing.B, directive string) float64 {
	bare, gated := c.pair(b, c.options()+logToFile, directive)
	result := compare(bare, gated, sending(clientAt(browser, personIP)))
	testkit.Equal(b, "decisions about people", gated.metric("botgate_decisions_total"), 0)
	testkit.Equal(b, "an impostor's status", gated.fetch(gated.pageURL(), clientAt(googlebot, personIP)).status, 403)
	return result.ratio
}

func (c costs) browserOverTLS(b *testing.B, rule string) float64 {
	dashboard := testkit.FreeAddr(b)
	site := "botgate {\n" + rule + "\n}\n" + c.answer + "\n}\nhttp://" + dashboard + " {\nbotgate_dashboard {\nopen\n}"
	bare := serveTLS(b, c.binary, "", "localhost", c.answer)
	gated := serveTLS(b, c.binary, c.options()+logToFile, "localhost", site)
	gated.awaitPassKey()
	result := compare(bare, gated, browsing)

	testkit.Equal(b, "refusals", gated.metric("botgate_decisions_total"), 0)
	if rule != "protect" { // only its ClientHello tells this request from those of the load
		header := chromeHeaders()
		header.Set("Host", "localhost")
		testkit.Equal(b, "status for Go's own TLS", gated.fetch("https://"+gated.addr+pagePath, header).status, 429)
	}
	page := gated.fetch("http://"+dashboard+"/?format=json", http.Header{})
	testkit.AtLeast(b, "requests that the dashboard counted", number(b, `"requests": ?(\d+)`, page.body), result.answered)
	return result.ratio
}

func browsing() loader { return (*server).browse }

func (c costs) browserWithPass(b *testing.B) float64 {
	bare, gated := c.pair(b, c.options()+logToFile, "botgate {\nchallenge any {\nbudget 1000000/s\n}\n}")
	gated.awaitPassKey()
	result := compare(bare, gated, sending(gated.earnPass(personIP)))
	testkit.Equal(b, "status without the pass", gated.fetch(gated.pageURL(), chromeAt("198.18.0.1")).status, 429)
	return result.ratio
}

func (c costs) challengePage(b *testing.B) float64 {
	bare, gated := c.pair(b, c.options()+logOff, "botgate {\nchallenge any\n}")
	gated.awaitPassKey()
	gated.refuses = true
	result := compare(bare, gated, sending(chromeAt(personIP)))
	gated.expectCount(result.answered, "botgate_challenges_total")
	page := gated.fetch(gated.pageURL(), chromeAt(personIP)).body
	challengetest.Solve(b, page) // fails unless it is the whole page
	b.ReportMetric(float64(len(page)), "page-bytes")
	return result.ratio
}

// turnedAway first causes an incident, with an upstream that never answers.
func (c costs) turnedAway(b *testing.B) float64 {
	hangs := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	b.Cleanup(hangs.Close)
	bare := serve(b, c.binary, true, "", c.answer)
	gated := serve(b, c.binary, true, c.options()+logToFile, "botgate {\nrobots_file "+c.robots+"\nprotect\n}\nreverse_proxy "+hangs.Listener.Addr().String())
	gated.awaitPassKey()
	arrivalsFor(4*time.Second, 50, func() {
		ctx, cancel := context.WithTimeout(b.Context(), 3*time.Second)
		defer cancel()
		gated.get(ctx, with(chromeAt("203.0.113.2")), func(r *http.Request) { r.URL.Path = pagePath })
	})
	gated.refuses = true
	result := compare(bare, gated, sending(chromeAt(personIP)))
	gated.expectCount(result.answered, "botgate_protect_held_total", `standing="stranger"`)
	return result.ratio
}

func (c costs) crawler(b *testing.B, log string) float64 {
	bare, gated := c.pair(b, c.options()+log, c.throttle())
	result := compare(bare, gated, sending(clientAt(googlebot, c.googlebotIP)))
	gated.expectCount(result.answered, "botgate_decisions_total", `bot="googlebot"`, `verdict="verified"`)
	return result.ratio
}

func (c costs) signed(b *testing.B) float64 {
	dir := b.TempDir()
	public, private, _ := ed25519.GenerateKey(nil)
	keys, _ := webbotauth.MarshalKeys(public)
	signer := webbotauth.Signer{Key: private, Agent: "https://chatgpt.com", Legacy: true, Components: []string{"@method", "@path"}}
	options := c.options("signatures {", "keys "+signer.Agent+" "+testkit.Write(b, dir, "keys", string(keys)), "}")

	bare, gated := c.pair(b, options+logOff, c.throttle())
	result := compare(bare, gated, func() loader { return wrk(freshSignatures(b, dir, signer)) })
	gated.expectCount(result.answered, "botgate_decisions_total", `bot="chatgpt-agent"`, `verdict="verified"`)
	return result.ratio
}

// withoutBotgate measures what a person costs under directives that Caddy users have today.
func (c costs) withoutBotgate(b *testing.B, directives string) {
	bare, other := c.pair(b, "", directives)
	compare(bare, other, sending(clientAt(browser, personIP)))
}
