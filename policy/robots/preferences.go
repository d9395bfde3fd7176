package robots

import (
	"slices"
	"strings"

	"github.com/dunglas/httpsfv"
)

// TrainingAgent is the name of the group whose Allow and Disallow lines say
// what may be trained on (draft-kelley-aipref-training-preference-signal).
const TrainingAgent = "__usage_ai-training"

// Use is a set of things that a bot may do with a page. Join them with |.
type Use uint8

// The uses that a file can decline.
const (
	// UseTraining is Content-Signal's ai-train, Content-Usage's train-ai, and the TrainingAgent group.
	UseTraining Use = 1 << iota
	// UseAIInput is Content-Signal's ai-input: giving a page to a model as it answers.
	UseAIInput
	// UseAIRetrieval is Content-Usage's ai-use: the same, for a page that the model's user did not supply.
	UseAIRetrieval
	// UseSearch is search, in both kinds of line.
	UseSearch
)

var (
	signalKeys = map[string]Use{"ai-train": UseTraining, "ai-input": UseAIInput, "search": UseSearch}
	usageKeys  = map[string]Use{"train-ai": UseTraining, "ai-use": UseAIRetrieval, "search": UseSearch}
)

// statement is a Content-Signal or Content-Usage line. Its rule is its path.
type statement struct {
	rule
	isUsage          bool
	stated, declined Use
}

func (s *statement) set(use Use, declined bool) {
	s.stated |= use
	s.declined &^= use
	if declined {
		s.declined |= use
	}
}

// Preference says whether the file declines any of some uses of a URL, for the
// bot with these tokens. If it does, the Result is Disallowed. If it only agrees
// to one, the Result has that line; if it says nothing, the Result is zero.
//
// A bot reads the Content-Signal and Content-Usage lines of its own group. It
// also reads the TrainingAgent group, unless a group that names it has an Allow
// for the URL. Where these differ, the one that declines wins. It costs almost
// nothing in a file that has no preferences.
func (f *File) Preference(uses Use, target string, tokens ...string) Result {
	if f == nil || f.statedUses&uses == 0 {
		return Result{}
	}
	group := f.Group(tokens...)
	result := group.stated(uses, target)
	if uses&UseTraining != 0 && !f.invites(group, target) {
		result = stricter(result, f.groups[TrainingAgent].Check(target))
	}
	return result
}

// invites reports whether a group names its bot, and allows a URL in so many words.
// A group with only a Crawl-delay, or a Disallow for other URLs, says nothing about training.
func (f *File) invites(group *Group, target string) bool {
	if group == f.wildcard {
		return false
	}
	result := group.Check(target)
	return result.Line != 0 && !result.Disallowed
}

// stricter returns the answer that declines, else one that says something, else a.
func stricter(a, b Result) Result {
	if !a.Disallowed && (b.Disallowed || a.Line == 0) {
		return b
	}
	return a
}

// stated answers from the group's own lines, for both forms of the target.
func (g *Group) stated(uses Use, target string) (result Result) {
	if g == nil {
		return Result{}
	}
	normal, decoded := forms(target)
	for use := UseTraining; use <= UseSearch; use <<= 1 {
		if uses&use == 0 {
			continue
		}
		for _, form := range slices.Compact([]string{normal, decoded}) {
			result = stricter(result, g.longestStatement(use, form, false))
			usage := g.longestStatement(use, form, true)
			if usage.Line != 0 && !g.Check(target).Disallowed { // the draft gives a disallowed URL no preference
				result = stricter(result, usage)
			}
		}
	}
	return result
}

