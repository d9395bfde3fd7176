package accesslog

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

// These are logs as particular services write them.

func TestCaddysWholeDurationsGetTheirUnitOrNone(t *testing.T) {
	for durations, want := range map[string]string{
		"0 3 250 61000 12":        "[0s 3ms 250ms 1m1s 12ms] 0",
		"1500":                    "[1.5s] 0",
		"48000 250000000 1200000": "[48µs 250ms 1.2ms] 0",
		"0.25 2 0.5":              "[250ms 2s 500ms] 0",
		`"1.5ms" "2s"`:            "[1.5ms 2s] 0",
		"30000 45000":             "[0s 0s] 2",
	} {
		var log string
		for duration := range strings.FieldsSeq(durations) {
			log += `{"ts":1796126406,` + asked + `,"duration":` + duration + `,"status":200}` + "\n"
		}
		entries, result, err := readAll(nil, log)
		testkit.Must(t, err)
		var got []string
		for _, e := range entries {
			got = append(got, e.Duration.String())
		}
		testkit.Equal(t, durations, fmt.Sprint(got, result.Files[0].NoDuration), want)
	}
}

func TestOnlyVisitorsRequestsCountInLogpush(t *testing.T) {
	var log string
	for _, field := range []string{`"ClientRequestSource":"eyeball"`, `"ClientRequestSource":"edgeWorkerFetch"`, `"WorkerSubrequest":true`, `"RayID":"1"`} {
		log += `{"EdgeStartTimestamp":1796126405,"ClientIP":"192.0.2.1","ClientRequestURI":"/","ClientRequestUserAgent":"Bot/1",` + field + "}\n"
	}
	_, summary, err := read(log)
	testkit.Must(t, err)
	testkit.Equal(t, "requests and other lines", fmt.Sprint(summary.Requests, summary.Other), "2 2")
}

func TestCloudFrontsSecondVersionAndQuotedW3C(t *testing.T) {
	const (
		want    = "[2026-12-01T12:00:05 192.0.2.1 a|GET /b?c=1|200 12 250ms|Bot/1 (a+b; c: d)]"
		columns = "c-ip cs-method x-host-header cs-uri-stem cs-uri-query sc-status sc-bytes time-taken cs(User-Agent)\n"
		values  = "192.0.2.1 GET a /b c=1 200 12 0.250 "
		encoded = "Bot/1%20(a+b;%20c:%20d)"
		members = `"c-ip":"192.0.2.1","cs-method":"GET","cs(Host)":"d1.example","x-host-header":"a","cs-uri-stem":"/b","cs-uri-query":"c=1",` +
			`"sc-status":"200","sc-bytes":"12","time-taken":"0.250","x-forwarded-for":"-","cs(User-Agent)":"` + encoded + `"}`
	)
	tabs := strings.NewReplacer(" ", "\t").Replace
	for name, log := range map[string]string{
		"JSON with a date":      `{"date":"2026-12-01","time":"12:00:05",` + members,
		"JSON with a timestamp": `{"timestamp(ms)":"1796126405000","DistributionId":"E1",` + members,
		"JSON with both":        `{"timestamp":1796126405,"date":"2026-12-01","time":"12:00:05",` + members,
		"W3C with a timestamp":  "#Version: 1.0\n#Fields: timestamp(ms) " + columns + tabs("1796126405000 "+values+encoded),
		"W3C with both":         "#Fields: timestamp(ms) date time " + columns + tabs("1796126405000 2026-12-01 12:00:05 "+values+encoded),
		"plain":                 tabs("date time " + columns + "2026-12-01 12:00:05 " + values + encoded),
		"a quoted field":        "#Fields: date time " + columns + "2026-12-01 12:00:05 " + values + `"Bot/1 (a+b; c: d)"`,
		"all fields quoted":     "#Fields: date time " + columns + `"2026-12-01" "12:00:05" "` + strings.ReplaceAll(values, " ", `" "`) + `Bot/1 (a+b; c: d)"`,
	} {
		got, _, err := read(log)
		testkit.Must(t, err)
		testkit.Equal(t, name, fmt.Sprint(got), want)
	}
}

// watched is a log that counts how many are open, and how much has been read.
type watched struct {
	io.Reader
	open, bytes *int
}

func (c watched) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	*c.bytes += n
	return n, err
}

func (c watched) Close() error {
	*c.open--
	return nil
}

func TestAnyNumberOfOverlappingFilesIsReadWithFewOpen(t *testing.T) {
	const files = 400
	log := combined + "\n" + strings.Replace(combined, "13:00:05", "14:00:05", 1)
	var open, mostOpen, bytes, requests int
	var sources []Source
	for range files {
		sources = append(sources, Source{Reopens: true, Open: func() (io.ReadCloser, error) {
			open++
			mostOpen = max(mostOpen, open)
			return watched{Reader: strings.NewReader(log), open: &open, bytes: &bytes}, nil
		}})
	}
	result, err := Read(t.Context(), sources, nil, func(batch []Entry) error {
		requests += len(batch)
		return nil
	})
	testkit.Must(t, err)
	testkit.Equal(t, "requests", requests, 2*files)
	testkit.Equal(t, "the most that were open", mostOpen, maxOpenFiles)
	testkit.Equal(t, "files read late", result.Late, files-maxOpenFiles)
}

func TestJunkIsRefusedFromItsStart(t *testing.T) {
	const line = "nothing of the kind\n"
	var open, bytes int
	junk := watched{Reader: strings.NewReader(strings.Repeat(line, 1_000_000)), open: &open, bytes: &bytes}
	sources := []Source{{Open: func() (io.ReadCloser, error) { return junk, nil }}}
	_, err := Read(t.Context(), sources, nil, func([]Entry) error { return nil })
	testkit.Fails(t, err, "no line could be read", "--log-format")
	testkit.AtMost(t, "lines read", bytes/len(line), 2*maxJunk)
}
