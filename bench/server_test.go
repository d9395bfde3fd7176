//go:build linux

package bench

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

// server is a running Caddy, or a proxy in front of one.
type server struct {
	*testkit.Process
	b           *testing.B
	addr, admin string
	// pids are the processes whose CPU time is the server's.
	pids []int
	// refuses means that a load must get no 200 from it. Otherwise a load must get nothing else.
	refuses bool
}

func newServer(b *testing.B) *server {
	return &server{b: b, addr: testkit.FreeAddr(b), admin: testkit.FreeAddr(b)}
}

func (s *server) port() string { return strings.TrimPrefix(s.addr, "127.0.0.1:") }

// start runs Caddy, on the first core alone if pinned. The Caddyfile must begin with
// a global block. In it, PORT stands for the server's, and HOME for a new directory.
func (s *server) start(binary string, pinned bool, caddyfile string) *server {
	home := s.b.TempDir()
	global := "{\nadmin " + s.admin + "\ndefault_bind 127.0.0.1\nauto_https disable_redirects\nskip_install_trust\n"
	caddyfile = strings.Replace(caddyfile, "{\n", global, 1)
	caddyfile = strings.NewReplacer("PORT", s.port(), "HOME", home).Replace(caddyfile)
	args := []string{binary, "run", "--config", testkit.Write(s.b, home, "Caddyfile", caddyfile)}
	if pinned {
		args = append([]string{"taskset", "-c", "0"}, args...)
	}
	s.Process = testkit.Serve(s.b, testkit.Command(args[0], home, args[1:]...))
	s.pids = []int{s.Cmd.Process.Pid}
	return s
}

// trustLoopback lets a benchmark speak for any address, through X-Forwarded-For.
const trustLoopback = "servers {\ntrusted_proxies static 127.0.0.1/32\ntrusted_proxies_strict\n}\n"

// serve starts one site over plain HTTP, behind a trusted proxy.
func serve(b *testing.B, binary string, pinned bool, global, site string) *server {
	return newServer(b).start(binary, pinned, "{\n"+trustLoopback+global+"\n}\n:PORT {\n"+site+"\n}")
}

// serveTLS starts one site over HTTPS, on the first core. It has no proxy in front, so the
// TLS signals are on. Without a host the site takes every name, as that of serve does.
func serveTLS(b *testing.B, binary, global, host, site string) *server {
	site = "https://" + host + ":PORT {\ntls internal {\non_demand\n}\n" + site + "\n}"
	s := newServer(b).start(binary, true, "{\nservers {\nprotocols h1 h2\n}\n"+global+"\n}\n"+site)
	testkit.Eventually(b, "there is a certificate", func() bool {
		conn, err := tls.Dial("tcp", s.addr, localhostTLS)
		return err == nil && conn.Close() == nil
	})
	return s
}

func (s *server) stop() { s.End(os.Kill) }

// awaitPassKey waits until the server can challenge.
func (s *server) awaitPassKey() {
	testkit.Eventually(s.b, "there is a key for passes", func() bool {
		return !strings.Contains(s.fetch("http://"+s.admin+"/botgate/status", http.Header{}).body, "no_pass_key")
	})
}

// expectCount fails the benchmark unless a metric has counted at least so many requests.
func (s *server) expectCount(requests float64, name string, parts ...string) {
	if counted := s.metric(name, parts...); counted < requests {
		s.b.Errorf("%s%v counted %.0f of %.0f requests", name, parts, counted, requests)
	}
}

// metric adds up the series that hold every part.
func (s *server) metric(name string, parts ...string) (sum float64) {
	response, err := http.Get("http://" + s.admin + "/metrics")
	testkit.Must(s.b, err)
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, name) && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			sum += value
		}
	}
	return sum
}

// cpu returns the nanoseconds that all of the server's threads have run, in the kernel too.
func (s *server) cpu() (total float64) {
	for _, pid := range s.pids {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		testkit.Must(s.b, err)
		for _, thread := range threads {
			total += number(s.b, `^(\d+)`, string(testkit.Read(s.b, thread)))
		}
	}
	return total
}

// peakMiB returns the most memory that the process has had resident.
func (s *server) peakMiB() float64 {
	return number(s.b, `VmHWM:\s+(\d+)`, string(testkit.Read(s.b, fmt.Sprintf("/proc/%d/status", s.Cmd.Process.Pid)))) / 1024
}
