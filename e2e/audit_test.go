package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/traffic/stats"
)

// sampleLists makes a command use the sample lists, and no network.
var sampleLists = []string{"--offline", "--ranges-dir", "testdata/ranges"}

func auditSample(t *testing.T, args ...string) *stats.Report {
	t.Helper()
	return auditJSON(t, append(args, sampleLists...)...)
}

func verdictsOf(r *stats.Report) string {
	text := fmt.Sprintf("%d unreadable, %d people", r.Skipped, r.People.Requests)
	for _, b := range r.Bots {
		text += fmt.Sprintf("; %s %d %d %d", b.Bot, b.Verified, b.Unverified, b.Spoofed)
	}
	return text
}

// sendMixed sends requests as a proxy at 127.0.0.1 would pass them on.
func sendMixed(s *server) (verdicts string) {
	for _, c := range []client{googlebot, googlebot, impostor, gptbot, person} {
		request := s.request(c, "/café?a=1")
		request.SetBasicAuth("a [b", "secret") // nginx logs the name
		s.send(request)
	}
	return "0 unreadable, 1 people; googlebot 2 0 1; gptbot 1 0 0"
}

func TestLogsThatNginxWritesGiveTheSameVerdicts(t *testing.T) {
	t.Parallel()
	const combined = `$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"`
	const inJSON = `{"time":"$time_iso8601","remote_addr":"$remote_addr","http_x_forwarded_for":"$http_x_forwarded_for",` +
		`"request":"$request","status":"$status","http_user_agent":"$http_user_agent"}`
	const custom = `$msec|$remote_user|$http_x_forwarded_for|$remote_addr|$request|$status|$http_user_agent`
	formats := map[string]string{
		"main":            `'` + combined + ` "$http_x_forwarded_for"'`,
		"forwarded_first": `'$http_x_forwarded_for ` + combined + `'`,
		"chain":           `'` + strings.Replace(combined, "$remote_addr", "$proxy_add_x_forwarded_for", 1) + `'`,
		"vhost":           `'$host:$server_port ` + combined + ` rt=$request_time xff="$http_x_forwarded_for"'`,
		"json":            `escape=json '` + inJSON + `'`,
		"unescaped_json":  `'` + inJSON + `'`,
		"custom":          `'` + custom + `'`,
	}
	s := newServer(t)
	var declared, used string
	for name, format := range formats {
		declared += fmt.Sprintf("log_format %s %s;\n", name, format)
		used += fmt.Sprintf("access_log %s %s;\n", filepath.Join(s.home, name), name)
	}
	testkit.Nginx(t, s.addr, declared+"server {\nlisten "+s.addr+";\n"+used+"return 200 ok;\n}")
	want := sendMixed(s)

	for name := range formats {
		log := filepath.Join(s.home, name)
		testkit.Eventually(t, "nginx has logged", func() bool { return strings.Count(string(testkit.Read(t, log)), "\n") == 5 })
		args := []string{log, "--trusted-proxies", "private_ranges"}
		if name == "custom" {
			args = append(args, "--log-format", custom)
		}
		testkit.Equal(t, name, verdictsOf(auditSample(t, args...)), want)
	}
	main := filepath.Join(s.home, "main")
	testkit.Equal(t, "with the configuration's proxies", verdictsOf(auditJSON(t, "--config", caddyfile(t, config{}), main)), want)
	testkit.Contains(t, fmt.Sprint(auditSample(t, main).Warnings), "--trusted-proxies")
}

