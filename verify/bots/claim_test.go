package bots

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

const browser = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"

func idOf(b *Bot) string {
	if b == nil {
		return ""
	}
	return b.ID
}

var claims = map[string]string{
	browser:      "",
	"":           "",
	"git/2.47.0": "",
	"curl/8.9":   "",
	"Mozilla/5.0 (Linux; Android 12; CUBOT KINGKONG) Chrome/120 Instagram (CUBOT/CUBOT)": "",
	"Mozilla/5.0 (Linux; Android 9; Power Bot 7 Build/P) Chrome/99":                      "",
	"AbbottLink/3 SpiderMonkey/1":      "",
	"Google Chrome":                    "",
	"Tweetbot/7 CFNetwork/1":           "",
	"Overcast/3 CFNetwork/1":           "",
	"Stripe/24 CFNetwork/1":            "",
	browser + " Code/1.99 Electron/34": "",
	"GitHubCopilotChat/0.8":            "",
	"MyApp WhatsApp/2":                 "",

	"(compatible; GOOGLEBOT/2.1)":                    "googlebot",
	"Googlebot-Image/1.0":                            "googlebot-image",
	"TelegramBot (like TwitterBot)":                  "telegrambot",
	"GPTBot Googlebot":                               "gptbot",
	"facebookexternalhit/1.1 Facebot Twitterbot/1.0": "imessage",
	"adidxbot/2.0; +http://www.bing.com/bingbot.htm": "adidxbot",
	"Google":                                             "google-bare",
	"WhatsApp/2.24":                                      "whatsapp",
	"Gwene/1.0 (a gateway) Googlebot":                    "gwene",
	"gPodder/3.11 (+http://gpodder.org/)":                "gpodder",
	"Overcast/3 (+http://overcast.fm/)":                  "overcast-player",
	"NotGooglebot/1":                                     "unlisted",
	"Googlebot2":                                         "unlisted",
	"reader (like Googlebot)":                            "unlisted",
	"tool/1 (+https://codeberg.org/x)":                   "unlisted",
	"AcmeBotCollector":                                   "unlisted",
	"Mozilla/5.0 (Linux; Android 14; AcmeBot/2.0)":       "unlisted",
	"Mozilla/5.0 (Linux; Android 14) Safari (a crawler)": "unlisted",
}

func TestClaim(t *testing.T) {
	for ua, want := range claims {
		testkit.Equal(t, ua, idOf(Builtin().Claim(ua)), want)
		testkit.Equal(t, ua+", remembered", idOf(Builtin().Claim(ua)), want)
	}
}

func TestRealUserAgentsGetTheirLabels(t *testing.T) {
	type row struct{ UA, Bot, Kind string }
	kinds, unnoticed := map[string]int{}, 0
	var labelled struct{ Bots []struct{ ID string } }
	testkit.Must(t, json.Unmarshal(testkit.Read(t, testkit.Corpus(t, "bots.json")), &labelled))
	for _, r := range testkit.JSONLines[row](t, "user-agents.jsonl") {
		got := Builtin().Claim(r.UA)
		kinds[r.Kind]++
		if r.Kind == "other_bot" && got == nil {
			unnoticed++
		}
		// The labels know only the bots of bots.json.
		isOther := got == Unlisted || got != nil && !slices.Contains(labelled.Bots, struct{ ID string }{got.ID})
		if r.Kind != "other_bot" || !isOther {
			testkit.Equal(t, r.UA, idOf(got), cmp.Or(claimedInstead[r.UA], r.Bot))
		}
	}
	t.Logf("%v; %d of the other bots do not say that they are one", kinds, unnoticed)
}

