package audit

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify"
)

func TestNobodyIsAnImpostorOnAnAddressInDoubt(t *testing.T) {
	forwarded := strings.TrimSpace(line("203.0.113.7", "/", 1, "Googlebot")) + ` "192.0.2.1"`
	inCaddy := func(client, headers string) string {
		return `{"ts":1797847201,"status":200,"request":{"remote_ip":"` + client + `","client_ip":"` + client +
			`","uri":"/","headers":{"User-Agent":["Googlebot"]` + headers + `}}}`
	}
	for _, c := range []struct{ log, reason, warning string }{
		{log: forwarded, reason: "untrusted_forwarder", warning: "--trusted-proxies"},
		{log: inCaddy("203.0.113.7", `,"X-Forwarded-For":["192.0.2.1"]`), reason: "untrusted_forwarder", warning: "203.0.113.7"},
		{log: strings.Replace(forwarded, "203.0.113.7", "10.0.0.1", 1), reason: "proxy_address", warning: "forwarded field"},
		{log: inCaddy("192.0.0.0", ""), reason: "masked_address", warning: "ip_mask"},
		{log: inCaddy("192.0.2.0", ""), reason: "masked_address", warning: "ip_mask"}, // on Google's list by chance
		{log: line("crawl-1.googlebot.com", "/", 1, "Googlebot"), reason: "host_name", warning: "host names"},
		{log: strings.TrimSuffix(forwarded, `.0.2.1"`), reason: "cut_off", warning: "cut off"},
		{log: strings.TrimSuffix(inCaddy("203.0.113.7", ""), "}}}"), reason: "cut_off", warning: "cut off"},
		{log: inCaddy("", ""), reason: "no_address", warning: "no readable address"},
	} {
		r := run(t, verify.Config{}, Options{}, c.log)
		testkit.Equal(t, c.log, fmt.Sprint(r.Bots[0].Reasons, len(r.Impostors), len(r.Warnings)), "map["+c.reason+":1] 0 1")
		testkit.Contains(t, fmt.Sprint(r.Warnings), c.warning)
		testkit.Contains(t, fmt.Sprint(r.Notes), c.reason+" means")
		testkit.Equal(t, "advises deny spoofed", strings.Contains(fmt.Sprint(r.Advice), "spoofed"), false)
	}

	impostor := strings.Replace(forwarded, "192.0.2.1", "198.18.0.9", 1)
	r := run(t, verify.Config{}, Options{IsProxy: netip.MustParsePrefix("203.0.113.0/24").Contains}, forwarded+"\n"+impostor)
	testkit.Equal(t, "behind a trusted proxy", fmt.Sprintln(r.Bots[0].Verified, r.Impostors[0].Address, r.Warnings), "1 198.18.0.9 []\n")
}

func decided(fields string) string {
	return `{"ts":1797811200,"logger":"botgate.decisions","v":1,"host":"a.example","method":"GET","uri":"/",` +
		`"client_ip":"192.0.2.1","user_agent":"Googlebot","bot":"googlebot","purpose":"search",` + fields + "}\n"
}

func TestObservedRefusalsAreWhatWouldHaveBeen(t *testing.T) {
	observed := decided(`"verdict":"verified","action":"throttle","rule":"throttle search 1/m","status":429,"enforced":false`)
	r := run(t, verify.Config{}, Options{}, observed+observed, strings.Repeat(line("192.0.2.1", "/", 500, "Googlebot"), 3))
	g := botOf(r, "googlebot")
	testkit.Equal(t, "requests, throttled, observed", [3]int{g.Requests, g.Throttled, g.Observed.Throttled}, [3]int{3, 0, 2})
	testkit.Equal(t, "bytes that enforcing would save", r.Saved.Bytes, 1000)
	testkit.Contains(t, textOf(t, r), "Without mode observe, 2 requests would have been refused or slowed.",
		"would have been 429", "2 requests were in both")
}

func TestA429GivenInDoubtIsNotAnImpostors(t *testing.T) {
	r := run(t, verify.Config{}, Options{},
		decided(`"verdict":"spoofed","action":"throttle","rule":"deny spoofed","status":429,"enforced":true`))
	testkit.Equal(t, "impostors", len(r.Impostors), 0)
	testkit.Contains(t, textOf(t, r), "Not blocked, but 1 request was slowed.", "googlebot (in doubt)")
}

