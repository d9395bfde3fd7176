package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

var (
	previewer = client{agent: "Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)", ip: "203.0.113.20"}

	secrets    = []string{"hunter2", "c2VjcmV0dG9rZW4", "0123456789abcdef0123", "123e4567"}
	secretURLs = []string{
		"/reset?token=hunter2", "/p?c2VjcmV0dG9rZW4=", "/hook/0123456789abcdef0123/send", "/s/123e4567-e89b-12d3-a456-426614174000",
	}
)

// sendSecrets starts a site that logs, and has each kind of client ask for each secret URL.
func sendSecrets(t *testing.T, options string) (s *server, accessLog, decisionLog string) {
	c := withDashboard("deny @hunter anonymous", "@hunter query token=hunter2\nlog {\noutput file HOME/access.log\n}\nrespond ok")
	c.options = options
	c.global = "log decisions {\ninclude botgate.decisions\noutput file HOME/decisions.log\n}"
	s = start(t, c)
	for _, target := range secretURLs {
		s.expect(previewer, target, 200)
		s.expect(impostor, target, 403)
		s.get(person, target)
	}
	s.expect(person, secretURLs[0], 403) // rules see the real URL
	s.expect(googlebot, "/public?page=seven", 200)
	s.dashboard("", 14)
	accessLog, decisionLog = filepath.Join(s.home, "access.log"), filepath.Join(s.home, "decisions.log")
	testkit.Eventually(t, "every request is logged", func() bool { return strings.Count(string(testkit.Read(t, accessLog)), "\n") == 14 })
	return s, accessLog, decisionLog
}

func auditPages(t *testing.T, args ...string) (pages string) {
	for _, format := range []string{"text", "json", "html"} {
		pages += botgate(t, append([]string{"audit", "--offline", "--ranges-dir", "testdata/ranges", "--format", format}, args...)...)
	}
	return pages
}

func TestSecretsInURLsAreWrittenNowhere(t *testing.T) {
	t.Parallel()
	s, accessLog, decisionLog := sendSecrets(t, "")
	decisions := string(testkit.Read(t, decisionLog))
	testkit.Contains(t, decisions, `"/reset?token=~`, `"/hook/~`, `"/public?page=seven"`)
	records := parseDecisions(decisions)
	testkit.Equal(t, "the same URL, masked again", records[1].URI, records[0].URI)

	dashboard := s.get(person, "/", "Host: admin.example").body + s.get(person, "/?format=json", "Host: admin.example").body
	testkit.Contains(t, dashboard, "/reset?token=~")
	testkit.Lacks(t, decisions+dashboard+s.Log.String()+auditPages(t, accessLog), secrets...)
	testkit.Contains(t, auditPages(t, "--whole-urls", accessLog), secrets[0], secrets[2])

	joined := auditSample(t, accessLog, decisionLog)
	testkit.Equal(t, "requests in both logs", joined.Requests, 14)
	testkit.Contains(t, fmt.Sprint(joined.Notes), "11 requests were in both")

	const caveat = "the decision log has masked"
	testkit.Contains(t, fmt.Sprint(auditJSON(t, "--config", s.path, decisionLog).Warnings), "10 requests", caveat)
	testkit.Lacks(t, fmt.Sprint(auditJSON(t, "--config", s.path, accessLog, decisionLog).Warnings), caveat)
	testkit.Lacks(t, fmt.Sprint(auditJSON(t, "--config", caddyfile(t, config{}), decisionLog).Warnings), caveat)
}

func TestLogURLsWholeTurnsMaskingOff(t *testing.T) {
	t.Parallel()
	s, _, decisionLog := sendSecrets(t, "log_urls whole")
	testkit.Contains(t, string(testkit.Read(t, decisionLog)), secretURLs...)
	testkit.Contains(t, s.get(person, "/", "Host: admin.example").body, secretURLs[0])
}

func TestControlCharactersAreEscapedInTheDecisionLog(t *testing.T) {
	t.Parallel()
	const agent = "AcmeBot \u009b31m \u202e \U000e0041"
	for _, format := range []string{"json", "console"} {
		s := start(t, config{global: "log {\nformat " + format + "\n}"})
		s.expect(client{agent: agent, ip: person.ip}, "/\u202e", 200)
		s.awaitLog(`AcmeBot \u009b31m \u202e`)
		testkit.Lacks(t, s.Log.String(), "\u009b", "\u202e", "\U000e0041")
		if format == "json" {
			testkit.Equal(t, "the User-Agent", s.decisions(1)[0].UserAgent, agent)
		}
	}
}
