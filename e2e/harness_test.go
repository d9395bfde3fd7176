// Package e2e drives the built Caddy over loopback, offline.
package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/testkit"
)

var binary string

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		fmt.Println("-short leaves out the end-to-end tests")
		return
	}
	dir, err := os.MkdirTemp("", "botgate")
	if err != nil {
		panic(err)
	}
	var flags []string
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = []string{"-race"}
	}
	var output []byte
	if binary, output, err = testkit.BuildCaddy(dir, flags...); err != nil {
		panic(string(output))
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a leftover temporary directory fails no test
	m.Run()
}

const browserAgent = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"

// client is who sends a request. The addresses are those of testdata/ranges.
type client struct{ agent, ip string }

var (
	person      = client{browserAgent, "203.0.113.1"}
	googlebot   = client{"Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", "192.0.2.1"}
	impostor    = googlebot.from("203.0.113.9")
	gptbot      = client{"GPTBot/1.3", "198.51.100.17"}
	chatgptUser = client{"ChatGPT-User/1.0", "198.51.100.1"}
)

func (c client) from(ip string) client { return client{c.agent, ip} }

// config is a Caddyfile in parts.
type config struct {
	// options go in the global botgate block, and global beside it.
	options, global string
	// rules go in the directive, and site after it, in place of a plain answer.
	rules, site string
	// blocks, if set, replaces the site block. PORT stands for the server's.
	blocks string
	// proxies replaces the strict trust of loopback.
	proxies string
	// lists replaces testdata/ranges.
	lists string
}

type server struct {
	*testkit.Process
	t                 *testing.T
	home, addr, admin string
	path              string // of the Caddyfile
	http              *http.Client
}

func newServer(t *testing.T) *server {
	transport := &http.Transport{MaxIdleConnsPerHost: 128}
	t.Cleanup(transport.CloseIdleConnections)
	return &server{
		t: t, home: t.TempDir(), addr: testkit.FreeAddr(t), admin: testkit.FreeAddr(t),
		http: &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
}

func start(t *testing.T, c config) *server {
	t.Helper()
	s := newServer(t)
	s.write(c)
	s.run()
	return s
}

func (s *server) port() string { return strings.TrimPrefix(s.addr, "127.0.0.1:") }

func (s *server) write(c config) {
	blocks := cmp.Or(c.blocks, fmt.Sprintf(":PORT {\nbotgate {\n%s\n}\n%s\n}", c.rules, cmp.Or(c.site, "respond ok")))
	text := fmt.Sprintf("{\nadmin %s\ndefault_bind 127.0.0.1\nauto_https disable_redirects\nskip_install_trust\ngrace_period 1s\nservers {\n%s\n}\n%s\nbotgate {\noffline\nranges_dir %s\n%s\n}\n}\n%s\n",
		s.admin, cmp.Or(c.proxies, "trusted_proxies static 127.0.0.1/32\ntrusted_proxies_strict"), c.global, cmp.Or(c.lists, "testdata/ranges"), c.options, blocks)
	s.path = testkit.Write(s.t, s.home, "Caddyfile", strings.NewReplacer("PORT", s.port(), "HOME", s.home).Replace(text))
}

func (s *server) run() {
	s.t.Helper()
	s.Process = testkit.Serve(s.t, testkit.Command(binary, s.home, "run", "--config", s.path))
}

func (s *server) restart(signal os.Signal) {
	s.End(signal)
	s.http.CloseIdleConnections()
	s.run()
}

// tryReload loads the Caddyfile even if it has not changed.
func (s *server) tryReload() reply {
	request, _ := http.NewRequest(http.MethodPost, "http://"+s.admin+"/load", bytes.NewReader(testkit.Read(s.t, s.path)))
	request.Header = http.Header{"Content-Type": {"text/caddyfile"}, "Cache-Control": {"must-revalidate"}}
	request.Close = true
	answer := s.send(request)
	// Caddy answers before it has closed its old listeners, and those drop the connections that they still take.
	testkit.Eventually(s.t, "the old listeners are closed", func() bool {
		return testkit.Listeners(s.addr) <= 1 && testkit.Listeners(s.admin) <= 1
	})
	s.http.CloseIdleConnections()
	return answer
}

func (s *server) reload() {
	s.t.Helper()
	if r := s.tryReload(); r.status != http.StatusOK || strings.Contains(r.body, `"error"`) {
		s.t.Fatalf("reload: %+v", r)
	}
}

type reply struct {
	status int
	header http.Header
	body   string
}

// request sends the target exactly as it is written. Headers are "Name: value".
func (s *server) request(c client, target string, headers ...string) *http.Request {
	r := &http.Request{Method: http.MethodGet, Host: s.addr, Header: http.Header{"User-Agent": {c.agent}}}
	if r.URL = (&url.URL{Scheme: "http", Host: s.addr, Opaque: target}); strings.HasPrefix(target, "//") {
		r.URL = &url.URL{Scheme: "http", Host: s.addr, Path: target}
	}
	if c.ip != "" {
		r.Header.Set("X-Forwarded-For", c.ip)
	}
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			r.Host = value
		} else {
			r.Header.Add(name, value)
		}
	}
	return r
}