func TestLogsThatCaddyWritesGiveTheSameVerdicts(t *testing.T) {
	t.Parallel()
	formats := map[string]string{
		"json":    "json",
		"console": "console {\nlevel_format color\n}",
		"times":   "json {\ntime_format rfc3339_nano\nduration_format string\n}",
		"masked":  "filter {\nrequest>client_ip ip_mask 16 32\nrequest>headers>X-Forwarded-For delete\n}",
	}
	var global string
	for name, format := range formats {
		global += fmt.Sprintf("log %s {\ninclude http.log.access\noutput file HOME/%s\nformat %s\n}\n", name, name, format)
	}
	// Standard error gets the access lines among the decisions, and Caddy's other messages.
	s := start(t, config{global: global + "log all {\ninclude http.log.access\n}", site: "log\nrespond ok"})
	want := sendMixed(s)
	s.End(os.Interrupt)

	for _, name := range []string{"json", "console", "times"} {
		testkit.Equal(t, name, verdictsOf(auditSample(t, filepath.Join(s.home, name))), want)
	}
	masked := filepath.Join(s.home, "masked")
	testkit.Equal(t, "masked", verdictsOf(auditSample(t, masked)), "0 unreadable, 1 people; googlebot 0 3 0; gptbot 0 1 0")

	for name, wrap := range map[string]func(line string) string{
		"standard error": func(line string) string { return line },
		"journalctl":     func(line string) string { return "Dec 25 10:00:00 web caddy[71]: " + line },
		"Compose":        func(line string) string { return "caddy-1  | " + line },
		"Docker": func(line string) string {
			wrapped, _ := json.Marshal(map[string]string{"log": line, "stream": "stderr", "time": "2026-12-25T10:00:00Z"})
			return string(wrapped) + "\n"
		},
	} {
		var log strings.Builder
		for line := range strings.Lines(s.Log.String()) {
			log.WriteString(wrap(line))
		}
		r := auditSample(t, testkit.Write(t, s.home, "wrapped", log.String()))
		testkit.Equal(t, name, verdictsOf(r), want)
		testkit.Contains(t, fmt.Sprint(r.Notes), "4 requests were in both")
	}
}

// logLine is a request in the combined format, some seconds after an hour ago.
func logLine(second int, c client, uri string) string {
	at := time.Now().Add(time.Duration(second)*time.Second - time.Hour).Format("02/Jan/2006:15:04:05 -0700")
	return fmt.Sprintf("%s - - [%s] \"GET %s HTTP/1.1\" 200 900 \"-\" \"%s\" 0.200\n", c.ip, at, uri, c.agent)
}

func TestRotatedLogsAreReplayedInTheOrderOfTime(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var logs []string // newest first, as the shell lists them
	for age, name := range []string{"access.log", "access.log.1", "access.log.2"} {
		var log string
		for i := range 100 {
			log += logLine(1000*(2-age)+10*i, gptbot, "/")
		}
		logs = append(logs, testkit.Write(t, dir, name, log))
	}
	rules := caddyfile(t, config{rules: "throttle gptbot 10/m"})
	r := auditJSON(t, append([]string{"--config", rules, logs[0]}, logs...)...)
	testkit.Equal(t, "requests and throttles", [2]int{r.Requests, r.Total.Throttled}, [2]int{300, 0})

	joined := testkit.Write(t, dir, "joined", logLine(7200, gptbot, "/")+logLine(0, gptbot, "/"))
	testkit.Contains(t, fmt.Sprint(auditJSON(t, "--config", rules, joined).Warnings), "time goes back at line 2")
}

// followAdvice replays a log under the lines that its audit suggests.
func followAdvice(t *testing.T, lists, log string) (advised, replayed *stats.Report) {
	t.Helper()
	advised = auditJSON(t, "--offline", "--ranges-dir", lists, "--robots", "testdata/site/robots.txt", log)
	path := caddyfile(t, config{lists: lists, blocks: ":PORT {\n" + strings.Join(advised.Advice, "\n") + "\nrespond ok\n}"})
	cmd := testkit.Command(binary, t.TempDir(), "botgate", "audit", "--config", path, "--robots", "testdata/site/robots.txt", "--format", "json", log)
	out, err := cmd.CombinedOutput() // A warning about the rules would spoil the JSON.
	replayed = new(stats.Report)
	if err != nil || json.Unmarshal(out, replayed) != nil {
		t.Fatalf("%v: %.1000s\n%s", err, out, strings.Join(advised.Advice, "\n"))
	}
	testkit.Equal(t, "refusals of search crawlers", len(replayed.SearchRefusals), 0)
	return advised, replayed
}

