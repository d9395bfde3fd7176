package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

const newbotEntry = `
[[bot]]
id = "newcomer"
class = "common"
purpose = "ai_training"
user_agent = ["Newcomer"]
field_of_a_later_release = true
`

var newcomer = client{"Newcomer/1.0", person.ip}

func (s *server) post(c client, target string) int {
	r := s.request(c, target)
	r.Method = http.MethodPost
	return s.send(r).status
}

func TestCatalogueChangesUnderLoad(t *testing.T) {
	t.Parallel()
	var feed atomic.Value
	feed.Store(strings.ReplaceAll(newbotEntry, "ewcomer", "ovice"))
	url := "http://" + upstream(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, feed.Load()) })
	s := start(t, config{global: quietDecisions, options: "refresh 1s\ncatalogue " + url, rules: "deny ai\nthrottle googlebot 25/d"})
	s.mustBrake("bingbot", "--for", "1h")
	s.expect(newcomer, "/", 200)

	var admitted atomic.Int64
	clients := []client{googlebot, gptbot, person, {"bingbot/2.0", "10.0.0.1"}}
	wanted := []int{429, 403, 200, 503}
	statuses := load(t, func(i int) int {
		status := s.get(clients[i%4], "/").status
		if status == 200 && i%4 == 0 {
			admitted.Add(1)
		} else if status != wanted[i%4] {
			t.Errorf("%v got %d", clients[i%4], status)
		}
		return status
	}, func(progress func()) {
		progress()
		feed.Store(newbotEntry)
		testkit.Eventually(t, "the new bot is refused", func() bool { return s.get(newcomer, "/").status == 403 })
		for range 4 {
			progress()
		}
	})
	t.Log(statuses)
	testkit.Equal(t, "Googlebot's requests admitted", admitted.Load(), 25)

	for i, rubbish := range []string{"", "<html>502</html>", "[[bot"} {
		feed.Store(rubbish)
		testkit.Eventually(t, "the failure is counted", func() bool { return s.metric("botgate_feed_failures_total") > float64(i) })
		s.expect(newcomer, "/", 403)
	}
	s.restart(os.Kill)
	s.expect(newcomer, "/", 403) // from the stored copy

	feed.Store(newbotEntry)
	testkit.Contains(t, botgate(t, "bots", "--config", s.path, "newcomer"), "catalogue")
	testkit.Contains(t, botgate(t, "status", "--config", s.path), "1 catalogue", url)
	testkit.Contains(t, botgate(t, "doctor", "--config", s.path), "1 catalogue")
	testkit.Contains(t, botgate(t, "explain", "--config", s.path, "--ip", person.ip, "-A", newcomer.agent, "/"), "403")
}

func TestNewerCatalogueNeverStopsAConfiguration(t *testing.T) {
	t.Parallel()
	const crawler = "[[bot]]\nid = 'finder'\noperator = 'openai'\nclass = 'common'\npurpose = 'search'\nuser_agent = ['Finder']\nprefixes = ['203.0.113.50/32']\n"
	dir := t.TempDir()
	path := testkit.Write(t, dir, "bots.toml", newbotEntry)
	s := start(t, config{options: "catalogue " + path, rules: "deny newcomer operator:openai !claimed+ads"})
	s.expect(newcomer, "/", 403)

	testkit.Write(t, dir, "bots.toml", crawler)
	s.awaitLog("spared once verified: finder")
	s.awaitLog(`unknown bot \"newcomer\"`)
	for range 2 {
		s.expectDecision(client{"Finder/1", "203.0.113.50"}, "/", "200 finder verified range")
		s.expect(gptbot, "/", 403)
		s.restart(os.Interrupt)
	}
}