// send may be called from any goroutine.
func (s *server) send(request *http.Request) reply {
	response, err := s.http.Do(request)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body)}
}

func (s *server) get(c client, target string, headers ...string) reply {
	return s.send(s.request(c, target, headers...))
}

// expect sends a request for each status.
func (s *server) expect(c client, target string, statuses ...int) {
	s.t.Helper()
	for i, want := range statuses {
		testkit.Equal(s.t, fmt.Sprintf("request %d of %v for %s", i+1, c, target), s.get(c, target).status, want)
	}
}

func parseDecisions(log string) (records []decision.Record) {
	for line := range strings.Lines(log) {
		var record decision.Record
		if strings.Contains(line, `"logger":"botgate.decisions"`) && json.Unmarshal([]byte(line), &record) == nil {
			records = append(records, record)
		}
	}
	return records
}

// decisions waits for at least n lines of the decision log.
func (s *server) decisions(n int) (records []decision.Record) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprint(n, " decisions are logged"), func() bool {
		records = parseDecisions(s.Log.String())
		return len(records) >= n
	})
	return records
}

// settle waits until all that earlier requests logged has been read.
func (s *server) settle() {
	s.t.Helper()
	marker := fmt.Sprint("marker", len(s.Log.String()))
	s.askAdmin("/config/?" + marker)
	s.awaitLog(marker)
}

func (s *server) awaitLog(text string) {
	s.t.Helper()
	testkit.Eventually(s.t, "the log says "+text, func() bool { return s.Log.Count(text) > 0 })
}

// awaitList waits for a list that is downloaded. Caddy starts without it.
func (s *server) awaitList(id string) {
	s.t.Helper()
	testkit.Eventually(s.t, "the list "+id+" loads", func() bool { return s.metric(`botgate_list_current{list="`+id+`"}`) == 1 })
}

// decide sends a request that will be logged, and sums up its answer and line.
func (s *server) decide(request *http.Request) (string, decision.Record) {
	s.t.Helper()
	s.settle()
	before := len(s.decisions(0))
	status := s.send(request).status
	r := s.decisions(before + 1)[before]
	return strings.Join(strings.Fields(fmt.Sprintln(status, r.Bot, r.Verdict, r.Proof, r.Reason, r.Signature, r.Signer)), " "), r
}

func (s *server) expectDecision(c client, target, want string) decision.Record {
	s.t.Helper()
	got, record := s.decide(s.request(c, target))
	testkit.Equal(s.t, fmt.Sprint(c, " for ", target), got, want)
	return record
}

func (s *server) askAdmin(path string) string {
	request, _ := http.NewRequest(http.MethodGet, "http://"+s.admin+path, nil)
	request.Close = true
	return s.send(request).body
}

// metric adds up the series that start with prefix.
func (s *server) metric(prefix string) (sum float64) {
	s.t.Helper()
	page := s.askAdmin("/metrics")
	if !strings.Contains(page, "\nbotgate_brakes ") {
		s.t.Fatalf("the metrics are broken: %.500s", page)
	}
	for line := range strings.Lines(page) {
		if fields := strings.Fields(line); strings.HasPrefix(line, prefix) {
			value, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
			sum += value
		}
	}
	return sum
}

// caddy runs a command. Its error holds what it printed to standard error.
func caddy(t *testing.T, stdin string, args ...string) (string, error) {
	cmd := testkit.Command(binary, t.TempDir(), args...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(out), err
}

// botgate runs a subcommand that must succeed.
func botgate(t *testing.T, args ...string) string {
	t.Helper()
	out, err := caddy(t, "", append([]string{"botgate"}, args...)...)
	testkit.Must(t, err)
	return out
}

// upstream starts a backend, and returns its address.
func upstream(t *testing.T, handler http.HandlerFunc) string {
	backend := httptest.NewServer(handler)
	t.Cleanup(backend.Close)
	return backend.Listener.Addr().String()
}

// withRobots is a site that serves a robots.txt, and "ok" elsewhere.
func withRobots(text string) string { return "respond /robots.txt `" + text + "`\nrespond ok" }
