package dashboard

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/traffic/stats"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

var now = time.Date(2026, 12, 21, 10, 42, 0, 0, time.UTC)

func newPage(t testing.TB) *Page {
	verifier, err := verify.New(verify.Config{Offline: true, RangesDir: filepath.Join(testkit.Root(), "testdata/ranges")})
	testkit.Must(t, err)
	counts := New()
	counts.SetDirectory(verifier)
	return &Page{
		Counts:    counts,
		Catalogue: verifier.Catalogue,
		Status:    func() decision.Status { return decision.Status{Lists: verifier.Lists(), Directives: 1} },
		Rules:     func() [][]string { return nil },
		Now:       func() time.Time { return now },
	}
}

func get(p *Page, query string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	p.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/any/path?"+query, nil))
	return w
}

func reportOf(t testing.TB, p *Page, query string) *stats.Report {
	r := new(stats.Report)
	testkit.Must(t, json.Unmarshal(get(p, "format=json&"+query).Body.Bytes(), r))
	return r
}

func person(ago time.Duration, uri string) *decision.Record {
	r := &decision.Record{Host: "a.example", Method: "GET", URI: uri, ClientIP: testkit.Addr(1), UserAgent: "Mozilla/5.0", Enforced: true}
	r.Time = now.Add(-ago)
	r.Response = decision.Response{Status: 200, Bytes: 100}
	return r
}

func as(id, verdict string, r *decision.Record) *decision.Record {
	r.Bot = id
	r.Verdict = verdict
	if bot := bots.Builtin().Bot(id); bot != nil {
		r.Operator = bot.Operator
		r.Purpose = string(bot.Purpose)
	}
	return r
}

func refused(action decision.Action, status int, rule string, r *decision.Record) *decision.Record {
	r.Action = action
	r.Status = status
	r.Rule = rule
	r.Response = decision.Response{Status: status, Bytes: 60}
	return r
}

func deniedGooglebot(ago time.Duration, uri string) *decision.Record {
	return refused(decision.Deny, 403, "deny googlebot", as("googlebot", "verified", person(ago, uri)))
}

func TestEachPeriodAndHostHasItsOwnRequests(t *testing.T) {
	p := newPage(t)
	for _, ago := range []time.Duration{8 * 24 * time.Hour, 3 * 24 * time.Hour, 20 * time.Hour, 2 * time.Hour, 30 * time.Minute} {
		p.Counts.Add(deniedGooglebot(ago, "/"))
	}
	long := person(3*time.Hour, "/socket") // It counts when it ends.
	long.Response.Duration = 3 * time.Hour
	long.Host = "B.example:443"
	p.Counts.Add(long)

	for query, want := range map[string]int{"since=1h": 2, "": 4, "since=7d": 5, "since=7d&host=a.example": 4, "host=b.EXAMPLE": 1, "host=c": 0} {
		r := reportOf(t, p, query)
		testkit.Equal(t, query, r.Requests, want)
		testkit.Equal(t, query+" ends now", r.To, now)
	}
	testkit.Equal(t, "today", p.Counts.Today(now), decision.Totals{Requests: 3, Bots: 2, Denied: 2, SearchRefusals: 2})
}

func TestCountingGoesOnAfterTheClockIsSetBack(t *testing.T) {
	p := newPage(t)
	p.Counts.Add(person(-48*time.Hour, "/"))
	p.Counts.Add(person(time.Minute, "/"))
	testkit.Equal(t, "requests", reportOf(t, p, "since=1h").Requests, 1)
}

