package publish

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify/bots"
)

// configOf reads rules such as "deny /a/*,/b gptbot". A matcher is Caddy's path
// patterns joined by commas, or a @name, which cannot be written.
func configOf(lines ...string) (Config, error) {
	config := Config{Catalogue: bots.Builtin(), Paths: map[int][]string{}}
	var rules []policy.Rule
	for i, line := range lines {
		words := strings.Fields(line)
		rule := policy.Rule{Action: policy.Action(words[0]), Who: words[1:]}
		if strings.ContainsAny(words[1][:1], "/*@") {
			rule.Matcher = words[1]
			rule.Who = words[2:]
		}
		if rule.Matcher != "" && rule.Matcher[0] != '@' {
			config.Paths[i] = strings.Split(rule.Matcher, ",")
		}
		rules = append(rules, rule)
	}
	var err error
	config.Policy, err = policyOf(append(rules, policy.Defaults()...)...)
	return config, err
}

func policyOf(rules ...policy.Rule) (*policy.Policy, error) {
	vocabulary := policy.NewVocabulary(bots.Builtin())
	return policy.New(vocabulary, rules)
}

func publisherOf(t testing.TB, lines ...string) *Publisher {
	config, err := configOf(lines...)
	testkit.Must(t, err)
	return New(config)
}

// outcome is a published file.
type outcome struct {
	Published
	t    *testing.T
	file *robots.File
}

func publish(t *testing.T, site string, rules ...string) outcome {
	published := publisherOf(t, rules...).Publish([]byte(site))
	if published.Body == nil {
		return outcome{Published: published, t: t, file: robots.Parse([]byte(site))}
	}
	return outcome{Published: published, t: t, file: robots.Parse(published.Body)}
}

func (o outcome) group(id string) *robots.Group {
	return o.file.Group(bots.Builtin().Bot(id).RobotsTokens...)
}

// expect takes targets that begin with + if they are allowed, and - if not.
func (o outcome) expect(id string, targets ...string) {
	o.t.Helper()
	for _, target := range targets {
		testkit.Equal(o.t, id+" is disallowed "+target[1:], o.group(id).Check(target[1:]).Disallowed, target[0] == '-')
	}
}

func (o outcome) omissions() string { return fmt.Sprint(o.Omissions) }

func TestPublishedFileReadsWell(t *testing.T) {
	site := "User-agent: *\nCrawl-delay: 2\nDisallow: /admin/\n"
	got := publish(t, site, "deny gptbot claudebot", "deny /shop/*,/cart ahrefsbot")
	testkit.Equal(t, "file", string(got.Body), `# Added by botgate, from this site's rules.

User-agent: AhrefsBot
Crawl-delay: 2
Disallow: /admin/
Disallow: /shop/
Disallow: /cart$
Disallow: /cart?

User-agent: ClaudeBot
User-agent: GPTBot
Disallow: /

# The site's own robots.txt follows.

`+site)
}

func TestTrainingBanAddsTheControlTokensAndSignals(t *testing.T) {
	got := publish(t, "", "deny ai_training")
	for _, id := range []string{"gptbot", "google-extended", "applebot-extended"} {
		got.expect(id, "-/")
	}
	for _, id := range []string{"googlebot", "applebot", "oai-searchbot"} {
		got.expect(id, "+/")
	}
	testkit.Contains(t, string(got.Body), "User-agent: __usage_ai-training\n", "User-agent: *\nContent-Signal: ai-train=no\nDisallow:\n")
	testkit.Equal(t, "mistakes", fmt.Sprint(got.file.Mistakes()), "[]")
	testkit.Contains(t, fmt.Sprint(publisherOf(t, "deny ai").Messages()), "Google-Extended", "Gemini grounding")

	partial := publish(t, "", "deny /books/* ai_training")
	testkit.Equal(t, "declined in /books/", partial.file.Preference(robots.UseTraining, "/books/a").Disallowed, true)
	testkit.Equal(t, "declined elsewhere", partial.file.Preference(robots.UseTraining, "/a").Disallowed, false)

	for _, rule := range []string{"deny gptbot ccbot", "deny unverified", "deny seo"} {
		body := string(publish(t, "", rule).Body)
		testkit.Equal(t, rule+" bans training", strings.Contains(body, "train=") || strings.Contains(body, googleExtended), false)
	}
}