func TestImpostorsRefusalsAreShownApartFromTheBots(t *testing.T) {
	refused := strings.Replace(line("203.0.113.9", "/", 1, "Googlebot"), " 200 ", " 403 ", 1)
	log := strings.Repeat(refused, 209) + line("192.0.2.1", "/", 1, "Googlebot")
	r := run(t, verify.Config{}, Options{}, log)
	g := botOf(r, "googlebot")
	testkit.Equal(t, "denied in all, its own, impostors'", [3]int{g.Denied, g.Own.Denied, g.Impostors.Denied}, [3]int{209, 0, 209})
	testkit.Contains(t, strings.Join(strings.Fields(textOf(t, r)), " "),
		"No. None was refused or slowed.", "googlebot 1 1 - - - - - impostors of googlebot 209 - - - - 209 denied")

	r = run(t, verify.Config{}, Options{}, log+strings.Replace(refused, "203.0.113.9", "192.0.2.1", 1))
	testkit.Contains(t, textOf(t, r), "Yes: 1 request was refused.")
}

func TestPeriodAndSiteChooseRequests(t *testing.T) {
	var log string
	for day, host := range []string{"a.example", "A.example:443", "b.example", "a.example"} {
		log += host + " " + strings.Replace(line("192.0.2.1", "/", 1, "Googlebot"), "21/", fmt.Sprint(21+day, "/"), 1)
	}
	day := func(n int) time.Time { return time.Date(2026, 12, n, 0, 0, 0, 0, time.UTC) }
	for want, options := range map[string]Options{
		"4 2 []": {},
		"3 1 []": {Site: "A.example"},
		"2 2 []": {Since: day(22), Until: day(24)},
		"0 0 [--site chose no request. The log has other hosts, such as a.example.]":                    {Site: "c.example"},
		"0 0 [The flags chose no request. The log runs from 2026-12-21 00:00 to 2026-12-24 00:00 UTC.]": {Until: day(1)},
	} {
		r := run(t, verify.Config{}, options, log)
		testkit.Equal(t, "requests, hosts and warnings", fmt.Sprint(r.Requests, len(r.Hosts), r.Warnings), want)
	}
}

func TestBrowserSignalsNeedLoggedHeaders(t *testing.T) {
	const headless = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) HeadlessChrome/140.0.0.0 Safari/537.36"
	withHeaders := `{"ts":1797847201,"request":{"remote_ip":"203.0.113.1","method":"GET","uri":"/","headers":{"User-Agent":["` + headless + `"]}}}`
	testkit.Above(t, "signals in Caddy's log", len(run(t, verify.Config{}, Options{}, withHeaders).Anonymous.Signals), 0)
	testkit.Equal(t, "grades in a combined log", len(run(t, verify.Config{}, Options{}, line("203.0.113.1", "/", 1, headless)).Anonymous.Browsers), 0)
}

func TestALogThatIsPartlyOfNoUseIsWarnedOf(t *testing.T) {
	good := line("192.0.2.1", "/", 1, "Googlebot")
	r := run(t, verify.Config{}, Options{}, good+"rubbish\n", strings.Replace(good, "Googlebot", "-", 1))
	testkit.Contains(t, fmt.Sprint(r.Warnings), "50% of the lines could not be read", "no User-Agent was logged for 100%")
}

func TestOneBusyNetworkWithNoNameIsAmongThoseWhoCostMost(t *testing.T) {
	log := strings.Repeat(line("203.0.113.5", "/", 900, "python-requests/2"), 100) + line("192.0.2.1", "/", 10_000, "Googlebot")
	testkit.Contains(t, textOf(t, run(t, verify.Config{}, Options{}, log)), "Network 203.0.113.0/24, with 90% of all bytes sent.")
}