func TestOwnName(t *testing.T) {
	for ua, want := range map[string]string{
		"tool/1 (+https://codeberg.org/x)":                               "tool",
		"Mozilla/5.0 (compatible; AcmeBot/1.0; +http://a.example/bot)":   "AcmeBot",
		"Mozilla/5.0 (compatible; Finder/1.0; +http://a.example/robot)":  "Finder",
		"Mozilla/5.0 (compatible; MSIE 8.0; Windows NT 5.1) Old3Bot/1.0": "Old3Bot",
		"Acme Crawler (mobile; +https://a.example)":                      "Acme",
		"Forum/5 (like Twitterbot)":                                      "Forum",
		"Lens/2 (a.example/bot; bot@a.example)":                          "Lens",
		browser + " Peek/1.0 (+https://a.example)":                       "Peek",
		browser + " (+https://a.example/bot)":                            "",
	} {
		testkit.Equal(t, ua, OwnName(ua), want)
	}
}

func TestBotAnswersFirstToTheNameThatItSends(t *testing.T) {
	for ua, want := range map[string]string{
		browser:                                        "[]",
		"AcmeBot/1":                                    "[AcmeBot]",
		"(compatible; googlebot/2.1)":                  "[Googlebot]",
		"(compatible; Googlebot-Mobile/2.1)":           "[Googlebot-Mobile Googlebot]",
		"Googlebot-Image/1.0":                          "[Googlebot-Image Googlebot]",
		"omgili/0.5 +http://omgili.com":                "[omgili webzio]",
		"Claude-User (claude-code/2.1.83; +url)":       "[Claude-User Claude-User-(claude-code claude-code]",
		"Sogou Pic Spider/3.0":                         "[Sogou-Pic-Spider Sogou-web-spider sogou]",
		"(compatible; Yahoo! Slurp; a link)":           "[Slurp]",
		"The Knowledge AI":                             "[The-Knowledge-AI]",
		"Stripe/1 (+https://stripe.com/docs/webhooks)": "[Stripe stripe.com/docs/webhooks stripe-webhooks]",
		browser + "; Devin/1.0; +https://devin.ai":     "[Devin]",
	} {
		testkit.Equal(t, ua, fmt.Sprint(Builtin().Claim(ua).RobotsNames(ua)), want)
	}
	const ua = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
	googlebot := Builtin().Claim(ua)
	testkit.Equal(t, "allocations", testing.AllocsPerRun(10, func() { googlebot.RobotsNames(ua) }), 0)
}

// claimByLoop is the matching rule written the slow and obvious way.
func claimByLoop(c *Catalogue, ua string) *Bot {
	lower := lowerASCII(ua)
	for start := range len(ua) {
		var best *Bot
		longest := 0
		for _, bot := range c.bots {
			for _, token := range bot.UserAgents {
				if len(token) > longest && strings.HasPrefix(lower[start:], strings.ToLower(token)) && isToken(ua, start, start+len(token), bot.Anchor) {
					best, longest = bot, len(token)
				}
			}
		}
		if best != nil {
			return best
		}
	}
	return nil
}

func FuzzClaim(f *testing.F) {
	for ua := range claims {
		f.Add(ua)
	}
	f.Fuzz(func(t *testing.T, ua string) {
		got := Builtin().Claim(ua)
		if got == Unlisted {
			got = nil
		}
		testkit.Equal(t, "claim", idOf(got), idOf(claimByLoop(Builtin(), ua)))
		testkit.Contains(t, ua, OwnName(ua))
		if got != nil {
			testkit.Contains(t, strings.ReplaceAll(ua, " ", "-"), got.sentName(ua))
		}
	})
}

func BenchmarkClaim(b *testing.B) {
	for _, scale := range []int{1, 10} {
		var extra []Bot
		for i := range scale - 1 {
			for _, bot := range Builtin().bots {
				id := fmt.Sprintf("%c%d%s", 'a'+len(extra)%26, i, bot.ID)
				extra = append(extra, Bot{ID: id, Class: Special, Purpose: Other, UserAgents: []string{id}})
			}
		}
		c, err := Builtin().With(extra, nil)
		testkit.Must(b, err)
		b.Run(fmt.Sprint("bots=", len(c.bots)), func(b *testing.B) {
			for b.Loop() {
				c.Claim(browser)
			}
		})
	}
}