func TestTrainingBotThatTheRulesSpareIsKeptOutOfTheBan(t *testing.T) {
	got := publish(t, "User-agent: *\nDisallow: /admin/", "allow claudebot", "deny ai_training !operator:google")
	for _, id := range []string{"claudebot", "google-extended"} {
		got.expect(id, "+/", "-/admin/")
		// Their operators say that a group of its own exempts a crawler.
		testkit.Equal(t, "the group of "+id, strings.ToLower(got.file.Group(id).Name), id)
	}
}

func TestExceptLeavesTokensOut(t *testing.T) {
	config, err := configOf("deny ai_training")
	testkit.Must(t, err)
	config.Except = []string{"google-extended", "Content-Signal", "CCBot"}
	testkit.Must(t, CheckExcept(config.Except, config.Catalogue))
	body := string(New(config).Publish(nil).Body)
	for _, word := range []string{"Google-Extended", "Content-Signal", "CCBot", "Applebot-Extended", "__usage_ai-training"} {
		testkit.Equal(t, word+" is there", strings.Contains(body, word), !containsFold(config.Except, word))
	}
	testkit.Contains(t, fmt.Sprint(New(config).Messages()), "in its place")
	testkit.Fails(t, CheckExcept([]string{"Google-Extnded"}, config.Catalogue), "Google-Extended")
}

func TestSignalNeverJoinsAnotherGroup(t *testing.T) {
	for _, site := range []string{"User-agent: AhrefsBot\nDisallow: /", "User-agent: bingbot\nCrawl-delay: 5", "User-agent: bingbot"} {
		got := publish(t, site, "deny ai_training")
		got.expect("googlebot", "+/")
		got.expect("bingbot", "+/")
		testkit.Equal(t, "mistakes", fmt.Sprint(got.file.Mistakes()), "[]")
		testkit.Equal(t, "Googlebot's delay", got.group("googlebot").Delay, 0)
	}
}

func TestAddedGroupForEveryoneDoesNotCancelTheSitesDisallow(t *testing.T) {
	publish(t, "User-agent: *\nDisallow: /", "deny ai_training").expect("googlebot", "-/")
}

func TestSitesAllowIsOutrankedWhereThatIsExactAndReportedWhereNot(t *testing.T) {
	site := "User-agent: GPTBot\nAllow: /\nAllow: /docs/index.html\nAllow: /*.pdf$"
	publish(t, site, "deny gptbot").expect("gptbot", "-/", "-/docs/", "-/docs/index.html", "-/a.pdf")
	testkit.Contains(t, fmt.Sprint(publisherOf(t, "deny gptbot").Disagreements([]byte(site), true)), "gptbot", "names and allows")

	publish(t, site, "deny /docs/* gptbot").expect("gptbot", "+/", "+/a.pdf", "-/docs/", "-/docs/index.html")
	partial := publish(t, site, "deny /faq/* gptbot")
	partial.expect("gptbot", "+/", "+/a.pdf", "-/faq/a", "+/faq/a.pdf")
	testkit.Contains(t, partial.omissions(), `gptbot: the site's "Allow: /*.pdf$" may win`)
}

func TestNewGroupKeepsWhatTheBotReadBefore(t *testing.T) {
	site := "User-agent: *\nContent-Signal: ai-input=no\nCrawl-delay: 0.5\nDisallow: /admin/\nAllow: /admin/help"
	got := publish(t, site, "deny /checkout* oai-searchbot", "deny ai_training")
	got.expect("oai-searchbot", "-/checkout", "-/admin/", "+/admin/help", "+/")
	testkit.Equal(t, "delay", got.group("oai-searchbot").Delay, time.Second/2)
	for _, use := range []robots.Use{robots.UseAIInput, robots.UseTraining} {
		testkit.Equal(t, "declined", got.file.Preference(use, "/", "OAI-SearchBot").Disallowed, true)
	}
}

func TestNewGroupDoesNotFreeABotFromTheSitesTrainingGroup(t *testing.T) {
	got := publish(t, "User-agent: __usage_ai-training\nDisallow: /", "deny /checkout* claudebot")
	testkit.Equal(t, "declined", got.file.Preference(robots.UseTraining, "/", "ClaudeBot").Disallowed, true)
	testkit.Contains(t, got.omissions(), "claudebot: a group of its own would free it")
}

