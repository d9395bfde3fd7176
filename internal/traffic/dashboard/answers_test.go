package dashboard

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/testkit"
)

// part returns the section of the page that has an id.
func part(p *Page, query, id string) string {
	return regexp.MustCompile(`(?s)<section id="` + id + `".*?</section>`).FindString(get(p, query).Body.String())
}

func challenged(r *decision.Record) *decision.Record {
	return refused(decision.Challenge, 429, "protect", r)
}

func TestARareRefusalOutlastsASwarmsAndARestart(t *testing.T) {
	before := newPage(t)
	rare := refused(decision.Deny, 403, "deny country:nl", person(time.Hour, "/rare"))
	rare.Ref, rare.ClientIP, rare.Country = "7K2M9Q10", netip.MustParseAddr("203.0.113.9"), "nl"
	onQuietHost := challenged(person(time.Hour, "/quiet"))
	onQuietHost.Host = "quiet.example"
	before.Counts.Add(rare)
	before.Counts.Add(onQuietHost)
	for i := range 10 * keptRefusals {
		swarm := challenged(person(time.Minute, "/blame"))
		swarm.ClientIP = testkit.Addr(100 + i)
		madeUpHost := refused(decision.Deny, 403, "deny spoofed", as("googlebot", "spoofed", person(time.Minute, "/")))
		madeUpHost.Host = fmt.Sprint(i, ".example")
		before.Counts.Add(swarm)
		before.Counts.Add(madeUpHost)
	}
	testkit.Below(t, "refusals kept", len(before.Counts.recent), 2*keptRefusals)
	storage, _, _ := newStorage(nil)
	testkit.Must(t, before.Counts.sync(t.Context(), storage, now))
	p := newPage(t)
	testkit.Must(t, p.Counts.sync(t.Context(), storage, now))

	for _, text := range []string{"7K2M9Q10", " 7k2m-9qlo ", "Referenz:7K2M9Q10.", "Reference 7K2M9Q10", "203.0.113.9", "[::ffff:203.0.113.9]:4711", "203.0.113.77/24"} {
		testkit.Contains(t, part(p, "find="+url.QueryEscape(text), "found"), "403, by deny country:nl", "a.example/rare", "Mozilla/5.0")
	}
	testkit.Contains(t, part(p, "", "recent"), "7K2M9Q10", "/quiet")
	testkit.Contains(t, part(p, "host=quiet.example", "recent"), "/quiet")
	testkit.Contains(t, part(p, "find=2001:db8::/32", "found"), " more.")

	p.Now = func() time.Time { return now.Add(8 * 24 * time.Hour) }
	testkit.Contains(t, part(p, "find=7K2M9Q10", "found"), "None is among", "grep -F &#39;7K2M9Q10&#39;")
}

func TestWhatCannotBeFoundGetsAMessageOrACommand(t *testing.T) {
	p := newPage(t)
	for _, text := range []string{"example.com", "<script>", "203.0.113", "7K2M9Q1", "10.0.0.0/33", "'; reboot"} {
		w := get(p, "find="+url.QueryEscape(text))
		testkit.Equal(t, text, w.Code, http.StatusBadRequest)
		testkit.Contains(t, w.Body.String(), "is neither a reference nor an address")
		testkit.Equal(t, "scripts", strings.Count(w.Body.String(), "<script"), 1)
	}
	for text, want := range map[string]string{
		"203.0.113.9":     `'"203.0.113.9"'`,
		"203.0.112.0/20":  `'"203.0.'`,
		"10.0.0.0/24":     `'"10.0.0.'`,
		"2001:db8:1::/48": `'"2001:db8:1:'`,
		"2001:db8::/64":   `'"2001:db8:'`,
		"fe80::1%';x":     `'"fe80::1"'`,
	} {
		testkit.Contains(t, p.Counts.search(text).Command, want)
	}
}

func TestTheSearchAnswerIsGreenOnlyIfAllIsWell(t *testing.T) {
	answered := func(status int) *decision.Record {
		r := as("googlebot", "verified", person(0, "/"))
		r.Response.Status = status
		return r
	}
	observed := deniedGooglebot(0, "/")
	observed.Enforced, observed.Response.Status = false, 200
	for _, c := range []struct {
		record         *decision.Record
		served         int
		tone, headline string
	}{
		{observed, 0, "caution", "Without mode observe, 1 request would have been refused or slowed."},
		{answered(502), 0, "bad", "The site answered 1 of their 1 request with a server error."},
		{answered(500), 9, "caution", "The site answered 1 of their 10 requests with a server error."},
		{answered(500), 99, "good", "No. None was refused or slowed."},
	} {
		p := newPage(t)
		p.Counts.Add(c.record)
		for range c.served {
			p.Counts.Add(answered(200))
		}
		testkit.Contains(t, part(p, "", "answer"), `answer `+c.tone+`"`, `class="headline">`+c.headline, "dot "+c.tone)
	}
}