// longestStatement answers from the lines of one kind that have the longest
// matching path. A Content-Signal line counts only for the uses that it names.
// A Content-Usage line replaces those with shorter paths whole, as its draft says.
func (g *Group) longestStatement(use Use, target string, isUsage bool) (result Result) {
	longest := -1
	for _, section := range g.sections {
		searched := shorten(target, len(section.statements))
		for i := range section.statements {
			s := &section.statements[i]
			// Like a Crawl-delay, a line is for the agents that are named above it.
			applies := s.isUsage == isUsage && s.source.Line > section.line && (isUsage || s.stated&use != 0)
			if !applies || s.length < longest || !s.matches(target, searched) {
				continue
			}
			if s.length > longest {
				longest = s.length
				result = Result{}
			}
			if s.stated&use != 0 {
				result = stricter(result, Result{Disallowed: s.declined&use != 0, Line: s.source.Line, Text: s.source.Text})
			}
		}
	}
	return result
}

// addStatement reads the value of a Content-Signal or Content-Usage line.
func (p *parser) addStatement(key, value, line string) {
	if len(p.sections) == 0 {
		p.mistake(`a %s line before the first User-agent line is ignored; put it under "User-agent: *"`, key)
		return
	}
	p.openLine = p.line
	p.openKey = key

	path := ""
	if strings.HasPrefix(value, "/") {
		path, value, _ = strings.Cut(strings.ReplaceAll(value, "\t", " "), " ")
		value = strings.Trim(value, space)
	}
	s := statement{rule: newRule(path, Result{Line: p.line, Text: line}), isUsage: key == contentUsage}
	switch {
	case value == "":
		p.mistake("this %s line names no use, and says nothing", key)
	case s.isUsage:
		p.readUsage(&s, value)
	default:
		p.readSignal(&s, value)
	}
	current := p.sections[len(p.sections)-1]
	if s.stated != 0 {
		current.statements = append(current.statements, s)
		p.statedUses |= s.stated
	}
}

func (p *parser) readSignal(s *statement, value string) {
	for pair := range strings.SplitSeq(strings.ToLower(value), ",") {
		key, answer, isPair := strings.Cut(pair, "=")
		key = strings.Trim(key, space)
		answer = strings.Trim(answer, space)
		use, isKnown := signalKeys[key]
		switch {
		case key == "" && !isPair: // a comma too many
		case !isPair || strings.ContainsAny(key+answer, space+"=;"):
			p.mistake(`this line says nothing; write pairs with commas, as in "Content-Signal: search=yes, ai-train=no"`)
			s.stated = 0
			return
		case key == "use": // how much of a page may be kept, which no gate can see
		case !isKnown:
			p.mistake("Content-Signal has no key %q; use search, ai-input or ai-train", key)
		case answer != "yes" && answer != "no":
			p.mistake("%q says nothing; Content-Signal takes yes or no", key+"="+answer)
		default:
			s.set(use, answer == "no")
		}
	}
}

func (p *parser) readUsage(s *statement, value string) {
	dictionary, err := httpsfv.UnmarshalDictionary([]string{value})
	if err != nil {
		p.mistake(`this line says nothing; write pairs in lower case with commas, as in "Content-Usage: train-ai=n, search=y"`)
		return
	}
	for _, key := range dictionary.Names() {
		member, _ := dictionary.Get(key)
		item, _ := member.(httpsfv.Item)
		answer, _ := item.Value.(httpsfv.Token)
		use, isKnown := usageKeys[key]
		switch {
		case !isKnown:
			p.mistake("Content-Usage has no key %q; use train-ai, ai-use or search", key)
		case answer != "y" && answer != "n":
			p.mistake("the value of %s says nothing; Content-Usage takes y or n, in lower case", key)
		default:
			s.set(use, answer == "n")
		}
	}
}

// checkTrainingAgent points at a name that was probably meant to be TrainingAgent.
func (p *parser) checkTrainingAgent(name string) {
	name = strings.ToLower(name)
	if name != TrainingAgent && strings.Contains(name, "usage") && strings.Contains(name, "train") {
		p.mistake("no crawler reads a group for %q; the name is %q", name, TrainingAgent)
	}
}