func TestEveryFormatGivesTheSameVerdicts(t *testing.T) {
	paths, _ := filepath.Glob(testdata("logs/*.log"))
	testkit.Above(t, "there are samples", len(paths), 0)
	for _, path := range paths {
		r := run(t, verify.Config{}, Options{}, string(testkit.Read(t, path)))
		got := fmt.Sprint(r.People.Requests, r.Warnings)
		for _, b := range r.Bots {
			got += fmt.Sprint(" ", b.Bot, " ", b.Verified, b.Unverified, b.Spoofed, b.Denied)
		}
		testkit.Equal(t, path, got, "1 [] googlebot 1 0 1 0 gptbot 1 0 0 1 unlisted 0 1 0 0")
	}
}

func TestASiteThatBlocksASearchCrawlerWithAnUnusualStatusIsNoticed(t *testing.T) {
	for status, want := range map[string]int{"444": 1, "451": 1, "406": 1, "418": 1, "404": 0, "410": 0} {
		log := strings.Replace(line("192.0.2.1", "/", 1, "Googlebot"), " 200 ", " "+status+" ", 1)
		testkit.Equal(t, status, len(run(t, verify.Config{}, Options{}, log).SearchRefusals), want)
	}
}

func TestOneAddressForEveryoneIsWarnedOfAsAProxy(t *testing.T) {
	r := run(t, verify.Config{}, Options{}, strings.Repeat(line("203.0.113.7", "/", 1, "Googlebot")+line("203.0.113.7", "/", 1, "Mozilla/5.0"), 50))
	testkit.Contains(t, fmt.Sprint(r.Warnings), "203.0.113.0/24", "may be real bots")
	testkit.Equal(t, "advises deny spoofed", strings.Contains(fmt.Sprint(r.Advice), "spoofed"), false)
}

func TestNoChallengeIsAdvisedForAnAppsUsers(t *testing.T) {
	var log strings.Builder
	for i := range 700 {
		log.WriteString(line(testkit.Addr(i).String(), fmt.Sprint("/api/orders/", i), 1, "okhttp/4.12.0"))
	}
	advice := fmt.Sprint(run(t, verify.Config{}, Options{}, log.String()).Advice)
	testkit.Contains(t, advice, "protect")
	testkit.Lacks(t, advice, "challenge")
}

func TestACutOffLineIsWarnedOfUnlessItIsOneOfMany(t *testing.T) {
	good := line("192.0.2.1", "/", 1, "Googlebot")
	cut := good[:len(good)-5] + "\n"
	testkit.Contains(t, fmt.Sprint(run(t, verify.Config{}, Options{}, good+cut).Warnings), "1 line was cut off, first at line 2")
	testkit.Contains(t, fmt.Sprint(run(t, verify.Config{}, Options{}, strings.Repeat(good, 200)+cut).Notes), "1 line was cut off")
}

func TestALogWithNoStatusesCannotSayThatGoogleWasServed(t *testing.T) {
	log := `{"ts":1797847201,"ip":"192.0.2.1","uri":"/","ua":"Googlebot","code":403}`
	testkit.Contains(t, textOf(t, run(t, verify.Config{}, Options{}, log)), "The log cannot tell", "no status was found for 100%")
}

func TestDecisionsThatFindNoAccessLineAreWarnedOf(t *testing.T) {
	access := line("192.0.2.1", "/", 1, "Googlebot")
	inLocalTime := strings.Replace(access, ":00:00:00 +0000", ":05:00:00", 1)
	allowed := decided(`"verdict":"verified"`)
	testkit.Contains(t, fmt.Sprint(run(t, verify.Config{}, Options{}, inLocalTime, allowed).Warnings), "count twice", "zone")
	testkit.Equal(t, "warnings when they join", len(run(t, verify.Config{}, Options{}, access, allowed).Warnings), 0)
}

func TestAMaskedAccessLogLeavesARecordedVerdictAlone(t *testing.T) {
	masked := strings.TrimSpace(line("192.0.0.0", "/", 1, "Googlebot")) + ` "192.0.0.0"`
	r := run(t, verify.Config{}, Options{}, masked, decided(`"verdict":"spoofed"`))
	testkit.Equal(t, "requests and impostors", [2]int{r.Requests, len(r.Impostors)}, [2]int{1, 1})
}
