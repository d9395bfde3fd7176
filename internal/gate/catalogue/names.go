package catalogue

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/text/shape"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify/bots"
)

// parseNames reads ai.robots.txt's robots.json, which maps each name to free text.
func parseNames(text []byte) (*feed, error) {
	if err := shape.CheckJSON(text); err != nil {
		return nil, err
	}
	var entries map[string]json.RawMessage
	if err := json.Unmarshal(text, &entries); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line := 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
			return nil, fmt.Errorf("it is not JSON: line %d: %w", line, err)
		}
		return nil, errors.New(`it is not a robots.json such as {"ExampleBot": {"function": "AI Agents"}}`)
	}
	if len(entries) > maxEntries {
		return nil, fmt.Errorf("it has %d names; the limit is %d", len(entries), maxEntries)
	}

	f := &feed{text: string(text)}
	seen := map[string]bool{}
	described := false
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		var entry struct {
			Function string `json:"function"`
		}
		if err := json.Unmarshal(entries[name], &entry); err != nil {
			f.skipped = append(f.skipped, fmt.Errorf(`name %.64q: its value is not like {"function": "AI Agents"}`, name))
			continue
		}
		described = described || entry.Function != ""
		id := idFor(name)
		if policy.IsWord(id) {
			f.skipped = append(f.skipped, selectorWordError(id))
			continue
		}
		if seen[id] || !isUsableName(name, id) {
			continue
		}
		seen[id] = true
		f.bots = append(f.bots, bots.Bot{
			ID:         id,
			Purpose:    purposeOf(entry.Function),
			UserAgents: []string{name},
			Origin:     bots.FromNames,
		})
	}
	if len(f.bots) == 0 || !described { // {"error": {…}} is an object of objects too
		return nil, errors.New(`it has no usable name with a "function"`)
	}
	return f, checkSize(f.bots, nil)
}

var (
	// nameSyntax is 5 to 64 printable ASCII characters. Shorter names, such as Code, are words.
	nameSyntax = regexp.MustCompile(`^[A-Za-z0-9][ -~]{3,62}[!-~]$`)
	notInID    = regexp.MustCompile(`[^a-z0-9._]+`)
)

// idFor returns the id for a name: "Example Bot/2" gives "example-bot-2".
func idFor(name string) string {
	return strings.Trim(notInID.ReplaceAllString(strings.ToLower(name), "-"), "-")
}

// commonWords stand in the User-Agents of many bots, so they name none.
var commonWords = []string{
	"spider", "crawl", "crawler", "robot", "robots", "scraper", "fetcher", "agent", "assistant", "operator", "cursor",
	"mozilla", "compatible", "applewebkit", "khtml", "gecko", "chrome", "safari", "firefox", "version", "mobile",
	"windows", "macintosh", "linux", "android", "iphone", "https", "github", "github.com", "google", "python",
}

func isUsableName(name, id string) bool {
	// Names like Google-Extended are for robots.txt only: no request carries them.
	isControlToken := strings.HasSuffix(id, "-extended")
	product, _, _ := strings.Cut(strings.ToLower(name), "/") // "Mozilla/5.0" is as common as "Mozilla"
	return nameSyntax.MatchString(name) && !isControlToken && !slices.Contains(commonWords, product)
}

// purposeOf reads an entry's "function", which is a heading or a sentence. Most
// names in the feed collect training data, so that is the default.
func purposeOf(function string) bots.Purpose {
	function = strings.ToLower(function)
	words := strings.FieldsFunc(function, func(r rune) bool { return r < 'a' || r > 'z' })
	says := func(stem string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, stem) })
	}
	switch {
	case says("train"):
		return "ai_training"
	case says("search"):
		return "ai_search"
	case says("assistant"):
		return "ai_assistant"
	case says("agent"):
		return "ai_agent"
	}
	return "ai_training"
}
