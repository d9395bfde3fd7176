package ranges

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"golang.org/x/net/html"

	"github.com/botgate/botgate/internal/cidr"
	"github.com/botgate/botgate/internal/textfile"
)

const (
	// No operator needs more, and 0.0.0.0/0 would make everyone Googlebot.
	widestIPv4, widestIPv6 = 10, 24
	maxPrefixes            = 250_000
)

// leadingComments may stand before any format, as a note of where a list came from.
var leadingComments = regexp.MustCompile(`^(\s*(#|//)[^\r\n]*)*`)

// parse reads a list in any known format, recognised by its content.
func (s Source) parse(data []byte) ([]netip.Prefix, error) {
	data = textfile.Decode(data)
	text := bytes.TrimSpace(data[len(leadingComments.Find(data)):])
	var prefixes []netip.Prefix
	var err error
	switch {
	case bytes.HasPrefix(text, []byte("<")):
		prefixes, err = parseHTML(text)
	case bytes.Contains(text, []byte("[[prefix_sets]]")):
		prefixes, err = parseSAIL(text, s.Service)
	case bytes.HasPrefix(text, []byte("{")) && bytes.Contains(text, []byte(`"service"`)) && s.Kind != Bots:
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
		prefixes = slices.DeleteFunc(prefixes, cidr.LocalPrefix)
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
		if k == Proxies && cidr.LocalPrefix(p) {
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
		if p, err := cidr.Parse(strings.TrimSpace(s)); err == nil {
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
		p, err := cidr.Parse(cmp.Or(e.IPv4, e.IPv6))
		if err != nil {
			return nil, fmt.Errorf("service %s: %w", e.Service, err)
		}
		prefixes = append(prefixes, p)
	}
	return prefixes, nil
}

// parseHTML takes JSON from code blocks only: error pages quote addresses too.
func parseHTML(text []byte) ([]netip.Prefix, error) {
	page, err := html.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("unreadable HTML page: %w", err)
	}
	var prefixes []netip.Prefix
	for block := range page.Descendants() {
		if block.Type != html.ElementNode || block.Data != "pre" && block.Data != "code" {
			continue
		}
		var content strings.Builder
		for node := range block.Descendants() {
			if node.Type == html.TextNode {
				content.WriteString(strings.ReplaceAll(node.Data, "\u00a0", " "))
			}
		}
		if found, err := parseJSON([]byte(content.String())); err == nil {
			prefixes = append(prefixes, found...)
		}
	}
	if len(prefixes) == 0 {
		return nil, errors.New("this is an HTML page without a list in it, probably an error page")
	}
	return prefixes, nil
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
	if err := toml.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("the list is not valid SAIL TOML: %w", err)
	}
	var wanted []string
	for _, s := range document.Services {
		if strings.EqualFold(s.Name, service) {
			wanted = append(wanted, s.Sets...)
		}
	}
	if service != "" && wanted == nil {
		return nil, fmt.Errorf("the SAIL document lists no addresses for the service %q", service)
	}
	var prefixes []netip.Prefix
	for _, set := range document.Sets {
		if service != "" && !slices.Contains(wanted, set.Name) {
			continue
		}
		for _, s := range slices.Concat(set.IPv4, set.IPv6) {
			p, err := cidr.Parse(s)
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
	for i, line := range strings.Split(lineEnds.Replace(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.FieldsFunc(line, isSeparator)
		if len(fields) == 0 {
			continue
		}
		var found []netip.Prefix
		var firstErr error
		for column, field := range fields {
			p, err := cidr.Parse(field)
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
			return nil, fmt.Errorf("line %d: %w; mend it, or start it with #", i+1, firstErr)
		}
	}
	return prefixes, nil
}
