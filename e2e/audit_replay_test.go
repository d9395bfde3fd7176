package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

func TestEveryLogShowsThe429sBehindAnUntrustedHop(t *testing.T) {
	t.Parallel()
	s := start(t, config{site: "respond ok"})
	var combined string
	for _, uri := range []string{"/", "/robots.txt"} {
		request := s.request(googlebot, uri)
		request.Header.Set("X-Forwarded-For", googlebot.ip+", "+impostor.ip)
		s.send(request)
		combined += fmt.Sprintf("%s %q\n", strings.TrimSpace(logLine(0, googlebot.from(impostor.ip), uri)), googlebot.ip)
	}
	s.End(os.Interrupt)
	decisions := testkit.Write(t, s.home, "decisions", s.Log.String())
	rules := caddyfile(t, config{})

	for name, args := range map[string][]string{
		"the decision log":        append([]string{decisions}, sampleLists...),
		"its replay":              {"--config", rules, decisions},
		"a replay of a nginx log": {"--config", rules, testkit.Write(t, s.home, "combined", combined)},
	} {
		r := auditJSON(t, args...)
		testkit.Equal(t, name, verdictsOf(r), "0 unreadable, 0 people; googlebot 0 2 0")
		testkit.Equal(t, name+": throttles, denials and refusals of search crawlers",
			[3]int{r.Total.Throttled, r.Total.Denied, len(r.SearchRefusals)}, [3]int{1, 0, 1})
	}
}

func TestAdviceForACalendarSparesOtherPagesOfItsDepth(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	for i := range 100 {
		log.WriteString(logLine(0, client{"TeaBot/1", "203.0.113.3"}, fmt.Sprintf("/%d/01/", 2300+i)))
		log.WriteString(logLine(0, client{"KettleBot/1", "203.0.113.4"}, fmt.Sprintf("/products/shoe%d/", i)))
	}
	_, replayed := followAdvice(t, "testdata/ranges", testkit.Write(t, t.TempDir(), "log", log.String()))
	testkit.Equal(t, "the calendar past its burst is throttled", replayed.Total.Throttled, 100-10)
}

func TestATrapThatNoMatcherFitsGetsAReason(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	for i := range 600 {
		log.WriteString(logLine(i, client{"TeaBot/1", "203.0.113.3"}, fmt.Sprint("/a[b]?sort=", i)))
	}
	advised, _ := followAdvice(t, "testdata/ranges", testkit.Write(t, t.TempDir(), "log", log.String()))
	testkit.Contains(t, strings.Join(advised.Advice, "\n"), "No rule is suggested for a trap")
}

func TestAReplaysAdviceIsTheWholeBlockAndCanBePastedTwice(t *testing.T) {
	t.Parallel()
	var lines strings.Builder
	for i := range 1000 {
		lines.WriteString(logLine(i, person.from(testkit.Addr(i).String()), fmt.Sprint("/wiki/Page", i)))
		lines.WriteString(logLine(i, client{"TeaBot/1", "203.0.113.3"}, fmt.Sprint("/shop?sort=", i)))
	}
	log := testkit.Write(t, t.TempDir(), "log", lines.String())
	adviceFor := func(block string) (advice, remarks string) {
		r := auditJSON(t, "--config", caddyfile(t, config{blocks: ":PORT {\n@mine path /mine/*\n" + block + "\nrespond ok\n}"}), log)
		return strings.Join(r.Advice, "\n"), fmt.Sprint(r.Warnings, r.Notes)
	}

	const own = "\t\t# Keep them out.\n\t\tdeny @mine ai {\n\t\t\tbody \"No { thanks }\"\n\t\t}\n\t\tallow ai\n"
	first, remarks := adviceFor(strings.ReplaceAll("\tbotgate {\n"+own+"\t}", "\n", "\r\n"))
	testkit.Contains(t, first, "\tbotgate {\n"+own, "\n\t\tprotect\n", "\n\t\t@trap_")
	testkit.Contains(t, remarks, ": allow ai: ", "with lines added")
	second, remarks := adviceFor(first)
	testkit.Contains(t, remarks, "nothing to add")
	testkit.Equal(t, "the advice after it was followed", second, first)

	bare, _ := adviceFor("botgate /wiki*")
	testkit.Contains(t, bare, "botgate /wiki* {\n", "\tprotect\n}")
	beside, _ := adviceFor("botgate\nbotgate_forward_auth nginx")
	testkit.Lacks(t, beside, "\tprotect")

	adapted, err := caddy(t, "", "adapt", "--config", caddyfile(t, config{rules: "protect"}))
	testkit.Must(t, err)
	asJSON := strings.ReplaceAll(adapted, "Caddyfile:", "gone:")
	additions := fmt.Sprint(auditJSON(t, "--config", testkit.Write(t, t.TempDir(), "caddy.json", asJSON), log).Advice)
	testkit.Contains(t, additions, "Add these", "throttle @trap_")
	testkit.Lacks(t, additions, "botgate {", "protect")
}

