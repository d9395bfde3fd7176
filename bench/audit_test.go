//go:build linux

package bench

import (
	"bufio"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
)

// repeatLog writes a log of so many lines. People get new addresses in each
// copy of the sample, or every table would stop growing after the first.
func repeatLog(b *testing.B, sample string, lines int) string {
	path := filepath.Join(b.TempDir(), "access.log")
	file, err := os.Create(path)
	testkit.Must(b, err)
	out := bufio.NewWriter(file)
	for written, copies := 0, 0; written < lines; copies++ {
		for line := range strings.Lines(sample) {
			ip, rest, _ := strings.Cut(line, " ")
			if addr, _ := netip.ParseAddr(ip); addr.Is4() && bots.Builtin().Claim(rest) == nil {
				octets := addr.As4()
				octets[1], octets[2] = octets[1]+byte(copies>>8), octets[2]+byte(copies)
				ip = netip.AddrFrom4(octets).String()
			}
			if written++; written <= lines {
				fmt.Fprint(out, ip, " ", rest)
			}
		}
	}
	testkit.Must(b, out.Flush())
	testkit.Must(b, file.Close())
	return path
}

// measure returns the median time and memory of three runs.
func measure(b *testing.B, program string, args ...string) (seconds, mib float64) {
	var times, peaks []float64
	for range 3 {
		// GNU time, because a child of ours would inherit this process's own peak.
		cmd := testkit.Command("time", b.TempDir(), append([]string{"-f", "peak %M", program}, args...)...)
		began := time.Now()
		out, err := cmd.CombinedOutput()
		if err != nil {
			b.Fatalf("%v: %s", err, out)
		}
		times, peaks = append(times, time.Since(began).Seconds()), append(peaks, number(b, `peak (\d+)`, string(out))/1024)
	}
	return quantile(times, 0.5), quantile(peaks, 0.5)
}

func BenchmarkAudit(b *testing.B) {
	need(b, "goaccess", "time")
	binary, in := build(b), chooseInputs(b)
	sample := filepath.Join(testkit.Root(), "testdata/access.log")
	if testkit.HasCorpus() {
		sample = testkit.Corpus(b, "logs/elastic-apache-2015.log")
	}
	report := filepath.Join(b.TempDir(), "report.json")
	row := func(name string, lines int, seconds, mib float64) {
		fmt.Printf("%-22s %9d %8.2f %10.0f %8.0f\n", name, lines, seconds, float64(lines)/seconds, mib)
	}
	audit := func(log string, lines int) (seconds, mib float64) {
		seconds, mib = measure(b, binary, "botgate", "audit", "--offline", "--ranges-dir", in.lists, "--robots", in.robots, "--format", "json", "--output", report, log)
		testkit.Contains(b, string(testkit.Read(b, report))[:50], fmt.Sprintf(`"lines": %d,`, lines))
		row("caddy botgate audit", lines, seconds, mib)
		return seconds, mib
	}

	const lines = 1_000_000
	text := string(testkit.Read(b, sample))
	log := repeatLog(b, text, lines)
	fmt.Printf("\n%-22s %9s %8s %10s %8s\n", "", "lines", "seconds", "lines/s", "MiB")
	_, fewer := audit(repeatLog(b, text, lines/10), lines/10)
	ours, more := audit(log, lines)
	theirs, mib := measure(b, "goaccess", log, "--no-global-config", "--no-progress", "--log-format=COMBINED", "--output", report)
	row("GoAccess", lines, theirs, mib)
	fmt.Printf("%.1f times GoAccess's speed (at least 10); %.2f times the memory at ten times the lines (at most 1.5)\n", theirs/ours, more/fewer)
}
