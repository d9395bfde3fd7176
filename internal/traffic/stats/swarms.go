package stats

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/botgate/botgate/internal/text/redact"
	"github.com/botgate/botgate/policy"
)

// A swarm is a scraper spread over many addresses, each of which asks for a page
// or two. No address stands out, but the kind of URL that they want does.
//
// So each page request that names no bot is counted under every kind that its URL
// is of: each parameter's name, and each of its first directories. An audience
// differs from a swarm in three ways: it shares a few popular pages, it loads
// their styles and images, and it follows links from other sites.

const (
	minSwarmAddresses     = 200
	maxRequestsPerAddress = 4
	minSwarmRequests      = 500
	// minSwarmShare is of the host's page requests that name no bot.
	minSwarmShare = 0.05

	swarmDirectories = 3
	swarmParameters  = 6
)

// The places of a kind's name in a URL. The directories are 1 to swarmDirectories.
// A higher place tells more about the page.
const (
	assetsPlace    = -1
	anyPagePlace   = 0
	parameterPlace = swarmDirectories + 1
)

// urlKind is the requests for one kind of URL.
type urlKind struct {
	Addresses distinct `json:"addresses"`
	URLs      distinct `json:"urls,omitempty"`
	Browsers  int      `json:"browsers,omitempty"`
	// Linked counts the requests that followed a link on another site.
	Linked  int `json:"linked,omitempty"`
	Refused int `json:"refused,omitempty"`
	// Held counts the requests that protect held back.
	Held int `json:"held,omitempty"`
	// Covered counts the requests that a rule refused, or that protect watched over.
	Covered int    `json:"covered,omitempty"`
	Cost    cost   `json:"cost,omitzero"`
	Span    span   `json:"span,omitzero"`
	Example string `json:"example,omitempty"`
	// gaps counts the other requests of a replay, by Record.Directive. A replay's tally is never stored or merged.
	gaps map[int]int
}

func (k urlKind) plus(other urlKind) urlKind {
	k.Addresses = k.Addresses.plus(other.Addresses)
	k.URLs = k.URLs.plus(other.URLs)
	k.Browsers += other.Browsers
	k.Linked += other.Linked
	k.Refused += other.Refused
	k.Held += other.Held
	k.Covered += other.Covered
	k.Cost = k.Cost.plus(other.Cost)
	k.Span = k.Span.plus(other.Span)
	k.Example = cmp.Or(k.Example, other.Example)
	return k
}

func (k *urlKind) countGap(directive int) {
	if k.gaps == nil {
		k.gaps = map[int]int{}
	}
	k.gaps[directive]++
}

// widestGap returns the directive that let the most requests by. Of equals, it is the first.
func (k *urlKind) widestGap() (widest int) {
	for _, directive := range slices.Sorted(maps.Keys(k.gaps)) {
		if k.gaps[directive] > k.gaps[widest] {
			widest = directive
		}
	}
	return widest
}

// countKinds takes the hash of the client's address.
func (c *Counter) countKinds(r *request, addr uint64, isAsset bool) {
	if isAsset && r.Referer != "" {
		if row := c.tally.Kinds.count(key{Host: r.host, Code: assetsPlace}, c.Limits.Rows, nil); row != nil {
			row.Value.Addresses.add(addr)
		}
		return
	}

	url := xxhash.Sum64String(r.path)
	for name, value := range parameters(r.query) {
		if !isCampaignTag(name) {
			url += xxhash.Sum64String(name) * (xxhash.Sum64String(value) | 1)
		}
	}
	from := r.refererHost()
	isLinked := from != "" && (r.host == "" || !strings.HasPrefix(from, strings.TrimPrefix(r.host, "www.")))
	count := func(place int32, name string) {
		row := c.tally.Kinds.count(key{Host: r.host, Name: clip(name), Code: place}, c.Limits.Rows, nil)
		if row == nil {
			return
		}
		k := &row.Value
		k.Addresses.add(addr)
		k.URLs.add(url)
		k.Cost = k.Cost.plus(r.cost)
		k.Span.include(r.Time)
		if r.isBrowser() {
			k.Browsers++
		}
		if isLinked {
			k.Linked++
		}
		if r.status != 0 && !r.observed {
			k.Refused++
		}
		if strings.HasPrefix(cmp.Or(r.LoggedRule, r.Rule), string(policy.Protect)) {
			k.Held++
		}
		if r.Protected || r.rule != "" && !r.observed {
			k.Covered++
		} else if c.Replayed {
			k.countGap(r.Directive)
		}
		if k.Example == "" {
			k.Example = r.shownURI()
		}
	}

	count(anyPagePlace, "")
	rest := r.path
	for place := int32(1); place <= swarmDirectories; place++ {
		directory, after, _ := strings.Cut(strings.TrimLeft(rest, "/"), "/") // Caddy merges slashes too.
		if after == "" {
			break
		}
		if !redact.IsSecret(directory) { // a token is no kind of page
			count(place, directory)
		}
		rest = after
	}
	var counted [swarmParameters]string
	n := 0
	for name := range parameters(r.query) {
		if n < len(counted) && isName(name) && !isCampaignTag(name) && !slices.Contains(counted[:n], name) {
			count(parameterPlace, name)
			counted[n] = name
			n++
		}
	}
}

