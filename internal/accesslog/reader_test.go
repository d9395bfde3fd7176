package accesslog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/botgate/botgate/internal/testkit"
)

func read(log string) (entries []string, summary Summary, err error) {
	summary, err = Read(strings.NewReader(log), func(batch []Entry) error {
		for _, e := range batch {
			entries = append(entries, fmt.Sprintf("%s %s %s|%s %s|%d %d %s|%s", e.Time.Round(1e6).Format("2006-01-02T15:04:05.999"), e.Addr, e.Host, e.Method, e.URI, e.Status, e.Bytes, e.Duration, e.UserAgent))
		}
		return nil
	})
	return entries, summary, err
}

const (
	combined = `192.0.2.1 - - [01/Dec/2026:13:00:05 +0100] "GET /café HTTP/1.1" 200 12 "-" "Bot/1"`
	parsed   = "2026-12-01T12:00:05 192.0.2.1 |GET /café|200 12 0s|Bot/1"
	request  = `"request":{"remote_ip":"10.0.0.1","client_ip":"192.0.2.1","method":"GET","host":"a","uri":"/","headers":{"User-Agent":["Bot/1"]}}`
	caddy    = "2026-12-01T12:00:05 192.0.2.1 a|GET /|200 12 1s|Bot/1"
)

var lines = map[string]string{
	combined:                    parsed,
	"a.example:443 " + combined: "2026-12-01T12:00:05 192.0.2.1 a.example:443|GET /café|200 12 0s|Bot/1",
	combined + ` "10.0.0.1" rt=0.250 uct="0.001"`:                                                                                                                            "2026-12-01T12:00:05 192.0.2.1 |GET /café|200 12 250ms|Bot/1",
	strings.Replace(combined, "é", "\xe9", 1):                                                                                                                                parsed,
	strings.Replace(combined, "é", `\xc3\xa9`, 1):                                                                                                                            parsed,
	strings.Replace(combined, "- -", "- Jo Ann", 1):                                                                                                                          parsed,
	strings.Replace(combined, "- -", "ident user", 1):                                                                                                                        parsed,
	strings.Replace(combined, "192.0.2.1", "::ffff:192.0.2.1, 10.0.0.1", 1):                                                                                                  parsed,
	strings.Replace(combined, "/café", "http://a.example/café", 1):                                                                                                           parsed,
	strings.Replace(combined, "01/Dec/2026:13:00:05 +0100", "2026-12-01T12:00:05+00:00", 1):                                                                                  parsed,
	strings.TrimSuffix(combined, `/1"`):                                                                                                                                      strings.TrimSuffix(parsed, "/1"),
	`::1 - - [01/Dec/2026:12:00:05 +0000] "\x16\x03" 400 - "-" "a \"b\" \\"`:                                                                                                 `2026-12-01T12:00:05 ::1 | |400 0 0s|a "b" \`,
	`{"ts":1796126406,"logger":"http.log.access.log0",` + request + `,"duration":1,"size":12,"status":200}`:                                                                  caddy,
	`{"ts":1796126406000.0,` + request + `,"duration":1000000000,"size":12,"status":200}`:                                                                                    caddy,
	`{"ts":1796126406000000000,` + request + `,"duration":"1s","size":12,"status":200}`:                                                                                      caddy,
	`{"ts":"2026-12-01T13:00:06.000+0100",` + request + `,"duration":1.0,"size":12,"status":200}`:                                                                            caddy,
	`{"ts":"2026-12-01T12:00:06.000000001Z",` + request + `,"duration":1,"size":12,"status":200}`:                                                                            caddy,
	`{"ts":"2026/12/01 12:00:06.000",` + request + `,"duration":1,"size":12,"status":200}`:                                                                                   caddy,
	`{"ts":"01/Dec/2026:12:00:06 +0000",` + request + `,"duration":1,"size":12,"status":200,"resp_headers":{"`:                                                               caddy,
	"2026/12/01 12:00:06.000\tINFO\thttp.log.access\thandled request\t{" + request + `, "duration": 1, "size": 12, "status": 200}`:                                           caddy,
	`{"ts":1796126406,"request":{"remote_addr":"192.0.2.1:4711","method":"GET","host":"a","uri":"/","headers":{"User-Agent":["Bot/1"]}},"latency":1,"size":12,"status":200}`: caddy,
	`{"ts":1796126405,` + strings.TrimSuffix(request, `/1"]}}`):                                                                                                              "2026-12-01T12:00:05 192.0.2.1 a|GET /|0 0 0s|Bot",
}

func TestEveryFormat(t *testing.T) {
	for line, want := range lines {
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
	testkit.Equal(t, "half an archive gives entries", len(entries) > n/4, true)
	testkit.Contains(t, fmt.Sprint(summary.Problems), "the rest cannot be read")
}

func TestUnreadableLinesAreCountedAndTheRunGoesOn(t *testing.T) {
	entries, summary, err := read(strings.Join([]string{
		combined, "", "rubbish", strings.Repeat("x", 3*blockSize), `{"level":"info","logger":"tls","msg":"renewed","status":"ok"}`,
		`{"logger":"http.log.error","msg":"x",` + request + "}", strings.Replace(combined, "Dec", "Dez", 1), combined,
	}, "\n"))
	testkit.Must(t, err)
	testkit.Equal(t, "entries", len(entries), 2)
	testkit.Equal(t, "summary", fmt.Sprint(summary), "{7 3 2 0 [line 3: not in a known format line 4: not in a known format line 7: the time is not in a known format]}")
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
	summary, err := Read(strings.NewReader(log), func(batch []Entry) error {
		for _, e := range batch {
			fields, err := json.Marshal(e.Decision)
			testkit.Must(t, err)
			testkit.Contains(t, log, `"msg":"decision",`+string(fields[1:]))
		}
		return nil
	})
	testkit.Equal(t, "summary", fmt.Sprint(summary, err), "{3 0 0 0 []} <nil>")

	entries, summary, _ := read(log + combined)
	testkit.Equal(t, "entries and doubles beside an access line", [2]int{len(entries), summary.Doubled}, [2]int{1, 3})
}

func FuzzRead(f *testing.F) {
	for line := range lines {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, log string) {
		entries, summary, _ := read(log)
		if len(entries)+summary.Other+summary.Doubled+summary.Unreadable < summary.Lines {
			t.Errorf("lines were lost: %d entries, %+v", len(entries), summary)
		}
		if text := strings.Join(entries, ""); !utf8.ValidString(text) {
			t.Errorf("not UTF-8: %q", text)
		}
	})
}
