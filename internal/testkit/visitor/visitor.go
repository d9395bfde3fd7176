// Package visitor plays a browser, cheaply enough to play thousands. It speaks for
// its address through X-Forwarded-For.
package visitor

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/botgate/botgate/internal/gate/challenge/challengetest"
)

// Patience is how long a visitor waits for a whole page.
const Patience = 10 * time.Second

var client = &http.Client{
	Transport:     &http.Transport{MaxIdleConnsPerHost: 200},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Visitor is one client. It opens one page at a time.
type Visitor struct {
	T testing.TB
	// Site is the gate's host and port.
	Site, Addr string
	// Solves means that it meets challenges, and LoadsParts that it asks for a page's styles, scripts and images.
	Solves, LoadsParts bool

	mu      sync.Mutex
	cookies map[string]string
	cached  map[string]bool
}

// Visit is what came of opening a page.
type Visit struct {
	Took                   time.Duration
	IsServed, IsChallenged bool
}

var part = regexp.MustCompile(`<(?:script|img)[^>]* src="(/[^/"][^"]*)"|<link rel="stylesheet" href="(/[^"]*)"`)

// Open asks for a page.
func (v *Visitor) Open(method, uri string) (visit Visit) {
	began := time.Now()
	defer func() { visit.Took = time.Since(began) }()
	ctx, cancel := context.WithTimeout(v.T.Context(), Patience)
	defer cancel()
	status, page := v.ask(ctx, method, uri, "document")
	visit.IsChallenged = status == http.StatusTooManyRequests && strings.Contains(page, `id="go"`)
	if visit.IsChallenged && v.Solves {
		path, _, _ := strings.Cut(uri, "?")
		v.ask(ctx, method, path+challengetest.Solve(v.T, page), "document")
		status, page = v.ask(ctx, method, uri, "document")
	}
	if status != http.StatusOK || !v.LoadsParts {
		visit.IsServed = status == http.StatusOK
		return visit
	}

	var parts errgroup.Group
	parts.SetLimit(6)
	for _, match := range part.FindAllStringSubmatch(page, -1) {
		uri := html.UnescapeString(match[1] + match[2])
		if v.cached[uri] {
			continue
		}
		v.cached[uri] = true
		parts.Go(func() error {
			if status, _ := v.ask(ctx, http.MethodGet, uri, "script"); status == 0 || status >= http.StatusTooManyRequests {
				return errors.New("lost " + uri)
			}
			return nil
		})
	}
	visit.IsServed = parts.Wait() == nil
	return visit
}

// ask returns the status 0 if there is no answer.
func (v *Visitor) ask(ctx context.Context, method, uri, dest string) (status int, page string) {
	r, err := http.NewRequestWithContext(ctx, method, "http://"+v.Site+uri, nil)
	if err != nil {
		return 0, ""
	}
	r.Header = http.Header{
		"User-Agent":      {"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"},
		"Accept":          {"text/html,application/xhtml+xml,*/*;q=0.8"},
		"Accept-Language": {"en-US,en;q=0.9"},
		"Sec-Fetch-Dest":  {dest},
		"Sec-Fetch-Mode":  {"navigate"},
		"Sec-Fetch-Site":  {"none"},
		"X-Forwarded-For": {v.Addr},
	}
	if dest != "document" {
		r.Header.Set("Accept", "*/*")
		r.Header.Set("Accept-Encoding", "gzip") // so that Go does not unpack it
	}
	v.eachCookie(func(cookies map[string]string) {
		for name, value := range cookies {
			r.AddCookie(&http.Cookie{Name: name, Value: value})
		}
	})
	response, err := client.Do(r)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	v.eachCookie(func(cookies map[string]string) {
		for _, cookie := range response.Cookies() {
			cookies[cookie.Name] = cookie.Value
		}
	})
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, ""
	}
	return response.StatusCode, string(body)
}

func (v *Visitor) eachCookie(use func(map[string]string)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.cookies == nil {
		v.cookies, v.cached = map[string]string{}, map[string]bool{}
	}
	use(v.cookies)
}

// Addr returns the nth of many addresses, which are spread over many networks.
func Addr(n int) string { return fmt.Sprintf("2001:%x:%x::1", 0x1000+n%0x4000, n/0x4000) }

// Arrivals calls arrive at a fixed rate, each time in a goroutine of its own, until ctx ends. Then it waits for those.
func Arrivals(ctx context.Context, perSecond float64, arrive func(i int)) {
	var calls sync.WaitGroup
	defer calls.Wait()
	tick := time.Tick(time.Duration(float64(time.Second) / perSecond))
	for i := 0; ; i++ {
		select {
		case <-tick:
			calls.Go(func() { arrive(i) })
		case <-ctx.Done():
			return
		}
	}
}