func TestAdviceCoversATrapAndSparesItsPageAndSearchCrawlers(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	names := []string{"colour", "size", "filter%5Bbrand%5D", "sort"}
	for i := range 400 {
		for _, uri := range []string{
			fmt.Sprintf("/shop?%s=%d", names[i%4], i/4),
			fmt.Sprintf("/shoes?q=Colour-%d-Size-%d", i%20, i/20),
		} {
			log.WriteString(logLine(0, googlebot, uri) + logLine(0, client{"TeaBot/1", "203.0.113.3"}, uri))
		}
		log.WriteString(logLine(0, client{"KettleBot/1", "203.0.113.4"}, fmt.Sprint("/shop?page=", i)))
	}
	advised, replayed := followAdvice(t, "testdata/ranges", testkit.Write(t, t.TempDir(), "log", log.String()))
	testkit.Equal(t, "traps", len(advised.Traps), 2)
	testkit.Equal(t, "all but each rule's burst is throttled", replayed.Total.Throttled, 800-2*10)
	testkit.Contains(t, strings.Join(advised.Advice, "\n"), "those URLs leave")
}

func TestAdviceForRealLogsRefusesNoSearchCrawler(t *testing.T) {
	t.Parallel()
	followAdvice(t, "testdata/ranges", "testdata/access.log")
	for _, name := range []string{"elastic-apache-2015.log", "rootly-apache-2025.log"} {
		followAdvice(t, testkit.Corpus(t, "ranges"), testkit.Corpus(t, "logs/"+name))
	}
}

func TestAuditFlags(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, start := range map[string]string{"r.HTML": "<!doctype", "r.json": "{", "r.txt": "5 lines"} {
		path := filepath.Join(dir, name)
		botgate(t, "audit", "--offline", "--output", path, "testdata/logs/caddy.log")
		testkit.Equal(t, name, string(testkit.Read(t, path)[:len(start)]), start)
	}
	for flags, want := range map[string]int{
		"--until=2026-12-21":                     5,
		"--until=2026-12-20":                     0,
		"--since=2026-12-21T10:00:03":            3,
		"--since=2026-12-21 --site=TEA.example":  5,
		"--since=2026-12-21 --site=shop.example": 0,
	} {
		testkit.Equal(t, flags, auditSample(t, append(strings.Fields(flags), "testdata/logs/iis.log")...).Requests, want)
	}
	for flags, want := range map[string]string{
		"--until=yesterday":            "such as 2026-12-01",
		"--since=1d --until=7d":        "swap them",
		"--trusted-proxies=cloudflair": "cloudflare",
		"--log-format=%h":              "as nginx does",
		"--output=missing/r.html":      "--output",
		"testdata":                     "is a directory",
	} {
		_, err := caddy(t, "", append(strings.Fields("botgate audit --offline "+flags), "testdata/access.log")...)
		testkit.Fails(t, err, want)
	}
}

func TestACDNsNameFindsTheClientBehindIt(t *testing.T) {
	t.Parallel()
	const edge = "198.51.100.241" // on the sample list of Cloudflare
	log := testkit.Write(t, t.TempDir(), "log", strings.TrimSpace(logLine(0, googlebot.from(edge), "/"))+` "192.0.2.1"`)
	testkit.Contains(t, fmt.Sprint(auditSample(t, log).Warnings), "a CDN's addresses", "--trusted-proxies")
	testkit.Equal(t, "verified by the flag", auditSample(t, "--trusted-proxies", "cloudflare", log).Bots[0].Verified, 1)
	rules := caddyfile(t, config{proxies: "trusted_proxies botgate cloudflare\ntrusted_proxies_strict"})
	testkit.Equal(t, "verified by the configuration", auditJSON(t, "--config", rules, log).Bots[0].Verified, 1)
}

