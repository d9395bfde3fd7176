//go:build linux

package bench

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// The upstream works on 10 requests at once, each for 50 ms: 200 a second.
const (
	workers  = 10
	workTime = 50 * time.Millisecond
	capacity = workers * int(time.Second/workTime)

	patience = 2 * time.Second // of a bot; a person waits as long as it takes
)

// slowUpstream starts an upstream of that capacity, and returns its address. It calls arrived for each request.
func slowUpstream(b *testing.B, arrived func(*http.Request)) string {
	busy := make(chan struct{}, workers)
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		arrived(r)
		select {
		case busy <- struct{}{}:
			time.Sleep(workTime)
			<-busy
		case <-r.Context().Done():
		}
	}))
	b.Cleanup(upstream.Close)
	return upstream.Listener.Addr().String()
}

// BenchmarkShed times people's requests while bots ask for ten times the upstream's capacity.
func BenchmarkShed(b *testing.B) {
	binary := build(b)
	upstream := slowUpstream(b, func(*http.Request) {})

	fmt.Printf("\n%-28s %12s %14s %14s\n", "", "people's p95", "people served", "bots served/s")
	for _, c := range []struct {
		name, rules string
		bots        int
	}{
		{"Idle", "", 0},
		{"Flood, with shed", fmt.Sprintf("shed bots {\nconcurrency %d\n}", workers-2), 10 * capacity},
		{"Flood, without shed", "", 10 * capacity},
	} {
		s := serve(b, binary, false, "botgate {\noffline\n}\nlog {\nexclude botgate.decisions http\n}",
			"botgate {\nrobots_file testdata/site/robots.txt\n"+c.rules+"\n}\nreverse_proxy "+upstream)

		var flood sync.WaitGroup
		var botsServed atomic.Int64
		flood.Go(func() {
			arrivals(c.bots, func() {
				ctx, cancel := context.WithTimeout(b.Context(), patience)
				defer cancel()
				if s.get(ctx, from("AcmeBot/1.0", "203.0.113.2")) {
					botsServed.Add(1)
				}
			})
		})
		var people timings
		arrivals(capacity/10, func() { people.time(s, from(browser, "203.0.113.1")) })
		flood.Wait()
		asked := len(people.milliseconds)
		fmt.Printf("%-28s %9.0f ms %7d of %d %14.0f\n", c.name, people.p95(), asked-people.failed, asked, float64(botsServed.Load())/phase.Seconds())
		s.stop()
	}
}
