package audit

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/audit/accesslog"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/traffic/report"
	"github.com/botgate/botgate/internal/traffic/stats"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify"
)

func testdata(name string) string { return filepath.Join(testkit.Root(), "testdata", name) }

// run audits on a day when the sample log is recent.
func run(t *testing.T, config verify.Config, options Options, logs ...string) *stats.Report {
	t.Helper()
	config.Offline = true
	config.Now = func() time.Time { return time.Date(2026, 12, 25, 0, 0, 0, 0, time.UTC) }
	if config.RangesDir == "" {
		config.RangesDir = testdata("ranges")
	}
	var err error
	options.Gate, err = gate.New(gate.Config{Verify: config})
	testkit.Must(t, err)
	var sources []accesslog.Source
	for _, log := range logs {
		open := func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(log)), nil }
		sources = append(sources, accesslog.Source{Name: "log", Open: open})
	}
	r, err := Run(t.Context(), options, sources)
	testkit.Must(t, err)
	return r
}

func textOf(t *testing.T, r *stats.Report) string {
	var out strings.Builder
	testkit.Must(t, report.WriteText(&out, r))
	return out.String()
}

func botOf(r *stats.Report, id string) *stats.Bot {
	return r.Bots[slices.IndexFunc(r.Bots, func(b *stats.Bot) bool { return b.Bot == id })]
}

func sum(values []int) (total int) {
	for _, n := range values {
		total += n
	}
	return total
}

func line(ip, uri string, size int, userAgent string) string {
	return fmt.Sprintf("%s - - [21/Dec/2026:00:00:00 +0000] \"GET %s HTTP/1.1\" 200 %d \"-\" \"%s\"\n", ip, uri, size, userAgent)
}

func TestSampleLogsFindings(t *testing.T) {
	file := robots.Parse(testkit.Read(t, testdata("site/robots.txt")))
	r := run(t, verify.Config{}, Options{Robots: file}, string(testkit.Read(t, testdata("access.log"))))
	g := botOf(r, "googlebot")
	testkit.Equal(t, "Googlebot", fmt.Sprint(g.Requests, g.Verified, g.Spoofed, g.Throttled, g.Statuses[404], sum(g.Timeline), g.UnprovenAddresses), "87 75 12 4 12 87 [203.0.113.9]")
	testkit.Equal(t, "timeline", fmt.Sprint(len(g.Timeline), r.TimelineStepSeconds), "72 3600")
	testkit.Equal(t, "impostor", *r.Impostors[0], stats.Impostor{Address: "203.0.113.9", Bot: "googlebot", Counted: stats.Counted{Requests: 12}, Example: "/admin"})
	testkit.Equal(t, "violation", *r.Violations[0], stats.Violation{Bot: "claudebot", Rule: "Disallow: /calendar/", Counted: stats.Counted{Requests: 24}, Example: "/calendar/2029/01"})
	testkit.Equal(t, "refusal", fmt.Sprintln(r.SearchRefusals[0].Example, r.SearchRefusals[0].LongestSeconds), "/blog/water 12000\n")
	testkit.Equal(t, "traps", fmt.Sprintln(len(r.Traps), r.Traps[0].Path, r.Traps[0].Parameters, r.Traps[1].Path), "2 /shop [colour size sort] /calendar/*/*\n")
	testkit.Equal(t, "disguised", r.Disguised[0].Address+" "+r.Disguised[0].List, "198.51.100.20 gptbot")
	testkit.Equal(t, "unlisted", r.Unlisted[0].Name, "TeaIndexBot")
	testkit.Equal(t, "warnings", len(r.Warnings), 0)
}

func TestRealLogs(t *testing.T) {
	for name, want := range map[string]string{
		"elastic-apache-2015.log": "10000 0, 543 539 0 map[old_log:4], 58 0, 0",
		"rootly-apache-2025.log":  "4775 0, 66 31 0 map[proxy_address:35], 41 0, 3351",
	} {
		r := run(t, verify.Config{RangesDir: testkit.Corpus(t, "ranges")}, Options{}, string(testkit.Read(t, testkit.Corpus(t, "logs/"+name))))
		g, b := botOf(r, "googlebot"), botOf(r, "bingbot")
		for _, other := range r.Bots { // the logs' notes count every agent with Googlebot in its name
			if strings.HasPrefix(other.Bot, "googlebot-") {
				g.Requests, g.Verified, g.Spoofed = g.Requests+other.Requests, g.Verified+other.Verified, g.Spoofed+other.Spoofed
				for reason, n := range other.Reasons {
					g.Reasons[reason] += n
				}
			}
		}
		testkit.Equal(t, name, fmt.Sprintf("%d %d, %d %d %d %v, %d %d, %d", r.Lines, r.Skipped, g.Requests, g.Verified, g.Spoofed, g.Reasons, b.Requests, b.Spoofed, r.CDNRequests), want)
		testkit.Equal(t, name+": swarms", len(r.Swarms), 0)
		testkit.Equal(t, name+" warns of a CDN", strings.Contains(fmt.Sprint(r.Warnings), "CDN"), r.CDNRequests > 0)
	}
}

