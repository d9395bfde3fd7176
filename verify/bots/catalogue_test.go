package bots

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/botgate/botgate/internal/testkit"
)

func TestEveryEntryIsUsable(t *testing.T) {
	c := Builtin()
	used := map[string]bool{}
	for _, bot := range c.Bots() {
		for _, token := range bot.UserAgents {
			if bot.Anchor == "contact" {
				testkit.Equal(t, "the bot claimed by a bare "+token, idOf(c.Claim(token)), "")
				token += " (+https://app.example)"
			}
			testkit.Equal(t, "the bot claimed by "+token, idOf(c.Claim(token)), bot.ID)
		}
		if bot.Operator == "" {
			t.Errorf("%s has no operator", bot.ID)
		}
		if bot.MismatchIsFake && !bot.HasAddresses() {
			t.Errorf("%s has mismatch_is_fake but no addresses to miss", bot.ID)
		}
		for _, signer := range bot.Signers {
			if !strings.HasPrefix(signer, "https://") || strings.HasSuffix(signer, "/") {
				t.Errorf("%s: signer %q is not an https origin", bot.ID, signer)
			}
		}
		for _, id := range slices.Concat(bot.Lists, bot.Inconclusive.Lists) {
			used[id] = true
		}
	}
	for _, list := range c.Lists() {
		if !strings.HasPrefix(list.Source, "https://") || used[list.ID] == list.CDN {
			t.Errorf("list %s needs an https URL, and either a bot that uses it or cdn = true", list.ID)
		}
	}
}

func TestGoogleAgentsThatTheWildcardDoesNotStop(t *testing.T) {
	var ids []string
	for _, bot := range Builtin().Bots() {
		if bot.Operator == "google" && (bot.Robots == Ignores || bot.Robots == IgnoresWildcard) && bot.ID != "google-notebooklm" {
			ids = append(ids, bot.ID)
		}
	}
	testkit.Equal(t, fmt.Sprint("the count of ", ids), len(ids), 14)
}

// facts is a corpus file that describes bots.
type facts struct {
	Lists []struct{ ID, URL string } `json:"range_sources"`
	Bots  []botFacts
}

type botFacts struct {
	ID, Operator, Class, Purpose, Robots string
	RDNS                                 []string
	Agents                               []string `json:"ua_tokens"`
	Tokens                               []string `json:"robots_tokens"`
	Lists                                []string `json:"range_sources"`
	Prefixes                             []string `json:"static_ranges"`
	Signer                               string   `json:"signature_agent"`
	Fake                                 bool     `json:"mismatch_is_fake"`
	Examples                             []string `json:"example_user_agents"`
}

// correct changes the facts where the catalogue differs from the corpus on purpose.
func (f *botFacts) correct() {
	observedHosts := map[string]string{
		"sogou": ".crawl.sogou.com", "slurp": ".crawl.yahoo.net", "msnbot": ".search.msn.com",
		"yisouspider": ".crawl.sm.cn", "linespider": ".search.line-apps.com", "mailru-bot": ".go.mail.ru",
	}
	if mask, ok := observedHosts[f.ID]; ok {
		f.RDNS = []string{mask}
	}
	if f.Operator == "unknown" {
		f.Operator = f.ID
	}
	if strings.HasPrefix(f.ID, "agentcore-browser-") {
		f.ID = "agentcore-browser"
	}
	switch f.ID {
	case "feedfetcher-google":
		f.Lists = append(f.Lists, "google-special-crawlers")
		f.RDNS = append(f.RDNS, "rate-limited-proxy-*-*-*-*.google.com")
	case "mediapartners-google":
		f.Lists = append(f.Lists, "google-common-crawlers")
		f.RDNS = append(f.RDNS, "crawl-*-*-*-*.googlebot.com", "geo-crawl-*-*-*-*.geo.googlebot.com")
	case "apis-google":
		f.Purpose = "webhook"
		f.Fake = false
	case "sogou":
		f.Agents = append(f.Agents, "Sogou inst spider")
	case "daum":
		f.Robots = "obeys"
	case "icc-crawler", "webzio", "diffbot", "imagesiftbot", "tiktokspider":
		f.Purpose = "ai_training"
	case "manus-user":
		f.Signer = "https://api.manus.im"
	case "arquivo-web-crawler":
		f.Lists = []string{"arquivo-web-crawler"}
	case "360spider":
		f.Prefixes = strings.Fields(
			"42.236.10.0/24 42.236.12.0/24 42.236.17.0/24 42.236.101.0/24 180.153.236.0/24 180.163.220.0/24")
	case "censysinspect":
		f.Prefixes = strings.Fields(`66.132.159.0/24 162.142.125.0/24 167.94.138.0/24 167.94.145.0/24 167.94.146.0/24
			167.248.133.0/24 199.45.154.0/24 199.45.155.0/24 206.168.34.0/24 206.168.35.0/24
			2602:80d:1000:b0cc:e::/80 2620:96:e000:b0cc:e::/80 2602:80d:1003::/112 2602:80d:1004::/112`)
	}
}

