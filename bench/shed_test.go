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

	phase    = 15 * time.Second
	patience = 2 * time.Second // of a bot; a person waits as long as it takes
)

// arrivals calls send at a fixed rate for a phase, whether or not earlier calls have returned.
func arrivals(perSecond int, send func()) {
	var calls sync.WaitGroup
	began := time.Now()
	for i := range perSecond * int(phase/time.Second) {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		calls.Go(send)
	}
	calls.Wait()
}

// BenchmarkShed times people's requests while bots ask for ten times the upstream's capacity.
func BenchmarkShed(b *testing.B) {
	binary := build(b)
	busy := make(chan struct{}, workers)
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case busy <- struct{}{}:
			time.Sleep(workTime)
			<-busy
		case <-r.Context().Done():
		}
	}))
	defer upstream.Close()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}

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
			"botgate {\nrobots_file testdata/site/robots.txt\n"+c.rules+"\n}\nreverse_proxy "+upstream.Listener.Addr().String())
		get := func(userAgent string, timeout time.Duration) bool {
			ctx, cancel := context.WithTimeout(b.Context(), timeout)
			defer cancel()
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.addr, nil)
			request.Header.Set("User-Agent", userAgent)
			response, err := client.Do(request)
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		}

		var flood sync.WaitGroup
		var botsServed, peopleServed atomic.Int64
		flood.Go(func() {
			arrivals(c.bots, func() {
				if get("AcmeBot/1.0", patience) {
					botsServed.Add(1)
				}
			})
		})
		var mu sync.Mutex
		var latencies []float64
		arrivals(capacity/10, func() {
			began := time.Now()
			if get(browser, time.Minute) {
				peopleServed.Add(1)
			}
			mu.Lock()
			defer mu.Unlock()
			latencies = append(latencies, time.Since(began).Seconds()*1000)
		})
		flood.Wait()
		fmt.Printf("%-28s %9.0f ms %7d of %d %14.0f\n", c.name, quantile(latencies, 0.95), peopleServed.Load(), len(latencies), float64(botsServed.Load())/phase.Seconds())
	}
}
