//go:build linux

package bench

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

const (
	swarmAddresses = 50_000
	swarmRate      = 10 * capacity
	swarmPhases    = 2 // enough for every address to ask
)

// allowance is that of a challenge rule. The zero allowance stands for no rule.
type allowance struct {
	perSecond int
	burst     int // 0 leaves the default, which is one second's worth
}

func (a allowance) rule() string {
	if a.perSecond == 0 {
		return ""
	}
	burst := ""
	if a.burst > 0 {
		burst = fmt.Sprintln("burst", a.burst)
	}
	// One pass stands for all the people, so it needs the budget of many.
	return fmt.Sprintf("challenge any {\nover %d/s\n%sbudget 100000/h\n}", a.perSecond, burst)
}

// within returns the most requests that the allowance lets through in some time.
func (a allowance) within(d time.Duration) float64 {
	return float64(cmp.Or(a.burst, a.perSecond)) + float64(a.perSecond)*d.Seconds()
}

// BenchmarkSwarm times people and Googlebot while a swarm with Chrome's
// headers asks for ten times the upstream's capacity.
func BenchmarkSwarm(b *testing.B) {
	binary := build(b)
	in := chooseInputs(b)
	b.Run("over_20", func(b *testing.B) { swarm(b, binary, in, allowance{perSecond: 20}) })
	b.Run("over_100", func(b *testing.B) { swarm(b, binary, in, allowance{perSecond: 100}) })
	b.Run("no_rule", func(b *testing.B) { swarm(b, binary, in, allowance{}) })
}

func swarm(b *testing.B, binary string, in inputs, a allowance) {
	var admitted atomic.Int64
	upstream := slowUpstream(b, func(r *http.Request) {
		if strings.HasPrefix(r.Header.Get("X-Forwarded-For"), "2001:db8:") {
			admitted.Add(1)
		}
	})
	// The pass is earned on a path that Caddy answers itself, because that takes the whole allowance.
	site := "botgate {\nrobots_file " + in.robots + "\n" + a.rule() + "\n}\nrespond " + pagePath + " ok\nreverse_proxy " + upstream
	s := serve(b, binary, false, in.options()+"log {\nexclude botgate.decisions http\n}", site)
	hasRule := a.perSecond > 0
	person := chromeAt(personIP)
	if hasRule {
		s.awaitPassKey()
		person = s.earnPass(personIP)
	}

	// The allowance fills again during the idle phase.
	var idle, people, crawler timings
	arrivals(capacity/10, func() { idle.time(s, with(person)) })

	var sent atomic.Int64
	scrape := func() {
		ctx, cancel := context.WithTimeout(b.Context(), patience)
		defer cancel()
		s.get(ctx, with(chromeAt(testkit.Addr(int(sent.Add(1)%swarmAddresses)).String())))
	}
	var senders sync.WaitGroup
	began := time.Now()
	senders.Go(func() { arrivalsFor(swarmPhases*phase, swarmRate, scrape) })
	senders.Go(func() { arrivalsFor(swarmPhases*phase, capacity/10, func() { people.time(s, with(person)) }) })
	senders.Go(func() {
		arrivalsFor(swarmPhases*phase, capacity/20, func() { crawler.time(s, from(googlebot, in.googlebotIP)) })
	})
	senders.Wait()
	took := time.Since(began)

	reportFigures(b, map[string]float64{
		"idle-p95-ms":    idle.p95(),
		"people-p95-ms":  people.p95(),
		"people-max-ms":  quantile(people.milliseconds, 1),
		"crawler-p95-ms": crawler.p95(),
		"ratio":          people.p95() / idle.p95(),
		"swarm-sent":     float64(sent.Load()),
		"swarm-admitted": float64(admitted.Load()),
	})
	if !hasRule {
		b.ReportMetric(float64(people.failed), "people-failed")
		b.ReportMetric(float64(crawler.failed), "crawler-failed")
		return
	}
	testkit.Equal(b, "people who were not served", idle.failed+people.failed, 0)
	testkit.Equal(b, "requests of Googlebot that were not served", crawler.failed, 0)
	s.expectCount(float64(len(crawler.milliseconds)), "botgate_decisions_total", `bot="googlebot"`, `verdict="verified"`)
	b.ReportMetric(a.within(took), "swarm-allowed")
	if admitted.Load() == 0 || float64(admitted.Load()) > a.within(took) {
		b.Errorf("%d of the swarm's requests reached the upstream, want 1 to %.0f", admitted.Load(), a.within(took))
	}
	checkLimit(b, people.p95()/idle.p95(), 2)
}
