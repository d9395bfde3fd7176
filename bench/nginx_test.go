//go:build linux

package bench

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

// documented returns the code block of the page on other proxies that holds a phrase.
func documented(b *testing.B, phrase string) string {
	page := string(testkit.Read(b, filepath.Join(testkit.Root(), "docs/other-proxies.md")))
	for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(page, -1) {
		if strings.Contains(block[1], phrase) {
			return block[1]
		}
	}
	b.Fatalf("no code block has %q", phrase)
	return ""
}

// startNginx runs a configuration that listens on port 80, on a free port and on one core.
func startNginx(b *testing.B, core, config string) *server {
	s := newServer(b)
	config = strings.Replace(config, "listen 80;", "listen "+s.addr+";", 1)
	testkit.Nginx(b, s.admin, config+"\nserver {\nlisten "+s.admin+";\nreturn 200 $pid;\n}")
	pid, err := strconv.Atoi(s.fetch("http://"+s.admin, http.Header{}).body)
	testkit.Must(b, err)
	testkit.Must(b, exec.Command("taskset", "-pc", core, strconv.Itoa(pid)).Run())
	s.pids = []int{pid}
	return s
}

// BenchmarkNginx compares the documented nginx and its gate with the same nginx that asks no gate.
// nginx and the gate share the first core, and their CPU time is added up. The app's is left out.
func BenchmarkNginx(b *testing.B) {
	need(b, "wrk", "taskset")
	binary := build(b)
	in := chooseInputs(b)
	b.Run("person", func(b *testing.B) { besideNginx(b, binary, in, chromeAt(personIP)) })
	b.Run("crawler_logged", func(b *testing.B) {
		gate, checks := besideNginx(b, binary, in, clientAt(googlebot, in.googlebotIP))
		gate.expectCount(checks, "botgate_decisions_total", `bot="googlebot"`, `verdict="verified"`)
	})
}

func besideNginx(b *testing.B, binary string, in inputs, header http.Header) (gate *server, checks float64) {
	robots := "location = /robots.txt {\nalias " + in.robots + ";\n}"
	app := startNginx(b, "1", "server {\nlisten 80;\n"+robots+"\nlocation / {\nreturn 200 ok;\n}\n}")
	gate = newServer(b)
	local := strings.NewReplacer("app:3000", app.addr, "10.0.0.0/8", "127.0.0.1/32", ":9000", ":"+gate.port())
	caddyfile := local.Replace(documented(b, "botgate_forward_auth nginx"))
	gate.start(binary, true, strings.Replace(caddyfile, "{\n", "{\n"+in.options()+logToFile+"\n", 1))

	site := "proxy_http_version 1.1;\nproxy_set_header Connection \"\";\nlocation / {\nproxy_pass http://app;\n}\n}\n" +
		"upstream app {\nserver " + app.addr + ";\nkeepalive 32;\n}"
	bare := startNginx(b, "0", "server {\nlisten 80;\n"+site)

	withoutTLS := regexp.MustCompile(`(?m)^ *(listen .* ssl;|ssl_certificate).*$`)
	config := documented(b, "upstream gate") + "server {\n" + documented(b, "listen 127.0.0.2") + site
	config = strings.ReplaceAll(withoutTLS.ReplaceAllString(config, ""), "127.0.0.2:80", testkit.FreeAddr(b))
	checked := startNginx(b, "0", local.Replace(config))
	checked.pids = append(checked.pids, gate.pids...)
	checks = compare(bare, checked, sending(header)).answered

	// Latency is that of one request at a time, so that none waits in a queue.
	var bareTimes, checkedTimes timings
	for range 1000 * rounds {
		bareTimes.time(bare, with(header))
		checkedTimes.time(checked, with(header))
		checks++
	}
	testkit.Equal(b, "failed requests", bareTimes.failed+checkedTimes.failed, 0)
	gate.expectCount(checks, "botgate_checks_total", `result="passed"`) // nginx would hide a gate that fails
	reportFigures(b, map[string]float64{
		"bare-p50-ms":  median(bareTimes.milliseconds),
		"bare-p95-ms":  bareTimes.p95(),
		"gated-p50-ms": median(checkedTimes.milliseconds),
		"gated-p95-ms": checkedTimes.p95(),
	})
	return gate, checks
}
