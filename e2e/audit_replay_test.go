package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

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

func TestAFindingGetsARuleThatMatchesOrAReason(t *testing.T) {
	t.Parallel()
	adviceFor := func(c func(i int) client, uri string) (advice string, challenged int) {
		var log strings.Builder
		for i := range 600 {
			log.WriteString(logLine(i, c(i), fmt.Sprintf(uri, i)))
		}
		advised, replayed := followAdvice(t, "testdata/ranges", testkit.Write(t, t.TempDir(), "log", log.String()))
		return strings.Join(advised.Advice, "\n"), replayed.People.Challenged
	}
	swarm := func(i int) client { return person.from(testkit.Addr(i).String()) }
	bot := func(int) client { return client{"TeaBot/1", "203.0.113.3"} }

	_, challenged := adviceFor(swarm, "//x/q%d")
	testkit.Above(t, "most of a swarm on doubled slashes is challenged", challenged, 500)
	for _, uri := range []string{"/?a+b=%d", "/a[b]/q%d"} {
		advice, _ := adviceFor(swarm, uri)
		testkit.Contains(t, advice, "No rule is suggested for a swarm")
	}
	advice, _ := adviceFor(bot, "/a[b]?sort=%d")
	testkit.Contains(t, advice, "No rule is suggested for a trap")
}
