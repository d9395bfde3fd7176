package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify/bots"
)

// describeRobots says which group of a file each bot reads, whom the file does not stop
// by itself, and what looks like a mistake.
func describeRobots(file *robots.File, catalogue *bots.Catalogue) string {
	readers := map[*robots.Group][]string{}
	unstopped := map[bots.Conduct][]string{}
	for _, bot := range catalogue.Bots() {
		group := file.Group(bot.RobotsNames(usualAgent(bot))...)
		readers[group] = append(readers[group], bot.ID)
		if group.Restricts() && (bot.Robots == bots.Ignores || bot.Robots == bots.IgnoresWildcard && group.Name == robots.Wildcard) {
			unstopped[bot.Robots] = append(unstopped[bot.Robots], bot.ID)
		}
	}

	var out strings.Builder
	out.WriteString("Groups\n")
	ungrouped := readers[nil]
	delete(readers, nil)
	for _, group := range slices.SortedFunc(maps.Keys(readers), func(a, b *robots.Group) int { return a.Line - b.Line }) {
		writeList(&out, fmt.Sprintf("%s (line %d): %s", printable.Text(group.Name), group.Line, effect(group)), readers[group])
	}
	writeList(&out, "No group: everything is allowed", ungrouped)

	if len(unstopped) > 0 {
		out.WriteString("\nNot stopped by this file alone\n")
		writeList(&out, "Their operators say that they may ignore robots.txt", unstopped[bots.Ignores])
		writeList(&out, "They obey only a group that names them, and none does", unstopped[bots.IgnoresWildcard])
		out.WriteString("  botgate's defaults hold the AI fetchers among them to the file. For all but those that search and ads need, add:\n" +
			"    enforce_robots robots:ignores robots:ignores_wildcard !claimed+search !claimed+ads !claimed+google-site-verification\n")
	}

	writeFindings(&out, "Likely mistakes", describeMistakes(file, catalogue))
	return out.String()
}

// describeMistakes gives a file's likely mistakes, including shutting out a large search engine.
func describeMistakes(file *robots.File, catalogue *bots.Catalogue) (lines []string) {
	for _, m := range file.Mistakes() {
		if m.Line > 0 {
			m.Text = fmt.Sprintf("line %d: %s", m.Line, m.Text)
		}
		lines = append(lines, printable.Text(m.Text))
	}
	for _, id := range []string{"googlebot", "bingbot"} {
		if home := file.Group(catalogue.Bot(id).RobotsTokens...).Check("/"); home.Disallowed {
			lines = append(lines, fmt.Sprintf("line %d: this keeps %s from the home page", home.Line, id))
		}
	}
	return lines
}

func effect(group *robots.Group) string {
	text := "everything is allowed"
	if group.Check("/").Disallowed {
		text = "the home page is disallowed"
	} else if group.Restricts() {
		text = "some paths are disallowed"
	}
	if group.Delay > 0 {
		text += ", with a Crawl-delay of " + group.Delay.String()
	}
	return text
}

func writeList(out *strings.Builder, heading string, ids []string) {
	if ids == nil {
		return
	}
	const width = 100
	fmt.Fprintf(out, "  %s\n", heading)
	line := "   "
	for _, id := range ids {
		if len(line)+len(id) >= width {
			out.WriteString(line + "\n")
			line = "   "
		}
		line += " " + id
	}
	out.WriteString(line + "\n")
}

// describeComparison says where a directive's rules and its site's own robots.txt disagree.
func describeComparison(site *gate.Directive, own []byte) string {
	var out strings.Builder
	name := cmp.Or(strings.Join(site.Hosts(), ", "), "any host")
	writeFindings(&out, "Where the file and the rules for "+name+" disagree", site.Publisher().Disagreements(own, site.PublishRobots))
	if !site.PublishRobots {
		return out.String()
	}
	published := site.Publisher().Publish(own)
	var gaps []string
	switch {
	case !site.Publishes():
		gaps = append(gaps, `Everything: the directive has a matcher, or "mode observe".`)
	case published.Untouched != "":
		gaps = append(gaps, "Everything: "+published.Untouched)
	default:
		for _, omission := range published.Omissions {
			gaps = append(gaps, omission.String())
		}
	}
	writeFindings(&out, "What publish_robots leaves out", gaps)
	return out.String()
}

func writeFindings(out *strings.Builder, heading string, findings []string) {
	fmt.Fprintf(out, "\n%s\n", heading)
	for _, finding := range findings {
		fmt.Fprintf(out, "  %s\n", sentence(finding))
	}
	if len(findings) == 0 {
		out.WriteString("  None.\n")
	}
}

// sentence makes a message of any length safe for a terminal.
func sentence(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		words[i] = printable.Text(word)
	}
	return strings.Join(words, " ")
}

// usualAgent returns a User-Agent under which a bot comes.
func usualAgent(bot *bots.Bot) string {
	if len(bot.UserAgents) == 0 {
		return ""
	}
	return bot.UserAgents[0]
}
