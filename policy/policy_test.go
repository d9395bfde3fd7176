package policy

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

var vocabulary = NewVocabulary(bots.Builtin())

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		_ = flag.Set(name, value) // the command line may still override them
	}
	os.Exit(m.Run())
}

// compile reads rules separated by semicolons, each "action [/matcher] who... [rate]".
func compile(text string) (*Policy, error) {
	var rules []Rule
	for line := range strings.SplitSeq(text, ";") {
		words := strings.Fields(line)
		rule := Rule{Action: Action(words[0]), Who: words[1:]}
		if len(rule.Who) > 0 && strings.HasPrefix(rule.Who[0], "/") {
			rule.Matcher, rule.Who = rule.Who[0], rule.Who[1:]
		}
		if last := len(rule.Who) - 1; rule.Action == Throttle {
			rule.Who, rule.Rate = rule.Who[:last], rule.Who[last]
		}
		rules = append(rules, rule)
	}
	return New(vocabulary, append(rules, Defaults()...))
}

// client reads "[bot verdict [reason [signer]]]".
func client(text string) Client {
	words := append(strings.Fields(text), "", "", "", "")
	verdict, _ := verify.ParseVerdict(words[1])
	id := verify.Identity{Bot: bots.Builtin().Bot(words[0]), Verdict: verdict, Reason: verify.Reason(words[2]), Signer: words[3]}
	if words[0] == "unlisted" {
		id.Bot = bots.Unlisted
	}
	if id.Signer != "" && id.Reason != verify.Replayed {
		id.Signature = verify.SignatureValid
	}
	return Client{Identity: id}
}

func TestSelectors(t *testing.T) {
	for _, c := range []struct {
		who      string
		use      Use
		yes, not string
	}{
		{"GoogleBot", ToRefuse, "googlebot verified,googlebot unverified no_match", "googlebot spoofed,googlebot-image verified,"},
		{"googlebot", ToAllow, "googlebot verified", "googlebot unverified dns_error,googlebot spoofed"},
		{"token:Googlebot", ToRefuse, "googlebot-image verified,applebot verified", "googleother verified"},
		{"operator:google+user_triggered", ToRefuse, "google-agent verified", "googlebot verified,chatgpt-user verified"},
		{"robots:ignores ai", ToRefuse, "slackbot unverified,gptbot verified", "twitterbot verified,unlisted unverified"},
		{"any !search", ToRefuse, ",yisouspider unverified no_method,googlebot spoofed,googlebot unverified no_match", "googlebot verified,googlebot unverified proxy_address"},
		{"bots !claimed+feed", ToRefuse, "unlisted signed,miniflux spoofed", ",miniflux unverified no_method"},
		{"https://A.example/", ToAllow, "unlisted signed - https://a.example", "unlisted signed - https://b.example,unlisted unverified replayed https://a.example"},
		{"https://a.example", ToRefuse, "unlisted signed - https://a.example,unlisted unverified replayed https://a.example", "unlisted unverified"},
	} {
		s, err := vocabulary.Parse([]string{c.who}, c.use)
		testkit.Must(t, err)
		for want, clients := range map[bool]string{true: c.yes, false: c.not} {
			for text := range strings.SplitSeq(clients, ",") {
				testkit.Equal(t, fmt.Sprintf("%q matches %q", c.who, text), s.Matches(new(client(text))), want)
			}
		}
	}
}

func TestBadRulesSayWhyAndHowToMend(t *testing.T) {
	for rules, want := range map[string][]string{
		"deny gogglebot":           {`unknown bot "gogglebot"; did you mean "googlebot"?`},
		"deny operator:gogle":      {`did you mean "operator:google"?`},
		"allow slackbot":           {"never match", `"claimed+slackbot"`},
		"deny preview !slackbot":   {"never match", `"!claimed+slackbot"`},
		"deny google-extended":     {"only a robots.txt token"},
		"deny gptbot+ccbot":        {"put a space"},
		"deny verified+spoofed":    {"put a space"},
		"deny spoofed+twitterbot":  {"can have that verdict"},
		"deny !search":             {`"bots !search"`},
		"deny ai ! search":         {"without spaces"},
		"deny":                     {"say whom"},
		"challenge signal:h2":      {"unknown signal", "no_h2"},
		"challenge browser+gptbot": {"put a space"},
		"deny any !passed":         {"googlebot"},
		"deny openai":              {`did you mean "operator:openai"?`},
		"deny teakettle":           {`"bot teakettle { user_agent teakettle }"`},
		"allow 10.0.0.0/8":         {"client_ip 10.0.0.0/8"},
		"deny http://a.example":    {"https://"},
		"deny bots":                {"deny bots: ", "bingbot", "googlebot", `"!search"`, `"search"`},

		"deny bots spoofed+search": {"googlebot"},

		"enforce_robots operator:microsoft":    {"bingbot"},
		"allow /a search; deny verified":       {"googlebot"},
		"deny verified; allow verified+search": {"googlebot"},
		"throttle ai 5/week":                   {"such as 30/m"},
		"throttle ai NaN/s":                    {"such as 30/m"},
		"throttle ai 0.5/s":                    {"longer unit"},
		"throttle ai Inf/s":                    {"highest rate"},
		"shed ai; deny nobdy":                  {"say when to shed", "nobdy"},
	} {
		_, err := compile(rules)
		testkit.Fails(t, err, want...)
	}
}

