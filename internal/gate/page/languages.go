package page

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/language"

	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/text/shape"
	"github.com/botgate/botgate/internal/text/suggest"
)

const (
	maxMessagesFile = 256 << 10
	// maxAcceptLanguage is how much of the header is read. The first few languages decide.
	maxAcceptLanguage = 200
)

//go:embed messages.toml
var builtinMessages []byte

// words are the messages of one language.
type words struct {
	Check, Explanation, Press, Continue string
	Working, Done, Stuck, Cookies       string
	Busy, Retrying, Later               string
	Refused, NotAllowed                 string
	Contact, Reference                  string
}

// byKey gives each message under its name in a messages file.
func (w *words) byKey() map[string]*string {
	return map[string]*string{
		"check": &w.Check, "explanation": &w.Explanation, "press": &w.Press, "continue": &w.Continue,
		"working": &w.Working, "done": &w.Done, "stuck": &w.Stuck, "cookies": &w.Cookies,
		"busy": &w.Busy, "retrying": &w.Retrying, "later": &w.Later,
		"refused": &w.Refused, "not_allowed": &w.NotAllowed,
		"contact": &w.Contact, "reference": &w.Reference,
	}
}

type translation struct {
	Language  language.Tag
	Direction string
	Words     words
}

// languages holds the translations, English first.
type languages struct {
	all     []translation
	matcher language.Matcher
}

var builtinLanguages = sync.OnceValue(func() *languages {
	l, err := new(languages).with(builtinMessages)
	if err != nil {
		panic(err)
	}
	return l
})

// readLanguages adds an owner's file, if there is one, to the built-in languages.
func readLanguages(path string) (*languages, error) {
	if path == "" {
		return builtinLanguages(), nil
	}
	data, err := readSmall(path, maxMessagesFile)
	if err != nil {
		return nil, err
	}
	l, err := builtinLanguages().with(persist.DecodeText(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return l, nil
}

// with returns the languages with a file's messages added.
func (l *languages) with(text []byte) (*languages, error) {
	var file map[string]map[string]string
	if err := shape.UnmarshalTOML(text, &file); err != nil {
		return nil, fmt.Errorf(`%w; write a language such as [de], and under it lines such as continue = "Weiter"`, err)
	}
	if len(file) == 0 {
		return nil, errors.New(`it has no messages; write a language such as [de], and under it lines such as continue = "Weiter"`)
	}
	next := &languages{all: slices.Clone(l.all)}
	if next.all == nil {
		next.all = []translation{{Language: language.English, Direction: "ltr"}}
	}
	for _, name := range slices.Sorted(maps.Keys(file)) {
		tag, err := language.Parse(name)
		if err != nil {
			return nil, fmt.Errorf("line %d: %q is not a language code such as de or pt-BR", lineOf(text, name), name)
		}
		messages := next.find(tag).Words.byKey()
		for key, message := range file[name] {
			target := messages[strings.ToLower(key)]
			if target == nil {
				return nil, fmt.Errorf("line %d: %w", lineOf(text, key), suggest.Unknown("message", key, slices.Sorted(maps.Keys(messages))))
			}
			*target = cmp.Or(message, *target)
		}
	}

	var tags []language.Tag
	english := next.all[0].Words.byKey()
	for i := range next.all {
		tags = append(tags, next.all[i].Language)
		for key, message := range next.all[i].Words.byKey() {
			*message = cmp.Or(*message, *english[key])
		}
	}
	next.matcher = language.NewMatcher(tags)
	return next, nil
}

// find returns a language's translation, which it adds if need be. A new pt-BR starts as a copy of pt.
func (l *languages) find(tag language.Tag) *translation {
	added := translation{Language: tag, Direction: "ltr"}
	for i := range l.all {
		switch l.all[i].Language {
		case tag:
			return &l.all[i]
		case tag.Parent():
			added.Words = l.all[i].Words
		}
	}
	if script, _ := tag.Script(); slices.Contains([]string{"Arab", "Hebr", "Thaa", "Syrc", "Nkoo", "Adlm"}, script.String()) {
		added.Direction = "rtl"
	}
	l.all = append(l.all, added)
	return &l.all[len(l.all)-1]
}

// lineOf returns the first line that begins with a key or a table's name.
func lineOf(text []byte, name string) int {
	lines := strings.Split(string(text), "\n")
	return 1 + slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(strings.TrimLeft(line, " \t[\"'"), name) })
}

// choose returns English for a header that cannot be read, or that names no language of ours.
func (l *languages) choose(acceptLanguage string) *translation {
	if len(acceptLanguage) > maxAcceptLanguage {
		acceptLanguage = acceptLanguage[:strings.LastIndexByte(acceptLanguage[:maxAcceptLanguage], ',')+1]
	}
	wanted, _, _ := language.ParseAcceptLanguage(acceptLanguage)
	_, index, confidence := l.matcher.Match(wanted...)
	if confidence == language.No {
		index = 0
	}
	return &l.all[index]
}
