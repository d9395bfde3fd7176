package gate

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/challenge/challengetest"
)

// This file has a made-up browser, and a site for it.

const firefox = "Mozilla/5.0 (X11; Linux x86_64; rv:150.0) Gecko/20100101 Firefox/150.0"

// app takes 20 ms for a request. It answers /img/ with images, and counts all else that a swarm gets.
type app struct{ costly atomic.Int64 }

func (a *app) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	time.Sleep(20 * time.Millisecond)
	w.Header().Set("Content-Type", "text/html")
	if strings.HasPrefix(r.RequestURI, "/img/") {
		w.Header().Set("Content-Type", "image/png")
	} else if r.Header["X-Swarm"] != nil {
		a.costly.Add(1)
	}
	w.WriteHeader(http.StatusOK)
}

// browser is one client. Its requests may run at the same time, but for open.
type browser struct {
	n               *node
	site            http.Handler
	addr, userAgent string
	// keepsCookies and presses describe its settings. A swarm's client is marked, for the app to count.
	keepsCookies, presses, isSwarm bool
	cookies                        map[string]string
	challenges                     int
}

func (n *node) browser(site http.Handler, number int) *browser {
	addr := netip.AddrFrom4([4]byte{byte(20 + number>>16), byte(number >> 8), byte(number), 1})
	return &browser{n: n, site: site, addr: addr.String(), userAgent: firefox, keepsCookies: true, cookies: map[string]string{}}
}

// ask sends one request. dest is its Sec-Fetch-Dest, or "".
func (b *browser) ask(method, uri, dest string) (*httptest.ResponseRecorder, decision.Record) {
	in := b.n.input(b.userAgent, b.addr, uri)
	in.Method = method
	if dest != "" {
		in.Header.Set("Sec-Fetch-Dest", dest)
	}
	if dest == "document" {
		in.Header.Set("Accept", "text/html")
	}
	if b.isSwarm {
		in.Header.Set("X-Swarm", "1")
	}
	for name, value := range b.cookies {
		in.Header.Add("Cookie", name+"="+value)
	}
	return b.n.send(in, nil, b.site.ServeHTTP)
}

func (b *browser) status(method, uri, dest string) int {
	w, _ := b.ask(method, uri, dest)
	return w.Code
}

func (b *browser) keep(w *httptest.ResponseRecorder) {
	for _, line := range w.Header()["Set-Cookie"] {
		if cookie, err := http.ParseSetCookie(line); err == nil && b.keepsCookies {
			b.cookies[cookie.Name] = cookie.Value
		}
	}
}

// open asks for a page, meets a challenge if there is one, and returns the last status.
func (b *browser) open(uri string) int {
	w, record := b.ask(http.MethodGet, uri, "document")
	if record.Action == decision.Challenge {
		b.challenges++
		answer := challengetest.Solve
		if b.presses {
			answer = challengetest.Press
		}
		path, _, _ := strings.Cut(uri, "?")
		w, _ = b.ask(http.MethodGet, path+answer(b.n.t, w.Body.String()), "document")
		b.keep(w)
		w, _ = b.ask(http.MethodGet, uri, "document")
	}
	b.keep(w)
	return w.Code
}

// load asks for some parts all at once, and returns how many it did not get.
func (b *browser) load(count int, uri, dest string) int {
	var lost atomic.Int64
	var all sync.WaitGroup
	for range count {
		all.Go(func() {
			if b.status(http.MethodGet, uri, dest) != http.StatusOK {
				lost.Add(1)
			}
		})
	}
	all.Wait()
	return int(lost.Load())
}

// arrivals calls arrive some times a second, each in its own goroutine, and waits for all to end.
func arrivals(perSecond float64, length time.Duration, arrive func(i int)) {
	var all sync.WaitGroup
	for i := range int(perSecond * length.Seconds()) {
		all.Go(func() { arrive(i) })
		time.Sleep(time.Duration(float64(time.Second) / perSecond))
	}
	all.Wait()
}

// scraper is a swarm's ith client.
func (n *node) scraper(site http.Handler, i int) *browser {
	b := n.browser(site, 100_000+i)
	b.isSwarm = true
	return b
}
