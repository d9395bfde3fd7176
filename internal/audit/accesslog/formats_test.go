package accesslog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/testkit"
)

// samples returns the sample of each format, by file name.
func samples(t testing.TB) map[string]string {
	paths, _ := filepath.Glob(filepath.Join(testkit.Root(), "testdata/logs/*.log"))
	logs := map[string]string{}
	for _, path := range paths {
		logs[filepath.Base(path)] = string(testkit.Read(t, path))
	}
	testkit.Equal(t, "samples", len(logs), 13)
	return logs
}

func inJSON(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func prefixed(prefix string) func(string) string {
	return func(line string) string { return prefix + line }
}

func inDocker(text string) string {
	return `{"log":` + inJSON(text) + `,"stream":"stdout","time":"2026-12-25T10:00:00.1Z"}`
}

var wrappers = map[string]func(line string) string{
	"none":                prefixed(""),
	"Docker":              func(line string) string { return inDocker(line + "\n") },
	"Kubernetes":          prefixed("2026-12-25T10:00:00.1Z stdout F "),
	"journalctl":          prefixed("Dec 25 10:00:00 web caddy[71]: "),
	"syslog on the 5th":   prefixed("<190>Dec  5 10:00:00 web nginx: "),
	"rsyslog":             prefixed("2026-12-25T10:00:00.123456+01:00 web caddy[71]: "),
	"RFC 5424":            prefixed(`<14>1 2026-12-25T10:00:00Z fw caddy - - [meta sequenceId="1"][a b="]"] `),
	"RFC 5424, no data":   prefixed(`<14>1 2026-12-25T10:00:00Z fw caddy - - - `),
	"timestamps":          prefixed("2026-12-25T10:00:00.000000001Z "),
	"Compose":             prefixed("caddy-1  | "),
	"Compose with time":   prefixed("caddy-1  | 2026-12-25T10:00:00.000000001Z "),
	"Compose in colour":   prefixed("\x1b[36mcaddy-1  | \x1b[0m"),
	"kubectl":             prefixed("[pod/caddy-0/caddy] "),
	"grep":                prefixed("/var/log/access.log.1:"),
	"grep -Hn":            prefixed("access.log:12:"),
	"grep -n":             prefixed("12:"),
	"grep -n, further on": prefixed("2600:"),
	"grep and syslog":     prefixed("syslog.2:Dec 25 10:00:00 web caddy[71]: "),
	"journal as JSON":     func(line string) string { return `{"_PID":"71","MESSAGE":` + inJSON(line) + `}` },
	"journal as bytes": func(line string) string {
		return `{"MESSAGE":` + strings.ReplaceAll(fmt.Sprintf("%d", []byte(line)), " ", ",") + `}`
	},
	"journal in parts": func(line string) string {
		part := func(text, marks string) string {
			return `{"MESSAGE":` + inJSON(text) + `,"CONTAINER_PARTIAL_ID":"a1",` + marks + `}`
		}
		return part(line[:4], `"CONTAINER_PARTIAL_LAST":"false","CONTAINER_PARTIAL_MESSAGE":"true"`) + "\n" +
			part(line[4:], `"CONTAINER_PARTIAL_LAST":"true"`)
	},
	"journal in its own parts": func(line string) string {
		return `{"_STREAM_ID":"a1","_LINE_BREAK":"line-max","MESSAGE":` + inJSON(line[:4]) + "}\n" +
			`{"_STREAM_ID":"b2","MESSAGE":"other"}` + "\n" + `{"_STREAM_ID":"a1","MESSAGE":` + inJSON(line[4:]) + "}"
	},
	"Kubernetes in parts": func(line string) string {
		return "2026-12-25T10:00:00.1Z stdout P " + line[:4] + "\n2026-12-25T10:00:00.1Z stderr F other\n" +
			"2026-12-25T10:00:00.1Z stdout F " + line[4:]
	},
}

func TestEveryFormatInEveryWrapperGivesTheSameRequests(t *testing.T) {
	const googlebot = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
	const want = "10:00:01 192.0.2.1 GET /blog/tea?page=2 200 5120 " + googlebot + "\n" +
		"10:00:02 203.0.113.9 GET /admin 404 153 " + googlebot + "\n" +
		"10:00:03 198.51.100.17 GET /private/ 403 24 Mozilla/5.0 (compatible; GPTBot/1.3; +https://openai.com/gptbot)\n" +
		"10:00:04 2001:db8::7 GET / 200 812 Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0\n" +
		"10:00:05 203.0.113.40 GET / 200 812 Kettle/0.3 (+https://kettle.example)\n"
	noHost := map[string]bool{"nginx-main.log": true, "ingress-nginx.log": true, "traefik-common.log": true}
	noDuration := map[string]bool{"nginx-main.log": true, "apache-vhost.log": true, "proxy-manager.log": true}

	for format, sample := range samples(t) {
		for wrapper, wrap := range wrappers {
			what := format + " in " + wrapper
			var log, got strings.Builder
			for line := range strings.Lines(sample) {
				log.WriteString(wrap(strings.TrimSuffix(line, "\n")) + "\n")
			}
			entries, result, err := readAll(nil, log.String())
			if err != nil {
				t.Errorf("%s: %v", what, err)
				continue
			}
			for _, e := range entries {
				at := e.Time.Round(time.Second).Format(time.TimeOnly)
				fmt.Fprintln(&got, at, e.Addr, e.Method, e.URI, e.Status, e.Bytes, e.UserAgent+e.Doubt+cmp.Or(e.Hops.Chain, e.Hops.Named))
				testkit.Equal(t, what+" has the host", netaddr.CanonicalHost(e.Host) == "tea.example", !noHost[format])
				testkit.Equal(t, what+" has the duration", e.Duration == 12*time.Millisecond, !noDuration[format])
			}
			testkit.Equal(t, what, got.String(), want)
			testkit.Equal(t, what+": unreadable lines", result.Files[0].Unreadable, 0)
		}
	}
}

func TestOtherProgramsLinesInAWrapperAreNotUnreadable(t *testing.T) {
	wrap := wrappers["journalctl"]
	long := strings.Replace(combined, "/café", "/"+strings.Repeat("a", 20<<10), 1)
	entries, summary, err := read(strings.Join([]string{
		"-- Boot 5f2c --",
		"Dec 25 10:00:00 web systemd[1]: Started caddy.service.",
		wrap(`{"level":"info","ts":1796126405,"msg":"serving initial configuration"}`),
		wrap(combined),
		inDocker(long[:16<<10]),
		inDocker(long[16<<10:] + "\n"),
		wrap(`192.0.2.1 GET / HTTP/1.1 in a layout of its own`),
	}, "\n"))
	testkit.Must(t, err)
	testkit.Equal(t, "entries, other, parts and unreadable", [4]int{len(entries), summary.Other, summary.Parts, summary.Unreadable}, [4]int{2, 3, 1, 1})
	testkit.Contains(t, entries[1], "aaa|200 12 0s|Bot/1")
}

func TestVariantsOfAFormatAreRead(t *testing.T) {
	const tail = `|GET /a?b=1|200 12 0s|Bot 1`
	for _, line := range []string{
		`{"time":"01/Dec/2026:12:00:05 +0000","ip":"192.0.2.1","request":"GET /a?b=1 HTTP/1.1","response":200,"bytes":12,"agent":"Bot 1"}`,
		`{ "date": "2026-12-01T12:00:05Z", "remote_ip": "192.0.2.1", "path": "/a", "args": "b=1", "status": "200", "size": "12", "User_Agent": "Bot\x201" }`,
		`{"msec":"1796126405.000","remote_addr":"192.0.2.1","uri":"/index.php","request_uri":"/a?b=1","status":200,"bytes_sent":99,"body_bytes_sent":12,"http_user_agent":"Bot\u00201"}`,
		`{"ClientIP":"192.0.2.1","ClientRequestURI":"/a?b=1","ClientRequestUserAgent":"Bot 1","EdgeResponseStatus":200,"EdgeResponseBytes":12,"EdgeStartTimestamp":"2026-12-01T12:00:05Z"}`,
		`[01/Dec/2026:12:00:05 +0000] 200 - GET https - "/a?b=1" [Client 192.0.2.1] [Length 12] [Gzip -] "Bot 1" "-"`,
		strings.ReplaceAll(`2026-12-01 12:00:05 AAA1 12 192.0.2.1 GET - /a 200 - Bot%25201 b=1 - Miss id - https 80 - -`, " ", "\t"),
		"#Fields: date time c-ip\n#Fields: c-ip date time cs-uri-stem cs-uri-query sc-status sc-bytes cs(User-Agent)\n" +
			"192.0.2.1 2026-12-01 12:00:05 /a b=1 200 12 Bot+1",
	} {
		entries, _, err := read(line)
		testkit.Equal(t, line, fmt.Sprint(entries, err), "[2026-12-01T12:00:05 192.0.2.1 "+tail+"] <nil>")
	}
}

func TestTheFirstTimeAfterTheUserAgentIsTheRequests(t *testing.T) {
	for tail, want := range map[string]time.Duration{
		` 0.000 0.001`:                       0,
		` xff= rt=0.002`:                     2 * time.Millisecond,
		` xff=192.0.2.7, 192.0.2.8 rt=0.002`: 2 * time.Millisecond,
		` www.abc rooms 0.002`:               2 * time.Millisecond,
	} {
		entries, _, err := readAll(nil, combined+tail)
		testkit.Must(t, err)
		testkit.Equal(t, tail, entries[0].Duration, want)
	}
}

func TestALinesOwnColonsAndTabsSurviveEveryWrapper(t *testing.T) {
	console := "\tINFO\thttp.log.access\thandled request\t{" + asked + `, "duration": 1.0, "size": 12, "status": 200}`
	for line, want := range map[string]string{
		"2026/12/01 12:00:06.000" + console:                                                                            caddy,
		"01/Dec/2026:07:00:06 -0500" + console:                                                                         caddy,
		"2026/12/01 12:00:06.000" + strings.ReplaceAll(console, "\t", "        "):                                      caddy, // as journalctl shows it
		strings.Replace(decisionLine(0, "192.0.2.1", "/", 403), `"status"`, `"robots_rule":"Disallow: /","status"`, 1): "2026-12-01T12:00:00.5 192.0.2.1 a|GET /|403 0 0s|Bot/1",
		strings.Replace(combined, "192.0.2.1", "2600:3c00::1", 1):                                                      strings.Replace(parsed, "192.0.2.1", "2600:3c00::1", 1),
	} {
		for name, wrap := range wrappers {
			if name == "grep -n, further on" && strings.HasPrefix(line, "2600:") {
				continue // Nothing tells that line number from the start of an address.
			}
			entries, _, err := read(wrap(strings.TrimSpace(line)))
			testkit.Equal(t, line+" in "+name, fmt.Sprint(entries, err), "["+want+"] <nil>")
		}
	}
}

func TestALineThatJournalctlLeftOutIsReportedWithTheWayOut(t *testing.T) {
	_, summary, _ := read(combined + "\n" + `{"_PID":"71","MESSAGE":null}`)
	testkit.Contains(t, fmt.Sprint(summary.Problems), "line 2", "--all")
}

func TestAUserNameCannotHideOrForgeALine(t *testing.T) {
	for _, user := range []string{
		"a [b", "a] b", `a] \x22GET`, `a] \"GET`, `""`, "[02/Jan/2000:00:00:00 +0000]", "66.249.66.1", "- 66.249.66.1 - -", "66.249.66.1 - -", "a | b",
	} {
		entries, _, err := read(strings.Replace(combined, "- -", "- "+user, 1))
		testkit.Equal(t, user, fmt.Sprint(entries, err), "["+parsed+"] <nil>")
	}
}

func TestTheClientIsFoundAsCaddysStrictModeWould(t *testing.T) {
	const rest = ` - - [01/Dec/2026:12:00:05 +0000] "GET / HTTP/1.1" 200 1 "-" "Bot/1"`
	caddyLine := func(client, header, value string) string {
		return fmt.Sprintf(`{"ts":1,"request":{"remote_ip":"203.0.113.7","client_ip":%q,"uri":"/","headers":{"User-Agent":["Bot/1"],%q:[%s]}}}`,
			client, header, value)
	}
	const proxy, client = "203.0.113.7 untrusted_forwarder", "192.0.2.1 "
	for _, c := range []struct{ line, untrusted, trusted string }{
		{line: "203.0.113.7" + rest + ` "192.0.2.1"`, untrusted: proxy, trusted: client},
		{line: "203.0.113.7" + rest + ` "junk, 192.0.2.1, 203.0.113.8"`, untrusted: proxy, trusted: client},
		{line: "203.0.113.7" + rest + ` rt=0.001 xff="192.0.2.1"`, untrusted: proxy, trusted: client},
		{line: "203.0.113.7" + rest + ` xff=junk, 192.0.2.1, 203.0.113.8 rt=0.001`, untrusted: proxy, trusted: client},
		{line: "203.0.113.7" + rest + ` 0.001 junk, 192.0.2.1`, untrusted: proxy, trusted: client},
		{line: "203.0.113.7" + rest + ` 0.001 192.0.2.1`, untrusted: proxy, trusted: client},
		{line: "203.0.113.7" + rest + ` 198.51.100.80 "192.0.2.1"`, untrusted: proxy, trusted: client},
		{line: "203.0.113.7 junk, 192.0.2.1" + rest[2:], untrusted: proxy, trusted: client},
		{line: "192.0.2.1, 203.0.113.7" + rest, untrusted: proxy, trusted: client},
		{line: "192.0.2.1 203.0.113.7" + rest, untrusted: proxy, trusted: client},
		{line: `"192.0.2.1, 203.0.113.8" 203.0.113.7` + rest, untrusted: proxy, trusted: client},
		{line: caddyLine("203.0.113.7", "X-Forwarded-For", `"192.0.2.1","203.0.113.8"`), untrusted: proxy, trusted: client},
		{line: caddyLine("203.0.113.7", "Cf-Connecting-Ip", `"192.0.2.1"`), untrusted: proxy, trusted: client},
		{line: caddyLine("203.0.113.7", "Forwarded", `"for=192.0.2.1;proto=https"`), untrusted: proxy, trusted: client},
		{line: caddyLine("203.0.113.7", "Cloudfront-Viewer-Address", `"192.0.2.1:4000"`), untrusted: proxy, trusted: client},
		{line: "203.0.113.7 (192.0.2.1)" + rest, untrusted: proxy, trusted: client},
		{line: `{"client_ip":"192.0.2.1","remote_addr":"203.0.113.7","ts":1,"uri":"/","ua":"Bot"}`, untrusted: proxy, trusted: client},
		{line: `{"http_fly_client_ip":"192.0.2.1","remote_addr":"203.0.113.7","ts":1,"uri":"/","ua":"Bot"}`, untrusted: proxy, trusted: client},
		{line: `{"request_X-Real-Ip":"192.0.2.1","ClientHost":"203.0.113.7","time":1,"RequestPath":"/","request_User-Agent":"Bot"}`, untrusted: proxy, trusted: client},
		{line: "203.0.113.7" + rest + ` "240.16.0.1"`, untrusted: proxy, trusted: "240.16.0.1 "},

		// The left end is the client's own word.
		{line: "203.0.113.7" + rest + ` "66.249.66.1, 192.0.2.1"`, untrusted: proxy, trusted: "192.0.2.1 untrusted_forwarder"},
		{line: caddyLine("66.249.66.1", "X-Forwarded-For", `"66.249.66.1, 192.0.2.1"`), untrusted: "66.249.66.1 ", trusted: "192.0.2.1 untrusted_forwarder"},
		{line: "203.0.113.7" + rest + ` xff=66.249.66.1 xff=66.249.66.1 a, 192.0.2.1`, untrusted: proxy, trusted: "192.0.2.1 untrusted_forwarder"},
		// So is a user name.
		{line: "203.0.113.7 - 66.249.66.1" + rest[4:], untrusted: "203.0.113.7 no_address", trusted: "203.0.113.7 no_address"},
		// The server has found the client already, or there was no proxy.
		{line: "192.0.2.1" + rest + ` "192.0.2.1, 203.0.113.8"`, untrusted: client, trusted: client},
		{line: caddyLine("192.0.2.1", "X-Forwarded-For", `"192.0.2.1"`), untrusted: client, trusted: client},
		{line: "192.0.2.1" + rest + ` "-" "10.0.0.5:80"`, untrusted: client, trusted: client},
		{line: "192.0.2.1" + rest + ` 190 0.001 [shop] [] 198.51.100.5:80 1`, untrusted: client, trusted: client},
		{line: "- 192.0.2.1" + rest, untrusted: client, trusted: client},
		{line: `"-" 192.0.2.1` + rest, untrusted: client, trusted: client},

		{line: caddyLine("192.0.0.0", "X-Forwarded-For", `"192.0.2.1"`), untrusted: "192.0.0.0 masked_address", trusted: client},
		{line: "192.0.2.xxx" + rest, untrusted: "invalid IP masked_address", trusted: "invalid IP masked_address"},
		{line: "2001:db8::" + rest, untrusted: "2001:db8:: masked_address", trusted: "2001:db8:: masked_address"},
		{line: "crawl-1.googlebot.com" + rest, untrusted: "invalid IP host_name", trusted: "invalid IP host_name"},
		{line: "-" + rest, untrusted: "invalid IP no_address", trusted: "invalid IP no_address"},
		{line: caddyLine("e3b0c442", "Accept", `"*/*"`), untrusted: "invalid IP no_address", trusted: "invalid IP no_address"},
	} {
		for trusted, want := range map[string]string{"10.0.0.0/8": c.untrusted, "203.0.113.0/24": c.trusted} {
			entries, _, err := readAll(nil, c.line)
			testkit.Must(t, err)
			e := &entries[0]
			e.FindClient(netip.MustParsePrefix(trusted).Contains)
			testkit.Equal(t, c.line+" trusting "+trusted, fmt.Sprint(e.Addr, " ", e.Doubt), want)
		}
	}
}

func TestADamagedLineIsMendedOrReportedButNeverMisread(t *testing.T) {
	entries, summary, err := read(strings.Join([]string{
		strings.Repeat("\x00", 2*maxLine) + combined,
		strings.TrimSuffix(combined, `/1"`) + combined,
		strings.Replace(combined, ` 12 `, ` 12 a.example `, 1),
		strings.Replace(combined, `"-"`, `"a] "`, 1),
	}, "\n"))
	testkit.Equal(t, "entries and unreadable lines", fmt.Sprint(entries, summary.Unreadable, err), "["+parsed+" "+parsed+"] 2 <nil>")
}

func TestNoCutOffLinePassesInSilence(t *testing.T) {
	for _, line := range []string{caddyLine("/a", http.Header{"User-Agent": {"Bot/1"}}), combined} {
		for _, wrap := range []func(string) string{wrappers["none"], wrappers["Docker"], wrappers["Kubernetes"]} {
			whole := wrap(line) + "\n"
			_, summary, _ := read(whole)
			testkit.Equal(t, "a whole line is cut off", summary.CutOff, 0)
			// The end of a combined line's status or size is also that of a common one.
			for end := strings.Index(line, "/a") + 1; end < len(line); end++ {
				if line == combined && end <= strings.Index(line, `"-"`) {
					continue
				}
				_, summary, _ = read(whole + wrap(line[:end]))
				testkit.Equal(t, "reports of "+line[:end], summary.CutOff+summary.Unreadable, 1)
				_, summary, _ = read(whole + wrap(line[:end]+line))
				testkit.Equal(t, "reports of another line after "+line[:end], fmt.Sprint(summary.Problems), "[line 2: "+errRunInto.Error()+"]")
			}
		}
	}

	_, summary, _ := read(combined + "\n" + wrappers["Docker"](`{"level":"info","ts":oops`) + "\n2026-12-25T10:00:00.1Z stdout P 192.0")
	testkit.Contains(t, fmt.Sprint(summary.Problems), "line 2: not in a known format", "line 3: the rest of this split line is in the next file")
}

func TestOneAddressThatEndsInZeroIsNotAMask(t *testing.T) {
	for addresses, want := range map[string]int{
		"192.0.2.1 192.0.2.0 192.0.2.0 192.0.2.9":                   0,
		"192.0.2.0 198.51.100.0 127.0.0.1":                          2,
		"192.0.2.1 192.0.2.0 198.51.100.0 203.0.113.0 198.51.100.0": 4, // A mask was switched on.
	} {
		var log strings.Builder
		for addr := range strings.FieldsSeq(addresses) {
			fmt.Fprintln(&log, strings.Replace(combined, "192.0.2.1", addr, 1))
		}
		entries, _, _ := readAll(nil, log.String())
		masked := 0
		for _, e := range entries {
			if e.Doubt != "" {
				masked++
			}
		}
		testkit.Equal(t, addresses, masked, want)
	}
}

func TestALayoutReadsWhatIsNotRecognised(t *testing.T) {
	const haproxy = `Dec  1 12:00:05 lb haproxy[7]: 192.0.2.1:4000 [01/Dec/2026:12:00:05.000] web app/a 0/0/1/2/3 200 12 - - ---- 1/1/0/0/0 0/0 {Bot/1} "GET /café HTTP/1.1"`
	const envoy = `[2026-12-01T12:00:05.000Z] "GET /café HTTP/1.1" 200 - 0 12 3 2 "192.0.2.1" "Bot/1" "id" "a.example" "10.0.0.5:80"`
	for line, text := range map[string]string{
		haproxy: `$remote_addr:$remote_port [$time_local] $front $back $timers $status $bytes_sent $more {$http_user_agent} "$request"`,
		envoy:   `[$time_iso8601] "$request" $status $flags $received $bytes_sent $a $b "$http_x_forwarded_for" "$http_user_agent"`,
		"1796126405|a [b|192.0.2.1|GET|/caf\\xC3\\xA9|200|12|Bot/1": "log_format bars escape=default '$msec|$remote_user|$remote_addr|'\n" +
			"   '${request_method}|$request_uri|$status|$body_bytes_sent|$http_user_agent';",
	} {
		_, _, err := read(line)
		testkit.Fails(t, err, "--log-format", line[:20])

		layout, err := ParseLayout(text)
		testkit.Must(t, err)
		entries, _, err := readAll(layout, line)
		testkit.Equal(t, line, fmt.Sprint(describe(entries), err), "["+parsed+"] <nil>")
		_, _, err = readAll(layout, combined)
		testkit.Fails(t, err, "does not fit --log-format")
	}
	for text, want := range map[string]string{
		`%h %l %u %t "%r"`:                "no variables",
		`$request $http_user_agent`:       "$time_local",
		`$msec $http_user_agent`:          "$request",
		`$remote_addr $msec $request_uri`: "$http_user_agent",
	} {
		_, err := ParseLayout(text)
		testkit.Fails(t, err, want)
	}
}

func TestALogWithNoUserAgentsSaysSo(t *testing.T) {
	for _, log := range []string{
		strings.Replace(combined, "Bot/1", "-", 1),
		strings.Replace(combined, `"-" "Bot/1"`, `"a.example" "https://a.example/" "Bot/1"`, 1),
		`{"RequestPath":"/","ClientHost":"192.0.2.1","StartUTC":"2026-12-01T12:00:05Z"}`,
	} {
		_, _, err := read(log)
		testkit.Fails(t, err, "none was logged", "--log-format")
	}
}

func TestAFileWithNoRequestsShowsItsFirstLine(t *testing.T) {
	const line = `2026-12-01T12:00:05+00:00|192.0.2.1|GET|/|200|"Bot/1"`
	_, _, err := read(line)
	testkit.Fails(t, err, "--log-format", "|192.0.2.1|GET|")

	layout, err := ParseLayout(`$time_local $request $http_user_agent`)
	testkit.Must(t, err)
	for _, text := range []string{line, "rubbish"} {
		_, _, err = readAll(layout, text)
		testkit.Fails(t, err, "does not fit --log-format", text[:7])
	}
}

func TestUpstreamTimeStandsInForTheRequestsTime(t *testing.T) {
	layout, err := ParseLayout(`$msec $remote_addr $upstream_response_time $request_uri "$http_user_agent"`)
	testkit.Must(t, err)
	for line, layout := range map[string]*Layout{
		`1796126405 192.0.2.1 1.500 / "Bot/1"`:                                                            layout,
		`1796126405 192.0.2.1 0.250, 0.250 : 1.000 / "Bot/1"`:                                             layout, // several upstreams
		`{"msec":1796126405,"ip":"192.0.2.1","uri":"/","agent":"Bot/1","upstream_response_time":"1.500"}`: nil,
		combined + " urt=1.500": nil,
	} {
		entries, _, err := readAll(layout, line)
		testkit.Must(t, err)
		testkit.Equal(t, line, entries[0].Duration.Seconds(), 1.5)
	}
}
