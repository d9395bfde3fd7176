//go:build linux

package bench

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/botgate/botgate/internal/gate/challenge/challengetest"
	"github.com/botgate/botgate/internal/testkit"
)

// arrivals calls send at a fixed rate for a phase, whether or not earlier calls have returned.
func arrivals(perSecond int, send func()) { arrivalsFor(phase, perSecond, send) }

func arrivalsFor(d time.Duration, perSecond int, send func()) {
	var calls sync.WaitGroup
	began := time.Now()
	for i := range perSecond * int(d/time.Second) {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		calls.Go(send)
	}
	calls.Wait()
}

var localhostTLS = &tls.Config{ServerName: "localhost", InsecureSkipVerify: true}

var client = &http.Client{
	Transport:     &http.Transport{MaxIdleConnsPerHost: 1000, TLSClientConfig: localhostTLS.Clone(), ForceAttemptHTTP2: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Timeout:       time.Minute,
}

// chromeHeaders returns all that Chrome sends with a navigation over HTTPS.
func chromeHeaders() http.Header {
	return http.Header{
		"User-Agent":                {browser},
		"Accept":                    {"text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8"},
		"Accept-Encoding":           {"gzip, deflate, br, zstd"},
		"Accept-Language":           {"en-US,en;q=0.9"},
		"Priority":                  {"u=0, i"},
		"Sec-Ch-Ua":                 {`"Chromium";v="140", "Not=A?Brand";v="24", "Google Chrome";v="140"`},
		"Sec-Ch-Ua-Mobile":          {"?0"},
		"Sec-Ch-Ua-Platform":        {`"Windows"`},
		"Sec-Fetch-Dest":            {"document"},
		"Sec-Fetch-Mode":            {"navigate"},
		"Sec-Fetch-Site":            {"none"},
		"Sec-Fetch-User":            {"?1"},
		"Upgrade-Insecure-Requests": {"1"},
	}
}

// chromeAt returns Chrome's headers as a proxy passes them on from an address.
func chromeAt(ip string) http.Header {
	header := chromeHeaders()
	header.Set("X-Forwarded-For", ip)
	header.Set("X-Forwarded-Proto", "https")
	return header
}

// clientAt returns the fewest headers that name a client and its address.
func clientAt(userAgent, ip string) http.Header {
	return http.Header{"User-Agent": {userAgent}, "X-Forwarded-For": {ip}}
}

type reply struct {
	status  int
	body    string
	cookies string // as a browser would send them back
}

// fetch sends one request, which must get an answer.
func (s *server) fetch(url string, header http.Header) reply {
	request, err := http.NewRequestWithContext(s.b.Context(), http.MethodGet, url, nil)
	testkit.Must(s.b, err)
	request.Header = header
	request.Host = header.Get("Host")
	response, err := client.Do(request)
	testkit.Must(s.b, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testkit.Must(s.b, err)
	var cookies []string
	for _, cookie := range response.Cookies() {
		cookies = append(cookies, cookie.Name+"="+cookie.Value)
	}
	return reply{status: response.StatusCode, body: string(body), cookies: strings.Join(cookies, "; ")}
}

// pageURL is what the loads ask for.
func (s *server) pageURL() string { return "http://" + s.addr + pagePath }

// earnPass asks until it is challenged, solves the challenge, and returns the headers of a browser with the pass.
func (s *server) earnPass(ip string) http.Header {
	header := chromeAt(ip)
	var page reply
	for range 10_000 { // more than any allowance here
		page = s.fetch(s.pageURL(), header)
		if page.status != http.StatusOK {
			break
		}
	}
	header.Set("Cookie", page.cookies)
	answer := s.fetch(s.pageURL()+challengetest.Solve(s.b, page.body), header)
	testkit.Equal(s.b, "the answer to a solved challenge", answer.status, http.StatusSeeOther)
	header.Set("Cookie", answer.cookies)
	return header
}

func with(header http.Header) func(*http.Request) {
	return func(r *http.Request) { r.Header = header }
}

func from(userAgent, ip string) func(*http.Request) {
	return func(r *http.Request) { r.Header = clientAt(userAgent, ip) }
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
	t.milliseconds = append(t.milliseconds, took.Seconds()*1000)
	if !served {
		t.failed++
	}
}

func (t *timings) p95() float64 { return quantile(t.milliseconds, 0.95) }
