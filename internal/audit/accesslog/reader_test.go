package accesslog

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/botgate/botgate/internal/testkit"
)

func source(name, log string) Source {
	open := func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(log)), nil }
	return Source{Name: name, Open: open, Reopens: true}
}

func readAll(layout *Layout, logs ...string) (entries []Entry, result Result, err error) {
	var sources []Source
	for i, log := range logs {
		sources = append(sources, source(fmt.Sprint("log", i), log))
	}
	result, err = Read(context.Background(), sources, layout, func(batch []Entry) error {
		entries = append(entries, batch...)
		return nil
	})
	return entries, result, err
}

func describe(entries []Entry) (texts []string) {
	for _, e := range entries {
		at := e.Time.Round(time.Millisecond).Format("2006-01-02T15:04:05.999")
		texts = append(texts, fmt.Sprintf("%s %s %s|%s %s|%d %d %s|%s",
			at, e.Addr, e.Host, e.Method, e.URI, e.Status, e.Bytes, e.Duration, e.UserAgent))
	}
	return texts
}

func read(log string) ([]string, Summary, error) {
	entries, result, err := readAll(nil, log)
	if len(result.Files) == 0 {
		return describe(entries), Summary{}, err
	}
	return describe(entries), result.Files[0], err
}

const (
	combined = `192.0.2.1 - - [01/Dec/2026:13:00:05 +0100] "GET /café HTTP/1.1" 200 12 "-" "Bot/1"`
	parsed   = "2026-12-01T12:00:05 192.0.2.1 |GET /café|200 12 0s|Bot/1"
	asked    = `"request":{"remote_ip":"10.0.0.1","client_ip":"192.0.2.1","method":"GET","host":"a","uri":"/","headers":{"User-Agent":["Bot/1"]}}`
	caddy    = "2026-12-01T12:00:05 192.0.2.1 a|GET /|200 12 1s|Bot/1"
)