// leftOut have tokens that a person's editor or app may send.
var leftOut = []string{"githubcopilotchat", "newsai"}

// claimedInstead gives the bot that an example claims, where that is not the bot it was filed under.
var claimedInstead = map[string]string{
	"webzio-extended (+https://webz.io/bot.html)": "webzio-extended",
}

func TestCatalogueAgreesWithItsSources(t *testing.T) {
	first := testkit.JSON[facts](t, "bots.json")
	more := testkit.JSON[facts](t, "bots-additions.json")
	c := Builtin()
	for _, want := range slices.Concat(first.Bots, more.Bots) {
		want.correct()
		got := c.Bot(want.ID)
		testkit.Equal(t, want.ID+" is left out", got == nil, slices.Contains(leftOut, want.ID))
		if got == nil {
			continue
		}
		for i, token := range want.Tokens {
			want.Tokens[i] = strings.ReplaceAll(token, " ", "-")
		}
		testkit.Equal(t, want.ID,
			fmt.Sprintln(got.Operator, got.Class, got.Purpose, got.Robots, got.UserAgents,
				got.RobotsTokens[:len(want.Tokens)], got.Lists, got.Prefixes, got.Hosts, got.MismatchIsFake),
			fmt.Sprintln(want.Operator, want.Class, want.Purpose, strings.TrimPrefix(want.Robots, "unknown"), want.Agents,
				want.Tokens, want.Lists, want.Prefixes, want.RDNS, want.Fake))
		if want.Signer != "" {
			testkit.Equal(t, want.Signer, c.BySigner(want.Signer), got)
		}
		for _, ua := range want.Examples {
			if len(want.Agents) > 0 {
				testkit.Equal(t, ua, idOf(c.Claim(ua)), cmp.Or(claimedInstead[ua], want.ID))
			}
		}
	}
	for _, want := range slices.Concat(first.Lists, more.Lists) {
		if !slices.ContainsFunc(c.Lists(), func(l List) bool { return l.ID == want.ID && l.Source == want.URL }) {
			t.Errorf("list %s is missing, or is not at %s", want.ID, want.URL)
		}
	}
}

func TestContributorsMistakesAreNamed(t *testing.T) {
	const bot = "[[bot]]\nid = 'a'\nclass = 'common'\npurpose = 'seo'\n"
	for content, want := range map[string]string{
		bot + "user_agnet = ['A']": `bot "a": unknown field user_agnet`,
		bot + bot:                  "defined twice",
		bot + "network = 'n'":      "[network.n]",
		bot + "lists = ['x']":      `unknown list "x"`,
		bot + "hosts = ['.A.com']": `as ".a.com"`,
		bot + "robots = 'obey'":    `did you mean "obeys"`,
	} {
		_, err := load(fstest.MapFS{"data/a.toml": {Data: []byte(content)}})
		testkit.Fails(t, err, want)
	}
}

func TestMask(t *testing.T) {
	for _, c := range []struct {
		mask Mask
		host string
		want bool
	}{
		{".search.msn.com", "a.b.search.msn.com", true},
		{".search.msn.com", "search.msn.com", false},
		{".search.msn.com", "evilsearch.msn.com", false},
		{".search.msn.com", `evil\.search.msn.com`, false},
		{"crawl-*-*-*-*.googlebot.com", "crawl-66-249-66-1.googlebot.com", true},
		{"crawl-*-*-*-*.googlebot.com", "crawl-2001-db8-0-0-0-0-0-1.googlebot.com", true},
		{"crawl-*-*-*-*.googlebot.com", "crawl-1-2-3-.googlebot.com", false},
		{"crawl-*-*-*-*.googlebot.com", "crawl-1-2-3-4.evil.googlebot.com", false},
		{"crawl-*-*-*-*.googlebot.com", "crawl-1-2-3-4.googlebot.com.evil.example", false},
	} {
		testkit.Equal(t, fmt.Sprint(c.mask, " matches ", c.host), c.mask.Match(c.host), c.want)
	}
}