func TestBadQueriesAndAnEmptyPageExplainThemselves(t *testing.T) {
	p := newPage(t)
	for query, want := range map[string]string{
		"":            "200 No requests yet",
		"host=<b>":    "200 No requests yet for &lt;b&gt;",
		"since=1y":    "400 use 1h, 24h or 7d",
		"format=yaml": "400 use html or json",
	} {
		w := get(p, query)
		status, text, _ := strings.Cut(want, " ")
		testkit.Equal(t, query, fmt.Sprint(w.Code, w.Header()["Cache-Control"]), status+" [no-store]")
		testkit.Contains(t, w.Body.String(), text)
		testkit.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
	}
	w := httptest.NewRecorder()
	p.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", nil))
	testkit.Equal(t, "POST", w.Code, http.StatusMethodNotAllowed)
}

func TestQueryValuesAreNeverKeptAndClientTextStaysText(t *testing.T) {
	p := newPage(t)
	const hostile = "\"><script>alert(1)</script>\u202e"
	for i := range 1000 {
		uri := fmt.Sprintf("/%s?token=SECRET&sort=SECRET%d&SECRET&SECRET1%s=1", hostile, i, strings.Repeat("x", 30))
		large := as("googlebot", "verified", person(0, uri))
		large.Response.Bytes = 5 << 20
		large.Robots = decision.RobotsDisallowed
		for _, r := range []*decision.Record{person(0, uri), large, deniedGooglebot(0, uri), as("googlebot", "spoofed", person(0, uri))} {
			r.ClientIP = testkit.Addr(i)
			r.Host = hostile
			r.UserAgent = hostile
			r.Referer = "https://b.example/?q=SECRET"
			p.Counts.Add(r)
		}
	}
	r := reportOf(t, p, "")
	testkit.Equal(t, "every table with a URL has a row",
		min(len(r.Swarms), len(r.Traps), len(r.Impostors), len(r.Violations), len(r.Oversized), len(r.SearchRefusals)), 1)

	page := get(p, "").Body.String()
	testkit.Contains(t, page, "?token=~", "&amp;sort=~")
	testkit.Equal(t, "scripts", strings.Count(page, "<script"), 1)
	document, _ := p.Counts.snapshot(now)
	stored, _ := json.Marshal(document.Periods[hour.name][0].Tally.open())
	for name, text := range map[string]string{"page": page, "JSON": get(p, "format=json").Body.String()} {
		testkit.Equal(t, name+" has a value or a control character", strings.Contains(text, "SECRET") || strings.Contains(text, "\u202e"), false)
	}
	testkit.Equal(t, "the file has a value", strings.Contains(string(stored)+string(document.Recent[0].URI), "SECRET"), false)
}

// farAddr returns an address in a network of its own, and in no /16 that a list touches.
// Within such a /16, the first look-up of an address allocates.
func farAddr(n int) netip.Addr {
	return netip.AddrFrom16([16]byte{0x3f, 0xff, 0, byte(n >> 16), byte(n >> 8), byte(n), 15: 1})
}

// flood adds requests in which everything that a client chooses is new and long.
// Each comes twice, which gets it a row.
func flood(p *Page, clients int, ago time.Duration) {
	catalogue := bots.Builtin().Bots()
	random := rand.NewChaCha8(sha256.Sum256([]byte(ago.String())))
	noise := make([]byte, 300)
	for i := range clients {
		_, _ = random.Read(noise)
		text := hex.EncodeToString(noise)
		r := person(ago, "/"+text[:150]+"/"+text[150:300]+"?a"+text[:20]+"="+text[300:])
		r.Host = text[:240]
		r.UserAgent = "Mozilla/" + text
		r.ClientIP = netip.AddrFrom16([16]byte(noise))
		if verdict := []string{"", "spoofed", "", "unverified"}[i%4]; verdict != "" {
			r.Robots = decision.RobotsDisallowed
			r.Reason = "dns_error"
			refused(decision.Throttle, 429, "throttle bots 1/m", as(catalogue[i/4%len(catalogue)].ID, verdict, r))
		}
		p.Counts.Add(r)
		p.Counts.Add(r)
	}
}

func heapMiB() float64 {
	runtime.GC()
	runtime.GC() // Pools take two rounds to empty.
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc) / (1 << 20)
}

