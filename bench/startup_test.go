//go:build linux

package bench

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

// startUp runs Caddy until it has answered one request, and returns the seconds of
// CPU that it used. The status of the answer shows that the Caddyfile took effect.
func startUp(b *testing.B, binary, caddyfile string, request http.Header, status int) float64 {
	s := newServer(b).start(binary, false, caddyfile)
	testkit.Equal(b, "status", s.fetch(s.pageURL(), request).status, status)
	s.stop()
	return (s.Cmd.ProcessState.UserTime() + s.Cmd.ProcessState.SystemTime()).Seconds()
}

// BenchmarkStartUp measures the CPU time from starting Caddy to its first answer.
func BenchmarkStartUp(b *testing.B) {
	binary := build(b)
	in := chooseInputs(b)
	b.Run("sites", func(b *testing.B) { manySites(b, binary, in) })
	b.Run("bot_blocks", func(b *testing.B) { manyBots(b, binary, in) })
}

func manySites(b *testing.B, binary string, in inputs) {
	const sites = 2000
	caddyfile := func(global, directive string) string {
		var text strings.Builder
		text.WriteString("{\n" + trustLoopback + global + "}\n")
		for i := range sites {
			fmt.Fprintf(&text, "http://site%d.example:PORT {\n%s\nrespond ok\n}\n", i, directive)
		}
		return text.String()
	}
	impostor := clientAt(googlebot, personIP)
	impostor.Set("Host", fmt.Sprintf("site%d.example", sites-1))

	var bare, gated, ratios []float64
	for i := range rounds {
		bare = append(bare, startUp(b, binary, caddyfile("", ""), impostor, http.StatusOK))
		gated = append(gated, startUp(b, binary, caddyfile(in.options(), "botgate"), impostor, http.StatusForbidden))
		ratios = append(ratios, gated[i]/bare[i])
	}
	reportFigures(b, map[string]float64{"bare-s": median(bare), "gated-s": median(gated), "ratio": median(ratios)})
	checkLimit(b, median(ratios), 4)
}

// manyBots gives the time at each size. Its ratio is what 1,200 blocks add to a start
// with one, over what 600 add: 2 if the time is linear, and 4 if it is quadratic.
func manyBots(b *testing.B, binary string, in inputs) {
	sizes := []int{1, 120, 600, 1200}
	seconds := map[int][]float64{}
	for range rounds {
		for _, size := range sizes {
			var blocks []string
			for i := range size {
				blocks = append(blocks, fmt.Sprintf("bot acme%d {\nuser_agent Acme%04dFetch\nranges %s/64\n}", i, i, testkit.Addr(i)))
			}
			caddyfile := "{\n" + trustLoopback + in.options(blocks...) + "}\n:PORT {\nbotgate\nrespond ok\n}"
			impostor := clientAt(fmt.Sprintf("Acme%04dFetch", size-1), personIP)
			seconds[size] = append(seconds[size], startUp(b, binary, caddyfile, impostor, http.StatusForbidden))
		}
	}
	added := func(size int) float64 { return median(seconds[size]) - median(seconds[1]) }
	figures := map[string]float64{"ratio": added(1200) / added(600)}
	for _, size := range sizes {
		figures[fmt.Sprint("s-for-", size)] = median(seconds[size])
	}
	reportFigures(b, figures)
	checkLimit(b, figures["ratio"], 2.5)
}