func TestFeedOfNamesChangesNoDefaultDecision(t *testing.T) {
	t.Parallel()
	names := testkit.Write(t, t.TempDir(), "robots.json", `{"TeaScraperBot": {"function": "AI Data Scrapers"}, "Firefox": {"function": "AI Agents"}}`)
	scraper := client{"TeaScraperBot/1.0", person.ip}
	s := start(t, config{options: "names " + names, rules: "deny /a ai\ndeny /b unlisted", site: withRobots(disallowAll)})
	s.expectDecision(scraper, "/", "200 teascraperbot unverified no_method")
	s.expect(scraper, "/a", 403)
	s.expect(scraper, "/b", 403)
	s.expect(client{"Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0", person.ip}, "/a", 200)
}

func TestReleasedConfigurationWinsOverWhatIsNowBuiltIn(t *testing.T) {
	t.Parallel()
	s := start(t, config{
		options: "bot browser {\nuser_agent OurBrowser\n}\nbot webhook {\nuser_agent OurHook\n}\nbot payments {\nuser_agent Stripe\n}",
		rules:   "deny /a browser webhook payments\ndeny /b operator:sogou",
	})
	for agent, want := range map[string]int{"OurBrowser/1": 403, "OurHook/1": 403, "Stripe/1.0": 403, browserAgent: 200} {
		s.expect(client{agent, person.ip}, "/a", want)
	}
}

func TestBotAnswersToTheNameThatItSends(t *testing.T) {
	t.Parallel()
	for group, agent := range map[string]string{
		"omgili":           "omgili/0.5 +http://omgili.com",
		"Claude-User":      "Claude-User (claude-code/2.1.83; +https://support.anthropic.com/)",
		"FirecrawlAgent":   "FirecrawlAgent",
		"Devin":            "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/127.0.0.0 Safari/537.36; Devin/1.0; +devin.ai",
		"The Knowledge AI": "The Knowledge AI",
	} {
		s := start(t, config{site: withRobots("User-agent: Code\nUser-agent: " + group + "\nDisallow: /")})
		s.expect(client{agent, person.ip}, "/", 403)
		s.expect(client{"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Code/1.95.0 Chrome/128.0 Electron/32.2 Safari/537.36", person.ip}, "/", 200)
	}
}

func TestDeliveriesAndPodcastPlayersAreSpared(t *testing.T) {
	t.Parallel()
	mastodon := client{"http.rb/5.2 (Mastodon/4.3; +https://social.example/)", person.ip}
	s := start(t, config{
		rules: "deny /api/* ai unlisted\nenforce_robots /inbox user_triggered+preview\ndeny /episodes/* bots !search !claimed+feed",
		site:  withRobots(disallowAll),
	})
	testkit.Equal(t, "Stripe's webhook", s.post(client{"Stripe/1.0 (+https://stripe.com/docs/webhooks)", person.ip}, "/api/hook"), 200)
	testkit.Equal(t, "Mastodon's delivery", s.post(mastodon, "/inbox"), 200)
	s.expect(mastodon, "/inbox", 403)
	for _, agent := range []string{"gPodder/3.11.4 (+http://gpodder.org/) Linux", "Overcast/3.0 (+http://overcast.fm/; iOS podcast app)"} {
		s.expect(client{agent, person.ip}, "/episodes/1.mp3", 200)
	}
	s.awaitLog("senders of webhooks")
}

func TestTokenThatWouldTakeASearchCrawlersNameIsCaught(t *testing.T) {
	t.Parallel()
	smartphone := client{"Mozilla/5.0 (Linux; Android 6.0.1; Nexus 5X) (compatible; Googlebot/2.1)", googlebot.ip}
	feed := testkit.Write(t, t.TempDir(), "bots.toml", newbotEntry+strings.NewReplacer(`"newcomer"`, `"wide"`, "Newcomer", "Nexus").Replace(newbotEntry))
	s := start(t, config{options: "catalogue " + feed, rules: "deny ai"})
	s.expectDecision(smartphone, "/", "200 googlebot verified range")
	s.awaitLog("matches the search crawler googlebot")

	s.write(config{options: "bot mine {\nuser_agent Chrome\n}"})
	testkit.Contains(t, s.tryReload().body, "matches people's browsers")
}
