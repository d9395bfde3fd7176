//go:build linux

package bench

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/audit/accesslog"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
)

// logShape says how a sample is made into a large log.
type logShape struct {
	name         string
	lines, files int
	// distinct gives every line an address of its own. Otherwise only people get new
	// ones, in each copy of the sample, or every table would stop growing after the first.
	distinct bool
	// wrapped writes Caddy's JSON inside Docker's, in place of the combined format.
	wrapped bool
}

func readSample(b *testing.B, path string) (entries []accesslog.Entry) {
	source := accesslog.Source{Open: func() (io.ReadCloser, error) { return os.Open(path) }}
	_, err := accesslog.Read(b.Context(), []accesslog.Source{source}, nil, func(batch []accesslog.Entry) error {
		entries = append(entries, batch...)
		return nil
	})
	testkit.Must(b, err)
	return entries
}

// writeLog deals the lines out to the files in turn, so that all must be open at once.
func writeLog(b *testing.B, sample []accesslog.Entry, shape logShape) (paths []string) {
	var outs []*bufio.Writer
	for range shape.files {
		file, err := os.Create(filepath.Join(b.TempDir(), "access.log"))
		testkit.Must(b, err)
		defer file.Close()
		paths = append(paths, file.Name())
		outs = append(outs, bufio.NewWriter(file))
	}
	start := time.Now().Add(-7 * 24 * time.Hour)
	for i := range shape.lines {
		e := sample[i%len(sample)]
		e.Time = start.Add(time.Duration(i) * time.Second / 2)
		if copies := i / len(sample); shape.distinct {
			e.Addr = netip.AddrFrom4([4]byte{byte(20 + i%64), byte(i >> 6), byte(i >> 14), 1})
		} else if e.Addr.Is4() && bots.Builtin().Claim(e.UserAgent) == nil {
			octets := e.Addr.As4()
			octets[1] += byte(copies >> 8)
			octets[2] += byte(copies)
			e.Addr = netip.AddrFrom4(octets)
		}
		line := combinedLine
		if shape.wrapped {
			line = wrappedLine
		}
		fmt.Fprintln(outs[i%len(outs)], line(&e))
	}
	for _, out := range outs {
		testkit.Must(b, out.Flush())
	}
	return paths
}

func combinedLine(e *accesslog.Entry) string {
	return fmt.Sprintf(`%s - - [%s] %q %d %d %q %q`, e.Addr, e.Time.Format("02/Jan/2006:15:04:05 -0700"),
		e.Method+" "+e.URI+" "+e.Proto, e.Status, e.Bytes, cmp.Or(e.Referer, "-"), cmp.Or(e.UserAgent, "-"))
}

func wrappedLine(e *accesslog.Entry) string {
	headers := []string{
		fmt.Sprintf(`"User-Agent":[%q]`, e.UserAgent), fmt.Sprintf(`"Referer":[%q]`, e.Referer),
		`"Accept":["*/*"]`, `"Accept-Encoding":["gzip, deflate"]`, `"Accept-Language":["en"]`,
	}
	// Caddy logs them in the order of a map, which differs from line to line.
	random := rand.New(rand.NewPCG(uint64(e.Time.UnixNano()), 0))
	random.Shuffle(len(headers), reflect.Swapper(headers))
	line := fmt.Sprintf(`{"level":"info","ts":%d.1234567,"logger":"http.log.access.log0","msg":"handled request",`+
		`"request":{"remote_ip":"%[2]s","remote_port":"40000","client_ip":"%[2]s","proto":%q,"method":%q,"host":"site.example",`+
		`"uri":%q,"headers":{%s}},"bytes_read":0,"user_id":"","duration":0.001234567,"size":%d,"status":%d,`+
		`"resp_headers":{"Server":["Caddy"],"Vary":["Accept-Encoding"]}}`+"\n",
		e.Time.Unix(), e.Addr, e.Proto, e.Method, e.URI, strings.Join(headers, ","), e.Bytes, e.Status)
	wrapped, _ := json.Marshal(line)
	return fmt.Sprintf(`{"log":%s,"stream":"stderr","time":%q}`, wrapped, e.Time.Format(time.RFC3339Nano))
}

// auditRow is one command, and what each of its runs took.
type auditRow struct {
	name    string
	lines   int
	command []string

	seconds, cpu, mib []float64
}

func (r *auditRow) run(b *testing.B) {
	// GNU time, because a child of ours would inherit this process's own peak.
	cmd := testkit.Command("time", b.TempDir(), append([]string{"-f", "peak %M"}, r.command...)...)
	began := time.Now()
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	r.seconds = append(r.seconds, time.Since(began).Seconds())
	r.cpu = append(r.cpu, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
	r.mib = append(r.mib, number(b, `peak (\d+)`, string(out))/1024)
}

func (r *auditRow) speed() float64 { return float64(r.lines) / median(r.seconds) }

// BenchmarkAudit runs every row once in each round, so that all meet the same machine.
func BenchmarkAudit(b *testing.B) {
	need(b, "goaccess", "time")
	binary := build(b)
	in := chooseInputs(b)
	path := filepath.Join(testkit.Root(), "testdata/access.log")
	if testkit.HasCorpus() {
		path = testkit.Corpus(b, "logs/elastic-apache-2015.log")
	}
	sample := readSample(b, path)
	report := filepath.Join(b.TempDir(), "report.json")

	const lines = 1_000_000
	log := writeLog(b, sample, logShape{lines: lines, files: 1})[0]
	goAccess := &auditRow{name: "GoAccess", lines: lines, command: []string{
		"goaccess", log, "--no-global-config", "--no-progress", "--log-format=COMBINED", "--output", report,
	}}
	audit := []string{binary, "botgate", "audit", "--offline", "--ranges-dir", in.lists, "--robots", in.robots, "--output", report}
	var ours []*auditRow
	for _, shape := range []logShape{
		{name: "combined", lines: lines / 10, files: 1},
		{name: "combined", lines: lines, files: 1},
		{name: "every address distinct", lines: lines, files: 1, distinct: true},
		{name: "30 files", lines: lines, files: 30},
		{name: "Caddy's JSON in Docker's", lines: lines, files: 1, wrapped: true},
	} {
		ours = append(ours, &auditRow{name: shape.name, lines: shape.lines, command: slices.Concat(audit, writeLog(b, sample, shape))})
	}
	syscall.Sync() // or the kernel would write the logs out during the first runs

	for range rounds {
		goAccess.run(b)
		for _, row := range ours {
			row.run(b)
			testkit.Contains(b, string(testkit.Read(b, report)), fmt.Sprintf(`"requests": %d,`, row.lines))
		}
	}

	fmt.Printf("\n%-24s %9s %8s %8s %10s %6s %11s %10s\n", "", "lines", "seconds", "of CPU", "lines/s", "MiB", "x GoAccess", "x memory")
	for _, r := range append(ours, goAccess) {
		fmt.Printf("%-24s %9d %8.2f %8.2f %10.0f %6.0f %11.1f %10.2f\n", r.name, r.lines, median(r.seconds), median(r.cpu),
			r.speed(), median(r.mib), r.speed()/goAccess.speed(), median(r.mib)/median(ours[0].mib))
	}
	fmt.Println("At a million lines, the combined log must be read at 7 times GoAccess's speed, and the wrapped one at 2.")
	fmt.Println("No row may take more than 1.5 times the first row's memory.")
}
