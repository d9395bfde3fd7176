// Package robots reads robots.txt as RFC 9309 describes, with the tolerance of
// Google's parser: a bad line is skipped, and no file is rejected.
//
// It differs from Google's parser where an enforcer must. URLs are normalised
// before matching, /robots.txt is always allowed, and names keep their digits
// and dots, so that a group for MJ12bot binds MJ12bot.
package robots

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/textfile"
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
	groups   map[string]*Group
	mistakes []Mistake
}

// Mistake is something in a file that probably does not do what its author meant.
type Mistake struct {
	Line int // 0 for the file as a whole
	Text string
}

// Mistakes returns the first hundred likely mistakes.
func (f *File) Mistakes() []Mistake { return slices.Clone(f.mistakes) }

// Parse reads a file.
func Parse(data []byte) *File {
	p := parser{File: &File{groups: map[string]*Group{}}}
	text := string(data[:min(len(data), MaxSize)])
	if len(data) > MaxSize {
		// Half a line could turn "Disallow: /private" into "Disallow: /".
		text = text[:strings.LastIndexAny(text, "\r\n")+1]
		p.mistake("the file is over 500 KiB, and crawlers ignore the rest")
	}
	if textfile.IsUTF16(data) {
		p.mistake("the file is UTF-16, in which crawlers find no rules; save it as UTF-8")
		return p.File
	}
	for _, bomByte := range []string{"\xef", "\xbb", "\xbf"} { // even part of a BOM is dropped
		var ok bool
		if text, ok = strings.CutPrefix(text, bomByte); !ok {
			break
		}
	}
	isHTML := strings.HasPrefix(strings.TrimSpace(text), "<")
	if isHTML {
		p.mistake("this looks like an HTML page, not a robots.txt")
	}

	for line := range strings.SplitSeq(lineEnds.Replace(text), "\n") {
		p.line++
		p.parseLine(line)
	}
	for _, s := range p.sections {
		s.index()
	}
	if isHTML {
		p.mistakes = slices.DeleteFunc(p.mistakes, func(m Mistake) bool { return m.Line > 0 })
	}
	return p.File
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
	delayLine     int
}

func (p *parser) mistake(format string, args ...any) {
	if len(p.mistakes) < maxMistakes {
		p.mistakes = append(p.mistakes, Mistake{p.line, fmt.Sprintf(format, args...)})
	}
}

const space = " \t\v\f"

func (p *parser) parseLine(line string) {
	line = line[:min(len(line), maxLine)]
	if end := strings.IndexAny(line, "#\x00"); end >= 0 {
		line = line[:end]
	}
	if line = strings.Trim(line, space); line == "" {
		return
	}
	key, value, ok := strings.Cut(line, ":")
	if !ok {
		words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
		if len(words) != 2 {
			p.mistake(`this line is not "key: value", and is ignored`)
			return
		}
		p.mistake("the colon is missing; not every crawler forgives that")
		key, value = words[0], words[1]
	}
	key, value = strings.ToLower(strings.Trim(key, space)), strings.Trim(value, space)

	switch {
	case p.isKey(key, "user-agent", "useragent", "user agent"):
		p.addAgent(value)
	case p.isKey(key, "allow"):
		p.addRule(true, value, line)
	case p.isKey(key, "disallow", "dissallow", "dissalow", "disalow", "diasllow", "disallaw"):
		p.addRule(false, value, line)
	case key == "crawl-delay":
		p.addDelay(value)
	case !slices.Contains(otherKeys, key):
		p.mistake("unknown key %q is ignored", key)
	}
}

// otherKeys are in common use, but say nothing about what may be fetched.
var otherKeys = []string{"sitemap", "host", "clean-param", "content-signal", "content-usage", "license", "request-rate", "visit-time"}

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
		p.hasRules, p.awaitingDelay = false, nil
	} else if p.delayLine > 0 {
		p.mistake(`the Crawl-delay on line %d does not end its group, so the agents above it share the rules below; add "Disallow:" after it`, p.delayLine)
	}
	p.delayLine = 0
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
		if n := len(group.sections); n == 0 || group.sections[n-1] != current {
			group.sections = append(group.sections, current)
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
	const tokenBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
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
	if slash := strings.LastIndexByte(value, '/'); allow && slash >= 0 && strings.HasPrefix(value[slash:], "/index.htm") {
		current.rules = append(current.rules, newRule(value[:slash+1]+"$", source))
	}
}

// addDelay gives a delay to the agents named above it. It does not end the
// group, but agents named below it do not inherit it.
func (p *parser) addDelay(value string) {
	seconds, err := strconv.ParseFloat(value, 64)
	if valid := err == nil && seconds >= 0; !valid {
		p.mistake("Crawl-delay %q is not a number of seconds", value)
		return
	}
	for _, group := range p.awaitingDelay {
		group.Delay = max(group.Delay, time.Duration(min(seconds, maxDelay.Seconds())*float64(time.Second)))
	}
	p.awaitingDelay, p.delayLine = nil, p.line
}
