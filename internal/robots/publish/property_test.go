package publish

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify/bots"
)

func pick(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

var commonTargets = []string{
	"/", "/?x", "/a", "/a?x", "/A", "/ab", "/a/", "/a/b", "/A/b", "/a/b/c", "/a/b.pdf", "/a/index.html", "/b", "/b/a",
	"/b?f=a.pdf", "/caf%C3%A9/", "/x%24", "/z",
}

func randomFile(random *rand.Rand) []byte {
	end := pick(random, "\n", "\n", "\r\n", "\r")
	text := pick(random, "", "", "", "\ufeff")
	for range random.IntN(14) {
		pattern := pick(random, "", "/", "/", "/a", "/a/", "/a/b", "/a$", "/a/index.html", "/*.pdf$", "/*?", "*b", "/b", "/café/", "/$")
		agent := pick(random, "*", "*", "*", "GPTBot", "Googlebot", "Applebot", "bingbot", "msnbot", "Yandex", "GoogleOther",
			"Google-Extended", "__usage_ai-training", "MJ12bot")
		text += pick(random,
			"User-agent: "+agent, "User-agent: "+agent, "useragent: "+agent,
			"Disallow: "+pattern, "Disallow: "+pattern, "Dissallow: "+pattern, "Allow: "+pattern, "Allow: "+pattern,
			"Crawl-delay: 3", "Content-Signal: ai-train=no", "Content-Usage: /a ai-use=n", "Sitemap: /map.xml", "# note",
		) + end
	}
	return []byte(strings.TrimSuffix(text, pick(random, end, "")))
}

// randomRules returns rules that load, on common paths and on some of the site's own.
func randomRules(random *rand.Rand, sitePaths []string) (Config, []string) {
	for {
		var lines []string
		for range 1 + random.IntN(4) {
			matcher := pick(random, "", "", "", "", "/a/*", "/a*", "/a", "/A/b*,/b", "/*", "/café/*", "/x$", "*.pdf", "/*/b", "@other")
			if len(sitePaths) > 0 && random.IntN(3) == 0 {
				matcher = pick(random, sitePaths...) + pick(random, "*", "")
			}
			who := pick(random, "ai", "ai_training", "ai_training !gptbot", "gptbot", "seo", "search", "googlebot", "googlebot bravebot",
				"bingbot", "applebot", "yandexbot", "googleother", "bots !search", "unverified", "ads", "claimed+ai", "mj12bot")
			lines = append(lines, pick(random, "deny", "deny", "deny", "allow")+" "+matcher+" "+who)
		}
		config, err := configOf(lines...)
		if err == nil {
			return config, lines
		}
	}
}

// request is a scope that matches paths as Caddy does.
type request struct {
	config Config
	path   string
	// Only if asSpelled is set do paths keep their case, as in robots.txt.
	asSpelled bool
	// matchesOthers is the answer of every matcher that is not about paths.
	matchesOthers bool
}

func (r request) InScope(rule *policy.Rule) bool {
	patterns, ok := r.config.Paths[rule.Index()]
	if !ok {
		return r.matchesOthers
	}
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		asked := r.path
		if !r.asSpelled || rule.Action == policy.Allow {
			asked = strings.ToLower(asked)
			pattern = strings.ToLower(pattern)
		}
		if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
			return strings.HasSuffix(asked, suffix)
		}
		if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
			return strings.HasPrefix(asked, prefix)
		}
		matched, _ := path.Match(pattern, asked)
		return matched
	})
}

// refusingRule returns the rule that refuses the request in all of a bot's forms, or nil.
func (r request) refusingRule(bot *bots.Bot) (rule *policy.Rule) {
	for _, id := range identitiesOf(bot) {
		intent := r.config.Policy.Decide(&policy.Facts{Client: id, Method: "GET", Path: r.path, Scope: r})
		if intent.Status == 0 {
			return nil
		}
		rule = intent.Rule
	}
	return rule
}

// counts shows that a run met each kind of case.
type counts struct{ checked, closed, omitted int }