func TestAdviceGoesToTheBlockThatTheSwarmMeets(t *testing.T) {
	t.Parallel()
	var lines strings.Builder
	lines.WriteString(logLine(0, person, "/bob/pot/blame/1?style=unified")) // The first of its kind is not the swarm's.
	for i := range 1000 {
		owner := []string{"ann", "ann", "cat"}[i%3]
		lines.WriteString(logLine(i, person.from(testkit.Addr(i).String()), fmt.Sprint("/", owner, "/pot/blame/", i, "?style=split")))
	}
	log := testkit.Write(t, t.TempDir(), "log", lines.String())
	handle := func(matcher, rules string) string {
		return fmt.Sprintf("handle %s {\nbotgate {\n%s\n}\n}\n", matcher, rules)
	}

	const pasted, added = "Paste it over", "where no botgate directive stands"
	for name, c := range map[string]struct{ site, note, lacks string }{
		"by path":              {site: handle("/bob/*", "deny ai\nprotect") + handle("/ann/*", "deny seo"), note: pasted, lacks: "deny ai"},
		"by a masked value":    {site: "@split query style=split\n" + handle("@split", "deny seo") + handle("", "deny ai"), note: pasted, lacks: "deny ai"},
		"above another handle": {site: "botgate {\ndeny seo\n}\n" + handle("/bob/*", "deny ai\nprotect"), note: pasted, lacks: "deny ai"},
		"past a matcher":       {site: handle("", "protect /bob/*"), note: pasted, lacks: "deny ai"},
		"the smaller part":     {site: handle("/ann/*", "deny ai\nprotect") + handle("/cat/*", "deny seo"), note: pasted, lacks: "deny ai"},
		"none for that part":   {site: handle("/ann/*", "deny ai\nprotect"), note: added, lacks: "deny ai"},
		"none":                 {site: handle("/bob/*", "deny ai\nprotect"), note: added, lacks: "deny ai"},
	} {
		t.Run(name, func(t *testing.T) {
			r := auditJSON(t, "--offline", "--config", caddyfile(t, config{blocks: ":PORT {\n" + c.site + "respond ok\n}"}), log)
			testkit.Contains(t, strings.Join(r.Advice, "\n"), "\tprotect\n")
			testkit.Lacks(t, strings.Join(r.Advice, "\n"), c.lacks)
			testkit.Contains(t, fmt.Sprint(r.Notes), c.note, "audit again")
		})
	}

	enough := auditJSON(t, "--offline", "--config", caddyfile(t, config{rules: "protect /*/pot/blame/*"}), log)
	testkit.Contains(t, fmt.Sprint(enough.Notes), "nothing to add")
	testkit.Lacks(t, fmt.Sprint(enough.Notes), "audit again")
}