func TestBotThatFallsBackToARefusedOneIsNotRefusedWithIt(t *testing.T) {
	site := "User-agent: *\nDisallow: /admin/"
	got := publish(t, site, "deny baiduspider-image")
	got.expect("baiduspider", "+/")
	got = publish(t, site, "deny yandexbot googleother")
	got.expect("googleother", "-/")
	got.expect("googleother-image", "+/", "-/admin/")
	got.expect("yandeximages", "+/", "-/admin/")

	// Brave's crawler has no token but Googlebot.
	got = publish(t, site, "deny googlebot")
	got.expect("bravebot", "+/")
	testkit.Contains(t, got.omissions(), "googlebot: another bot has the same token")
	got = publish(t, site, "deny googlebot bravebot")
	got.expect("googlebot", "-/")
	got.expect("applebot", "+/", "-/admin/")
}

func TestSitesFirstLinesKeepTheirMeaning(t *testing.T) {
	publish(t, "Allow: /\nUser-agent: *\nDisallow: /a", "deny gptbot").expect("gptbot", "-/")
	publish(t, "Disallow: /\nUser-agent: *\nDisallow: /a", "deny /b gptbot").expect("gptbot", "+/", "-/a", "-/b")
	for form, site := range testkit.AsSaved("User-agent: *\nDisallow: /a\n") {
		got := publish(t, site, "deny /b gptbot")
		if strings.HasPrefix(form, "UTF-16") {
			testkit.Contains(t, got.Untouched, "UTF-16")
			continue
		}
		got.expect("gptbot", "+/", "-/a", "-/b")
		got.expect("googlebot", "+/", "-/a", "+/b")
	}
}

func TestFileThatCannotBeMergedIsServedUntouched(t *testing.T) {
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	fmt.Fprint(writer, "User-agent: *\nDisallow: /")
	testkit.Must(t, writer.Close())
	for site, want := range map[string]string{
		zipped.String(): "compressed",
		"<pre>\nUser-agent: *\nDisallow: /\n</pre>": "HTML page with rules",
		strings.Repeat("#", robots.MaxSize+1):       "is over 500 KiB",
		strings.Repeat("#", robots.MaxSize-10):      "would be over 500 KiB",
	} {
		got := publish(t, site, "deny gptbot")
		testkit.Equal(t, want+": bytes", len(got.Body), 0)
		testkit.Contains(t, got.Untouched, want)
	}
	nothing := publish(t, "User-agent: GPTBot\nDisallow: /", "deny gptbot")
	testkit.Equal(t, "with nothing to add", nothing.Body == nil && nothing.Untouched == "", true)
}

func TestHTMLPageCountsAsNoFile(t *testing.T) {
	page := publish(t, "\ufeff\n<!doctype html><title>Shop</title>", "deny gptbot")
	testkit.Equal(t, "file", string(page.Body), string(publish(t, "", "deny gptbot").Body))
}

func TestFileTooLargeToCopyStillGetsTheShortGroups(t *testing.T) {
	site := "User-agent: *\n" + strings.Repeat("Disallow: /some/long/path\n", 12_000) + "Disallow: /last"
	got := publish(t, site, "deny gptbot", "deny /a ccbot")
	got.expect("gptbot", "-/")
	got.expect("ccbot", "+/a", "-/last")
	testkit.Contains(t, got.omissions(), "ccbot: a copy of the site's rules would take the file over 500 KiB")
}

func TestWhatCannotBeWrittenIsListed(t *testing.T) {
	for rules, want := range map[string]string{
		"deny @api gptbot":                  "deny @api gptbot: not written: its matcher is not a plain path matcher",
		"deny *.pdf gptbot":                 `not written for "*.pdf"`,
		"deny /a/*/b gptbot":                `not written for "/a/*/b"`,
		"deny /{vars.x} gptbot":             `not written for "/{vars.x}"`,
		"allow @office gptbot;deny gptbot":  `the earlier "allow @office gptbot"`,
		"allow /A/b gptbot;deny /a* gptbot": `the earlier "allow /A/b gptbot"`,
		"deny unlisted":                     "bots outside the catalogue",
	} {
		got := publish(t, "", strings.Split(rules, ";")...)
		testkit.Equal(t, rules+": file", string(got.Body), "")
		testkit.Contains(t, got.omissions(), want)
	}
	testkit.Contains(t, publish(t, "", "deny /a gptbot").omissions(), "Caddy ignores case")
	testkit.Contains(t, fmt.Sprint(publisherOf(t, "deny @api gptbot").Messages()), "not written")
	testkit.Equal(t, "for a plain rule", publish(t, "", "allow /a gptbot", "deny /1 gptbot").omissions(), "[]")

	temporary, err := policyOf(policy.Rule{Action: policy.Deny, Who: []string{"search"}, Status: 503})
	testkit.Must(t, err)
	got := New(Config{Policy: temporary, Catalogue: bots.Builtin()}).Publish(nil)
	testkit.Equal(t, "for a 503", string(got.Body), "")
	testkit.Contains(t, fmt.Sprint(got.Omissions), "asks a crawler to come back")
}

