package ranges

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/internal/text/shape"
)

const (
	// No operator needs more, and 0.0.0.0/0 would make everyone Googlebot.
	widestIPv4, widestIPv6 = 10, 24
	maxPrefixes            = 250_000
	// maxWords bounds the work on a list of lines, which may have comments, columns and repeats.
	maxWords = 2_000_000
)

// leadingComments may stand before any format, as a note of where a list came from.
var leadingComments = regexp.MustCompile(`^(\s*(#|//)[^\r\n]*)*`)

// parse reads a list in any known format, recognised by its content.
func (s Source) parse(data []byte) ([]netip.Prefix, error) {
	data = persist.DecodeText(data)
	text := bytes.TrimSpace(data[len(leadingComments.Find(data)):])
	var prefixes []netip.Prefix
	var err error
	switch {
	case len(text) == 0 && s.Kind == Network && !persist.IsURL(s.Location):
		return nil, nil // the owner has taken the last address out
	case bytes.HasPrefix(text, []byte("<")):
		prefixes, err = parseHTML(text)
	case bytes.Contains(text, []byte("[[prefix_sets]]")):
		prefixes, err = parseSAIL(text, s.Service)
	case bytes.HasPrefix(text, []byte("{")) && bytes.Contains(text, []byte(`"service"`)) && s.Kind.isOfProxies():
		prefixes, err = s.parseServices(text)
	case bytes.HasPrefix(text, []byte("{")), bytes.HasPrefix(text, []byte("[")):
		prefixes, err = parseJSON(text)
	default:
		prefixes, err = parseLines(string(data))
	}
	if err != nil {
		return nil, err
	}
	return s.Kind.check(prefixes)
}

// check sorts a list's prefixes, and refuses a list that cannot be right.
func (k Kind) check(prefixes []netip.Prefix) ([]netip.Prefix, error) {
	if k == CDN && len(prefixes) > 0 {
		prefixes = slices.DeleteFunc(prefixes, netaddr.IsLocalPrefix)
		if len(prefixes) == 0 {
			return nil, errors.New("the list holds only private addresses, which are not a CDN's")
		}
	}
	slices.SortFunc(prefixes, netip.Prefix.Compare)
	prefixes = slices.Compact(prefixes)
	if len(prefixes) == 0 {
		return nil, errors.New("the list is empty: it holds no addresses")
	}
	if len(prefixes) > maxPrefixes {
		return nil, fmt.Errorf("the list has %d prefixes; the limit is %d", len(prefixes), maxPrefixes)
	}
	for _, p := range prefixes {
		if k == Network || k == Proxies && netaddr.IsLocalPrefix(p) {
			continue
		}
		if p.Bits() < widestIPv4 || p.Addr().Is6() && p.Bits() < widestIPv6 {
			return nil, fmt.Errorf("prefix %s is too wide: the limits are /%d for IPv4 and /%d for IPv6",
				p, widestIPv4, widestIPv6)
		}
	}
	return prefixes, nil
}

// parseJSON takes every string that is an address, whatever the document's shape.
func parseJSON(text []byte) ([]netip.Prefix, error) {
	if err := shape.CheckJSON(text); err != nil {
		return nil, err
	}
	var document json.RawMessage
	if err := json.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("the list is not valid JSON: %w", err)
	}
	var prefixes []netip.Prefix
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil {
			break // the document is valid, so this is its end
		}
		s, isString := token.(string)
		if !isString {
			continue
		}
		if p, err := netaddr.ParsePrefix(strings.TrimSpace(s)); err == nil {
			prefixes = append(prefixes, p)
		}
	}

	// An error that quotes our own address must not become a list of one.
	var failure struct{ Error, Errors, Message json.RawMessage }
	_ = json.Unmarshal(document, &failure) // an array has no such members
	if len(prefixes) <= 1 && len(failure.Error)+len(failure.Errors)+len(failure.Message) > 0 {
		return nil, errors.New("this JSON is an error message, not a list")
	}
	return prefixes, nil
}

// parseServices reads JSON whose entries name a service, as in Amazon's ip-ranges.json.
// Most of that file is machines that anyone can rent, so a list of proxies must pick a service.
func (s Source) parseServices(text []byte) ([]netip.Prefix, error) {
	type entry struct {
		Service string `json:"service"`
		IPv4    string `json:"ip_prefix"`
		IPv6    string `json:"ipv6_prefix"`
	}
	var document struct {
		IPv4 []entry `json:"prefixes"`
		IPv6 []entry `json:"ipv6_prefixes"`
	}
	if err := shape.CheckJSON(text); err != nil {
		return nil, err
	}
	err := json.Unmarshal(text, &document)
	entries := slices.Concat(document.IPv4, document.IPv6)
	if s.Service == "" {
		if slices.ContainsFunc(entries, func(e entry) bool { return e.Service == "EC2" }) {
			return nil, errors.New(`this lists all of AWS, where anyone can rent a machine; write "cloudfront" instead`)
		}
		return parseJSON(text)
	}
	if err != nil {
		return nil, fmt.Errorf("the list is not valid JSON: %w", err)
	}
	var prefixes []netip.Prefix
	for _, e := range entries {
		if !strings.EqualFold(e.Service, s.Service) {
			continue
		}
		p, err := netaddr.ParsePrefix(cmp.Or(e.IPv4, e.IPv6))
		if err != nil {
			return nil, fmt.Errorf("service %s: %w", e.Service, err)
		}
		prefixes = append(prefixes, p)
	}
	return prefixes, nil
}