func TestARefusedCrawlersDetailsHaveRuleHostAndDuration(t *testing.T) {
	p := newPage(t)
	other := deniedGooglebot(0, "/b")
	other.Host = "b.example"
	for _, r := range []*decision.Record{deniedGooglebot(3*time.Hour, "/a"), deniedGooglebot(0, "/a"), other} {
		p.Counts.Add(r)
	}
	testkit.Contains(t, part(p, "", "bots"), "deny googlebot on a.example: 403, 2 times in 3 h", "deny googlebot on b.example: 403, 1 time,")
	testkit.Contains(t, part(p, "", "search"), "a.example/a", "b.example/b")
}

func TestOneRequestIsSingularAndAPersonWhoPassedWasNotRefused(t *testing.T) {
	p := newPage(t)
	p.Counts.Add(challenged(person(0, "/")))
	testkit.Contains(t, part(p, "", "traffic"), "<strong>1</strong> request,", "<strong>1</strong> refused")
	passed := person(0, "/")
	passed.PassEarned = "work"
	p.Counts.Add(passed)
	testkit.Contains(t, part(p, "", "traffic"), "<strong>0</strong> refused", "<strong>1</strong> passed a challenge")
	testkit.Contains(t, part(p, "", "recent"), "No rule has turned a request away")
	testkit.Contains(t, part(p, "find="+passed.ClientIP.String(), "found"), "a challenge that was passed")
}

func TestNowSaysWhatIsHappening(t *testing.T) {
	flow := decision.Flow{Host: "a.example", Kind: "/<b>/…", Family: "browsers", Rate: 90, Usual: 0.5, Seconds: 0.2}
	incident := decision.Incident{Site: "a.example", Began: now, Flows: []decision.Flow{flow}, SlowestSeconds: 17, TurnedAway: 700, Served: 9, Unserved: 1, RegularsServed: 4}
	ended := incident
	ended.Ended = now.Add(time.Minute)
	quiet := []decision.Load{{Site: "a.example", Costliest: []decision.Flow{flow}}}
	for _, c := range []struct {
		status decision.Status
		id     string
		want   []string
	}{
		{decision.Status{}, "now", []string{"neutral", "No site has protect"}},
		{decision.Status{Protect: quiet}, "now", []string{"good", "Quiet."}},
		{decision.Status{Protect: []decision.Load{{Site: "a.example", IsBehind: true}}}, "now", []string{"caution", "No swarm is to blame"}},
		{decision.Status{Protect: []decision.Load{{Site: "a.example", Incident: &incident}}}, "now", []string{
			"protecting since 21 Dec 10:42:00 UTC", "<code>/&lt;b&gt;/…", "up to 90 a second", "regulars there: 4 of 4 requests served", "took 17.0 s", "5 of 6", "700 requests",
		}},
		{decision.Status{Protect: quiet, Incidents: []decision.Incident{ended}}, "now", []string{"Quiet.", "after 1m0s", "/&lt;b&gt;/…", "4 of 4"}},
		{decision.Status{Protect: quiet, Incidents: []decision.Incident{ended}}, "incidents", []string{"2026-12-21 10:42", "700"}},
		{decision.Status{Protect: quiet, Brakes: []decision.BrakeStatus{{Who: "browser", Challenge: true}}}, "now", []string{"A brake is on", "with a challenge"}},
		{decision.Status{Protect: quiet, Incidents: []decision.Incident{ended}}, "cost", []string{"The incident above aside"}},
		{decision.Status{Protect: quiet}, "kinds", []string{"a.example/&lt;b&gt;/…", "200 ms"}},
		{decision.Status{Challenges: []decision.ChallengeStatus{{Rule: "challenge a", Over: "5/s"}, {Rule: "challenge b", Over: "1/s", IsPastAllowance: true}}},
			"now", []string{"a swarm may have begun", "within its allowance of 5/s", "past its allowance of 1/s"}},
	} {
		p := newPage(t)
		p.Counts.Add(person(0, "/"))
		p.Status = func() decision.Status { return c.status }
		testkit.Contains(t, part(p, "", c.id), c.want...)
	}
}
