//go:build linux

package bench

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"
)

const phase = 15 * time.Second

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

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}, Timeout: time.Minute}

func from(userAgent, ip string) func(*http.Request) {
	return func(r *http.Request) { r.Header = http.Header{"User-Agent": {userAgent}, "X-Forwarded-For": {ip}} }
}

// get reports whether a request was answered with 200.
func (s *server) get(ctx context.Context, shapes ...func(*http.Request)) bool {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.addr, nil)
	for _, shape := range shapes {
		shape(request)
	}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err == nil && response.StatusCode == http.StatusOK
}

// timings are those of one kind of client.
type timings struct {
	mu           sync.Mutex
	milliseconds []float64
	failed       int
}

func (t *timings) time(s *server, shape func(*http.Request)) {
	began := time.Now()
	served := s.get(s.b.Context(), shape)
	took := time.Since(began)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.milliseconds = append(t.milliseconds, took.Seconds()*1000); !served {
		t.failed++
	}
}

func (t *timings) p95() float64 { return quantile(t.milliseconds, 0.95) }