// parseHTML takes JSON from code blocks only: error pages quote addresses too.
func parseHTML(text []byte) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for block := range codeBlocks(text) {
		if found, err := parseJSON(block); err == nil {
			prefixes = append(prefixes, found...)
		}
	}
	if len(prefixes) == 0 {
		return nil, errors.New("this is an HTML page without a list in it, probably an error page")
	}
	return prefixes, nil
}

// codeBlocks yields the text of a page's first pre and code elements, the outermost only.
// It builds no tree, so its cost does not depend on how deeply the page nests.
func codeBlocks(page []byte) iter.Seq[[]byte] {
	const maxBlocks = 1000
	return func(yield func([]byte) bool) {
		const maxToken = 8 << 20
		tokens := html.NewTokenizer(bytes.NewReader(page))
		tokens.SetMaxBuf(maxToken)
		var content []byte
		depth := 0
		for blocks := 0; blocks < maxBlocks; {
			kind := tokens.Next()
			var name []byte
			if kind != html.TextToken {
				name, _ = tokens.TagName()
			}
			isCode := string(name) == "pre" || string(name) == "code"
			switch {
			case kind == html.ErrorToken:
				return
			case kind == html.TextToken && depth > 0:
				content = append(content, tokens.Text()...)
			case kind == html.StartTagToken && isCode:
				depth++
			case kind == html.EndTagToken && isCode && depth > 0:
				depth--
			}
			if depth > 0 || content == nil {
				continue
			}
			if !yield(bytes.ReplaceAll(content, []byte("\u00a0"), []byte(" "))) {
				return
			}
			content = nil
			blocks++
		}
	}
}

// sail is a document of draft-kelley-webbotauth-sail-00.
type sail struct {
	Sets []struct {
		Name string
		IPv4 []string `toml:"ipv4_prefixes"`
		IPv6 []string `toml:"ipv6_prefixes"`
	} `toml:"prefix_sets"`
	Services []struct {
		Name string
		Sets []string `toml:"prefix_sets"`
	}
}

// parseSAIL takes the addresses of one service, or of all if service is "".
func parseSAIL(text []byte, service string) ([]netip.Prefix, error) {
	var document sail
	if err := shape.UnmarshalTOML(text, &document); err != nil {
		return nil, fmt.Errorf("the list is not valid SAIL TOML: %w", err)
	}
	wanted := map[string]bool{}
	for _, s := range document.Services {
		for _, name := range s.Sets {
			if strings.EqualFold(s.Name, service) {
				wanted[name] = true
			}
		}
	}
	if service != "" && len(wanted) == 0 {
		return nil, fmt.Errorf("the SAIL document lists no addresses for the service %q", service)
	}

	var prefixes []netip.Prefix
	for _, set := range document.Sets {
		if service != "" && !wanted[set.Name] {
			continue
		}
		for _, s := range slices.Concat(set.IPv4, set.IPv6) {
			p, err := netaddr.ParsePrefix(s)
			if err != nil {
				return nil, fmt.Errorf("prefix set %q: %w", set.Name, err)
			}
			prefixes = append(prefixes, p)
		}
	}
	return prefixes, nil
}

var (
	lineEnds     = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	addressShape = regexp.MustCompile(`\d\.\d+\.\d|[[:xdigit:]]:[[:xdigit:]]*:`)
)

func isSeparator(r rune) bool { return strings.ContainsRune(",;| \t\"\u00a0\ufeff", r) }

// parseLines reads plain lines or CSV, with comments and a heading. Any other
// bad line fails the list: skipping it would turn a real crawler into an impostor.
func parseLines(text string) ([]netip.Prefix, error) {
	const maxHeadingLines = 3
	var prefixes []netip.Prefix
	var headings int
	var isTable bool
	if hasTooManyWords(text) {
		return nil, fmt.Errorf("the list has over %d words", maxWords)
	}
	number := 0
	for line := range strings.SplitSeq(lineEnds.Replace(text), "\n") {
		number++
		line, _, _ = strings.Cut(line, "#")
		fields := strings.FieldsFunc(line, isSeparator)
		if len(fields) == 0 {
			continue
		}
		var found []netip.Prefix
		var firstErr error
		for column, field := range fields {
			p, err := netaddr.ParsePrefix(field)
			if err == nil {
				found = append(found, p)
			} else if column == 0 {
				firstErr = err
			}
		}
		// Outside a table, "Access denied for 192.0.2.1" is not an entry; "probe.example 192.0.2.1" is.
		labelled := !addressShape.MatchString(fields[0]) && (isTable || strings.Contains(fields[0], "."))
		switch {
		case len(found) > 0 && (firstErr == nil || labelled):
			prefixes = append(prefixes, found...)
		case prefixes == nil && headings < maxHeadingLines && !addressShape.MatchString(line):
			headings++
			isTable = strings.ContainsAny(line, ",;|\t")
		default:
			return nil, fmt.Errorf("line %d: %w; mend it, or start it with #", number, firstErr)
		}
	}
	return prefixes, nil
}

func hasTooManyWords(text string) bool {
	words := 0
	for range strings.FieldsFuncSeq(text, func(r rune) bool { return isSeparator(r) || r == '\n' || r == '\r' }) {
		words++
	}
	return words > maxWords
}
