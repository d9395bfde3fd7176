package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/accesslog"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
)

func TestRealTrafficRefusesNoBrowserAndNoRealGooglebot(t *testing.T) {
	// The counts are those that the logs' own notes record.
	for name, wantGooglebot := range map[string]string{
		"elastic-apache-2015.log": "map[200 verified:539 403 spoofed:4]",
		"rootly-apache-2025.log":  "map[200 unverified proxy_address:35 200 verified:31]",
	} {
		log := testkit.Read(t, testkit.Corpus(t, "logs/"+name))
		s := start(t, config{
			lists: testkit.Corpus(t, "ranges"), global: quietDecisions,
			site: "header Verdict \"{botgate.verdict} {botgate.reason}\"\n" + withRobots(disallowPrivate),
		})
		googlebots, outcomes, malformed := map[string]int{}, map[string]int{}, 0
		_, err := accesslog.Read(t.Context(), asSource(log), nil, func(batch []accesslog.Entry) error {
			for _, e := range batch {
				if _, err := url.ParseRequestURI(e.URI); err != nil || e.Method == "PRI" || strings.Contains(e.URI, " ") {
					malformed++
					continue
				}
				request := s.request(client{e.UserAgent, e.Addr.String()}, e.URI)
				request.Method = e.Method
				r := s.send(request)
				outcome := fmt.Sprint(r.status, " ", r.header.Get("Verdict"))
				if r.status == 403 && strings.Contains(r.body, "does not allow") {
					outcome = "403 spoofed"
				}
				if strings.Contains(strings.ToLower(e.UserAgent), "googlebot") {
					googlebots[outcome]++
				}
				claim := bots.Builtin().Claim(e.UserAgent)
				if claim == nil {
					testkit.Equal(t, "status for "+e.UserAgent, r.status, 200)
					outcome = "200 none"
				} else if r.status != 200 {
					outcome += " " + claim.ID
				}
				outcomes[outcome]++
			}
			return nil
		})
		testkit.Must(t, err)
		t.Logf("%s: %d malformed; %v", name, malformed, outcomes)
		testkit.Equal(t, name+": Googlebot", fmt.Sprint(googlebots), wantGooglebot)
	}
}

func asSource(log []byte) []accesslog.Source {
	return []accesslog.Source{{Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(log)), nil }}}
}
