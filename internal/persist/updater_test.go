package persist

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

// framing is how a response shows where its body ends.
type framing string

const (
	byLength framing = "Content-Length"
	byChunks framing = "chunks"
	byClose  framing = "a closed connection"
)

// rig follows documents whose value is their number of lines. The server's ETag never changes.
type rig struct {
	*Updater[int]
	t        *testing.T
	url      string
	clock    testkit.Clock
	storage  testkit.Storage
	lines    atomic.Int64 // 0 makes the server fail
	requests atomic.Int64
	warnings atomic.Int64
}

func newRig(t *testing.T, by framing) *rig {
	r := &rig{t: t, storage: testkit.Storage(t.TempDir())}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		n := r.requests.Add(1)
		lines := int(r.lines.Load())
		w.Header().Set("ETag", `"same"`)
		switch {
		case lines == 0:
			w.WriteHeader(http.StatusInternalServerError + int(n%4))
		case request.Header.Get("If-None-Match") != "":
			w.WriteHeader(http.StatusNotModified)
		case by == byClose:
			w.Header().Set("Transfer-Encoding", "identity")
		case by == byChunks:
			w.(http.Flusher).Flush()
		}
		fmt.Fprint(w, strings.Repeat("a\n", lines))
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	r.restart("a")
	return r
}

func (r *rig) restart(ids ...string) {
	r.Updater = &Updater[int]{
		Copies:  map[string]*Copy[int]{},
		Minor:   map[string]bool{},
		Refresh: 6 * time.Hour,
		Storage: r.storage,
		Now:     r.clock.Now,
		Log:     new(testkit.Log).Logger(),
		Warn:    func(string, error) { r.warnings.Add(1) },
	}
	for _, id := range ids {
		r.Copies[id] = NewCopy(Source[int]{
			Location:  r.url,
			Parse:     func(data []byte) (int, error) { return strings.Count(string(data), "\n"), nil },
			Count:     func(lines int) int { return lines },
			Key:       id,
			Field:     "lines",
			Marshal:   func(lines int) ([]byte, error) { return json.Marshal(lines) },
			Unmarshal: func(data []byte) (int, error) { return strconv.Atoi(string(data)) },
		})
	}
}

// join waits for the work in progress. Unlike Wait, it starts none.
func (r *rig) join() {
	for _, c := range r.Copies {
		c.restoring.Join()
		c.downloading.Join()
	}
}

func (r *rig) after(d time.Duration) {
	r.clock.Advance(d)
	r.Update(r.t.Context())
	r.join()
}

func (r *rig) missAfter(d time.Duration, id string) {
	r.clock.Advance(d)
	r.Recheck(r.t.Context(), []string{id})
	r.join()
}

func (r *rig) expect(when string, lines int, unconfirmed bool) {
	r.t.Helper()
	edition := r.Copies["a"].Current()
	testkit.Equal(r.t, when+": lines", edition.Value, lines)
	testkit.Equal(r.t, when+": unconfirmed", edition.Unconfirmed, unconfirmed)
}

func TestDownloadWithoutAnEndMarkIsUnconfirmedUntilASecondAgrees(t *testing.T) {
	r := newRig(t, byClose)
	r.lines.Store(11)
	r.after(0)
	r.expect("cut", 11, true)
	r.restart("a")
	r.after(0)
	r.expect("after a restart", 11, true)
	r.lines.Store(200)
	r.after(confirmAfter)
	r.expect("whole", 200, true)
	r.after(confirmAfter)
	r.expect("whole twice", 200, false)
	r.after(confirmAfter)
	testkit.Equal(t, "requests", r.requests.Load(), 3)
}

func TestAParserThatCrashesKeepsTheLastGoodCopy(t *testing.T) {
	r := newRig(t, byClose)
	r.lines.Store(11)
	r.after(0)
	r.Copies["a"].source.Parse = func([]byte) (int, error) { panic("a bug") }
	r.lines.Store(12)
	r.after(confirmAfter)
	r.expect("after the crash", 11, true)
	testkit.Equal(t, "warnings", r.warnings.Load(), 1)
}

func TestShrunkenDownloadIsUnconfirmedUntilASecondAgrees(t *testing.T) {
	for _, c := range []struct {
		by          framing
		lines       int
		unconfirmed bool
	}{
		{by: byLength, lines: 100, unconfirmed: false},
		{by: byLength, lines: 99, unconfirmed: true},
		{by: byChunks, lines: 199, unconfirmed: true},
		{by: byChunks, lines: 201, unconfirmed: false},
	} {
		r := newRig(t, c.by)
		r.lines.Store(200)
		r.after(0)
		r.expect("at first", 200, false)
		r.lines.Store(int64(c.lines))
		r.missAfter(recheckAfter, "a")
		r.expect(fmt.Sprint(c), c.lines, c.unconfirmed)
		r.after(confirmAfter)
		r.expect(fmt.Sprint(c, " twice"), c.lines, false)
	}
}

func TestMissMendsACutCopyThatTheServerCallsUnchanged(t *testing.T) {
	r := newRig(t, byChunks)
	r.lines.Store(11)
	r.after(0)
	r.lines.Store(200)
	r.restart("a")
	r.after(6 * time.Hour)
	r.expect("after a 304", 11, false)
	r.missAfter(0, "a")
	r.expect("after a miss", 200, false)
}

func TestMinorCopiesWaitTheirTurnUnlessNeeded(t *testing.T) {
	r := newRig(t, byLength)
	r.lines.Store(1)
	start := func() {
		r.restart("a", "b", "c", "d", "e", "f")
		r.Minor = map[string]bool{"b": true, "c": true, "d": true, "e": true, "f": true}
		r.after(0)
	}
	start()
	testkit.Equal(t, "requests at first", r.requests.Load(), 2)
	r.after(time.Second)
	testkit.Equal(t, "requests a second later", r.requests.Load(), 3)
	for id, c := range r.Copies {
		if c.Current() == nil {
			r.missAfter(0, id)
			break
		}
	}
	testkit.Equal(t, "requests after a miss", r.requests.Load(), 4)
	r.Wait()
	testkit.Equal(t, "requests after Wait", r.requests.Load(), 6)

	start()
	for id, c := range r.Copies {
		testkit.Equal(t, id+" is restored at once", c.Current() != nil, true)
	}
	testkit.Equal(t, "requests after a restart", r.requests.Load(), 6)
}

func TestMinorCopyThatKeepsFailingWarnsOnceADay(t *testing.T) {
	r := newRig(t, byLength)
	r.Minor["a"] = true
	for range 2 * 24 * 2 {
		r.after(30 * time.Minute)
	}
	testkit.Equal(t, "requests in two days", r.requests.Load(), 48)
	testkit.Equal(t, "warnings in two days", r.warnings.Load(), 2)
}

func TestRedirectNeverLeadsToLessSafety(t *testing.T) {
	for chain, allowed := range map[string]bool{
		"https://a.example https://b.example":                 true,
		"http://a.example http://b.example":                   true,
		"http://localhost http://127.0.0.1":                   true,
		"http://localhost https://b.example":                  true,
		"http://localhost http://b.example":                   false,
		"https://a.example http://localhost":                  false,
		"http://a.example https://b.example http://c.example": false,
	} {
		var requests []*http.Request
		for url := range strings.FieldsSeq(chain) {
			requests = append(requests, httptest.NewRequest(http.MethodGet, url, nil))
		}
		last := len(requests) - 1
		testkit.Equal(t, chain, checkRedirect(requests[last], requests[:last]) == nil, allowed)
	}
}