func TestWarnings(t *testing.T) {
	for rules, want := range map[string]string{
		"deny ai":                                "",
		"deny ads google-inspectiontool":         "",
		"allow claimed+feed":                     "",
		"allow feed":                             `"claimed+feed"`,
		"deny bots !search":                      "adsbot-google",
		"deny bots !search !claimed+ads":         "bravebot",
		"deny bots !claimed+search !claimed+ads": "senders of webhooks",
		"deny webhook":                           "",
		"deny operator:sogou":                    "spared once verified: sogou",
		"deny suspect":                           `"challenge" in its place`,
		"deny fake_browser":                      "",
		"challenge any":                          "",
		"enforce_preferences bots":               "",
		"throttle bots 1/d":                      "all but stops search crawlers",
		"throttle bots !search 1/d":              "",
		"throttle search 1/d":                    "",
		"throttle bots 30/m":                     "",
		"deny user_triggered":                    "google-site-verification",
		"allow verified+search; deny verified":   "google-inspectiontool",
	} {
		p, err := compile(rules)
		testkit.Must(t, err)
		testkit.Equal(t, rules+" warns", len(p.Warnings()) > 0, want != "")
		testkit.Contains(t, fmt.Sprint(p.Warnings()), want)
	}
}

type byPrefix string

func (path byPrefix) InScope(r *Rule) bool { return strings.HasPrefix(string(path), r.Matcher) }

func facts(who, path, robotsTxt string) *Facts {
	f := &Facts{Client: client(who), Method: "GET", Path: path, Scope: byPrefix(path)}
	if bot := f.Client.Bot; bot != nil {
		f.RobotsGroup = robots.Parse([]byte(robotsTxt)).Group(bot.RobotsTokens...)
		f.Robots = f.RobotsGroup.Check(path)
	}
	return f
}

func TestDecide(t *testing.T) {
	const robotsTxt = "User-agent: *\nDisallow: /private\nUser-agent: Miniflux\nUser-agent: Googlebot\nDisallow: /named"
	for _, c := range []struct {
		rules, client, path string
		forwarded           bool
		status              int
	}{
		{"deny ccbot", "googlebot spoofed", "/", false, 403},
		{"deny ccbot", "googlebot spoofed", "/", true, 429},
		{"deny ccbot", "gptbot spoofed", "/", true, 403},
		{"deny ccbot", "adsbot-google spoofed", "/", true, 429},
		{"deny ccbot", "google-site-verification spoofed", "/", true, 429},
		{"deny unverified", "applebot unverified no_match", "/", true, 429},
		{"deny spoofed+googlebot", "googlebot spoofed", "/", true, 403},
		{"deny unverified", "googlebot unverified dns_error", "/", false, 429},
		{"deny unverified", "googlebot unverified no_match", "/", false, 403},
		{"deny googlebot", "googlebot unverified dns_error", "/", false, 403},
		{"deny https://a.example", "googlebot verified - https://a.example", "/", false, 0},
		{"deny ccbot", "gptbot verified", "/private", false, 403},
		{"allow gptbot", "gptbot verified", "/private", false, 0},
		{"deny ccbot", "miniflux unverified", "/named", false, 403},
		{"deny ccbot", "feedly unverified", "/private", false, 0},
		{"deny ccbot", "googlebot verified", "/named", false, 0},
		{"enforce_robots search", "googlebot verified", "/named", false, 403},
		{"deny /shop ai", "gptbot verified", "/blog", false, 0},
		{"deny any search", "", "/robots.txt", false, 0},
		{"deny any search", "", "/.well-known/acme-challenge/a-_1", false, 0},
		{"deny any search", "", "/.well-known/http-message-signatures-directory", false, 0},
		{"deny any search", "", "/robots.txt/../x", false, 403},
		{"deny any search", "", "/.well-known/acme-challenge/a/../../../x", false, 403},
		{"deny any search", "", "/.well-known/acme-challenge/%2e%2e", false, 403},
	} {
		p, err := compile(c.rules)
		testkit.Must(t, err)
		f := facts(c.client, c.path, robotsTxt)
		f.Client.Forwarded = c.forwarded
		testkit.Equal(t, fmt.Sprint(c), p.Decide(f).Status, c.status)
	}
}

