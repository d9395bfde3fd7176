// Package robots reads robots.txt as RFC 9309 describes, with the tolerance of
// Google's parser: a bad line is skipped, and no file is rejected.
//
// A file is a list of sections: some User-agent lines, then rules. A Group is
// all the sections that have one name, and a bot reads one Group. Its rules say
// what the bot may fetch (Check), and its preferences say what the bot may do
// with that (Preference). Merge adds groups to a file without opening anything.
//
// It differs from Google's parser where an enforcer must. URLs are normalised
// before matching, /robots.txt is always allowed, and names keep their digits
// and dots, so that a group for MJ12bot binds MJ12bot.
package robots

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/persist"
)

// MaxSize is how much of a file is read: the 500 KiB that RFC 9309 asks for.
const MaxSize = 512_000

const (
	maxLine     = 16_663 // Google's limit
	maxDelay    = 24 * time.Hour
	maxMistakes = 100
)

// File is a parsed robots.txt. It is immutable. A nil File has no rules.
type File struct {
	groups      map[string]*Group // by name, in lower case
	wildcard    *Group
	namesNobody bool // it has no group but the wildcard's
	statedUses  Use  // those about which it has a preference
	mistakes    []Mistake
}

// Mistake is something in a file that probably does not do what its author meant.
type Mistake struct {
	Line int // 0 for the file as a whole
	Text string
}

// Mistakes returns the first hundred likely mistakes.
func (f *File) Mistakes() []Mistake { return slices.Clone(f.mistakes) }

// Parse reads a file.
func Parse(data []byte) *File { return parse(data).File }

func parse(data []byte) *parser {
	p := &parser{File: &File{groups: map[string]*Group{}}}
	text := string(data[:min(len(data), MaxSize)])
	if len(data) > MaxSize {
		// Half a line could turn "Disallow: /private" into "Disallow: /".
		text = text[:strings.LastIndexAny(text, "\r\n")+1]
		p.mistake("the file is over 500 KiB, and crawlers ignore the rest")
	}
	if persist.IsUTF16(data) {
		p.mistake("the file is UTF-16, in which crawlers find no rules; save it as UTF-8")
		return p
	}
	text = trimBOM(text)
	p.isHTML = strings.HasPrefix(strings.TrimSpace(text), "<")
	if p.isHTML {
		p.mistake("this looks like an HTML page, not a robots.txt")
	}

	for line := range strings.SplitSeq(lineEnds.Replace(text), "\n") {
		p.line++
		p.parseLine(line)
	}
	p.index()
	if p.isHTML {
		p.mistakes = slices.DeleteFunc(p.mistakes, func(m Mistake) bool { return m.Line > 0 })
	}
	return p
}

// trimBOM drops a byte order mark, or the start of one, as Google does.
func trimBOM(text string) string {
	for _, bomByte := range []string{"\xef", "\xbb", "\xbf"} {
		if !strings.HasPrefix(text, bomByte) {
			break
		}
		text = text[1:]
	}
	return text
}

