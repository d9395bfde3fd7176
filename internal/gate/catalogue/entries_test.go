package catalogue

import (
	"fmt"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify/bots"
)

func openCatalogue(t *testing.T, text string) (*Follower, *testkit.Log) {
	t.Helper()
	return open(t, Config{Catalogue: testkit.Write(t, t.TempDir(), "bots.toml", text)})
}

func TestACatalogueAddsAndReplacesBots(t *testing.T) {
	f, log := openCatalogue(t, `
edition = 7
[list.acme]
url = "https://acme.example/ips.json"
[network.acme]
lists = ["acme", "gptbot"]
`+entry("acmebot", "AcmeBot")+"network = 'acme'\nsigners = ['https://Acme.example']\nmood = 'new in a later release'\n"+
		entry("semrushbot", "SemrushBot")+
		entry("omgili", "omgili/"))

	acme := f.Current().Claim("AcmeBot/1.0")
	testkit.Equal(t, "the new bot", fmt.Sprintln(acme.ID, acme.Lists), "acmebot [acme gptbot]\n")
	testkit.Equal(t, "its signer", f.Current().BySigner("https://acme.example"), acme)
	testkit.Equal(t, "the replaced bot", f.Current().Claim("SemrushBot/7").Purpose, "ai_training")
	testkit.Equal(t, "a token that has moved", claim(f, "omgili/0.5"), "omgili")
	testkit.Equal(t, "the token beside it", claim(f, "omgilibot"), "webzio")
	testkit.Equal(t, "the log", log.String(), "")
}

func TestAnInvalidEntryIsSkippedWithOneWarning(t *testing.T) {
	zeta := entry("zeta", "ZetaBot")
	for want, bad := range map[string]string{
		"unknown purpose":           strings.Replace(zeta, "ai_training", "ai_dreaming", 1),
		"unknown class":             strings.Replace(zeta, "class = 'common'\n", "", 1),
		"has the wrong type":        zeta + "mismatch_is_fake = 'yes'\n",
		"192.0.2.0/33":              zeta + "prefixes = ['192.0.2.0/33']\n",
		"[network.zeta]":            zeta + "network = 'zeta'\n",
		"is not built in":           zeta + "lists = ['zeta']\n",
		"plain HTTP":                zeta + "lists = ['zeta']\n[list.zeta]\nurl = 'http://zeta.example/ips'\n",
		"needs an HTTPS url":        zeta + "lists = ['zeta']\n[list.zeta]\nurl = 'ips.txt'\n",
		"zeta.example":              zeta + "signers = ['zeta.example']\n",
		"control character":         zeta + `robots_tokens = ["Zeta\nDisallow: /"]` + "\n",
		"defined twice":             entry("acmebot", "ZetaBot"),
		"both claim":                entry("zeta", "ACMEBOT"),
		"matches people's browsers": entry("zeta", "Safari"),
		"would match everyone":      entry("zeta", ""),
		"an id is made of":          entry("Zeta Bot", "ZetaBot"),
	} {
		t.Run(want, func(t *testing.T) {
			f, log := openCatalogue(t, entry("acmebot", "AcmeBot")+bad+entry("lastbot", "LastBot"))
			update(t, f)
			testkit.Equal(t, "the entry before", claim(f, "AcmeBot/1.0"), "acmebot")
			testkit.Equal(t, "the entry after", claim(f, "LastBot/1.0"), "lastbot")
			testkit.Equal(t, "the invalid entry", claim(f, "ZetaBot/1.0"), "unlisted")
			testkit.Equal(t, "warnings", log.Count("skipping invalid entries"), 1)
			testkit.Contains(t, log.String(), want)
			testkit.Above(t, "counted", f.Status()[0].Skipped, 0)
		})
	}
}

func TestNoFeedTakesAWordOfTheSelectors(t *testing.T) {
	for word := range strings.FieldsSeq("search webhook ai_agent user_triggered ai any bots verified spoofed anonymous browser suspect passed") {
		dir := t.TempDir()
		names := fmt.Sprintf(`{%q: {"function": "AI Agents"}, "OtherBot": {}}`, word)
		f, log := open(t, Config{
			Catalogue: testkit.Write(t, dir, "bots.toml", entry("acmebot", "AcmeBot")+entry(word, "ZetaBot")),
			Names:     testkit.Write(t, dir, "robots.json", names),
		})
		testkit.Equal(t, "the bot "+word, f.Current().Bot(word), nil)
		testkit.Equal(t, "warnings for "+word, log.Count("selectors already use that word"), 2)

	}
}

func TestACatalogueWithoutAUsableBotOrOverItsBoundsIsRefused(t *testing.T) {
	var manyBots, manyLists strings.Builder
	for i := range maxEntries + 1 {
		manyBots.WriteString(entry(fmt.Sprint("bot", i), fmt.Sprint("Bot", i)))
	}
	for i := range maxLists + 1 {
		fmt.Fprintf(&manyLists, "[list.l%d]\nurl = 'https://bots.example/%d'\n", i, i)
	}
	for want, text := range map[string]string{
		"it has no [[bot]]":    "# nothing yet\n",
		"it has no usable bot": entry("zeta", "Safari"),
		"the limit is 5000":    manyBots.String(),
		"the limit is 500":     manyLists.String(),
		"32 levels deep":       "a = " + strings.Repeat("[", 3_000_000),
		"over 10000 entries":   strings.Repeat("[[bot]]\n", 10_001),
		"over 100000 prefixes": "[network.n]\nprefixes = [" + strings.Repeat("'192.0.2.0/24',", 60_000) + "]\n" +
			entry("a", "AlphaBot") + "network = 'n'\n" + entry("b", "BetaBot") + "network = 'n'\n",
		"over 128 KiB": entry("zeta", strings.Repeat("z", maxTokenBytes+1)),
	} {
		f, _ := openCatalogue(t, text)
		testkit.Contains(t, f.Status()[0].Error, want)
		testkit.Equal(t, "the catalogue", f.Current(), bots.Builtin())
	}
}

func FuzzFeedNeverBreaksTheCatalogue(f *testing.F) {
	for _, kind := range feedKinds {
		f.Add(kind.text)
	}
	f.Add(entry("gptbot", "Googlebot") + "network = 'n'\n[network.n]\nhosts = ['.a.example']\n")
	f.Fuzz(func(t *testing.T, text string) {
		path := testkit.Write(t, t.TempDir(), "feed", text)
		follower, _ := open(t, Config{
			Catalogue: path,
			Names:     path,
			Blocks:    map[string]Block{"mine": {}, "googlebot": {UserAgent: []string{"AcmeBot"}}},
		})
		_, err := policy.New(policy.NewVocabulary(follower.Current()), policy.Defaults())
		testkit.Must(t, err)
	})
}
