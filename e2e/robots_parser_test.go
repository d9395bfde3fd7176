package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/robots/publish"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify/bots"
)

// robotsQuestion is the input of npm/robots.mjs.
type robotsQuestion struct {
	File    string   `json:"file"`
	Agents  []string `json:"agents"`
	Targets []string `json:"targets"`
}

// ourAnswers answers as npm/robots.mjs does.
func (q robotsQuestion) ourAnswers() string {
	file := robots.Parse([]byte(q.File))
	var answers strings.Builder
	for _, agent := range q.Agents {
		for _, target := range q.Targets {
			if file.Group(agent).Check(target).Disallowed {
				answers.WriteByte('D')
			} else {
				answers.WriteByte('A')
			}
		}
	}
	return answers.String()
}

func askRobotsParser(t *testing.T, questions []robotsQuestion) []string {
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("Node is not installed")
	}
	if _, err := os.Stat("npm/node_modules/robots-parser"); err != nil {
		t.Skip(`the npm package is not installed; run "npm ci --prefix e2e/npm"`)
	}
	input, err := json.Marshal(questions)
	testkit.Must(t, err)
	cmd := exec.Command("node", "npm/robots.mjs")
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	testkit.Must(t, err)
	return strings.Fields(string(output))
}

// plainTokens returns the tokens of the bots that have one, of letters and hyphens.
// robots-parser knows nothing of one bot falling back to another's group.
func plainTokens() (tokens []string) {
	plain := regexp.MustCompile(`^[A-Za-z-]+$`)
	for _, bot := range bots.Builtin().Bots() {
		if len(bot.RobotsTokens) == 1 && plain.MatchString(bot.RobotsTokens[0]) {
			tokens = append(tokens, bot.RobotsTokens[0])
		}
	}
	return tokens
}

// comparePublished publishes some rules into each site's file. Wherever the two
// parsers agree about the site's own file, they must agree about the published one.
func comparePublished(t *testing.T, sites map[string]string) (compared, skipped int) {
	vocabulary := policy.NewVocabulary(bots.Builtin())
	rules, err := policy.New(vocabulary, []policy.Rule{
		{Action: policy.Allow, Who: []string{"ccbot"}},
		{Action: policy.Deny, Who: []string{"ai_training"}},
		{Action: policy.Deny, Matcher: "@paths", Who: []string{"ai", "seo", "bingbot"}},
	})
	testkit.Must(t, err)
	publisher := publish.New(publish.Config{
		Policy: rules, Catalogue: bots.Builtin(), Paths: map[int][]string{2: {"/shop/*", "/cart", "/café/*"}},
	})

	sitePath := regexp.MustCompile(`(?i)allow: *((?:/[\w-]+)+/?)`)
	var names []string
	var questions []robotsQuestion
	for name, site := range sites {
		body := publisher.Publish([]byte(site)).Body
		if body == nil {
			continue
		}
		targets := []string{"/", "/shop", "/shop/a", "/shop/sale/a", "/cart", "/cart?a", "/carts", "/caf%C3%A9/a", "/a.pdf"}
		for _, found := range sitePath.FindAllStringSubmatch(site, 8) {
			targets = append(targets, found[1])
		}
		names = append(names, name)
		questions = append(questions,
			robotsQuestion{File: site, Agents: plainTokens(), Targets: targets},
			robotsQuestion{File: string(body), Agents: plainTokens(), Targets: targets})
	}

	theirs := askRobotsParser(t, questions)
	testkit.Equal(t, "answers", len(theirs), len(questions))
	for i, name := range names {
		own, published := questions[2*i], questions[2*i+1]
		oursBefore, oursAfter := own.ourAnswers(), published.ourAnswers()
		for j := range len(oursAfter) {
			if theirs[2*i][j] != oursBefore[j] {
				skipped++
				continue
			}
			compared++
			if theirs[2*i+1][j] != oursAfter[j] {
				t.Errorf("%s: %s at %s: we say %c, and robots-parser does not",
					name, own.Agents[j/len(own.Targets)], own.Targets[j%len(own.Targets)], oursAfter[j])
				break
			}
		}
	}
	t.Logf("%d files: %d answers compared; %d skipped, where the parsers differ on the site's own file",
		len(names), compared, skipped)
	return compared, skipped
}

func TestPublishedFilesReadTheSameInRobotsParser(t *testing.T) {
	t.Parallel()
	compared, skipped := comparePublished(t, map[string]string{
		"no file":       "",
		"closed":        "User-agent: *\nDisallow: /",
		"exceptions":    "User-agent: *\nDisallow: /admin/\nAllow: /admin/help\nAllow: /shop/sale/\nCrawl-delay: 2",
		"invitations":   "User-agent: GPTBot\nUser-agent: AhrefsBot\nAllow: /\nAllow: /*.pdf$\nAllow: /shop/sale/",
		"stray rules":   "Allow: /\nDisallow: /stray\nUser-agent: *\nDisallow: /admin/",
		"as on Windows": "\ufeffUser-agent: *\r\nDisallow: /admin/\r\n",
		"an open group": "User-agent: *\nDisallow: /admin/\n\nUser-agent: bingbot\nCrawl-delay: 5",
	})
	testkit.Above(t, "any compared", compared, 0)
	testkit.Equal(t, "skipped", skipped, 0)
}

func TestPublishedRealFilesReadTheSameInRobotsParser(t *testing.T) {
	t.Parallel()
	sites := map[string]string{}
	for _, dir := range []string{"robots/real", "robots/preferences"} {
		paths, err := filepath.Glob(filepath.Join(testkit.Corpus(t, dir), "*.txt"))
		testkit.Must(t, err)
		for _, path := range paths {
			sites[filepath.Base(path)] = string(testkit.Read(t, path))
		}
	}
	compared, skipped := comparePublished(t, sites)
	testkit.Below(t, "under 5% skipped", skipped*20, compared)
}
