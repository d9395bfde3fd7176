package gate

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate/notify"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
)

// node is one Caddy with one directive, on a fake clock.
type node struct {
	*Gate
	t         testing.TB
	clock     testkit.Clock
	now       func() time.Time
	log       testkit.Log
	storage   verify.Storage
	observe   bool
	state     *State
	rules     []policy.Rule
	directive *Directive
	origin    http.Handler
	webhook   notify.Receiver
}

func newNode(t testing.TB, rules ...policy.Rule) *node {
	return startNode(t, nil, rules)
}

// inBubble runs a test on a node whose requests may wait. Its time is that of package synctest.
func inBubble(t *testing.T, rules []policy.Rule, test func(*testing.T, *node)) {
	synctest.Test(t, func(t *testing.T) { test(t, startNode(t, time.Now, rules)) })
}

func startNode(t testing.TB, now func() time.Time, rules []policy.Rule) *node {
	n := &node{t: t, now: now, storage: testkit.Storage(t.TempDir()), state: NewState(), rules: rules, origin: http.NotFoundHandler()}
	if now == nil {
		n.now = n.clock.Now
	}
	n.reload()
	t.Cleanup(func() { n.Stop() })
	return n
}

// reload follows Caddy's order: the new gate starts before the old one stops.
func (n *node) reload() {
	old := n.Gate
	g, err := New(Config{State: n.state, FetchRobots: true, Webhook: n.webhook, Now: n.now, Verify: verify.Config{
		Offline: true, RangesDir: filepath.Join(testkit.Root(), "testdata/ranges"), Storage: n.storage, Log: n.log.Logger(), Now: n.now,
	}})
	testkit.Must(n.t, err)
	n.directive, err = g.NewDirective(DirectiveConfig{Rules: append(n.rules, policy.Defaults()...), Observe: n.observe})
	testkit.Must(n.t, err)
	var keys []string
	for _, rule := range n.directive.Policy().Rules() {
		keys = append(keys, rule.String())
	}
	n.directive.Bind(Binding{Label: "site.example", Hosts: []string{"site.example"}, RuleKeys: keys})
	n.Gate = g
	g.Start()
	if old != nil {
		old.Stop()
	}
}

func (n *node) restart() {
	n.Stop()
	n.Gate, n.state = nil, NewState()
	n.reload()
}

func (n *node) input(userAgent, ip, uri string) *Input {
	return &Input{
		Time:      n.now(),
		UserAgent: userAgent,
		Addr:      netip.MustParseAddr(ip),
		Host:      "site.example",
		Method:    http.MethodGet,
		URI:       uri,
		Header:    http.Header{},
	}
}

// send takes a request through the gate to a site, and returns what the client got and what is logged.
func (n *node) send(in *Input, body io.Reader, site http.HandlerFunc) (*httptest.ResponseRecorder, decision.Record) {
	r, err := http.NewRequestWithContext(n.t.Context(), in.Method, in.URI, body)
	testkit.Must(n.t, err)
	r.Header = in.Header
	r.RequestURI = in.URI
	in.Body = BodyEmpty
	if body != nil {
		in.Body = BodyFollows
		r.ContentLength = -1
	}
	w := httptest.NewRecorder()
	v := n.Begin(r.Context(), in)
	v.Prepare(r)
	testkit.Must(n.t, v.Serve(w, r, n.directive, &exchange{request: r, site: site, origin: n.origin}))
	return w, v.Record()
}

func answerWith(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func (n *node) serveWith(in *Input, status int) decision.Record {
	_, record := n.send(in, nil, answerWith(status))
	return record
}

func (n *node) serve(in *Input) decision.Record { return n.serveWith(in, http.StatusOK) }

func (n *node) googlebot(uri string) *decision.Record {
	return new(n.serve(n.input("Googlebot", "192.0.2.1", uri)))
}

// exchange takes a rule's matcher for a prefix of the URL.
type exchange struct {
	request      *http.Request
	site, origin http.Handler
}

func (e *exchange) InScope(rule *policy.Rule) bool {
	return strings.HasPrefix(e.request.RequestURI, rule.Matcher)
}

func (e *exchange) Next(w http.ResponseWriter) error {
	e.site.ServeHTTP(w, e.request)
	return nil
}

func (e *exchange) Vouch() Vouch              { return nil }
func (e *exchange) Err() error                { return nil }
func (e *exchange) Origin() http.Handler      { return e.origin }
func (e *exchange) Expand(text string) string { return text }
func (e *exchange) StatusOf(error) int        { return http.StatusOK }
func (e *exchange) GatesErrors() bool         { return false }