func TestAReplayTrustsTheProxiesThatTheFlagNames(t *testing.T) {
	t.Parallel()
	log := testkit.Write(t, t.TempDir(), "log", fmt.Sprintf(`{"ts":%d,"status":200,"request":{"remote_ip":"10.0.0.1",`+
		`"client_ip":"203.0.113.9","method":"GET","uri":"/","headers":{"User-Agent":[%q],"X-Forwarded-For":["203.0.113.9"]}}}`,
		time.Now().Unix(), googlebot.agent))
	r := auditJSON(t, "--config", caddyfile(t, config{rules: "deny spoofed"}), "--trusted-proxies", "10.0.0.1", log)
	testkit.Equal(t, "impostors and denials", [2]int{len(r.Impostors), r.Total.Denied}, [2]int{1, 1})
}

func TestASwarmIsNamedAndGetsProtect(t *testing.T) {
	t.Parallel()
	for kind, uri := range map[string]string{
		"?diff=":       "/index.php?title=Tea&diff=%d",
		"/*/*/commit/": "/tea/pot/commit/%x",
		"/wiki/":       "/wiki/Page%d",
		"any page":     "/page%d",
	} {
		var log strings.Builder
		const swarm = 2700
		for i := range swarm {
			log.WriteString(logLine(i, person.from(testkit.Addr(i).String()), fmt.Sprintf(uri, i)))
			if i%18 == 0 {
				log.WriteString(logLine(i, googlebot, fmt.Sprintf(uri, i)) + logLine(i, client{"git/2.47", "203.0.113.2"}, "/"))
			}
		}
		path := testkit.Write(t, t.TempDir(), "log", log.String())
		testkit.Contains(t, botgate(t, append([]string{"audit", path}, sampleLists...)...),
			"A swarm on "+kind+", with 9", "came from swarms")

		advised, replayed := followAdvice(t, "testdata/ranges", path)
		testkit.Contains(t, strings.Join(advised.Advice, "\n"), "\tprotect\n")
		testkit.Contains(t, fmt.Sprint(replayed.Notes), "protect is not replayed")
	}
}

func TestADeclinedUseIsAViolationAndGetsItsRule(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := testkit.Write(t, dir, "robots.txt", "User-agent: *\nContent-Signal: ai-train=no\nAllow: /\n")
	log := testkit.Write(t, dir, "log", logLine(0, gptbot, "/")+logLine(0, googlebot, "/"))
	r := auditSample(t, "--robots", file, log)
	testkit.Equal(t, "violations", fmt.Sprintln(len(r.Violations), r.Violations[0].Bot, r.Violations[0].Preference), "1 gptbot true\n")

	rules := caddyfile(t, config{blocks: ":PORT {\n" + strings.Join(r.Advice, "\n") + "\n}"})
	testkit.Contains(t, botgate(t, "audit", "--config", rules, "--robots", file, log),
		"This is a replay", "They would have saved 1 request, 900 B, 200 ms", "No. None would be refused or slowed.")
}

func TestALayoutThatBelievesTheForwardedFieldIsWarnedOf(t *testing.T) {
	t.Parallel()
	log := testkit.Write(t, t.TempDir(), "log", `203.0.113.9 1796126405 / "192.0.2.1" "Googlebot/2.1"`)
	for name, want := range map[string]bool{"$remote_addr": false, "$remote_adr": true} {
		r := auditSample(t, log, "--log-format", name+` $msec $request_uri "$http_x_forwarded_for" "$http_user_agent"`)
		testkit.Equal(t, name, strings.Contains(fmt.Sprint(r.Warnings), "has no $remote_addr"), want)
	}
}
