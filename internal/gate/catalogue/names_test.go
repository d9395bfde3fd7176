package catalogue

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
)

// openNames follows a robots.json in which each name is an agent.
func openNames(t *testing.T, names ...string) *Follower {
	t.Helper()
	entries := map[string]map[string]string{}
	for _, name := range names {
		entries[name] = map[string]string{"operator": "Unclear", "function": "AI Agents"}
	}
	text, err := json.Marshal(entries)
	testkit.Must(t, err)
	f, _ := open(t, Config{Names: testkit.Write(t, t.TempDir(), "robots.json", string(text))})
	return f
}

func TestNamesApplyOnlyToClientsThatWouldBeUnlisted(t *testing.T) {
	f := openNames(t, "AcmeBot", "Quill Reader", "Zeta.*", "Code", "Spider", "Applebot", "Acme-Extended", "Mozilla/5.0")
	for ua, want := range map[string]string{
		"AcmeBot/1.0": "acmebot",
		"Quill Reader/2 (+https://quill.example)": "quill-reader",
		"Quill Reader/2":                        "",
		"AcmeBot/1.0 GPTBot/1.2":                "gptbot",
		"Applebot/0.1":                          "applebot",
		"ZetaBot/1.0":                           "unlisted",
		"Code/1.99 (+https://code.example)":     "unlisted",
		"Mozilla/5.0 (compatible; Some Spider)": "unlisted",
		"Acme-Extended (+https://acme.example)": "unlisted",
	} {
		testkit.Equal(t, ua, claim(f, ua), want)
	}
	acme := f.Current().Bot("acmebot")
	testkit.Equal(t, "still unlisted", acme.IsUnlisted(), true)
	testkit.Equal(t, "provable", acme.Verifiable(), false)
	testkit.Equal(t, "a search crawler's purpose", f.Current().Bot("applebot").Purpose, bots.Search)
}

func TestNoNameMakesAPersonABot(t *testing.T) {
	type row struct{ UA, Kind string }
	var people, words []string
	for _, r := range testkit.JSONLines[row](t, "user-agents.jsonl") {
		if r.Kind == "human" {
			people = append(people, r.UA)
			words = append(words, strings.FieldsFunc(r.UA, func(c rune) bool { return strings.ContainsRune(" /;()", c) })...)
		}
	}
	f := openNames(t, words...)
	testkit.Equal(t, "the feed's error", f.Status()[0].Error, "")
	for _, ua := range people {
		testkit.Equal(t, ua, claim(f, ua), "")
	}
}

func TestANameWithAnOddValueDoesNotCostTheOthers(t *testing.T) {
	const text = `{"$schema": "robots.schema.json", "ZetaBot": {"function": 7}, "AcmeBot": {"function": "AI Agents"}}`
	f, log := open(t, Config{Names: testkit.Write(t, t.TempDir(), "robots.json", text)})
	testkit.Equal(t, "the good name", claim(f, "AcmeBot/1.0"), "acmebot")
	testkit.Contains(t, log.String(), "skipped=2", "ZetaBot")
}

func TestThePurposeComesFromTheFunction(t *testing.T) {
	for function, want := range map[string]bots.Purpose{
		"AI Data Scrapers":                     "ai_training",
		"AI Search Crawlers":                   "ai_search",
		"AI Assistants":                        "ai_assistant",
		"Undocumented AI Agents":               "ai_agent",
		"Collects data for research.":          "ai_training",
		"Trains the models of a search engine": "ai_training",
	} {
		testkit.Equal(t, function, purposeOf(function), want)
	}
}

func TestAFileThatIsNotARobotsJSONIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"AcmeBot\": {},\n}": "it is not JSON: line 3",
		"User-agent: AcmeBot":    "it is not JSON: line 1",
		`["AcmeBot"]`:            "it is not a robots.json such as",
	} {
		_, err := parseNames([]byte(text))
		testkit.Fails(t, err, want)
	}
}
