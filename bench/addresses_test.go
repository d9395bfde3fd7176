//go:build linux

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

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
	s := serve(b, build(b), false, in.options(), "botgate {\nthrottle any 1/d {\nburst 300\n}\n}\nrespond ok")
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