func TestEveryMatchingPaceRuleAppliesEvenAfterAllow(t *testing.T) {
	p, err := compile("throttle ai 1/s; allow gptbot; throttle /x ai 2/s; throttle seo 3/s; crawl_delay bots")
	testkit.Must(t, err)
	testkit.Equal(t, "pace", fmt.Sprint(p.Decide(facts("gptbot verified", "/", "")).Pace), "[throttle ai 1/s crawl_delay bots]")
	testkit.Equal(t, "pace of robots.txt", len(p.Decide(facts("gptbot verified", "/robots.txt", "")).Pace), 0)
}

func TestSignatureAvoids(t *testing.T) {
	for _, c := range []struct {
		rules, client string
		want          bool
	}{
		{"deny ccbot", "google-agent spoofed", true},
		{"deny ccbot", "googlebot spoofed", false},
		{"deny google-agent", "google-agent spoofed", false},
		{"allow https://a.example; deny any search", "", true},
		{"deny any search", "", false},
		{"throttle unverified 1/s", "unlisted unverified", true},
		{"throttle any 1/s", "unlisted unverified", false},
	} {
		p, err := compile(c.rules)
		testkit.Must(t, err)
		f := facts(c.client, "/", "")
		intent := p.Decide(f)
		testkit.Equal(t, fmt.Sprint(c), p.SignatureAvoids(*f, cmp.Or(intent.Rule, p.rules[0])), c.want)
	}
}

var broadWords = []string{
	"any", "bots", "claimed", "verified", "unverified", "spoofed", "signed", "search", "common", "special", "ai", "googlebot", "bingbot",
	"member", "operator:google", "token:googlebot", "robots:obeys", "https://bot.duckduckgo.com", "https://a.example",
	"asn:14061", "country:us", "country:de", "hosting", "network:office",
}

func generateRule(t *rapid.T) Rule {
	word := rapid.OneOf(rapid.SampledFrom(broadWords), rapid.SampledFrom(broadWords), rapid.SampledFrom(slices.Sorted(maps.Keys(vocabulary.words))))
	term := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "", "", "!"}).Draw(t, "mark") + strings.Join(rapid.SliceOfN(word, 1, 2).Draw(t, "words"), "+")
	})
	rule := Rule{
		Action:  rapid.SampledFrom([]Action{Deny, Deny, EnforceRobots, Allow, Throttle, CrawlDelay, Shed, Protect}).Draw(t, "action"),
		Matcher: rapid.SampledFrom([]string{"", "/a", "/b"}).Draw(t, "matcher"),
		Who:     rapid.SliceOfN(term, 1, 3).Draw(t, "who"),
	}
	if slices.Contains(rule.Action.Options(), "status") {
		rule.Status = rapid.SampledFrom([]int{0, 0, 404, 429, 503}).Draw(t, "status")
	}
	switch rule.Action {
	case Throttle:
		rule.Rate = "1/h"
	case Protect:
		rule.Who = nil
	case Shed:
		rule.Concurrency = 1
	case EnforceRobots:
		rule.NamedOnly = rapid.Bool().Draw(t, "named_only")
	default:
	}
	return rule
}

// writesName is the promise as a user reads it, without the code that keeps it.
func writesName(rule *Rule, bot *bots.Bot) bool {
	return slices.ContainsFunc(rule.Who, func(term string) bool {
		words := strings.Split(term, "+")
		return !strings.HasPrefix(term, "!") && (slices.Contains(words, "search") || slices.Contains(words, bot.ID))
	})
}

