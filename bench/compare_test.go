//go:build linux

package bench

import (
	"net/http"
	"time"
)

// A round gives each server many short turns, because a shared machine's speed changes within a second.
const (
	turns = 20
	turn  = 50 * time.Millisecond
)

// A loader starts the load of one round on a server.
type loader func(*server) *load

func wrk(args []string) loader {
	return func(s *server) *load { return s.load(args...) }
}

// sending makes every round send the same headers.
func sending(header http.Header) func() loader {
	var args []string
	for _, line := range headerLines(header) {
		args = append(args, "-H", line)
	}
	return func() loader { return wrk(args) }
}

func headerLines(header http.Header) []string {
	var lines []string
	for name := range header {
		lines = append(lines, name+": "+header.Get(name))
	}
	return lines
}

// takeTurns runs a round, and returns each server's microseconds of CPU per request.
func takeTurns(servers [2]*server, start loader) (cost, answered [2]float64) {
	var loads [2]*load
	for i, s := range servers {
		cost[i] = -s.cpu()
		loads[i] = start(s)
		loads[i].run(4 * turn) // a load needs a moment to start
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

type comparison struct {
	// ratio is the median of the gated server's CPU per request over the bare one's.
	ratio float64
	// answered is how many requests the gated server answered.
	answered float64
}

// compare loads two servers in turns, so that both meet the same machine, and reports their costs.
func compare(bare, gated *server, nextRound func() loader) comparison {
	var result comparison
	var bareCosts, gatedCosts, ratios []float64
	for round := range rounds + 1 {
		cost, answered := takeTurns([2]*server{bare, gated}, nextRound())
		result.answered += answered[1]
		if round == 0 {
			continue // it warms up
		}
		bareCosts = append(bareCosts, cost[0])
		gatedCosts = append(gatedCosts, cost[1])
		ratios = append(ratios, cost[1]/cost[0])
	}
	result.ratio = median(ratios)
	reportFigures(gated.b, map[string]float64{
		"bare-µs":   median(bareCosts),
		"gated-µs":  median(gatedCosts),
		"ratio":     result.ratio,
		"ratio-p25": quantile(ratios, 0.25),
		"ratio-p75": quantile(ratios, 0.75),
	})
	return result
}