func TestASwarmThatProtectHeldBackStaysInTheAudit(t *testing.T) {
	t.Parallel()
	var lines strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&lines, `{"ts":%d,"logger":"botgate.decisions","msg":"decision","v":1,"host":"a.example","method":"GET",`+
			`"uri":"/ann/pot/blame/%d?style=~15edb21c","client_ip":"%s","user_agent":%q,"verdict":"none","action":"challenge","rule":"protect","status":429,"enforced":true}`+"\n",
			time.Now().Unix()-2000+int64(i), i%50, testkit.Addr(i), person.agent)
	}
	log := testkit.Write(t, t.TempDir(), "decisions", lines.String())

	logged := auditJSON(t, "--offline", log)
	testkit.Equal(t, "swarms as logged", len(logged.Swarms), 1)
	testkit.Equal(t, "advice to an owner who has protect", fmt.Sprint(logged.Advice), "[# Nothing to add.]")

	var elsewhere strings.Builder
	for i := range 1000 {
		elsewhere.WriteString(logLine(i, person.from(testkit.Addr(5000+i).String()), fmt.Sprint("/wiki/Page", i)))
	}
	both := auditJSON(t, "--offline", "--host", "b.example", log, testkit.Write(t, t.TempDir(), "log", elsewhere.String()))
	testkit.Contains(t, fmt.Sprint(both.Advice), "Add these", "protect]")

	replayed := auditJSON(t, "--offline", "--config", caddyfile(t, config{rules: "deny seo"}), log)
	testkit.Equal(t, "swarms in a replay", len(replayed.Swarms), 1)
	testkit.Contains(t, strings.Join(replayed.Advice, "\n"), "deny seo", "\tprotect")
	testkit.Lacks(t, fmt.Sprint(replayed.Notes), "rests on masked URLs")

	byMatcher := auditJSON(t, "--offline", "--config", caddyfile(t, config{rules: "protect /ann/*"}), log)
	testkit.Contains(t, fmt.Sprint(byMatcher.Notes), "rests on masked URLs")
}

func TestASwarmThatOverloadedTheSiteIsNotTakenForHandled(t *testing.T) {
	t.Parallel()
	var lines strings.Builder
	for i := range 1000 {
		lines.WriteString(strings.Replace(logLine(i, person.from(testkit.Addr(i).String()), fmt.Sprint("/wiki/Page", i)), " 200 ", " 503 ", 1))
	}
	r := auditJSON(t, "--offline", testkit.Write(t, t.TempDir(), "log", lines.String()))
	testkit.Contains(t, strings.Join(r.Advice, "\n"), "botgate {", "\tprotect")
	testkit.Contains(t, fmt.Sprint(r.Notes), "If you have one already, keep it")
}

func TestAWaitingPageThatAsksAgainHasPassedNoChallenge(t *testing.T) {
	t.Parallel()
	var lines strings.Builder
	for _, ticket := range []string{"abc.w123", "abc", "abc.r"} {
		fmt.Fprintf(&lines, `%s - - [01/Jan/2020:10:00:00 +0000] "GET /?botgate_ticket=%s HTTP/1.1" 303 0 "-" %q`+"\n", person.ip, ticket, person.agent)
	}
	testkit.Equal(t, "challenges passed", auditJSON(t, "--offline", testkit.Write(t, t.TempDir(), "log", lines.String())).Total.Passed, 2)
}

func TestAReplayOfAnOldLogSparesCrawlersInDoubt(t *testing.T) {
	t.Parallel()
	line := fmt.Sprintf(`%s - - [01/Jan/2020:10:00:00 +0000] "GET / HTTP/1.1" 200 9 "-" %q`, impostor.ip, googlebot.agent)
	r := auditJSON(t, "--config", caddyfile(t, config{rules: "deny bots !search"}), testkit.Write(t, t.TempDir(), "log", line))
	testkit.Equal(t, "the reason", r.Bots[0].Reasons["old_log"], 1)
	testkit.Equal(t, "refusals", r.Total.Sum(), 0)
}