func TestDisagreements(t *testing.T) {
	const (
		tokens   = "User-agent: __usage_ai-training\nUser-agent: Google-Extended\nUser-agent: Applebot-Extended\nDisallow: /\n"
		declines = "User-agent: *\nContent-Signal: ai-train=no\n"
	)
	for _, c := range []struct {
		site, rule string
		publishing bool
		want       string // "" for none
	}{
		{"", "deny gptbot", false, "deny gptbot: this refuses gptbot, which robots.txt allows"},
		{"", "deny gptbot", true, ""},
		{"User-agent: GPTBot\nDisallow: /", "deny gptbot", false, ""},
		{"User-agent: *\nDisallow: /", "deny gptbot", false, ""},
		{"", "deny googlebot", true, "googlebot, which the published robots.txt still allows"},
		{"User-agent: GPTBot\nDisallow: /", "allow gptbot", false, "allow gptbot: this waives robots.txt for gptbot"},
		{"User-agent: *\nDisallow: /a", "allow /a gptbot", false, "this waives robots.txt for gptbot"},
		{"User-agent: *\nDisallow: /a", "allow /b gptbot", false, ""},
		{"User-agent: *\nDisallow: /a", "allow googlebot", false, ""},
		{"", "deny ai_training", false, "does not say so to __usage_ai-training, Applebot-Extended, Google-Extended"},
		{"", "deny ai_training", true, ""},
		{declines, "deny spoofed", true, "does not say so to __usage_ai-training, Applebot-Extended, Google-Extended"},
		{tokens + declines, "deny spoofed", false, `though line 6 of robots.txt ("Content-Signal: ai-train=no") declines`},
		{"User-agent: *\nContent-Usage: train-ai=y", "deny ai", true, `line 2 of robots.txt ("Content-Usage: train-ai=y") agrees`},
	} {
		got := strings.Join(publisherOf(t, c.rule).Disagreements([]byte(c.site), c.publishing), "\n")
		if c.want == "" {
			testkit.Equal(t, fmt.Sprint(c), got, "")
		}
		testkit.Contains(t, got, c.want)
	}

	withoutDefaults, err := policyOf()
	testkit.Must(t, err)
	got := New(Config{Policy: withoutDefaults, Catalogue: bots.Builtin()}).Disagreements([]byte("User-agent: GPTBot\nDisallow: /"), false)
	testkit.Contains(t, fmt.Sprint(got), "names and restricts gptbot, and no rule holds them to it")
}

func TestDeclinedFollowsTheBotsPurpose(t *testing.T) {
	lines := []string{
		"Content-Signal: ai-train=no", "Content-Usage: train-ai=n",
		"Content-Signal: ai-input=no", "Content-Usage: ai-use=n",
		"Content-Signal: search=no", "Content-Usage: search=n",
	}
	for purpose, want := range map[bots.Purpose]string{
		"ai_training": "AA....", "ai_search": "..AA..", "ai_assistant": "..A...", "ai_agent": "..I...", "search": "....NN", "seo": "......",
	} {
		got := ""
		for _, line := range lines {
			preference := Declined(robots.Parse([]byte("User-agent: *\n"+line)), &bots.Bot{Purpose: purpose}, []string{"a"}, "/")
			if preference.Text == line {
				got += map[Enforcement]string{Always: "A", IfNamed: "I", Never: "N"}[preference.Enforcement]
			} else {
				got += "."
			}
		}
		testkit.Equal(t, string(purpose), got, want)
		testkit.Equal(t, string(purpose)+" is a purpose", slices.Contains(bots.Purposes(), purpose), true)
	}
	testkit.Equal(t, "without a file", Declined(nil, bots.Unlisted, nil, "/"), Preference{})
	testkit.Equal(t, "for a person", Declined(robots.Parse(nil), nil, nil, "/"), Preference{})
}

func BenchmarkPublish(b *testing.B) {
	site := []byte("User-agent: *\n")
	for i := range 200 {
		site = fmt.Appendf(site, "Disallow: /section-%d/\n", i)
	}
	config, err := configOf("deny ai_training", "deny /search* bots !search")
	testkit.Must(b, err)
	b.Run("New", func(b *testing.B) {
		for b.Loop() {
			New(config)
		}
	})
	b.Run("Publish", func(b *testing.B) {
		p := New(config)
		for b.Loop() {
			p.Publish(site)
		}
	})
}