// checkPublished compares the published file with the site's and with the
// policy's own decisions, for every bot.
func (c *counts) checkPublished(t *testing.T, site []byte, config Config, rules, targets []string) {
	t.Helper()
	published := New(config).Publish(site)
	before := robots.Parse(site)
	after := before
	if published.Body != nil {
		after = robots.Parse(published.Body)
	}
	isExcused := func(rule *policy.Rule, bot *bots.Bot) bool {
		return published.Untouched != "" || slices.ContainsFunc(published.Omissions, func(o Omission) bool {
			return o.Rule == rule && (slices.Contains(o.Bots, bot.ID) || strings.HasPrefix(o.Reason, `not written for "`))
		})
	}
	fail := func(bot *bots.Bot, target, problem string) {
		t.Fatalf("%s at %s %s\nrules: %q\nomissions: %v\nsite: %.2000q\npublished:\n%.6000s",
			bot.ID, target, problem, rules, published.Omissions, site, published.Body)
	}

	for _, target := range targets {
		parsed, err := url.ParseRequestURI(target)
		testkit.Must(t, err)
		for _, bot := range config.Catalogue.Bots() {
			was := before.Group(bot.RobotsTokens...)
			is := after.Group(bot.RobotsTokens...)
			wasClosed := was.Check(target).Disallowed
			isClosed := is.Check(target).Disallowed
			c.checked++
			switch {
			case wasClosed && !isClosed:
				fail(bot, target, "was opened")
			case isClosed && !wasClosed:
				c.closed++
				for _, matchesOthers := range []bool{false, true} {
					if (request{config: config, path: parsed.Path, matchesOthers: matchesOthers}).refusingRule(bot) == nil {
						fail(bot, target, "was closed, though no rule refuses it")
					}
				}
			case !isClosed:
				rule := request{config: config, path: parsed.Path, asSpelled: true}.refusingRule(bot)
				if rule != nil && !isExcused(rule, bot) {
					fail(bot, target, "is refused by "+rule.String()+", but is open, and no omission says so")
				}
				if rule != nil {
					c.omitted++
				}
				declined := Declined(before, bot, bot.RobotsTokens, target)
				if declined.Text != "" && Declined(after, bot, bot.RobotsTokens, target).Text == "" {
					fail(bot, target, "lost the preference "+declined.Text)
				}
				if was != nil && was.Delay != is.Delay {
					fail(bot, target, "has another Crawl-delay")
				}
			}
		}
	}
}

func (c *counts) report(t *testing.T) {
	t.Logf("%+v", *c)
	testkit.Above(t, "most refusals are written", c.closed, c.omitted)
}

func TestPublishedFileDisallowsExactlyWhatAGeneratedFileOrTheRulesDo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var c counts
	for range 400 {
		config, rules := randomRules(random, nil)
		c.checkPublished(t, randomFile(random), config, rules, commonTargets)
	}
	c.report(t)
}

// rulePath finds the plain start of a rule's path.
var rulePath = regexp.MustCompile(`(?i)allow: *((?:/[\w-][\w.-]*)+/?)`)

func TestPublishedFileDisallowsExactlyWhatARealFileOrTheRulesDo(t *testing.T) {
	dir := testkit.Corpus(t, "robots/real")
	files, err := os.ReadDir(dir)
	testkit.Must(t, err)
	testkit.Equal(t, "files", len(files), 61)
	random := rand.New(rand.NewPCG(1, 2))
	var c counts
	for _, file := range files {
		site := testkit.Read(t, filepath.Join(dir, file.Name()))
		found := rulePath.FindAllSubmatch(site, -1)
		for range 3 {
			var paths []string
			targets := slices.Clone(commonTargets)
			for range min(len(found), 5) {
				sitePath := string(found[random.IntN(len(found))][1])
				paths = append(paths, sitePath)
				targets = append(targets, sitePath, sitePath+"x?y=1")
			}
			config, rules := randomRules(random, paths)
			c.checkPublished(t, site, config, append(rules, fmt.Sprint("on ", file.Name())), targets)
		}
	}
	c.report(t)
}