func TestNoPolicyRefusesAVerifiedSearchCrawlerUnlessItNamesIt(t *testing.T) {
	named := 0
	rapid.Check(t, func(t *rapid.T) {
		// Keep the rules that load, so that long policies are common.
		var rules []Rule
		for _, rule := range rapid.SliceOfN(rapid.Custom(generateRule), 1, 6).Draw(t, "rules") {
			if _, err := New(vocabulary, append(rules, rule)); err == nil {
				rules = append(rules, rule)
			}
		}
		if rapid.Bool().Draw(t, "defaults") {
			rules = append(rules, Defaults()...)
		}
		p, err := New(vocabulary, rules)
		if err != nil {
			t.Fatal(err)
		}
		location := rapid.SampledFrom([]at{cloud, office, unknown}).Draw(t, "location")
		for _, bot := range vocabulary.bots {
			for _, signer := range append([]string{"", "https://a.example"}, bot.Signers...) {
				if bot.Purpose != bots.Search || !bot.Verifiable() {
					continue
				}
				f := facts(bot.ID+" verified - "+signer, "/a", "User-agent: "+bot.ID+"\nDisallow: /")
				f.Client.Location = location
				intent := p.Decide(f)
				if intent.Status != 0 {
					if named++; !writesName(intent.Rule, bot) {
						t.Fatalf("%q gives %s a %d", intent.Rule, bot.ID, intent.Status)
					}
				}
				if slices.ContainsFunc(intent.Pace, func(r *Rule) bool { return r.Status != 429 && r.Status != 503 }) {
					t.Fatalf("one of %v slows %s with neither 429 nor 503", intent.Pace, bot.ID)
				}
			}
		}
	})
	testkit.Above(t, "some generated policy refused a crawler by name", named, 0)
}

func FuzzSelector(f *testing.F) {
	for _, who := range []string{"bots !claimed+search", "https://A.example/%7e/../k?x+signed", "token:Googlebot+ai !+", "https://0?0", `https://0/%2B"`} {
		f.Add(who)
	}
	f.Fuzz(func(t *testing.T, who string) {
		s, err := vocabulary.Parse([]string{who}, ToRefuse)
		if err != nil {
			return
		}
		again, err := vocabulary.Parse([]string{s.String()}, ToRefuse)
		testkit.Must(t, err)
		testkit.Equal(t, "the selector, written and read again", again.String(), s.String())
	})
}

func BenchmarkDecide(b *testing.B) {
	for _, n := range []int{10, 100} {
		p, err := compile(strings.Repeat("deny ai_training seo !ahrefsbot;", n-4) + "throttle search 5/s")
		testkit.Must(b, err)
		f := facts("googlebot verified", "/", "")
		b.Run(fmt.Sprint("rules=", n), func(b *testing.B) {
			for b.Loop() {
				p.Decide(f)
			}
		})
	}
}

func TestSelectorGoesOnMatchingUnderANewCatalogue(t *testing.T) {
	selector, err := vocabulary.Parse([]string{"ai", "!claimed+ccbot"}, ToRefuse)
	testkit.Must(t, err)
	newer, err := bots.Builtin().With([]bots.Bot{
		*bots.Builtin().Bot("gptbot"),
		*bots.Builtin().Bot("ccbot"),
		{ID: "newbot", Class: bots.Common, Purpose: "ai_training", UserAgents: []string{"NewBot"}},
	}, nil)
	testkit.Must(t, err)
	for id, want := range map[string]bool{"gptbot": true, "newbot": true, "ccbot": false} {
		testkit.Equal(t, id, selector.Reaches(newer.Bot(id)), want)
	}
}

func TestNewActionIsUnderTheSearchCheck(t *testing.T) {
	before := actionSpecs
	t.Cleanup(func() { actionSpecs = before })
	actionSpecs = append(slices.Clip(before), &actionSpec{action: "tarpit", compile: compileRefusal})
	_, err := compile("tarpit bots")
	testkit.Fails(t, err, "could refuse verified search crawlers")
}

func TestOtherSearchCrawlersAreSparedWithAWarning(t *testing.T) {
	for rules, crawler := range map[string]string{
		"deny token:googlebot googlebot":  "applebot",
		"deny https://bot.duckduckgo.com": "duckduckbot",
		"deny operator:yandex":            "yandexbot",
	} {
		p, err := compile(rules)
		testkit.Must(t, err)
		testkit.Contains(t, strings.Join(p.Warnings(), "\n"), "spared once verified", crawler)
		testkit.Equal(t, rules, p.Decide(facts(crawler+" verified", "/", "")).Status, 0)
	}
}
