//go:build linux

// Package bench measures the built Caddy on loopback. It holds only benchmarks:
//
//	go test ./bench -bench . -benchtime 1x -timeout 30m
package bench

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

const (
	browser   = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
	googlebot = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"

	logOff    = "log {\nexclude botgate.decisions\n}"
	logToFile = "log decisions {\ninclude botgate.decisions\noutput file HOME/decisions.log\n}"
)

func need(b *testing.B, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			b.Skipf("%s is not installed", program)
		}
	}
}

func build(b *testing.B) string {
	binary, output, err := testkit.BuildCaddy(b.TempDir())
	if err != nil {
		b.Fatal(string(output))
	}
	return binary
}

// inputs are the real lists and a real robots.txt, or without the corpus the samples.
type inputs struct{ lists, robots, googlebotIP string }

var sayNoCorpus = sync.OnceFunc(func() {
	fmt.Println("There is no corpus of real data, so these figures are for the small samples in testdata.")
})

func chooseInputs(b *testing.B) inputs {
	if !testkit.HasCorpus() {
		sayNoCorpus()
		return inputs{"testdata/ranges", filepath.Join(testkit.Root(), "testdata/site/robots.txt"), "192.0.2.1"}
	}
	return inputs{testkit.Corpus(b, "ranges"), testkit.Corpus(b, "robots/real/en.wikipedia.org.txt"), "66.249.66.1"}
}

type server struct {
	*testkit.Process
	b           *testing.B
	addr, admin string
}

// serve starts Caddy, on the first core alone if pinned.
func serve(b *testing.B, binary string, pinned bool, global, site string) *server {
	home := b.TempDir()
	s := &server{b: b, addr: testkit.FreeAddr(b), admin: testkit.FreeAddr(b)}
	text := fmt.Sprintf("{\nadmin %s\ndefault_bind 127.0.0.1\nskip_install_trust\nservers {\ntrusted_proxies static 127.0.0.1/32\ntrusted_proxies_strict\n}\n%s\n}\n%s {\n%s\n}",
		s.admin, global, strings.TrimPrefix(s.addr, "127.0.0.1"), site)
	args := []string{binary, "run", "--config", testkit.Write(b, home, "Caddyfile", strings.ReplaceAll(text, "HOME", home))}
	if pinned {
		args = append([]string{"taskset", "-c", "0"}, args...)
	}
	s.Process = testkit.Serve(b, testkit.Command(args[0], home, args[1:]...))
	return s
}

func (s *server) stop() { s.End(os.Kill) }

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

// cpu returns the nanoseconds that all of the process's threads have run, in the kernel too.
func (s *server) cpu() (total float64) {
	tasks := fmt.Sprintf("/proc/%d/task/", s.Cmd.Process.Pid)
	threads, err := os.ReadDir(tasks)
	testkit.Must(s.b, err)
	for _, thread := range threads {
		nanoseconds, _ := strconv.ParseFloat(strings.Fields(string(testkit.Read(s.b, tasks+thread.Name()+"/schedstat")))[0], 64)
		total += nanoseconds
	}
	return total
}

// peakMiB returns the most memory that the process has had resident.
func (s *server) peakMiB() float64 {
	return number(s.b, `VmHWM:\s+(\d+)`, string(testkit.Read(s.b, fmt.Sprintf("/proc/%d/status", s.Cmd.Process.Pid)))) / 1024
}

func number(b *testing.B, pattern, text string) float64 {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		b.Fatalf("no %s in:\n%s", pattern, text)
	}
	n, _ := strconv.ParseFloat(match[1], 64)
	return n
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}
