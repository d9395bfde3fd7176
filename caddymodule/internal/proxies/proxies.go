// Package proxies turns the words of "trusted_proxies botgate" into prefixes.
//
// A word is a CDN's name, a prefix, private_ranges, a URL or a file. Names, URLs
// and files become address lists of a Verifier, which keeps them current. The
// prefixes are those of the last good copies, however old: without them, every
// visitor would seem to come from the CDN.
package proxies

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/text/suggest"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

const privateRangesWord = "private_ranges"

// privateRanges are those that Caddy means by the same word.
var privateRanges = []netip.Prefix{
	netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("172.16.0.0/12"),
	netip.MustParsePrefix("10.0.0.0/8"),
	netip.MustParsePrefix("127.0.0.0/8"),
	netip.MustParsePrefix("fd00::/8"),
	netip.MustParsePrefix("::1/128"),
}

// Ranges is the addresses of a site's proxies. It is safe for concurrent use.
type Ranges struct {
	current func() []netip.Prefix
}

// Open has v keep the lists that the words name. Call it before v's first
// request and first Update. It reads files and stored copies, but not the network.
func Open(v *verify.Verifier, words []string) (*Ranges, error) {
	fixed, sources, err := parse(words)
	if err != nil {
		return nil, err
	}
	current, err := v.KnowProxies(fixed, sources...)
	if err != nil {
		return nil, err
	}
	return &Ranges{current: current}, nil
}

// Prefixes returns the current prefixes, which must not be modified.
func (r *Ranges) Prefixes() []netip.Prefix { return r.current() }

// Contains reports whether addr is a proxy's.
func (r *Ranges) Contains(addr netip.Addr) bool {
	return netaddr.Contains(r.current(), netaddr.Client(addr))
}

// Check reports the first word that is wrong. It reads nothing, so it does not notice a missing file.
func Check(words []string) error {
	_, _, err := parse(words)
	return err
}

// parse sorts the words into prefixes, and the sources of lists.
func parse(words []string) (fixed []netip.Prefix, sources []string, err error) {
	cdns := cdnNames()
	if len(words) == 0 {
		return nil, nil, errors.New("name at least one CDN (" + strings.Join(cdns, ", ") + "), prefix, URL or file")
	}
	for _, word := range words {
		lower := strings.ToLower(word)
		switch {
		case lower == privateRangesWord:
			fixed = append(fixed, privateRanges...)
		case slices.Contains(cdns, lower):
			sources = append(sources, lower)
		case netaddr.LooksLikePrefix(word):
			prefix, err := netaddr.ParsePrefix(word)
			if err != nil {
				return nil, nil, err
			}
			fixed = append(fixed, prefix)
		case persist.IsURL(word):
			u, err := url.Parse(word)
			if err != nil || u.Hostname() == "" {
				return nil, nil, fmt.Errorf("%q is not a URL such as https://cdn.example/ips.txt", word)
			}
			sources = append(sources, word)
		case strings.ContainsAny(word, `./\`):
			sources = append(sources, word)
		default:
			unknown := suggest.Unknown("CDN", word, append(cdns, privateRangesWord))
			return nil, nil, fmt.Errorf("%w; for another CDN, give the URL of its list; for a file, write ./%s", unknown, word)
		}
	}
	return fixed, sources, nil
}

func cdnNames() []string {
	var names []string
	for _, list := range bots.Builtin().Lists() {
		if list.Provider != "" && !slices.Contains(names, list.Provider) {
			names = append(names, list.Provider)
		}
	}
	return names
}
