package robots

import (
	"fmt"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func TestPreference(t *testing.T) {
	const (
		all      = "User-agent: *\n"
		training = "User-agent: __usage_ai-training\nDisallow: /\nAllow: /press/\n"
	)
	for _, c := range []struct {
		name, file string
		use        Use
		target     string
		want       string // yes or no and the line, or nothing
	}{
		{"no preference", all + "Disallow: /", UseTraining, "/", ""},
		{"a signal", all + "Content-Signal: search=yes, ai-train=no", UseTraining, "/a", "no 2"},
		{"a signal that agrees", all + "Content-Signal: search=yes, ai-train=no", UseSearch, "/a", "yes 2"},
		{"a missing key", all + "Content-Signal: search=yes, ai-train=no", UseAIInput, "/a", ""},
		{"a signal as typed", all + "content-signal:AI-Train = No,use=reference,", UseTraining, "/a", "no 2"},
		{"a signal after the rules", all + "Allow: /\n\nContent-Signal: ai-input=no", UseAIInput, "/", "no 4"},
		{"a longer path", all + "Content-Signal: ai-train=no\nContent-Signal: /a ai-train=yes", UseTraining, "/ab", "yes 3"},
		{"another path", all + "Content-Signal: /a ai-train=no", UseTraining, "/b", ""},
		{"a path in disguise", all + "Content-Signal: /a:b ai-train=no", UseTraining, "//a%3Ab", "no 2"},
		{"a longer signal on another use", all + "Content-Signal: ai-train=no\nContent-Signal: /a search=yes", UseTraining, "/a", "no 2"},

		{"a usage", all + "Content-Usage: train-ai=n, search=y", UseTraining, "/", "no 2"},
		{"either of two uses", all + "Content-Usage: ai-use=n", UseAIInput | UseAIRetrieval, "/", "no 2"},
		{"ai-use is not ai-input", all + "Content-Usage: ai-use=n", UseAIInput, "/", ""},
		{"a repeated key", all + "Content-Usage: train-ai=n, train-ai=y", UseTraining, "/", "yes 2"},
		{"a path and a tab", all + "Content-Usage: /*.pdf$\ttrain-ai=n", UseTraining, "/a.pdf", "no 2"},
		{"equal paths", all + "Content-Usage: /a train-ai=y\nContent-Usage: /a train-ai=n", UseTraining, "/a", "no 3"},
		{"a longer usage on another use", all + "Content-Usage: train-ai=n\nContent-Usage: /a search=y", UseTraining, "/a", ""},
		{"a longer usage that is malformed", all + "Content-Usage: train-ai=n\nContent-Usage: /a Search", UseTraining, "/a", "no 2"},
		{"a disallowed path", all + "Content-Usage: train-ai=n\nDisallow: /a", UseTraining, "/a", ""},
		{"kinds that differ", all + "Content-Signal: ai-train=yes\nContent-Usage: train-ai=n", UseTraining, "/", "no 3"},

		{"the training group", training, UseTraining, "/a", "no 2"},
		{"its Allow", training, UseTraining, "/press/a", "yes 3"},
		{"its Allow and a signal", training + all + "Content-Signal: ai-train=no", UseTraining, "/press/a", "no 5"},
		{"it is only about training", training + all + "Content-Signal: search=yes", UseSearch | UseAIInput, "/a", "yes 5"},
		{"a named group and the training group", training + "User-agent: GPTBot\nAllow: /", UseTraining, "/", ""},
		{"a named group with only a delay", training + "User-agent: GPTBot\nCrawl-delay: 5", UseTraining, "/", "no 2"},
		{"a named group that disallows other URLs", training + "User-agent: GPTBot\nDisallow: /search", UseTraining, "/", "no 2"},
		{"a named group with an empty Disallow", training + "User-agent: GPTBot\nDisallow:", UseTraining, "/", "no 2"},
		{"a named group that allows other URLs", training + "User-agent: GPTBot\nAllow: /docs/", UseTraining, "/", "no 2"},
		{"an Allow for everyone", training + all + "Allow: /", UseTraining, "/", "no 2"},
		{"a named group and a signal", all + "Content-Signal: ai-train=no\nAllow: /\nUser-agent: GPTBot\nAllow: /", UseTraining, "/", ""},
		{"a name below a signal", all + "Content-Signal: ai-train=no\n\nUser-agent: GPTBot\nAllow: /", UseTraining, "/", ""},
		{"a named group's own signal", "User-agent: GPTBot\nContent-Signal: ai-train=no", UseTraining, "/", "no 2"},
	} {
		result := Parse([]byte(c.file)).Preference(c.use, c.target, "GPTBot")
		got := ""
		if result.Line > 0 {
			got = fmt.Sprint(map[bool]string{true: "no ", false: "yes "}[result.Disallowed], result.Line)
			testkit.Equal(t, c.name+": text", result.Text, strings.Split(c.file, "\n")[result.Line-1])
		}
		testkit.Equal(t, c.name, got, c.want)
	}
}

func TestTrainingGroupIsNotACrawlRule(t *testing.T) {
	file := Parse([]byte("User-agent: __usage_ai-training\nDisallow: /"))
	testkit.Equal(t, "disallowed", file.Group("GPTBot").Check("/").Disallowed, false)
}

func TestMalformedPreferenceSaysNothingAndIsPointedAt(t *testing.T) {
	for line, want := range map[string]string{
		"Content-Signal: ai-train=no search=yes":       "write pairs with commas",
		"Content-Signal: ai-train=no, search":          "write pairs with commas",
		"Content-Signal: ai-train=no;search=yes":       "write pairs with commas",
		"Content-Signal: ai-train=n":                   "takes yes or no",
		"Content-Signal: train-ai=no":                  "use search, ai-input or ai-train",
		"Content-Signal: /a":                           "names no use",
		"Content-Usage: train-ai=no":                   "takes y or n",
		"Content-Usage: train-ai=N":                    "takes y or n",
		`Content-Usage: train-ai="n"`:                  "takes y or n",
		"Content-Usage: Train-AI=n":                    "in lower case",
		"Content-Usage: ai=n":                          "use train-ai, ai-use or search",
		"User-agent: __usage_ai_training\nDisallow: /": `the name is "__usage_ai-training"`,
	} {
		file := Parse([]byte("User-agent: *\n" + line))
		testkit.Equal(t, line, file.Preference(UseTraining, "/a"), Result{})
		testkit.Contains(t, fmt.Sprint(file.Mistakes()), "[{2 ", want)
	}
	outside := Parse([]byte("Content-Signal: ai-train=no\nUser-agent: *\nAllow: /"))
	testkit.Equal(t, "before any group", outside.Preference(UseTraining, "/"), Result{})
	testkit.Contains(t, fmt.Sprint(outside.Mistakes()), `put it under "User-agent: *"`)

	joined := Parse([]byte("User-agent: *\nContent-Signal: ai-train=no\n\nUser-agent: GPTBot\nDisallow: /"))
	testkit.Contains(t, fmt.Sprint(joined.Mistakes()), "{4 the Content-Signal on line 2 does not end its group")
}

func TestPreferencesAsPeopleSaveThem(t *testing.T) {
	for form, text := range testkit.AsSaved("User-agent: *\nContent-Usage: search=n\nContent-Signal: ai-train=no\n") {
		if strings.HasPrefix(form, "UTF-16") {
			continue // crawlers find nothing in it, and Mistakes says so
		}
		file := Parse([]byte(text))
		testkit.Equal(t, form, file.Preference(UseTraining, "/").Text, "Content-Signal: ai-train=no")
		testkit.Equal(t, form, file.Preference(UseSearch, "/").Text, "Content-Usage: search=n")
	}
}

func TestRealFilesWithPreferences(t *testing.T) {
	for _, name := range []string{"lumasync.txt", "matchory.txt"} {
		file := Parse(testkit.Read(t, testkit.Corpus(t, "robots/preferences/"+name)))
		testkit.Contains(t, file.Preference(UseTraining, "/", "Unnamed").Text, "ai-train=no")
		testkit.Equal(t, name+": for a named bot", file.Preference(UseTraining, "/", "ClaudeBot"), Result{})
		testkit.Equal(t, name+": search is declined", file.Preference(UseSearch, "/", "Googlebot").Disallowed, false)
	}
}

// FuzzPreference checks that an answer always points at a line that could give it.
func FuzzPreference(f *testing.F) {
	f.Add("/a* train-ai=n;x=1, search=(y n), a=%\"b\", d=@1", "/a")
	f.Add("ai-train=no,,search=yes", "/%")
	f.Fuzz(func(t *testing.T, value, target string) {
		file := Parse([]byte("User-agent: *\nContent-Usage: " + value + "\nContent-Signal: " + value))
		result := file.Preference(UseTraining, target)
		if result.Disallowed && !strings.Contains(strings.ToLower(value), "train") {
			t.Errorf("declined by %+v", result)
		}
	})
}

func BenchmarkPreference(b *testing.B) {
	for name, line := range map[string]string{"none": "", "signal": "Content-Signal: search=yes, ai-train=no\n"} {
		file := Parse([]byte("User-agent: *\n" + line + "Disallow: /private/\nUser-agent: CCBot\nDisallow: /"))
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				file.Preference(UseTraining, "/section-5/article?page=2", "GPTBot")
			}
		})
	}
}
