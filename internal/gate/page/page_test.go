package page

import (
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/internal/text/shape"
)

func render(theme *Theme, acceptLanguage string) string {
	_, body := theme.Render(Content{Kind: Challenge, Host: "site.example", AcceptLanguage: acceptLanguage, Form: &Form{Next: "?a"}})
	return string(body)
}

func TestThePageSpeaksTheVisitorsLanguage(t *testing.T) {
	for header, want := range map[string]string{
		"":                        `lang="en" dir="ltr"`,
		"de-CH,de;q=0.9,en;q=0.8": `lang="de"`,
		"sw, fr;q=0.5":            `lang="fr"`,
		"pt-BR":                   `lang="pt"`,
		"zh-TW":                   `lang="zh-Hant"`,
		"ar-EG":                   `lang="ar" dir="rtl"`,
		"tlh":                     `lang="en"`,
		"<script>;q=x":            `lang="en"`,
		"ja," + strings.Repeat("en-US;q=0.1,", 10_000): `lang="ja"`,
	} {
		testkit.Contains(t, render(Plain(), header), want)
	}
}

func TestEveryBuiltInLanguageHasEveryMessage(t *testing.T) {
	var file map[string]map[string]string
	testkit.Must(t, shape.UnmarshalTOML(builtinMessages, &file))
	for name := range strings.FieldsSeq("en de fr es pt it nl pl ru uk tr ar hi id ja ko zh zh-Hant") {
		testkit.Equal(t, "messages in "+name, len(file[name]), len(new(words).byKey()))
	}
}

func TestAnOwnersFilesAsPeopleSaveThem(t *testing.T) {
	const messages = "[de]\ncontinue = \"Los <b>\"\n\n[he]\ncontinue = \"המשך\"\n[pt-BR]\npress = \"Aperte\"\n"
	for how, text := range testkit.AsSaved(messages) {
		if theme, err := NewTheme(Config{Messages: testkit.Write(t, t.TempDir(), how, text)}); err != nil {
			testkit.Fails(t, err, "line ")
		} else {
			testkit.Contains(t, render(theme, "de"), "Los &lt;b&gt;", "Ihr Browser")
			testkit.Contains(t, render(theme, "he"), `dir="rtl"`, "המשך", "Checking your browser")
			testkit.Contains(t, render(theme, "pt-BR"), "Aperte", "Verificando")
		}
	}
	testkit.Lacks(t, render(Plain(), "de"), "Los")

	theme, err := NewTheme(Config{
		Name:    "Tea & <Co>",
		Logo:    testkit.Write(t, t.TempDir(), "logo", "\ufeff<?xml version=\"1.0\"?>\r\n<svg xmlns=\"http://www.w3.org/2000/svg\"/>"),
		CSS:     testkit.Write(t, t.TempDir(), "css", "\ufeffh1 {\r\ncolor: red }"),
		Contact: `mailto:a@b.example?subject="><b>`,
	})
	testkit.Must(t, err)
	html := render(theme, "")
	testkit.Contains(t, html, "Tea &amp; &lt;Co&gt;", `src="data:image/svg`, "\nh1 {\ncolor: red }</style>", `href="mailto:a@b.example`)
	testkit.Lacks(t, html, "<b>", "site.example")
}

func TestABadFileNamesItsCause(t *testing.T) {
	file := func(text string) string { return testkit.Write(t, t.TempDir(), "file", text) }
	for config, want := range map[Config]string{
		{Logo: "missing.png"}:                                                          "no such file",
		{Logo: file("<html>Not found")}:                                                "not an image",
		{Logo: file(strings.Repeat("x", 17<<10))}:                                      "16 KiB",
		{CSS: file("a {}\n</STYLE><script>")}:                                          "line 2",
		{CSS: file("a { content: '\xe9' }")}:                                           "UTF-8",
		{CSS: file("a { background: url(data:,a) }\nb { background: url('/a.png') }")}: "line 2 loads a file",
		{CSS: file("a { color:")}:                                                      "cut off",
		{Messages: file("[de]\ncontinu = 'a'")}:                                        `line 2: unknown message "continu"`,
		{Messages: file("\n[deutsch1]\nbusy = 'a'")}:                                   "line 2",
		{Messages: file("busy = 'a'")}:                                                 "[de]",
		{Messages: file("")}:                                                           "no messages",
		{Contact: "javascript:alert(1)"}:                                               "not a link",
	} {
		_, err := NewTheme(config)
		testkit.Fails(t, err, want)
	}
}

func FuzzClientsTextStaysText(f *testing.F) {
	f.Add("de;q=0.5,<script>", `"><script>`)
	f.Fuzz(func(t *testing.T, acceptLanguage, text string) {
		form := &Form{Next: "?" + text, Fields: []Field{{Name: text, Value: text}}}
		_, body := Plain().Render(Content{Host: text, AcceptLanguage: acceptLanguage, Text: text, Reference: text, Form: form})
		testkit.Equal(t, "scripts", strings.Count(string(body), "<script"), 1)
		testkit.Contains(t, string(body), "</main>")
	})
}

func FuzzMessages(f *testing.F) {
	f.Add("[de]\nbusy = 'a'")
	f.Fuzz(func(t *testing.T, text string) {
		if l, err := builtinLanguages().with([]byte(text)); err == nil && l.choose("en").Words.Busy == "" {
			t.Error("a message is empty")
		}
	})
}
