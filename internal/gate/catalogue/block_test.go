package catalogue

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
)

func TestABlockDefinesABotWithDefaults(t *testing.T) {
	f, _ := open(t, Config{Blocks: map[string]Block{
		"Probe":  {Ranges: []string{"192.0.2.0/24", "probe.txt", "gptbot"}, RDNS: []string{".Probe.Example."}},
		"signer": {Signer: []string{"https://agent.example"}},
	}})
	probe := f.Current().Claim("probe/1.0")
	testkit.Equal(t, "the bot",
		fmt.Sprintln(probe.ID, probe.Class, probe.Purpose, probe.Origin, probe.Prefixes, probe.Lists, probe.Hosts),
		"probe special other config [192.0.2.0/24] [probe/1 gptbot] [.probe.example]\n")
	testkit.Equal(t, "a miss is fake", probe.MismatchIsFake, true)
	testkit.Equal(t, "its own lists", fmt.Sprint(f.Sources()), "map[probe/1:probe.txt]")
	testkit.Equal(t, "the signer's bot", f.Current().BySigner("https://agent.example").ID, "signer")
	testkit.Equal(t, "a signer's id as a token", claim(f, "signer/1.0"), "")
}

func TestABlockChangesACataloguedBot(t *testing.T) {
	f, log := open(t, Config{Blocks: map[string]Block{
		"gptbot": {UserAgent: []string{"GPTFetcher"}, Ranges: []string{"more.txt"}, MismatchIsFake: new(false)},
	}})
	bot := f.Current().Claim("GPTFetcher/1.0")
	testkit.Equal(t, "the bot", fmt.Sprintln(bot.ID, bot.Purpose, bot.UserAgents, bot.Lists, bot.MismatchIsFake),
		"gptbot ai_training [GPTBot GPTFetcher] [gptbot gptbot/2] false\n")
	testkit.Equal(t, "the built-in tokens", fmt.Sprint(bots.Builtin().Bot("gptbot").UserAgents), "[GPTBot]")
	testkit.Equal(t, "the log", log.String(), "")
}

func TestABlocksTokensAndSignersAreItsOwn(t *testing.T) {
	f, log := open(t, Config{Blocks: map[string]Block{
		"keenablebot": {Ranges: []string{"192.0.2.0/24"}},
		"agent":       {Signer: []string{"https://api.manus.im"}},
		"ours":        {UserAgent: []string{"DeepSeekBot", "GPTBot", "Scrapy", "our-crawler", "Sogou inst spider"}},
		"sogou":       {Ranges: []string{"192.0.2.0/24"}},
		"mastodon":    {UserAgent: []string{"Lemmy"}},
	}})
	for ua, want := range map[string]string{
		"DeepSeekBot/1.0":              "ours",
		"Scrapy/2.11":                  "ours",
		"Crawl4AI/0.6 our-crawler":     "ours",
		"Sogou inst spider/4.0":        "ours",
		"Sogou web spider/4.0":         "sogou",
		"Lemmy/0.19.8":                 "mastodon",
		"GPTBot/1.2":                   "ours",
		"YandexBot/3.0 our-crawler":    "yandexbot",
		"Gwene/1.0 (a feed) Mastodon/": "gwene",
	} {
		testkit.Equal(t, ua, claim(f, ua), want)
	}
	testkit.Equal(t, "the signer's bot", f.Current().BySigner("https://api.manus.im").ID, "agent")

	want := *bots.Builtin().Bot("keenablebot")
	want.Prefixes = append(want.Prefixes, netip.MustParsePrefix("192.0.2.0/24"))
	testkit.Equal(t, "a changed bot", fmt.Sprint(*f.Current().Bot("keenablebot")), fmt.Sprint(want))
	testkit.Equal(t, "the log", log.String(), "")
}

func TestABlockWinsOverTheCatalogueFeed(t *testing.T) {
	path := testkit.Write(t, t.TempDir(), "bots.toml", entry("acme", "AcmeBot")+entry("zeta", "ZetaBot"))
	f, _ := open(t, Config{Catalogue: path, Blocks: map[string]Block{
		"mine": {UserAgent: []string{"acmebot"}},
		"zeta": {Operator: "us"},
	}})
	testkit.Equal(t, "the feed's token", claim(f, "AcmeBot/1.0"), "mine")
	zeta := f.Current().Claim("ZetaBot/1.0")
	testkit.Equal(t, "the feed's bot", fmt.Sprintln(zeta.Operator, zeta.Purpose), "us ai_training\n")
}

func TestMistakesInBlocksNameTheBot(t *testing.T) {
	for want, blocks := range map[string]map[string]Block{
		`bots "a" and "b" both claim "acme"`:                                 {"a": {UserAgent: []string{"Acme"}}, "b": {UserAgent: []string{"ACME"}}},
		`bot "a": its user_agent matches the search crawler googlebot`:       {"a": {UserAgent: []string{"Googlebot"}}},
		`bots "a" and "gptbot" both claim "a"`:                               {"a": {}, "gptbot": {UserAgent: []string{"a"}}},
		`bot "googlebot": its user_agent matches the search crawler bingbot`: {"googlebot": {UserAgent: []string{"bingbot"}}},
		`bot "firefox": its user_agent matches people's browsers`:            {"firefox": {}},
		`bot "a": operator "Acme Inc"`:                                       {"a": {Operator: "Acme Inc"}},
		`bot "a": unknown purpose "serch"`:                                   {"a": {Purpose: "serch"}},
		`bot "a": "crawl..example" is not a host mask`:                       {"a": {RDNS: []string{"crawl..example"}}},
		`bot "a": "192.0.2.0/33"`:                                            {"a": {Ranges: []string{"192.0.2.0/33"}}},
		`bot "a b": an id is made of`:                                        {"a b": {}},
	} {
		_, err := Open(Config{Blocks: blocks})
		testkit.Fails(t, err, want)
	}
}

func TestOnlyAMistypedAddressIsABadRange(t *testing.T) {
	for _, text := range []string{"192.0.2.1", "2001:db8::/32", "ips.txt", "https://bots.example/ips.json"} {
		testkit.Must(t, CheckRange(text))
	}
	testkit.Fails(t, CheckRange("192.0.2"), "192.0.2")
}

func BenchmarkOpenWithBlocks(b *testing.B) {
	for _, count := range []int{500, 5000} {
		blocks := map[string]Block{}
		for i := range count {
			blocks[fmt.Sprint("probe", i)] = Block{Ranges: []string{fmt.Sprint("https://bots.example/", i)}}
		}
		b.Run(fmt.Sprint("blocks=", count), func(b *testing.B) {
			for b.Loop() {
				_, err := Open(Config{Blocks: blocks})
				testkit.Must(b, err)
			}
		})
	}
}