func (t *Tally) swarms(host string) []*Swarm {
	candidates := slices.DeleteFunc(t.Kinds.of(host), func(r *row[urlKind]) bool { return !t.isSwarm(r) })
	slices.SortStableFunc(candidates, func(a, b *row[urlKind]) int { return cmp.Compare(b.Key.Code, a.Key.Code) })

	// One swarm shows under several kinds. Name it by the most telling one.
	swarms := []*Swarm{}
	named := map[string][]*row[urlKind]{} // by host
	for _, r := range candidates {
		if repeats(r, named[r.Key.Host]) {
			continue
		}
		r = narrowest(r, candidates)
		named[r.Key.Host] = append(named[r.Key.Host], r)
		swarms = append(swarms, swarmOf(r))
	}
	slices.SortStableFunc(swarms, func(a, b *Swarm) int { return cmp.Compare(b.Requests, a.Requests) })
	return first(listedRows, swarms)
}

// repeats reports whether most of a kind's URLs, or most of its requests, belong to swarms that are named already.
func repeats(kind *row[urlKind], named []*row[urlKind]) bool {
	var urls distinct
	var requests float64
	for _, swarm := range named {
		urls = urls.plus(swarm.Value.URLs)
		requests += float64(swarm.Requests) * swarm.Value.URLs.shareIn(kind.Value.URLs)
	}
	return kind.Value.URLs.shareIn(urls) > 0.5 || 2*requests > float64(kind.Requests)
}

func (t *Tally) isSwarm(r *row[urlKind]) bool {
	k := &r.Value
	addresses := k.Addresses.count()
	if r.Key.Code == assetsPlace || addresses < minSwarmAddresses || r.Requests < minSwarmRequests {
		return false
	}
	// People seldom arrive at a URL with a query, so fewer different ones are needed there.
	maxRequestsPerURL := 2
	if r.Key.Code == parameterPlace {
		maxRequestsPerURL = 10
	}
	isPopular := r.Requests > maxRequestsPerURL*k.URLs.count()
	wasBlamed := 2*k.Held > r.Requests
	if r.Requests > maxRequestsPerAddress*addresses || isPopular && !wasBlamed {
		return false
	}
	pages := t.Kinds.find(key{Host: r.Key.Host, Code: anyPagePlace})
	if pages != nil && float64(r.Requests) < minSwarmShare*float64(pages.Requests) {
		return false
	}
	assets := t.Kinds.find(key{Host: r.Key.Host, Code: assetsPlace})
	if assets != nil && k.Addresses.shareIn(assets.Value.Addresses) > 0.3 {
		return false
	}
	// Scrapers forge a search engine's Referer too, but search engines seldom link to URLs with a query.
	return r.Key.Code == parameterPlace || 2*k.Linked < r.Requests
}

// narrowest returns the kind in the same place that has nearly all of wide's
// requests and the fewest others. On a wiki, that is diff rather than title.
func narrowest(wide *row[urlKind], candidates []*row[urlKind]) *row[urlKind] {
	best := wide
	for _, r := range candidates {
		samePlace := r.Key.Host == wide.Key.Host && r.Key.Code == wide.Key.Code
		if !samePlace || 5*r.Requests < 4*wide.Requests || r.Value.URLs.shareIn(wide.Value.URLs) < 0.9 {
			continue
		}
		if r.Requests < best.Requests {
			best = r
		}
	}
	return best
}

func swarmOf(r *row[urlKind]) *Swarm {
	k := &r.Value
	s := &Swarm{
		Host:            r.Key.Host,
		Counted:         Counted{Requests: r.Requests},
		Addresses:       min(k.Addresses.count(), r.Requests),
		URLs:            min(k.URLs.count(), r.Requests),
		Browsers:        k.Browsers,
		Refused:         k.Refused,
		Bytes:           k.Cost.Bytes,
		UpstreamSeconds: k.Cost.Seconds,
		First:           k.Span.First,
		Last:            k.Span.Last,
		Example:         k.Example,
		GetsThrough:     10*(r.Requests-k.Covered) > r.Requests,
		Directive:       k.widestGap(),
	}
	switch place := r.Key.place(); {
	case place == parameterPlace:
		s.Parameter = r.Key.Name
	case place > anyPagePlace:
		s.Directory = r.Key.Name
		s.Depth = place
	}
	return s
}