// lines holds log lines, each with the entry that it gives.
var lines = [][2]string{
	{combined, parsed},
	{"a.example:443 " + combined, "2026-12-01T12:00:05 192.0.2.1 a.example:443|GET /café|200 12 0s|Bot/1"},
	{combined + ` "10.0.0.1" rt=0.250 uct="0.001"`, "2026-12-01T12:00:05 192.0.2.1 |GET /café|200 12 250ms|Bot/1"},
	{strings.Replace(combined, "é", "\xe9", 1), parsed},
	{strings.Replace(combined, "é", `\xc3\xa9`, 1), parsed},
	{strings.Replace(combined, "- -", "- Jo Ann", 1), parsed},
	{strings.Replace(combined, "- -", "ident user", 1), parsed},
	{strings.Replace(combined, "192.0.2.1", "10.0.0.1, ::ffff:192.0.2.1", 1), parsed},
	{strings.Replace(combined, "/café", "http://a.example/café", 1), parsed},
	{strings.Replace(combined, "01/Dec/2026:13:00:05 +0100", "2026-12-01T12:00:05+00:00", 1), parsed},
	{strings.TrimSuffix(combined, `/1"`), strings.TrimSuffix(parsed, "/1")},
	{`::1 - - [01/Dec/2026:12:00:05 +0000] "\x16\x03" 400 - "-" "a \"b\" \\"`, `2026-12-01T12:00:05 ::1 | |400 0 0s|a "b" \`},
	{`{"ts":1796126406,"logger":"http.log.access.log0",` + asked + `,"duration":1.0,"size":12,"status":200}`, caddy},
	{`{"ts":1796126406000.0,` + asked + `,"duration":1000000000,"size":12,"status":200}`, caddy},
	{`{"ts":1796126406000000000,` + asked + `,"duration":"1s","size":12,"status":200}`, caddy},
	{`{"ts":"2026-12-01T13:00:06.000+0100",` + asked + `,"duration":1.0,"size":12,"status":200}`, caddy},
	{`{"ts":"2026-12-01T12:00:06.000000001Z",` + asked + `,"duration":1.0,"size":12,"status":200}`, caddy},
	{`{"ts":"2026/12/01 12:00:06.000",` + asked + `,"duration":1.0,"size":12,"status":200}`, caddy},
	{`{"ts":"01/Dec/2026:12:00:06 +0000",` + asked + `,"duration":1.0,"size":12,"status":200,"resp_headers":{"`, caddy},
	{"2026/12/01 12:00:06.000\tINFO\thttp.log.access\thandled request\t{" + asked + `, "duration": 1.0, "size": 12, "status": 200}`, caddy},
	{`{"ts":1796126406,"request":{"remote_addr":"192.0.2.1:4711","method":"GET","host":"a","uri":"/","headers":{"User-Agent":["Bot/1"]}},"latency":1.0,"size":12,"status":200}`, caddy},
	{`{"ts":1796126405,` + strings.TrimSuffix(asked, `/1"]}}`), "2026-12-01T12:00:05 192.0.2.1 a|GET /|0 0 0s|Bot"},
}

func TestEveryFormat(t *testing.T) {
	for _, pair := range lines {
		line, want := pair[0], pair[1]
		entries, _, err := read(line)
		testkit.Equal(t, line, fmt.Sprint(entries, err), "["+want+"] <nil>")
	}
}

func TestLogAsPeopleSaveAndPackIt(t *testing.T) {
	const n = 5000 // several blocks
	clean := strings.Repeat(combined+"\n", n)
	forms := testkit.AsSaved(clean)
	var gzipped bytes.Buffer
	packer := gzip.NewWriter(&gzipped)
	fmt.Fprint(packer, forms["UTF-16"])
	testkit.Must(t, packer.Close())
	encoder, _ := zstd.NewWriter(nil)
	forms["gzip"], forms["zstd"] = gzipped.String(), string(encoder.EncodeAll([]byte(clean), nil))
	forms["CR"], forms["joined"] = strings.ReplaceAll(clean, "\n", "\r"), strings.Repeat("\ufeff"+combined+"\n", n)
	for form, log := range forms {
		entries, summary, err := read(log)
		testkit.Must(t, err)
		testkit.Equal(t, form+": lines and entries", [2]int{summary.Lines, strings.Count(strings.Join(entries, ""), parsed)}, [2]int{n, n})
	}

	entries, summary, err := read(forms["gzip"][:len(forms["gzip"])/2])
	testkit.Must(t, err)
	testkit.Above(t, "half an archive gives entries", len(entries), n/4)
	testkit.Contains(t, fmt.Sprint(summary.Problems), "the rest cannot be read")
}

func TestUnreadableLinesAreCountedAndTheRunGoesOn(t *testing.T) {
	entries, summary, err := read(strings.Join([]string{
		combined, "", "rubbish", strings.Repeat("x", 3*maxLine), `{"level":"info","logger":"tls","msg":"renewed","status":"ok"}`,
		`{"logger":"http.log.error","msg":"x",` + asked + "}", strings.Replace(combined, "Dec", "Dez", 1), combined,
	}, "\n"))
	testkit.Must(t, err)
	testkit.Equal(t, "entries", len(entries), 2)
	testkit.Equal(t, "summary", fmt.Sprint(summary.Lines, summary.Unreadable, summary.Other, summary.Problems),
		"7 3 2 [line 3: not in a known format line 4: not in a known format line 7: the time is not in a known format]")
}

func TestUselessLogsAreNamedForWhatTheyAre(t *testing.T) {
	for log, want := range map[string]string{
		"a,b\n1,2": "known formats",
		strings.TrimSuffix(combined, ` "-" "Bot/1"`):                      `"combined" format`,
		`{"ts":1,"request":{"remote_ip":"192.0.2.1","uri":"/"}}`:          "no line has a User-Agent",
		`{"logger":"tls","msg":"renewed"}`:                                "no requests",
		`{"ts":1,"logger":"botgate.decisions","v":2,"verdict":"spoofed"}`: "version 2",
	} {
		_, _, err := read(log)
		testkit.Fails(t, err, want)
	}
}

func TestDecisionLogOfVersion1OpensWhole(t *testing.T) {
	log := string(testkit.Read(t, filepath.Join(testkit.Root(), "testdata/formats/decisions-v1.log")))
	entries, result, err := readAll(nil, log)
	testkit.Must(t, err)
	for _, e := range entries {
		fields, err := json.Marshal(e.Decision)
		testkit.Must(t, err)
		testkit.Contains(t, log, `"msg":"decision",`+string(fields[1:]))
	}
	testkit.Equal(t, "entries and lines", [2]int{len(entries), result.Files[0].Lines}, [2]int{3, 3})
}

func FuzzRead(f *testing.F) {
	for _, pair := range lines {
		f.Add(pair[0])
	}
	for _, sample := range samples(f) {
		f.Add(sample[:min(len(sample), 1200)])
	}
	for _, wrap := range wrappers {
		f.Add(wrap(combined))
	}
	f.Fuzz(func(t *testing.T, log string) {
		entries, result, _ := readAll(nil, log)
		for _, summary := range result.Files {
			if len(entries)+result.Joined+summary.Other+summary.Parts+summary.Unreadable < summary.Lines {
				t.Errorf("lines were lost: %d entries, %+v", len(entries), summary)
			}
		}
		if text := strings.Join(describe(entries), ""); !utf8.ValidString(text) {
			t.Errorf("not UTF-8: %q", text)
		}
	})
}