func TestAFloodStaysBoundedAndKeepsTheSearchCrawlersRows(t *testing.T) {
	p := newPage(t)
	p.Counts.Add(deniedGooglebot(10*time.Minute, "/"))
	const clients = 20_000
	flood(p, clients, 10*time.Minute)

	testkit.Equal(t, "requests", reportOf(t, p, "since=7d").Requests, 2*clients+1)
	testkit.Contains(t, get(p, "since=7d&host=a.example").Body.String(), "Yes: 1 request was refused.", "too many hosts")
	for _, period := range periods {
		for _, s := range p.Counts.history[period.name] {
			testkit.AtMost(t, "a slice is within its bound", len(s.Tally), maxPacked)
		}
	}
}

// BenchmarkMemory floods for a week, so that every slice is as large as it can be.
func BenchmarkMemory(b *testing.B) {
	for b.Loop() {
		p := newPage(b)
		before := heapMiB()
		var ages []time.Duration
		for _, period := range periods {
			for at := period.start(now); at.Before(now); at = at.Add(period.slice) {
				ages = append(ages, now.Sub(at))
			}
		}
		slices.Sort(ages)
		for i, ago := range slices.Backward(ages) {
			flood(p, 1_000_000/len(ages), ago-time.Duration(len(ages)-i))
		}
		b.ReportMetric(heapMiB()-before, "MiB")
		began := time.Now()
		testkit.Equal(b, "status", get(p, "since=24h").Code, http.StatusOK)
		b.ReportMetric(float64(time.Since(began).Milliseconds()), "ms/page")
	}
}

func BenchmarkAdd(b *testing.B) {
	p := newPage(b)
	for name, r := range map[string]*decision.Record{
		"person":        person(0, "/blog/tea?page=2"),
		"new addresses": person(0, "/blog/tea?page=2"),
		"crawler":       as("googlebot", "verified", person(0, "/blog/tea")),
	} {
		r.UserAgent = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if name == "new addresses" {
					r.ClientIP = farAddr(i)
				}
				p.Counts.Add(r)
			}
		})
	}
}

// memoryStorage fails or hangs on request.
type memoryStorage struct {
	files map[string][]byte
	err   error
	hang  chan struct{}
}

func (m *memoryStorage) Load(_ context.Context, key string) ([]byte, error) {
	if m.hang != nil {
		<-m.hang
	}
	if m.files[key] == nil && m.err == nil {
		return nil, fs.ErrNotExist
	}
	return m.files[key], m.err
}

func (m *memoryStorage) Store(_ context.Context, key string, value []byte) error {
	m.files[key] = value
	return nil
}

func (m *memoryStorage) Delete(_ context.Context, key string) error {
	delete(m.files, key)
	return nil
}

func newStorage(content []byte) (*Storage, *memoryStorage, *testkit.Log) {
	files := &memoryStorage{files: map[string][]byte{"counts": content}}
	log := new(testkit.Log)
	return &Storage{Storage: files, Key: "counts", Log: slog.New(slog.NewTextHandler(log, nil))}, files, log
}

func TestSavedCountsAreAddedToThoseThatCameWhileStorageFailed(t *testing.T) {
	storage, files, _ := newStorage(nil)
	before := newPage(t)
	before.Counts.Add(deniedGooglebot(time.Minute, "/before"))
	testkit.Must(t, before.Counts.sync(t.Context(), storage, now))
	stored := string(files.files["counts"])

	after := newPage(t)
	after.Counts.Add(deniedGooglebot(0, "/after"))
	testkit.Equal(t, "requests before the file is read", reportOf(t, after, "").Requests, 1)
	files.err = errors.New("connection refused")
	testkit.Fails(t, after.Counts.sync(t.Context(), storage, now), "connection refused")
	testkit.Equal(t, "the file is untouched", string(files.files["counts"]), stored)

	files.err = nil
	testkit.Must(t, after.Counts.sync(t.Context(), storage, now))
	testkit.Must(t, after.Counts.sync(t.Context(), storage, now))
	testkit.Equal(t, "requests", reportOf(t, after, "").Requests, 2)
	recent := after.Counts.refusals(time.Time{}, "")
	testkit.Equal(t, "recent refusals", fmt.Sprintln(len(recent), string(recent[0].URI), string(recent[1].URI)), "2 /after /before\n")
}

