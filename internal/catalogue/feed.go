package catalogue

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/botgate/botgate/internal/refresh"
	"github.com/botgate/botgate/internal/textfile"
	"github.com/botgate/botgate/verify/bots"
)

// The options that name a feed.
const (
	catalogueOption = "catalogue"
	namesOption     = "names"
)

// Bounds on one feed. Each byte of a token costs about 200 in the table that matches User-Agents.
const (
	maxFeedBytes  = 4 << 20
	maxEntries    = 5000
	maxLists      = 500
	maxTokenBytes = 128 << 10
)

// feed is one edition of the catalogue or the names feed. It must not be modified.
type feed struct {
	// text is what is stored, so that a later release can read the fields that this one ignores.
	text  string
	bots  []bots.Bot
	lists []bots.List
}

// CheckLocation reports whether a feed may come from a location: a file, or a
// URL that nobody on the network can answer for. It reads nothing.
func CheckLocation(location string) error {
	if !refresh.IsURL(location) {
		return nil
	}
	u, err := url.Parse(location)
	if err != nil || u.Hostname() == "" {
		return fmt.Errorf("%q is not a URL such as https://bots.example/catalogue.toml", location)
	}
	if u.Scheme != "https" && !refresh.IsLoopback(u) {
		return fmt.Errorf("%s is plain HTTP, which anyone on the way could change; use HTTPS, loopback or a file", u.Redacted())
	}
	return nil
}

// newCopy returns the last good copy of the feed that an option names.
func newCopy(option, location string) *refresh.Copy[*feed] {
	parseText := parseCatalogue
	if option == namesOption {
		parseText = parseNames
	}
	parse := func(data []byte) (*feed, error) {
		if len(data) > maxFeedBytes {
			return nil, fmt.Errorf("it is over %d MiB", maxFeedBytes>>20)
		}
		text := textfile.Decode(data)
		switch trimmed := bytes.TrimSpace(text); {
		case len(trimmed) == 0:
			return nil, errors.New("it is empty")
		case trimmed[0] == '<':
			return nil, errors.New("it is an HTML page, probably an error page; give the URL of the raw file")
		}
		return parseText(text)
	}
	sum := sha256.Sum256([]byte(location))
	return refresh.NewCopy(refresh.Source[*feed]{
		Location: location,
		Parse:    parse,
		Count:    func(f *feed) int { return len(f.bots) },
		Key:      fmt.Sprintf("botgate/%s/%x.json", option, sum[:8]),
		Field:    "text",
		Marshal:  func(f *feed) ([]byte, error) { return json.Marshal(f.text) },
		Unmarshal: func(stored []byte) (*feed, error) {
			var text string
			if err := json.Unmarshal(stored, &text); err != nil {
				return nil, err
			}
			return parseText([]byte(text))
		},
	})
}

func (f *feed) checkSize() error {
	tokenBytes := 0
	for _, bot := range f.bots {
		for _, token := range bot.UserAgents {
			tokenBytes += len(token)
		}
	}
	switch {
	case len(f.bots) > maxEntries:
		return fmt.Errorf("it has %d bots; the limit is %d", len(f.bots), maxEntries)
	case len(f.lists) > maxLists:
		return fmt.Errorf("it has %d lists; the limit is %d", len(f.lists), maxLists)
	case tokenBytes > maxTokenBytes:
		return fmt.Errorf("its User-Agent tokens take over %d KiB", maxTokenBytes>>10)
	}
	return nil
}

// browsers are User-Agents of people. A token that one of them holds is a mistake.
var browsers = []string{
	"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36 Edg/140.0.0.0",
	"Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Mobile Safari/537.36",
	"Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/26.0 Mobile/15E148 Safari/604.1",
	"Mozilla/5.0 (Macintosh; Intel Mac OS X 10.15; rv:143.0) Gecko/20100101 Firefox/143.0",
}

// parseCatalogue reads entries in the built-in format, and checks that they fit the built-in catalogue.
func parseCatalogue(text []byte) (*feed, error) {
	entries, lists, err := bots.Parse(text)
	if err != nil {
		return nil, err
	}
	if len(entries)+len(lists) == 0 {
		return nil, errors.New("it has no [[bot]] and no [list.<id>]")
	}
	f := &feed{text: string(text), bots: entries, lists: lists}
	if err := f.checkSize(); err != nil {
		return nil, err
	}
	for i := range f.bots {
		bot := &f.bots[i]
		if isSelectorWord(bot.ID) {
			return nil, fmt.Errorf("bot %q: selectors already use that word; choose another id", bot.ID)
		}
		bot.Signers, err = parseSigners(bot.Signers)
		if err != nil {
			return nil, fmt.Errorf("bot %q: %w", bot.ID, err)
		}
	}
	for _, list := range lists {
		if !refresh.IsURL(list.Source) {
			return nil, fmt.Errorf(`list %q needs an HTTPS url; to read it from a file, add "ranges %s <file>"`, list.ID, list.ID)
		}
		if err := CheckLocation(list.Source); err != nil {
			return nil, fmt.Errorf("list %q: %w", list.ID, err)
		}
	}

	merged, err := overlay(bots.Builtin(), f.bots, f.lists)
	if err != nil {
		return nil, err
	}
	for _, browser := range browsers {
		if bot := merged.Claim(browser); bot != nil {
			return nil, fmt.Errorf("bot %q: its user_agent matches people's browsers; use a token that only the bot sends", bot.ID)
		}
	}
	return f, nil
}

// selectorWords are the words of a selector that are neither a class nor a purpose.
var selectorWords = []string{
	"any", "bots", "claimed", "verified", "signed", "unverified", "spoofed", "unlisted", "ai",
	"anonymous", "browser", "suspect", "fake_browser", "passed",
}

// isSelectorWord reports whether a bot with this id would change the meaning of the owner's rules.
func isSelectorWord(id string) bool {
	return slices.Contains(selectorWords, id) ||
		slices.Contains(bots.Classes(), bots.Class(id)) ||
		slices.Contains(bots.Purposes(), bots.Purpose(id))
}
