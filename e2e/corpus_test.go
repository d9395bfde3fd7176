package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/audit/accesslog"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify/bots"
)

// published holds the addresses of the corpus's lists, by list id. It is read without the product's parser.
type published map[string][]netip.Prefix

var addressOrPrefix = regexp.MustCompile(`[0-9a-fA-F]*[.:][0-9a-fA-F.:]+(/\d+)?`)

func readPublished(t *testing.T) published {
	paths, err := filepath.Glob(testkit.Corpus(t, "ranges/*"))
	testkit.Must(t, err)
	lists := published{}
	for _, path := range paths {
		id, _, _ := strings.Cut(filepath.Base(path), ".")
		for _, text := range addressOrPrefix.FindAllString(string(testkit.Read(t, path)), -1) {
			if prefix, err := netip.ParsePrefix(text); err == nil {
				lists[id] = append(lists[id], prefix)
			} else if addr, err := netip.ParseAddr(text); err == nil {
				lists[id] = append(lists[id], netip.PrefixFrom(addr, addr.BitLen()))
			}
		}
		testkit.Above(t, id+" has addresses", len(lists[id]), 0)
	}
	return lists
}

// holding returns the id of a list that has an address, of those of all an operator's bots, or "".
func (p published) holding(addr netip.Addr, operator string) string {
	for _, bot := range bots.Builtin().Bots() {
		if bot.Operator != operator {
			continue
		}
		for _, id := range slices.Concat(bot.Lists, bot.Inconclusive.Lists) {
			if slices.ContainsFunc(p[id], func(prefix netip.Prefix) bool { return prefix.Contains(addr) }) {
				return id
			}
		}
	}
	return ""
}

// mayRefuse reports whether a bot may be refused at an address on one of its operator's lists.
func mayRefuse(bot *bots.Bot, list string, r reply) bool {
	// Anyone can make Google's fetchers send a request, so they do not speak for Googlebot.
	fromFetcher := strings.HasPrefix(bot.ID, "googlebot") && strings.HasPrefix(list, "google-user-triggered")
	return fromFetcher || strings.Contains(r.body, "robots.txt disallows")
}

func TestRealTrafficRefusesNoBrowserAndNoBotAtItsOperatorsAddress(t *testing.T) {
	t.Parallel()
	lists := readPublished(t)
	// The counts are those that the logs' own notes record.
	for name, wantGooglebot := range map[string]string{
		"elastic-apache-2015.log": "map[200 verified:539 403 spoofed:4]",
		"rootly-apache-2025.log":  "map[200 unverified proxy_address:35 200 verified:31]",
	} {
		log := testkit.Read(t, testkit.Corpus(t, "logs/"+name))
		s := start(t, config{
			lists: testkit.Corpus(t, "ranges"), global: quietDecisions,
			site: "header Verdict \"{botgate.verdict} {botgate.reason}\"\n" + withRobots(disallowPrivate),
		})
		googlebots, outcomes, malformed := map[string]int{}, map[string]int{}, 0
		listed := map[string]int{}
		_, err := accesslog.Read(t.Context(), asSource(log), nil, func(batch []accesslog.Entry) error {
			for _, e := range batch {
				if _, err := url.ParseRequestURI(e.URI); err != nil || e.Method == "PRI" || strings.Contains(e.URI, " ") {
					malformed++
					continue
				}
				request := s.request(client{e.UserAgent, e.Addr.String()}, e.URI)
				request.Method = e.Method
				r := s.send(request)
				outcome := fmt.Sprint(r.status, " ", r.header.Get("Verdict"))
				if r.status == 403 && strings.Contains(r.body, "does not allow") {
					outcome = "403 spoofed"
				}
				if strings.Contains(strings.ToLower(e.UserAgent), "googlebot") {
					googlebots[outcome]++
				}
				claim := bots.Builtin().Claim(e.UserAgent)
				if claim == nil {
					testkit.Equal(t, "status for "+e.UserAgent, r.status, 200)
					outcome = "200 none"
				} else if r.status != 200 {
					outcome += " " + claim.ID
				}
				outcomes[outcome]++
				if claim == nil {
					continue
				}
				if list := lists.holding(e.Addr, claim.Operator); list != "" {
					listed[claim.ID]++
					if r.status != 200 && !mayRefuse(claim, list, r) {
						t.Errorf("%s at %s, which is in %s, got %d for %s", claim.ID, e.Addr, list, r.status, e.URI)
					}
				}
			}
			return nil
		})
		testkit.Must(t, err)
		t.Logf("%s: %d malformed; %v; at their operator's addresses: %v", name, malformed, outcomes, listed)
		// Feedfetcher comes from another of Google's pools than its documented one.
		for _, id := range []string{"googlebot", "feedfetcher-google"} {
			testkit.Above(t, name+": "+id+" is found at Google's addresses", listed[id], 0)
		}
		testkit.Equal(t, name+": Googlebot", fmt.Sprint(googlebots), wantGooglebot)
	}
}

func asSource(log []byte) []accesslog.Source {
	return []accesslog.Source{{Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(log)), nil }}}
}
