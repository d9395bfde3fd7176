package catalogue

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/text/redact"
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
	// maxValues counts a shared network once for each bot that uses it.
	maxValues = 100_000
)

// feed is one edition of the catalogue or the names feed. It must not be modified.
type feed struct {
	// text is what is stored, so that a later release can read the fields that this one ignores.
	text  string
	bots  []bots.Bot
	lists []bots.List
	// skipped has an error for each entry that is not among them because it is invalid.
	skipped []error
}

// CheckLocation reports whether a feed may come from a location: a file, or a
// URL that nobody on the network can answer for. It reads nothing.
func CheckLocation(location string) error {
	if !strings.Contains(location, "://") {
		return nil
	}
	u, err := url.Parse(location)
	if err != nil || u.Hostname() == "" || !persist.IsURL(location) {
		return errors.New("that is neither a file nor a URL such as https://example.com/file")
	}
	if u.Scheme != "https" && !persist.IsLoopback(u) {
		return fmt.Errorf("%s is plain HTTP, which anyone on the way could change; use HTTPS, loopback or a file", redact.Location(location))
	}
	return nil
}

// newCopy returns the last good copy of the feed that an option names.
func newCopy(option, location string) *persist.Copy[*feed] {
	parseText := parseCatalogue
	if option == namesOption {
		parseText = parseNames
	}
	parse := func(data []byte) (*feed, error) {
		if len(data) > maxFeedBytes {
			return nil, fmt.Errorf("it is over %d MiB", maxFeedBytes>>20)
		}
		text := persist.DecodeText(data)
		switch trimmed := bytes.TrimSpace(text); {
		case len(trimmed) == 0:
			return nil, errors.New("it is empty")
		case trimmed[0] == '<':
			return nil, errors.New("it is an HTML page, probably an error page; give the URL of the raw file")
		}
		return parseText(text)
	}
	sum := sha256.Sum256([]byte(option + "\n" + location))
	return persist.NewCopy(persist.Source[*feed]{
		Location: location,
		Parse:    parse,
		Count:    func(f *feed) int { return len(f.bots) },
		Key:      fmt.Sprintf("botgate/feeds/%x.json", sum[:8]),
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

func checkSize(entries []bots.Bot, lists []bots.List) error {
	tokenBytes := 0
	values := 0
	for _, bot := range entries {
		values += countAddresses(bot.Addresses) + countAddresses(bot.Inconclusive) + len(bot.Signers) + len(bot.RobotsTokens)
		for _, token := range bot.UserAgents {
			tokenBytes += len(token)
		}
	}
	switch {
	case len(entries) > maxEntries:
		return fmt.Errorf("it has %d bots; the limit is %d", len(entries), maxEntries)
	case len(lists) > maxLists:
		return fmt.Errorf("it has %d lists; the limit is %d", len(lists), maxLists)
	case tokenBytes > maxTokenBytes:
		return fmt.Errorf("its User-Agent tokens take over %d KiB", maxTokenBytes>>10)
	case values > maxValues:
		return fmt.Errorf("its bots have over %d prefixes, hosts, lists, signers and robots.txt tokens between them", maxValues)
	}
	return nil
}

func countAddresses(a bots.Addresses) int { return len(a.Lists) + len(a.Prefixes) + len(a.Hosts) }

func selectorWordError(id string) error {
	return fmt.Errorf("bot %q: selectors already use that word; choose another id", id)
}
