package stats

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cespare/xxhash/v2"

	"github.com/botgate/botgate/internal/text/redact"
)

// A trap is many URLs for the same page. So the URLs under a path are counted
// twice: as they are, and with only the parameters that choose a page. It is a
// trap where the first count is several times the second.

// The kinds of trap.
const (
	Facets   = "facets"
	Calendar = "calendar"
)

const (
	minFacetURLs    = 20
	minURLsForAPage = 5
	minCalendarURLs = 10
)

// role is what a parameter does.
type role int

const (
	// unknownRole is left to be judged by the parameter's values.
	unknownRole role = iota
	// choosesPage is an id, a title or a language: another value is another page.
	choosesPage
	// variesPage is a filter, an order or a session: the same page in another form.
	variesPage
	// ignoredRole is pagination, which leads to real pages and has an end, or a campaign tag.
	ignoredRole
	// resizesImage shows that the URL is not a page at all.
	resizesImage
)

var roles = byWord(map[role]string{
	choosesPage: "p t f v c title route slug sku name url src file path article post product item topic thread " +
		"cat category tag lang language hl locale",
	variesPage: "q s query search keyword keywords order orderby order_by dir direction " +
		"sid phpsessid jsessionid sessionid session_id session oscsid " +
		"diff oldid replytocom returnto returntoquery redirect_to add-to-cart add_to_wishlist",
	ignoredRole: "page paged pg pagenum page_num pageno start offset limit limitstart per_page pagesize page_size " +
		"cursor after before",
	resizesImage: "w h dpr quality fit crop resize",
})

var facetWords = []string{"filter", "facet", "sort", "color", "colour", "size", "brand", "price", "material", "rating"}

func roleOf(name, value string) role {
	if isCampaignTag(name) || !isName(name) {
		return ignoredRole
	}
	name = strings.ToLower(name)
	known := roles[name]
	isFacet := slices.ContainsFunc(facetWords, func(word string) bool { return strings.Contains(name, word) })
	isID := strings.HasSuffix(name, "id")
	switch {
	case fileKindOf(value) == imageFile:
		return resizesImage
	case name == "q" && isDrupalPath(value):
		return choosesPage
	case known != unknownRole:
		return known
	case isFacet && isID:
		return unknownRole
	case isFacet:
		return variesPage
	case isID:
		return choosesPage
	}
	return unknownRole
}

// isDrupalPath reports whether a value of q is like "node/12". PrestaShop has its
// facets in q, with slashes between them, but begins each with a capital letter.
func isDrupalPath(value string) bool {
	return (strings.Contains(value, "/") || strings.Contains(value, "%2F")) && !unicode.IsUpper(rune(value[0]))
}

// trapURLs is what bots asked for under one path.
type trapURLs struct {
	URLs       distinct        `json:"urls"`
	Pages      distinct        `json:"pages,omitempty"`
	Parameters []trapParameter `json:"parameters,omitempty"`
	Example    string          `json:"example"`
}

// trapParameter is a parameter that varies a page, or may.
type trapParameter struct {
	Name     string `json:"name"`
	Requests int    `json:"requests"`
	// Values, and the Words that they are made of, are counted if the role is unknown.
	Values distinct `json:"values,omitempty"`
	Words  distinct `json:"words,omitempty"`
}

// parameter returns the parameter of that name, or nil if there is no room for it.
func (t *trapURLs) parameter(name string) *trapParameter {
	for i := range t.Parameters {
		if t.Parameters[i].Name == name {
			return &t.Parameters[i]
		}
	}
	if len(t.Parameters) == maxParameters {
		return nil
	}
	t.Parameters = append(t.Parameters, trapParameter{Name: strings.Clone(name)})
	return &t.Parameters[len(t.Parameters)-1]
}

func (t trapURLs) plus(other trapURLs) trapURLs {
	t.URLs = t.URLs.plus(other.URLs)
	t.Pages = t.Pages.plus(other.Pages)
	t.Example = cmp.Or(t.Example, other.Example)
	for _, theirs := range other.Parameters {
		if p := t.parameter(theirs.Name); p != nil {
			p.Requests += theirs.Requests
			p.Values = p.Values.plus(theirs.Values)
			p.Words = p.Words.plus(theirs.Words)
		}
	}
	return t
}

func (c *Counter) countTrap(r *request) {
	kind := Facets
	if isFarAhead(clip(r.URI), r.Time.Year()) {
		kind = Calendar
	} else if r.query == "" {
		return
	}
	if r.isAsset() {
		return
	}

	// The same filters in another order make another URL, but not another page.
	page := xxhash.Sum64String(r.path)
	url := page
	varies := false
	for name, value := range parameters(r.query) {
		hash := xxhash.Sum64String(name) * (xxhash.Sum64String(value) | 1)
		switch roleOf(name, value) {
		case resizesImage:
			return
		case choosesPage:
			page += hash
			url += hash
		case variesPage, unknownRole:
			url = url*31 + hash
			varies = true
		case ignoredRole:
		}
	}
	if kind == Facets && !varies {
		return
	}
	if kind == Calendar {
		url = xxhash.Sum64String(r.URI)
	}

	row := c.tally.Traps.count(key{Host: r.host, Name: c.pattern(r.path), Detail: kind}, c.Limits.traps(), nil)
	if row == nil {
		return
	}
	trap := &row.Value
	if trap.Example == "" {
		trap.Example = r.shownURI()
	}
	trap.URLs.add(url)
	trap.Pages.add(page)
	for name, value := range parameters(r.query) {
		trap.countParameter(name, value)
	}
}