// index works out all that makes a look-up quick.
func (p *parser) index() {
	for _, s := range p.sections {
		for i := range s.rules {
			if decoded, ok := s.rules[i].decoded(); ok {
				s.decoded = append(s.decoded, decoded)
			}
		}
		s.wildcards = s.rules.index() + s.decoded.index()
		s.heads = s.rules.heads()
		s.decodedHeads = s.decoded.heads()
	}
	p.namesNobody = true
	for name, group := range p.groups {
		p.namesNobody = p.namesNobody && name == Wildcard
		for _, s := range group.sections {
			group.wildcards += s.wildcards
			group.hasDecoded = group.hasDecoded || len(s.decoded) > 0
		}
	}
	p.wildcard = p.groups[Wildcard]
	if p.groups[TrainingAgent] != nil {
		p.statedUses |= UseTraining
	}
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

type parser struct {
	*File
	line     int
	sections []*section
	// hasRules is set once the current section has had an Allow or Disallow,
	// after which a User-agent line starts a new section.
	hasRules bool
	// awaitingDelay holds the groups named since the section's last Crawl-delay.
	awaitingDelay []*Group
	// openLine is a line since the last User-agent line that looks as if it ended
	// the group, but does not. openKey is its key.
	openLine int
	openKey  string

	isHTML bool
	// beginsOutsideGroup is set if some crawlers see a line before the first group.
	beginsOutsideGroup bool
}

func (p *parser) mistake(format string, args ...any) {
	if len(p.mistakes) < maxMistakes {
		p.mistakes = append(p.mistakes, Mistake{Line: p.line, Text: fmt.Sprintf(format, args...)})
	}
}

const (
	space         = " \t\v\f"
	tokenBytes    = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	contentSignal = "Content-Signal"
	contentUsage  = "Content-Usage"
)

func (p *parser) parseLine(line string) {
	line = line[:min(len(line), maxLine)]
	end := strings.IndexAny(line, "#\x00")
	if end >= 0 {
		line = line[:end]
	}
	line = strings.Trim(line, space)
	if line == "" {
		return
	}
	key, value, ok := strings.Cut(line, ":")
	if len(p.sections) == 0 && !strings.EqualFold(key, "user-agent") && !strings.EqualFold(key, "sitemap") {
		p.beginsOutsideGroup = true
	}
	if !ok {
		words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
		if len(words) != 2 {
			p.mistake(`this line is not "key: value", and is ignored`)
			return
		}
		p.mistake("the colon is missing; not every crawler forgives that")
		key = words[0]
		value = words[1]
	}
	key = strings.ToLower(strings.Trim(key, space))
	value = strings.Trim(value, space)

	switch {
	case p.isKey(key, "user-agent", "useragent", "user agent"):
		p.addAgent(value)
	case p.isKey(key, "allow"):
		p.addRule(true, value, line)
	case p.isKey(key, "disallow", "dissallow", "dissalow", "disalow", "diasllow", "disallaw"):
		p.addRule(false, value, line)
	case key == "crawl-delay":
		p.addDelay(value)
	case strings.EqualFold(key, contentSignal):
		p.addStatement(contentSignal, value, line)
	case strings.EqualFold(key, contentUsage):
		p.addStatement(contentUsage, value, line)
	case !slices.Contains(otherKeys, key):
		p.mistake("unknown key %q is ignored", key)
	}
}

// otherKeys are in common use, but say nothing about what may be fetched.
var otherKeys = []string{"sitemap", "host", "clean-param", "license", "request-rate", "visit-time"}

// isKey recognises a key as Google does: by its beginning, and despite common typos.
func (p *parser) isKey(key string, spellings ...string) bool {
	if !slices.ContainsFunc(spellings, func(s string) bool { return strings.HasPrefix(key, s) }) {
		return false
	}
	if key != spellings[0] {
		p.mistake("%q is read as %q, but not by every crawler", key, spellings[0])
	}
	return true
}

func (p *parser) addAgent(value string) {
	if p.hasRules || len(p.sections) == 0 {
		p.sections = append(p.sections, new(section))
		p.hasRules = false
		p.awaitingDelay = nil
	} else if p.openLine > 0 {
		p.mistake(`the %s on line %d does not end its group, so the agents above it share the rules below; `+
			`add "Disallow:" after it`, p.openKey, p.openLine)
	}
	p.openLine = 0
	p.checkTrainingAgent(value)
	if strings.Contains(value, ",") {
		p.mistake("only the first name counts; give each its own User-agent line")
	}

	current := p.sections[len(p.sections)-1]
	for _, name := range agentNames(value) {
		key := strings.ToLower(name)
		group := p.groups[key]
		if group == nil {
			group = &Group{Name: name, Line: p.line}
			p.groups[key] = group
		}
		last := len(group.sections) - 1
		if last < 0 || group.sections[last].section != current {
			group.sections = append(group.sections, membership{section: current, line: p.line})
		}
		p.awaitingDelay = append(p.awaitingDelay, group)
	}
}

// agentNames returns the token that a User-agent line starts with. A token
// cannot hold spaces, so "ChatGPT Agent" also gives the name ChatGPT-Agent.
func agentNames(value string) []string {
	if value == Wildcard || strings.HasPrefix(value, "* ") || strings.HasPrefix(value, "*\t") {
		return []string{Wildcard}
	}
	leading := func(set string) string {
		return strings.TrimRight(value[:len(value)-len(strings.TrimLeft(value, set))], ". ")
	}
	token := leading(tokenBytes)
	if token == "" {
		return nil
	}
	return slices.Compact([]string{token, strings.ReplaceAll(leading(tokenBytes+" "), " ", "-")})
}

func (p *parser) addRule(allow bool, value, line string) {
	if len(p.sections) == 0 {
		p.mistake("a rule before the first User-agent line is ignored")
		return
	}
	p.hasRules = true
	if value == "" {
		return
	}
	if value[0] != '/' && value[0] != '*' {
		p.mistake(`%q never matches; a path starts with "/"`, value)
		return
	}
	current := p.sections[len(p.sections)-1]
	source := Result{Disallowed: !allow, Line: p.line, Text: line}
	current.rules = append(current.rules, newRule(value, source))

	// Google reads "Allow: /a/index.html" as allowing /a/ too.
	slash := strings.LastIndexByte(value, '/')
	if allow && slash >= 0 && strings.HasPrefix(value[slash:], "/index.htm") {
		current.rules = append(current.rules, newRule(value[:slash+1]+"$", source))
	}
}

// addDelay gives a delay to the agents named above it. It does not end the
// group, but agents named below it do not inherit it.
func (p *parser) addDelay(value string) {
	seconds, err := strconv.ParseFloat(value, 64)
	if err != nil || seconds < 0 || math.IsNaN(seconds) {
		p.mistake("Crawl-delay %q is not a number of seconds", value)
		return
	}
	for _, group := range p.awaitingDelay {
		group.Delay = max(group.Delay, time.Duration(min(seconds, maxDelay.Seconds())*float64(time.Second)))
	}
	p.awaitingDelay = nil
	p.openLine = p.line
	p.openKey = "Crawl-delay"
}
