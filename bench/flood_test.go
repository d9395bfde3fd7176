//go:build linux

package bench

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/webbotauth"
)

const floodRate, probeRate = 2000, 50 // a second

// outside is everything that a flood can make the gate ask: DNS, key directories and the site's own robots.txt.
type outside struct {
	dns               *testkit.DNS
	directory, origin *httptest.Server
	fetches           atomic.Int64
	signed            http.Header
}

func newOutside(b *testing.B) *outside {
	o := &outside{dns: testkit.NewDNS(b)}
	public, private, _ := ed25519.GenerateKey(nil)
	keys, _ := webbotauth.MarshalKeys(public)
	answer := func(body []byte) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			o.fetches.Add(1)
			w.Write(body)
		}
	}
	o.directory, o.origin = httptest.NewTLSServer(answer(keys)), httptest.NewServer(answer(testkit.Read(b, chooseInputs(b).robots)))
	b.Cleanup(o.directory.Close)
	b.Cleanup(o.origin.Close)

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	testkit.Must(b, (&webbotauth.Signer{Key: private, Agent: o.directory.URL, Legacy: true}).Sign(r, time.Now()))
	o.signed = r.Header
	return o
}

func (o *outside) options(b *testing.B) string {
	ca := testkit.Write(b, b.TempDir(), "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: o.directory.Certificate().Raw})))
	return fmt.Sprintf("botgate {\noffline\nranges_dir %s\nresolvers %s\nsignatures {\ndiscover any\nallow_networks 127.0.0.1/32\nca %s\n}\n}\n",
		chooseInputs(b).lists, o.dns.Addr, ca)
}

// BenchmarkFloods times people and a listed crawler while every request of a flood is new to the gate.
func BenchmarkFloods(b *testing.B) {
	binary, in := build(b), chooseInputs(b)
	impostor := func(_ *outside, i int, r *http.Request) {
		r.Header = http.Header{"User-Agent": {googlebot}, "X-Forwarded-For": {testkit.Addr(i).String()}}
	}
	fmt.Printf("\n%-34s %10s %11s %10s %10s %17s\n", "Flood", "person p95", "crawler p95", "goroutines", "asked/s", fmt.Sprint("MiB at ", phase, ", end"))
	for _, c := range []struct {
		name    string
		dnsDown bool
		shape   func(o *outside, i int, r *http.Request)
	}{
		{"Browsers, for comparison", false, func(*outside, int, *http.Request) {}},
		{"Fake Googlebots, new addresses", false, impostor},
		{"The same, with a silent resolver", true, impostor},
		{"New Host values", false, func(_ *outside, i int, r *http.Request) {
			r.Host = fmt.Sprintf("h%d.example", i)
			r.Header.Set("User-Agent", "AcmeBot/1.0")
		}},
		{"New signer URLs", false, func(o *outside, i int, r *http.Request) {
			r.Header = o.signed.Clone()
			r.Header.Set("Signature-Agent", fmt.Sprintf(`"%s/%d"`, o.directory.URL, i))
		}},
	} {
		o := newOutside(b)
		if c.dnsDown {
			o.dns.Fail(testkit.Silent)
		}
		s := serve(b, binary, false, o.options(b)+logToFile, "botgate\nreverse_proxy /robots.txt "+o.origin.Listener.Addr().String()+"\n@page not path /robots.txt\nrespond @page ok")
		s.get(b.Context(), from(googlebot, in.googlebotIP))

		const phases = 4
		var sent atomic.Int64
		var people, crawler timings
		var goroutines float64
		var added []float64
		before := s.peakMiB()
		for range phases {
			var senders sync.WaitGroup
			senders.Go(func() {
				arrivals(floodRate, func() {
					s.get(b.Context(), from(browser, "203.0.113.2"), func(r *http.Request) { c.shape(o, int(sent.Add(1)), r) })
				})
			})
			senders.Go(func() { arrivals(probeRate, func() { people.time(s, from(browser, "203.0.113.1")) }) })
			senders.Go(func() { arrivals(probeRate, func() { crawler.time(s, from(googlebot, in.googlebotIP)) }) })
			time.Sleep(phase / 2)
			goroutines = max(goroutines, s.metric("go_goroutines"))
			senders.Wait()
			added = append(added, s.peakMiB()-before)
		}
		if people.failed+crawler.failed > 0 {
			b.Errorf("%s: %d people and %d requests of the crawler were not served", c.name, people.failed, crawler.failed)
		}
		asked := float64(o.dns.Queries()+int(o.fetches.Load())) / (phases * phase).Seconds()
		fmt.Printf("%-34s %7.1f ms %8.1f ms %10.0f %10.0f %+11.0f, %+.0f\n", c.name, people.p95(), crawler.p95(), goroutines, asked, added[0], added[phases-1])
		s.stop()
	}
}