func TestDecisionLogKeepsItsVerdicts(t *testing.T) {
	r := run(t, verify.Config{}, Options{}, string(testkit.Read(t, testdata("formats/decisions-v1.log"))))
	g := botOf(r, "googlebot")
	testkit.Equal(t, "Googlebot", fmt.Sprint(g.Verified, g.Throttled, g.Observed.Denied, g.UnprovenAddresses), "1 1 1 [192.0.2.1]")
	testkit.Equal(t, "a bot that only the log knows", botOf(r, "acme").RobotsViolations, 1)
}

func TestOnlyPagesPastTheirOwnLimitAreOversized(t *testing.T) {
	var log string
	for uri, size := range map[string]int{"/exact": 2 << 20, "/over": 2<<20 + 1, "/a.PDF?x": 64 << 20, "/big.pdf": 65 << 20, "/film.mp4": 99 << 20} {
		log += line("192.0.2.1", uri, size, "Googlebot")
	}
	r := run(t, verify.Config{}, Options{}, log)
	testkit.Equal(t, "pages", fmt.Sprintln(len(r.Oversized), r.Oversized[0].URI, r.Oversized[1].URI), "2 /big.pdf /over\n")
}

func TestEachAddressIsLookedUpOnce(t *testing.T) {
	dns := testkit.NewDNS(t)
	dns.Host("203.0.113.2", "a.spider.yandex.com")
	log := strings.Repeat(line("203.0.113.2", "/", 1, "YandexBot")+line("203.0.113.3", "/", 1, "YandexBot"), 5000)
	r := run(t, verify.Config{Resolvers: []string{dns.Addr}, DNSTimeout: 10 * time.Second}, Options{}, log)
	b := botOf(r, "yandexbot")
	testkit.Equal(t, "verified, spoofed and queries", [3]int{b.Verified, b.Spoofed, dns.Queries()}, [3]int{5000, 5000, 3})
}

func TestFrequentImpostorOutlastsACrowdInBoundedTables(t *testing.T) {
	var log strings.Builder
	for i := range 3 * maxRemembered {
		if log.WriteString(line(testkit.Addr(i).String(), "/", 1, "Googlebot")); i%100 == 0 {
			log.WriteString(line("203.0.113.9", "/", 1, "Googlebot"))
		}
	}
	r := run(t, verify.Config{}, Options{}, log.String())
	testkit.Equal(t, "first impostor", fmt.Sprintln(r.Impostors[0].Address, r.Impostors[0].Requests), "203.0.113.9 600\n")
	testkit.Equal(t, "spoofed", botOf(r, "googlebot").Spoofed, 60_600)
}

func TestRememberedIdentitiesAreBounded(t *testing.T) {
	g, err := gate.New(gate.Config{Verify: verify.Config{Offline: true}})
	testkit.Must(t, err)
	j := newJudge(g, nil, new(Options))
	batch := make([]accesslog.Entry, 1000)
	for n := 0; n < 3*maxRemembered; n += len(batch) {
		for i := range batch {
			batch[i] = accesslog.Entry{UserAgent: "Googlebot", Addr: testkit.Addr(n + i)}
		}
		j.prepare(t.Context(), batch)
	}
	testkit.Below(t, "identities are bounded", len(j.identities), 2*maxRemembered)
}

func TestLogTextStaysText(t *testing.T) {
	const hostile = `<script>alert(1)</script>\x1b[2J` + "\u202e\u009b\U000e0041{env.HOME}"
	log := line("203.0.113.9", "/"+hostile, 1, "Googlebot") + line("203.0.113.9", "/", 1, "EvilBot "+hostile)
	for i := range 30 {
		log += line("198.51.100.17", fmt.Sprintf("/%s?sort=%d&b", hostile, i), 1, "GPTBot")
	}
	r := run(t, verify.Config{}, Options{}, log)
	for format, c := range map[string]struct {
		write     func(io.Writer, *stats.Report) error
		forbidden []string
	}{
		"text": {report.WriteText, []string{"\x1b", "\u202e"}},
		"JSON": {report.WriteJSON, []string{"\x1b", "\u202e", "\u009b", "\U000e0041"}},
		"HTML": {report.WriteHTML, []string{"\x1b", "\u202e", "<script", "ZgotmplZ"}},
	} {
		var out bytes.Buffer
		testkit.Must(t, c.write(&out, r))
		testkit.Contains(t, strings.ReplaceAll(out.String(), `\u001b`, `\x1b`), `\x1b[2J\u202e\u009b`)
		for _, text := range c.forbidden {
			testkit.Equal(t, fmt.Sprintf("%s holds %q", format, text), strings.Contains(out.String(), text), false)
		}
	}
	testkit.Equal(t, "the trap is found, but kept out of the Caddyfile", len(r.Traps) == 1 && !strings.Contains(fmt.Sprint(r.Advice), "env"), true)
}

func TestSinceCanLeaveAnEmptyReport(t *testing.T) {
	r := run(t, verify.Config{}, Options{Since: time.Date(2026, 12, 22, 0, 0, 0, 0, time.UTC)}, line("192.0.2.1", "/", 1, "Googlebot"))
	var out bytes.Buffer
	for _, write := range []func(io.Writer, *stats.Report) error{report.WriteText, report.WriteHTML, report.WriteJSON} {
		testkit.Must(t, write(&out, r))
	}
	testkit.Contains(t, out.String(), "1 line, 0 unreadable; no requests", "No request claimed to come from a bot", `"bots": []`)
}