func TestCountsReachANewStorageAlthoughTheOldOneHasThem(t *testing.T) {
	p := newPage(t)
	p.Counts.Add(person(0, "/"))
	for range 2 {
		storage, files, _ := newStorage(nil)
		testkit.Must(t, p.Counts.sync(t.Context(), storage, now))
		testkit.Contains(t, string(files.files["counts"]), `"tally"`)
	}
}

func TestAStorageThatHangsHoldsNobodyUp(t *testing.T) {
	p := newPage(t)
	synctest.Test(t, func(t *testing.T) {
		storage, files, log := newStorage(nil)
		files.hang = make(chan struct{})
		defer close(files.hang)
		keeper := p.Counts.Keep(storage)
		defer keeper.Stop()
		testkit.Fails(t, keeper.Flush(), "does not answer")
		testkit.Fails(t, keeper.Flush(), "does not answer")
		testkit.Equal(t, "warnings", log.Count("storage does not answer"), 1)
	})
}

func TestACorruptOrNewerFileIsSetAside(t *testing.T) {
	for _, content := range []string{
		`{"version":1,"data":`,
		`{"version":2,"data":{}}`,
		`{"version":1,"data":{"periods":{"1h":[{"start":"2026-12-21T10:40:00Z","tally":"AAAA"}]}}}`,
	} {
		storage, files, log := newStorage([]byte(content))
		p := newPage(t)
		p.Counts.Add(person(0, "/"))
		testkit.Must(t, p.Counts.sync(t.Context(), storage, now))
		testkit.Contains(t, log.String(), "set aside")
		testkit.Contains(t, fmt.Sprintf("%s", slices.Collect(maps.Values(files.files))), content)
		testkit.Equal(t, "files and requests", [2]int{len(files.files), reportOf(t, p, "").Requests}, [2]int{2, 1})
	}
}

func TestRequestsPageViewsAndSavesMayOverlap(t *testing.T) {
	p := newPage(t)
	storage, _, _ := newStorage(nil)
	var running sync.WaitGroup
	for range 4 {
		running.Go(func() {
			for i := range 300 {
				p.Counts.Add(deniedGooglebot(time.Duration(300-i)*time.Second/2, "/"))
				if i%100 == 0 {
					get(p, "")
					testkit.Must(t, p.Counts.sync(t.Context(), storage, now))
				}
			}
		})
	}
	running.Wait()
	testkit.Equal(t, "requests", reportOf(t, p, "").Requests, 1200)
}

func TestAFileOfVersion1OpensWhole(t *testing.T) {
	storage, _, log := newStorage(testkit.Read(t, filepath.Join(testkit.Root(), "testdata/formats/dashboard-v1.json")))
	p := newPage(t)
	testkit.Must(t, p.Counts.sync(t.Context(), storage, now))
	r := reportOf(t, p, "since=7d")
	testkit.Equal(t, "warnings", log.String(), "")
	testkit.Equal(t, "what it holds",
		fmt.Sprintln(r.Requests, r.SearchRefusals[0].Rule, r.Impostors[0].Address, r.Traps[0].URLs, r.Anonymous.Paths[0].Name),
		"33 deny googlebot 2001:db8:0:1::1 30 /tea\n")
	testkit.Equal(t, "the recent refusal", string(p.Counts.refusals(time.Time{}, "")[0].URI), "/a?b")
}
