//go:build linux

package bench

import (
	"crypto/ed25519"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// A round gives each server many short turns, because a shared machine's speed changes within a second.
const (
	rounds, turns = 15, 20
	turn          = 50 * time.Millisecond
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

// takeTurns runs a round, and returns each server's microseconds of CPU per request.
func takeTurns(servers [2]*server, args []string) (cost, answered [2]float64) {
	var loads [2]*load
	for i, s := range servers {
		cost[i] = -s.cpu()
		loads[i] = s.load(args...)
		loads[i].run(2 * turn) // wrk needs a moment to start
	}
	for range turns {
		for _, l := range loads {
			l.run(turn)
		}
	}
	for i, l := range loads {
		answered[i] = l.end()
		cost[i] = (cost[i] + l.cpu()) / answered[i] / 1000
	}
	return cost, answered
}

// BenchmarkCPU sends the same requests to Caddy with and without the directive,
// in turns, so that both meet the same machine.
func BenchmarkCPU(b *testing.B) {
	need(b, "wrk", "taskset")
	binary, in, dir := build(b), chooseInputs(b), b.TempDir()
	public, private, _ := ed25519.GenerateKey(nil)
	keys, _ := webbotauth.MarshalKeys(public)
	signer := webbotauth.Signer{Key: private, Agent: "https://chatgpt.com", Legacy: true, Components: []string{"@method", "@path"}}
	options := fmt.Sprintf("botgate {\noffline\nranges_dir %s\nsignatures {\nkeys %s %s\n}\n}\n", in.lists, signer.Agent, testkit.Write(b, dir, "keys", string(keys)))
	directive := "botgate {\nrobots_file " + in.robots + "\nthrottle search 1000000/s\n}"
	as := func(userAgent, ip string) func() []string {
		return func() []string { return []string{"-H", "User-Agent: " + userAgent, "-H", "X-Forwarded-For: " + ip} }
	}

	bare := serve(b, binary, true, "", "respond ok")
	fmt.Printf("\n%-48s %9s %9s %6s %11s %7s\n", "Request", "bare µs", "gated µs", "ratio", "middle half", "at most")
	for _, c := range []struct {
		name, global, site string
		requests           func() []string
		limit              float64
		proof              string // a label that every request must have earned
	}{
		{"A person", options + logToFile, directive, as(browser, "203.0.113.1"), 1.05, ""},
		{"A verified crawler under a throttle, log off", options + logOff, directive, as(googlebot, in.googlebotIP), 1.15, `bot="googlebot"`},
		{"The same, logged to a file", options + logToFile, directive, as(googlebot, in.googlebotIP), 1.45, `bot="googlebot"`},
		{"A fresh Ed25519 signature on each, log off", options + logOff, directive, func() []string { return freshSignatures(b, dir, signer) }, 3.2, `bot="chatgpt-agent"`},
		{"A person, through header_regexp of 166 names", "", nameList(), as(browser, "203.0.113.1"), 0, ""},
		{"A person, in Caddy's own access log", "", "log {\noutput file HOME/access.log\n}", as(browser, "203.0.113.1"), 0, ""},
	} {
		gated := serve(b, binary, true, c.global, c.site+"\nrespond ok")
		var costs [2][]float64
		var ratios []float64
		sent := 0.0
		for round := range rounds + 1 {
			args := c.requests()
			cost, answered := takeTurns([2]*server{bare, gated}, args)
			sent += answered[1]
			if round > 0 { // the first warms up
				costs[0], costs[1], ratios = append(costs[0], cost[0]), append(costs[1], cost[1]), append(ratios, cost[1]/cost[0])
			}
		}
		if c.proof != "" && gated.metric("botgate_decisions_total", c.proof, `verdict="verified"`) < sent {
			b.Errorf("%s: not every request was verified", c.name)
		}
		gated.stop()

		ratio, limit := quantile(ratios, 0.5), "-"
		if c.limit > 0 {
			if limit = fmt.Sprint(c.limit); ratio > c.limit {
				limit += " OVER"
			}
		}
		fmt.Printf("%-48s %9.1f %9.1f %6.2f %6.2f-%.2f %7s\n", c.name, quantile(costs[0], 0.5), quantile(costs[1], 0.5), ratio, quantile(ratios, 0.25), quantile(ratios, 0.75), limit)
	}
}

const newAddresses = `
local n
function init(args) n = tonumber(args[1]) end
function request()
  n = n + 1
  local address = string.format("2001:db8:%x:%x::1", math.floor(n / 65536), n % 65536)
  return wrk.format(nil, nil, {["X-Forwarded-For"] = address, ["User-Agent"] = "Firefox"})
end`

// BenchmarkMillionAddresses gives each of a million /64s a budget, in the running server.
func BenchmarkMillionAddresses(b *testing.B) {
	need(b, "wrk", "taskset")
	in := chooseInputs(b)
	s := serve(b, build(b), false, "botgate {\noffline\nranges_dir "+in.lists+"\n}", "botgate {\nthrottle any 1/d {\nburst 300\n}\n}\nrespond ok")
	script := testkit.Write(b, b.TempDir(), "addresses.lua", newAddresses)
	send := func(args ...string) float64 {
		l := s.load(args...)
		l.run(2 * time.Second)
		return l.end()
	}
	send("-H", "X-Forwarded-For: 203.0.113.1", "-s", testkit.Write(b, b.TempDir(), "warm.lua", `wrk.path = "/robots.txt"`))
	before, sent := s.peakMiB(), 0.0
	for run := 0; sent < 1e6 && run < 100; run++ {
		sent += send("-s", script, "--", fmt.Sprint(run<<20))
	}
	fmt.Printf("\n%.0f addresses raised the peak resident memory from %.0f MiB by %.0f MiB (at most 64)\n", sent, before, s.peakMiB()-before)
}
