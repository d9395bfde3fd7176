//go:build linux

// Package bench measures the built Caddy on loopback. It holds only benchmarks:
//
//	go test ./bench -bench . -benchtime 1x -timeout 1h
//
// BOTGATE_BENCH_BINARY names a Caddy that is already built. BOTGATE_BENCH_ROUNDS
// shortens a run: it is the number of rounds, and the seconds of a flood's phase.
package bench

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

const (
	browser   = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
	googlebot = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"

	personIP = "203.0.113.1"
	pagePath = "/wiki/Kettle"

	logOff    = "log {\nexclude botgate.decisions\n}"
	logToFile = "log decisions {\ninclude botgate.decisions\noutput file HOME/decisions.log\n}"
)

// rounds is how often a comparison is repeated, and phase how long a flood runs at a time.
var (
	rounds = 15
	phase  time.Duration
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == browseCommand {
		browse(os.Args[2], os.Args[3:])
		return
	}
	if text := os.Getenv("BOTGATE_BENCH_ROUNDS"); text != "" {
		rounds, _ = strconv.Atoi(text)
		if rounds < 1 {
			log.Fatalf("BOTGATE_BENCH_ROUNDS is %q; give a whole number of 1 or more", text)
		}
	}
	phase = time.Duration(rounds) * time.Second
	m.Run()
}

func need(b *testing.B, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			b.Skipf("%s is not installed", program)
		}
	}
}

func build(b *testing.B) string {
	if path := os.Getenv("BOTGATE_BENCH_BINARY"); path != "" {
		binary, err := filepath.Abs(path)
		testkit.Must(b, err)
		return binary
	}
	binary, output, err := testkit.BuildCaddy(b.TempDir())
	if err != nil {
		b.Fatal(string(output))
	}
	return binary
}

// inputs are the real lists and a real robots.txt, or without the corpus the samples.
type inputs struct{ lists, robots, googlebotIP string }

// options is the global botgate block, with any further lines.
func (in inputs) options(lines ...string) string {
	return "botgate {\noffline\nranges_dir " + in.lists + "\n" + strings.Join(lines, "\n") + "\n}\n"
}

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

func median(values []float64) float64 { return quantile(values, 0.5) }

// reportFigures gives a benchmark's figures by their units, in place of the time that it ran.
func reportFigures(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}

// checkLimit says when a ratio is over its limit. It fails nothing, since a busy machine is enough to cause that.
func checkLimit(b *testing.B, ratio, limit float64) {
	b.ReportMetric(limit, "limit")
	if ratio > limit {
		b.Logf("OVER: the ratio is %.3f, and should be at most %g", ratio, limit)
	}
}
