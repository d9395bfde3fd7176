//go:build linux

package bench

import (
	"crypto/ed25519"
	"net/http"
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
}

// BenchmarkCPU sends the same requests to Caddy with and without the directive.
// Each row also proves that its requests were judged as its name says.
func BenchmarkCPU(b *testing.B) {
	need(b, "wrk", "taskset")
	c := costs{inputs: chooseInputs(b), binary: build(b)}
	b.Run("person", func(b *testing.B) { checkLimit(b, c.person(b, "botgate"), 1.02) })
	b.Run("person_with_bot_rules", func(b *testing.B) { checkLimit(b, c.person(b, c.throttle()), 1.05) })
	b.Run("browser_over_tls", func(b *testing.B) { checkLimit(b, c.browserOverTLS(b, "", ""), 1.05) })
	b.Run("browser_with_dashboard", func(b *testing.B) { checkLimit(b, c.browserOverTLS(b, "", testkit.FreeAddr(b)), 1.08) })
	b.Run("browser_at_named_site", func(b *testing.B) { c.browserOverTLS(b, "localhost", "") })
	b.Run("browser_with_pass", func(b *testing.B) { checkLimit(b, c.browserWithPass(b), 1.15) })
	b.Run("challenge_page", func(b *testing.B) { checkLimit(b, c.challengePage(b), 1.5) })
	b.Run("crawler_unlogged", func(b *testing.B) { checkLimit(b, c.crawler(b, logOff), 1.15) })
	b.Run("crawler_logged", func(b *testing.B) { checkLimit(b, c.crawler(b, logToFile), 1.45) })
	b.Run("signed", func(b *testing.B) { checkLimit(b, c.signed(b), 3.2) })
	b.Run("without_botgate_vars_at_named_site", c.idleDirective)
	b.Run("without_botgate_regexp", func(b *testing.B) { c.withoutBotgate(b, nameList()) })
	b.Run("without_botgate_access_log", func(b *testing.B) { c.withoutBotgate(b, "log {\noutput file HOME/access.log\n}") })
}

func (c costs) throttle() string {
	return "botgate {\nrobots_file " + c.robots + "\nthrottle search 1000000/s\n}"
}

// pair starts bare Caddy, and one that has these options and directives.
func (c costs) pair(b *testing.B, global, site string) (bare, gated *server) {
	return serve(b, c.binary, true, "", "respond ok"), serve(b, c.binary, true, global, site+"\nrespond ok")
}

func (c costs) person(b *testing.B, directive string) float64 {
	bare, gated := c.pair(b, c.options()+logToFile, directive)
	result := compare(bare, gated, sending(clientAt(browser, personIP)))
	testkit.Equal(b, "decisions about people", gated.metric("botgate_decisions_total"), 0)
	testkit.Equal(b, "an impostor's status", gated.fetch(gated.pageURL(), clientAt(googlebot, personIP)).status, 403)
	return result.ratio
}

// browserOverTLS turns the dashboard on if it is given an address for it.
func (c costs) browserOverTLS(b *testing.B, host, dashboard string) float64 {
	site := "botgate {\nchallenge suspect\n}\nrespond ok"
	if dashboard != "" {
		site += "\n}\nhttp://" + dashboard + " {\nbotgate_dashboard {\nopen\n}"
	}
	bare := serveTLS(b, c.binary, "", host, "respond ok")
	gated := serveTLS(b, c.binary, c.options()+logToFile, host, site)
	gated.awaitPassKey()
	result := compare(bare, gated, browsing)

	// Only its ClientHello tells this request from those of the load.
	header := chromeHeaders()
	header.Set("Host", "localhost")
	testkit.Equal(b, "status for Go's own TLS", gated.fetch("https://"+gated.addr+pagePath, header).status, 429)
	testkit.Equal(b, "challenges", gated.metric("botgate_challenges_total"), 1)
	if dashboard != "" {
		page := gated.fetch("http://"+dashboard+"/?format=json", http.Header{})
		if counted := number(b, `"requests": ?(\d+)`, page.body); counted < result.answered {
			b.Errorf("the dashboard counted %.0f of %.0f requests", counted, result.answered)
		}
	}
	return result.ratio
}

func browsing() loader { return (*server).browse }

// idleDirective measures one directive that does next to nothing, at a site with a host name. There
// `respond` all but fills a goroutine's first 8 KiB of stack, so any further handler makes it grow.
func (c costs) idleDirective(b *testing.B) {
	bare := serveTLS(b, c.binary, "", "localhost", "respond ok")
	other := serveTLS(b, c.binary, "", "localhost", "vars a b\nrespond ok")
	compare(bare, other, browsing)
}

func (c costs) browserWithPass(b *testing.B) float64 {
	bare, gated := c.pair(b, c.options()+logToFile, "botgate {\nchallenge any {\nbudget 1000000/s\n}\n}")
	gated.awaitPassKey()
	result := compare(bare, gated, sending(gated.earnPass(personIP)))
	testkit.Equal(b, "status without the pass", gated.fetch(gated.pageURL(), chromeAt(personIP)).status, 429)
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
