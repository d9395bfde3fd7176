package robots

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Addition is a group that Merge adds to a site's file.
type Addition struct {
	// Agent is a bot's token, TrainingAgent or Wildcard.
	Agent string
	// Fallbacks are the tokens that the bot reads where Agent has no group.
	Fallbacks []string
	// Disallow holds patterns that begin with a slash and have no *. Wildcard takes none.
	Disallow []string
	// Signals are the values of Content-Signal lines.
	Signals []string
}

// ErrTooLarge means that crawlers would not read to the end of a merged file.
var ErrTooLarge = errors.New("with the added groups the file would be over 500 KiB, and crawlers would miss its last rules")

const (
	mergedHeader = "# Added by botgate, from this site's rules.\n\n"
	siteHeader   = "# The site's own robots.txt follows.\n\n"
	// strayGroup takes the lines that stand before the site's first group. They
	// meant nothing there, and would otherwise join the last added group.
	strayGroup = "User-agent: botgate-nobody\nDisallow:\n\n"
)

// Merge returns a site's robots.txt with groups added. Each added agent is then
// disallowed what it was before, and its new patterns. The site's bytes are kept,
// but for a byte order mark. An HTML page counts as no file. After an error, which
// gives the reason, the site's file must be served as it is.
//
// A new group also binds every other bot that reads its Agent. The caller must
// see to those.
func Merge(site []byte, additions []Addition) ([]byte, error) {
	p := parse(site)
	switch {
	case p.isHTML && len(p.groups) == 0:
		site = nil
		p = parse(nil)
	case p.isHTML:
		return nil, errors.New("the site's robots.txt is an HTML page with rules in it; serve it as plain text")
	case len(site) > MaxSize:
		return nil, errors.New("the site's robots.txt is over 500 KiB, so crawlers would miss more of its rules")
	case bytes.ContainsFunc(site, func(r rune) bool { return r < '\t' }):
		return nil, errors.New("the site's robots.txt is compressed, UTF-16 or not text; serve it as plain UTF-8")
	}

	named, wildcard, err := p.writeGroups(additions)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	if named != "" {
		out.WriteString(mergedHeader + named)
	}
	text := trimBOM(string(site))
	if named != "" && text != "" {
		if p.beginsOutsideGroup {
			out.WriteString(strayGroup)
		}
		out.WriteString(siteHeader)
	}
	out.WriteString(text)

	// Some crawlers read only the first group for *, so ours must follow the site's.
	if wildcard != "" && text != "" {
		out.WriteString("\n")
		if len(p.sections) > 0 && !p.hasRules {
			out.WriteString("Disallow:\n") // ends the site's last group
		}
		out.WriteString("\n" + mergedHeader)
	}
	out.WriteString(wildcard)
	if out.Len() > MaxSize {
		return nil, ErrTooLarge
	}
	return out.Bytes(), nil
}

// bodyKey is all that the body of an added group depends on.
type bodyKey struct {
	own, base *Group
	added     string
}

// writeGroups gives agents that are told the same thing one group.
func (f *File) writeGroups(additions []Addition) (named, wildcard string, err error) {
	var bodies []string
	agents := map[string]string{}
	written := map[bodyKey]string{} // hundreds of agents may copy one large group
	size := 0
	for _, a := range additions {
		if err := a.check(); err != nil {
			return "", "", err
		}
		own, base := f.groupsOf(a)
		key := bodyKey{own: own, base: base, added: fmt.Sprintf("%q%q", a.Disallow, a.Signals)}
		body, ok := written[key]
		if !ok {
			body = writeBody(a, own, base)
			written[key] = body
		}
		if a.Agent == Wildcard {
			wildcard += "User-agent: *\n" + body
			continue
		}
		if agents[body] == "" {
			bodies = append(bodies, body)
			size += len(body)
		}
		if size > MaxSize {
			return "", "", ErrTooLarge
		}
		agents[body] += "User-agent: " + a.Agent + "\n"
	}
	var out strings.Builder
	for _, body := range bodies {
		out.WriteString(agents[body] + body + "\n")
	}
	return out.String(), wildcard, nil
}

// check keeps an addition from saying anything but what its fields mean.
func (a Addition) check() error {
	if !slices.Equal(agentNames(a.Agent), []string{a.Agent}) {
		return fmt.Errorf("%q is not a robots.txt token", a.Agent)
	}
	for _, pattern := range a.Disallow {
		if a.Agent == Wildcard || !strings.HasPrefix(pattern, "/") || strings.ContainsAny(pattern, "*#\r\n\x00"+space) {
			return fmt.Errorf("cannot add %q to the group for %s", "Disallow: "+pattern, a.Agent)
		}
	}
	for _, signal := range a.Signals {
		if strings.ContainsAny(signal, "\r\n") {
			return fmt.Errorf("the signal %q is not one line", signal)
		}
	}
	return nil
}

// groupsOf returns the group that names an addition's agent, and the group to copy.
// That is the one that the agent has read until now: a named group shuts out all others.
func (f *File) groupsOf(a Addition) (own, base *Group) {
	own = f.groups[strings.ToLower(a.Agent)]
	switch {
	case a.Agent == Wildcard, slices.Contains(a.Disallow, "/"):
		return own, nil
	case a.Agent == TrainingAgent: // * never stands in for it
		return own, own
	}
	return own, f.Group(append([]string{a.Agent}, a.Fallbacks...)...)
}

// writeBody returns the lines that follow an addition's User-agent line.
func writeBody(a Addition, own, base *Group) string {
	var lines []string
	for _, signal := range a.Signals {
		lines = append(lines, contentSignal+": "+signal)
	}
	lines = append(lines, base.lines()...)
	for _, pattern := range a.Disallow {
		lines = append(lines, "Disallow: "+pattern)
	}
	for _, pattern := range cmp.Or(own, base).overrides(a.Disallow) {
		lines = append(lines, "Disallow: "+pattern)
	}
	if len(a.Disallow) == 0 {
		// Only a rule ends a group. "Allow: /" would cancel the site's "Disallow: /".
		lines = append(lines, "Disallow:")
	}
	return strings.Join(lines, "\n") + "\n"
}

// lines returns what a file says to the group, in the file's order and spelling.
func (g *Group) lines() (lines []string) {
	if g == nil {
		return nil
	}
	if g.Delay > 0 {
		lines = append(lines, fmt.Sprint("Crawl-delay: ", g.Delay.Seconds()))
	}
	texts := map[int]string{}
	for _, s := range g.sections {
		for i := range s.rules {
			texts[s.rules[i].source.Line] = s.rules[i].source.Text
		}
		for i := range s.statements {
			source := s.statements[i].source
			if source.Line > s.line {
				texts[source.Line] = source.Text
			}
		}
	}
	for _, line := range slices.Sorted(maps.Keys(texts)) {
		lines = append(lines, texts[line])
	}
	return lines
}

// overrides returns patterns that outrank those of the group's Allow rules which
// lie wholly within the disallowed patterns. The longer rule wins, so those Allow
// rules would otherwise stay in force.
func (g *Group) overrides(disallowed []string) (patterns []string) {
	for _, pattern := range disallowed {
		area := newRule(pattern, Result{})
		for r := range g.rules() {
			if !r.source.Disallowed && area.contains(r) {
				patterns = append(patterns, r.override())
			}
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// override returns a pattern that is one byte longer than the rule's, and matches all that it does.
func (r *rule) override() string {
	if r.anchored {
		return strings.TrimSuffix(r.pattern, "$") + "*$"
	}
	return r.pattern + "*"
}
