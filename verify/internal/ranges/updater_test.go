package ranges

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

type rig struct {
	*Updater
	t                    *testing.T
	clock                testkit.Clock
	log                  testkit.Log
	storage              testkit.Storage
	location             string
	body                 atomic.Value
	requests, notChanged atomic.Int64
}

func newRig(t *testing.T, body string) *rig {
	r := &rig{t: t, storage: testkit.Storage(t.TempDir())}
	r.body.Store(body)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.requests.Add(1)
		body := r.body.Load().(string)
		etag := fmt.Sprintf(`"%x"`, body)
		w.Header().Set("ETag", etag)
		switch {
		case body == "down":
			w.WriteHeader(http.StatusBadGateway)
		case request.Header.Get("If-None-Match") == etag:
			r.notChanged.Add(1)
			w.WriteHeader(http.StatusNotModified)
		default:
			fmt.Fprint(w, body)
		}
	}))
	t.Cleanup(server.Close)
	r.location = server.URL
	r.restart()
	return r
}

func (r *rig) restart() {
	r.Updater = NewUpdater(r.log.Logger())
	r.Copies["a"] = NewList(Source{Location: r.location})
	r.Refresh = 6 * time.Hour
	r.Storage = r.storage
	r.Now = r.clock.Now
	r.after(0)
}

func (r *rig) after(d time.Duration) {
	r.clock.Advance(d)
	r.Update(r.t.Context())
	r.Wait()
}

func (r *rig) expect(when, ip string, found, current bool) {
	r.t.Helper()
	set, isCurrent := Usable(r.Copies["a"], r.clock.Now())
	_, ok := set.Find(netip.MustParseAddr(ip))
	testkit.Equal(r.t, when+": found and current", [2]bool{ok, isCurrent}, [2]bool{found, current})
}

func TestRefreshIsConditionalAndMayShrinkTheList(t *testing.T) {
	r := newRig(t, "192.0.2.1\n192.0.2.2")
	r.after(5 * time.Hour)
	testkit.Equal(t, "requests before it is due", r.requests.Load(), 1)
	r.after(50 * time.Hour)
	testkit.Equal(t, "304s", r.notChanged.Load(), 1)
	r.expect("after a 304", "192.0.2.1", true, true)
	r.body.Store("192.0.2.2")
	r.after(6 * time.Hour)
	r.expect("after shrinking", "192.0.2.1", false, true)
}

func TestAProxysNewEdgeIsKnownWithinHalfAnHour(t *testing.T) {
	for _, kind := range []Kind{CDN, Proxies} {
		r := newRig(t, "192.0.2.1")
		r.Copies["a"] = NewList(Source{Location: r.location, Kind: kind})
		r.after(0)
		r.body.Store("down")
		r.after(15 * time.Minute)
		r.body.Store("192.0.2.1\n192.0.2.2")
		r.after(10 * time.Minute)
		r.expect("after one failed download", "192.0.2.2", true, true)
	}
}

func TestAWarningMasksTheSecretsInAListsURL(t *testing.T) {
	r := newRig(t, "192.0.2.1")
	r.location = "http://ann:hunter2@" + testkit.FreeAddr(t) + "/0123456789abcdef0123/list?key=opensesame"
	r.restart()
	testkit.Contains(t, r.log.String(), "/list?key=~", "refused")
	testkit.Lacks(t, r.log.String(), "hunter2", "opensesame", "0123456789abcdef0123")
}

func TestLastGoodListStandsThenAgesOut(t *testing.T) {
	r := newRig(t, "192.0.2.1")
	for _, bad := range []string{"<html>oops</html>", "", "0.0.0.0/0", "down"} {
		r.body.Store(bad)
		r.after(6 * time.Hour)
		r.expect(bad, "192.0.2.1", true, true)
	}
	testkit.Contains(t, r.log.String(), "HTML page", "empty", "too wide", "answered 502")
	failures, _ := r.Copies["a"].Failures()
	testkit.Equal(t, "failures", failures, 4)
	r.after(24 * time.Hour)
	r.expect("after 48 hours", "192.0.2.1", true, false)
	r.after(28 * 24 * time.Hour)
	r.expect("after 30 days", "192.0.2.1", false, false)
}

func TestMissRefreshesAListAtMostEveryFifteenMinutes(t *testing.T) {
	r := newRig(t, "192.0.2.1")
	r.body.Store("192.0.2.2")
	r.clock.Advance(14 * time.Minute)
	testkit.Equal(t, "waited early", r.Recheck(t.Context(), []string{"a"}), false)
	r.clock.Advance(time.Minute)
	testkit.Equal(t, "waited", r.Recheck(t.Context(), []string{"a"}), true)
	r.Wait()
	r.expect("after the miss", "192.0.2.2", true, true)
	testkit.Equal(t, "waited again", r.Recheck(t.Context(), []string{"a"}), false)
}

func TestListSurvivesARestartWithItsAge(t *testing.T) {
	r := newRig(t, "192.0.2.1")
	r.restart()
	testkit.Equal(t, "requests", r.requests.Load(), 1)
	r.body.Store("down")
	r.clock.Advance(49 * time.Hour)
	r.restart()
	r.expect("after a long stop", "192.0.2.1", true, false)
}

func TestStoredListOfVersion1Opens(t *testing.T) {
	r := newRig(t, "down")
	sum := sha256.Sum256([]byte(r.location + "\n"))
	testkit.Write(t, string(r.storage), fmt.Sprintf("botgate/lists/%x.json", sum[:8]),
		`{"version":1,"data":{"fetched":"2026-12-01T11:00:00Z","etag":"\"x\"","prefixes":["192.0.2.0/24"]}}`)
	r.restart()
	r.expect("restored", "192.0.2.1", true, true)
}

func TestLocalFileIsRereadAndNeverAges(t *testing.T) {
	r, dir := newRig(t, ""), t.TempDir()
	r.location = testkit.Write(t, dir, "a.txt", "192.0.2.1")
	r.restart()
	r.after(365 * 24 * time.Hour)
	r.expect("a year on", "192.0.2.1", true, true)
	testkit.Write(t, dir, "a.txt", "192.0.2.2")
	r.after(0)
	r.expect("changed", "192.0.2.2", true, true)
	testkit.Write(t, dir, "a.txt", "192.0.2.")
	r.after(0)
	testkit.Must(t, os.Remove(r.location))
	r.after(0)
	r.after(0)
	r.expect("broken, then removed", "192.0.2.2", true, true)
	testkit.Equal(t, "warnings", r.log.Count("keeping the last good copy"), 2)
}
