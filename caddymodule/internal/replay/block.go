package replay

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/botgate/botgate/internal/persist"
)

// sourceSyntax matches a directive's position. One in a snippet may also say which use of that it is.
var sourceSyntax = regexp.MustCompile(`^(.+):(\d+)(?: \(use \d+\))?$`)

// BlockAt returns a botgate directive as its owner wrote it, with its comments: the first
// line without its brace, and the lines inside. head is empty if no such directive stands there.
func BlockAt(source string) (head string, body []string) {
	position := sourceSyntax.FindStringSubmatch(source)
	if position == nil {
		return "", nil
	}
	raw, err := persist.ReadFile(position[1])
	if err != nil {
		return "", nil
	}
	text := persist.DecodeText(raw)
	lines := strings.Split(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n")
	tokens, _ := caddyfile.Tokenize(text, position[1]) // the file has been adapted already
	number, _ := strconv.Atoi(position[2])
	start := slices.IndexFunc(tokens, func(t caddyfile.Token) bool { return t.Line == number })
	if start < 0 || tokens[start].Text != appName {
		return "", nil
	}

	directive := caddyfile.NewDispenser(tokens[start:])
	directive.Next()
	words := append([]string{appName}, directive.RemainingArgsRaw()...)
	margin, _, _ := strings.Cut(lines[number-1], appName)
	for directive.NextBlock(0) { // This walks to the closing brace.
	}
	end := max(directive.Line()-1, number)
	return margin + strings.Join(words, " "), lines[number:end]
}
