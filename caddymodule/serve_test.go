package caddymodule

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/cli"
	"github.com/botgate/botgate/internal/testkit"
)

const browser = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"

// rig calls a provisioned handler as Caddy would.
type rig struct {
	handler *Handler
	w       http.ResponseWriter
	next    caddyhttp.Handler
}

func newRig(t testing.TB) *rig {
	t.Chdir(testkit.Root())
	path := testkit.Write(t, t.TempDir(), "Caddyfile", `{
		botgate {
			offline
			ranges_dir testdata/ranges
		}
	}
	:80 {
		botgate {
			robots_file testdata/site/robots.txt
			deny ai_training
			throttle search 1000000/s
		}
	}`)
	run, err := openReplay(cli.Settings{Path: path, Log: slog.Default()})
	testkit.Must(t, err)
	run.Start()
	t.Cleanup(run.Gate().Stop)
	return &rig{run.app.handlers[0], httptest.NewRecorder(), caddyhttp.HandlerFunc(func(http.ResponseWriter, *http.Request) error { return nil })}
}

// requests are prepared in advance, since Caddy's own part allocates.
func (r *rig) requests(n int, userAgent, remote string) []*http.Request {
	template := httptest.NewRequest(http.MethodGet, "/page", nil)
	template.RemoteAddr = remote
	template.Header.Set("User-Agent", userAgent)
	all := make([]*http.Request, n)
	for i := range all {
		all[i] = caddyhttp.PrepareRequest(template, caddy.NewReplacer(), r.w, r.handler.server)
	}
	return all
}

// benchmark gives every call a request of its own.
func benchmark(b *testing.B, userAgent, remote string) {
	const batch = 100 // small enough to stay in cache, as a live request does
	r := newRig(b)
	b.ReportAllocs()
	b.ResetTimer()
	for done := 0; done < b.N; done += batch {
		b.StopTimer()
		requests := r.requests(min(batch, b.N-done), userAgent, remote)
		b.StartTimer()
		for _, request := range requests {
			if err := r.handler.ServeHTTP(r.w, request, r.next); err != nil {
				b.Fatal(err)
			}
		}
	}
}

func BenchmarkPerson(b *testing.B)           { benchmark(b, browser, "203.0.113.1:1") }
func BenchmarkThrottledCrawler(b *testing.B) { benchmark(b, "Googlebot/2.1", "192.0.2.1:1") }