func (t *trapURLs) countParameter(name, value string) {
	role := roleOf(name, value)
	if role != variesPage && role != unknownRole {
		return
	}
	p := t.parameter(name)
	if p == nil {
		return
	}
	p.Requests++
	if role == unknownRole {
		p.Values.add(xxhash.Sum64String(value))
		for word := range strings.FieldsFuncSeq(clip(value), isSeparator) {
			p.Words.add(xxhash.Sum64String(strings.TrimPrefix(word, "2C"))) // %2C is a comma
		}
	}
}

func isSeparator(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// pattern returns a path with a star for each number, and for each segment that is a token.
func (c *Counter) pattern(path string) string {
	path = clip(redact.Path(path, "*"))
	c.scratch = c.scratch[:0]
	for i := 0; i < len(path); i++ {
		switch {
		case path[i] == '%' && i+2 < len(path): // The digits of an escape are no number.
			c.scratch = append(c.scratch, path[i:i+3]...)
			i += 2
		case !isDigit(path[i]):
			c.scratch = append(c.scratch, path[i])
		case len(c.scratch) == 0 || c.scratch[len(c.scratch)-1] != '*':
			c.scratch = append(c.scratch, '*')
		}
	}
	if string(c.scratch) == path {
		return path
	}
	return string(c.scratch)
}

var (
	yearAndMonth = regexp.MustCompile(`(?i)(?:^|\D)(2\d{3})[-/](?:0?[1-9]|1[0-2])(?:\D|$)|\b(?:year|y)=(2\d{3})\b`)
	// aboutDates tells /events/2345/1 from /product/2345/1.
	aboutDates = regexp.MustCompile(`(?i)[ck]al|event|agenda|date|day|week|month|year|archive|schedule|book|\by=|` +
		`2\d{3}[-/]0[1-9](?:\D|$)|2\d{3}-1[0-2]-[0-3]\d`)
)

// isFarAhead reports whether a URL has a month or year beyond next year.
func isFarAhead(uri string, thisYear int) bool {
	mayBe := false // The regular expressions are too slow for every request.
	for i := strings.IndexByte(uri, '2'); i >= 0 && i+4 <= len(uri) && !mayBe; i++ {
		isFourDigits := uri[i] == '2' && isDigit(uri[i+1]) && isDigit(uri[i+2]) && isDigit(uri[i+3]) &&
			(i == 0 || !isDigit(uri[i-1])) && (i+4 == len(uri) || !isDigit(uri[i+4]))
		if isFourDigits {
			year, _ := strconv.Atoi(uri[i : i+4])
			mayBe = year > thisYear+1
		}
	}
	if !mayBe || !aboutDates.MatchString(uri) {
		return false
	}
	return slices.ContainsFunc(yearAndMonth.FindAllStringSubmatch(uri, 4), func(match []string) bool {
		year, _ := strconv.Atoi(match[1] + match[2])
		return year > thisYear+1
	})
}

// trapOf returns the trap that a row is, or nil.
func trapOf(r *row[trapURLs]) *Trap {
	t := &Trap{
		Kind:    r.Key.Detail,
		Host:    r.Key.Host,
		Path:    r.Key.Name,
		Counted: Counted{Requests: r.Requests},
		URLs:    min(r.Value.URLs.count(), r.Requests),
		Example: r.Value.Example,
	}
	pages := r.Value.Pages.count()
	byUse := slices.Clone(r.Value.Parameters)
	slices.SortFunc(byUse, func(a, b trapParameter) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Name, b.Name))
	})
	for _, p := range byUse {
		// Values that are combinations of a few words are facets. Others may be ids.
		values := p.Values.count()
		mayBeID := values < 2*p.Words.count()
		if mayBeID {
			pages = max(pages, values)
		}
		// Such a parameter is in the page's own URL too, so a rule must not match it.
		inEveryURL := 20*p.Requests >= 19*r.Requests
		partOfPage := inEveryURL && (values == 1 || mayBeID && values >= minFacetURLs)
		if t.Kind == Calendar || !partOfPage {
			t.Parameters = append(t.Parameters, p.Name)
		}
	}
	isCalendar := t.Kind == Calendar && t.URLs >= minCalendarURLs
	isFacets := t.Kind == Facets && t.URLs >= minFacetURLs && t.URLs >= minURLsForAPage*pages && t.Parameters != nil
	if !isCalendar && !isFacets {
		return nil
	}
	return t
}
