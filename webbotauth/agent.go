package webbotauth

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/dunglas/httpsfv"
)

// DirectoryPath is where an origin publishes its keys.
const DirectoryPath = "/.well-known/http-message-signatures-directory"

const maxAgentBytes = 1024

// Agent is where a signature says that its key is published.
type Agent struct {
	// URL is what to fetch.
	URL string
	// Signer is the identity that a key found there proves: the origin for a
	// well-known directory, else the URL without its query.
	Signer string
}

// ParseAgent reads a signer's URL. A bare origin means its well-known directory.
func ParseAgent(rawURL string) (Agent, error) { return parseAgent(rawURL, "") }

// parseAgent also takes the type parameter of the mid-2026 drafts.
func parseAgent(rawURL, kind string) (Agent, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil || len(rawURL) > maxAgentBytes {
		return Agent{}, fmt.Errorf("%.80q is not a signer's URL such as https://agent.example", rawURL)
	}
	origin := "https://" + normalAuthority("https", strings.TrimSuffix(u.Host, ":"))
	path := normalPath(u.EscapedPath())
	isOrigin := path == "/" && u.RawQuery == ""
	switch {
	case path == DirectoryPath, isOrigin && kind != "jwks_uri":
		// The query is dropped. Otherwise a client could vary it to make us fetch one directory again and again.
		return Agent{URL: origin + DirectoryPath, Signer: origin}, nil
	case kind == "directory":
		return Agent{}, errors.New("an agent of type directory must be an origin")
	case u.RawQuery != "":
		return Agent{URL: origin + path + "?" + u.RawQuery, Signer: origin + path}, nil
	}
	return Agent{URL: origin + path, Signer: origin + path}, nil
}

// normalPath follows RFC 3986 section 6.2.2.
func normalPath(escaped string) string {
	if escaped == "" {
		return "/"
	}
	escaped = percent.ReplaceAllStringFunc(escaped, func(escape string) string {
		code, _ := strconv.ParseUint(escape[1:], 16, 8)
		char := string(rune(code))
		if url.QueryEscape(char) == char {
			return char
		}
		return strings.ToUpper(escape)
	})
	path, _ := url.PathUnescape(escaped) // it came from EscapedPath
	return new(url.URL).ResolveReference(&url.URL{Path: path, RawPath: escaped}).EscapedPath()
}

var (
	errNoAgent         = errors.New("no usable Signature-Agent says where the key is")
	errAgentNotCovered = errors.New("the signature does not cover its own Signature-Agent")
)

// agent finds the Signature-Agent that belongs to a signature, in any of its forms.
func (s *Signature) agent(header http.Header) (Agent, error) {
	const name = "Signature-Agent"
	lines := header[name]
	if lines == nil {
		return Agent{}, errNoAgent
	}
	if oversized(header, name) {
		return Agent{}, fmt.Errorf("%s is over %d bytes", name, maxFieldBytes)
	}
	value := strings.TrimSpace(strings.Join(lines, ", "))
	isQuoted := strings.HasPrefix(value, `"`)
	if !isQuoted && !strings.HasPrefix(strings.ToLower(value), "https://") {
		return s.dictionaryAgent(lines)
	}

	if !s.covers("signature-agent", "") {
		return Agent{}, errAgentNotCovered
	}
	if isQuoted {
		item, err := parse(httpsfv.UnmarshalItem, lines)
		if err != nil {
			return Agent{}, fmt.Errorf("%s: %w", name, err)
		}
		value, _ = item.Value.(string)
	}
	return ParseAgent(value)
}

// dictionaryAgent takes the member named after the label, else the only covered one.
func (s *Signature) dictionaryAgent(lines []string) (Agent, error) {
	dictionary, err := parseDictionary(lines)
	if err != nil {
		return Agent{}, fmt.Errorf("Signature-Agent: %w", err)
	}
	var covered []string
	for _, key := range dictionary.Names() {
		if s.covers("signature-agent", key) {
			covered = append(covered, key)
		}
	}
	if slices.Contains(covered, s.Label) {
		covered = []string{s.Label}
	}
	if len(covered) != 1 {
		return Agent{}, errAgentNotCovered
	}

	member, _ := dictionary.Get(covered[0])
	value, ok := bare[string](member)
	if !ok {
		return Agent{}, errors.New("a member of Signature-Agent must be a string")
	}
	params := member.(httpsfv.Item).Params
	kind, _ := param[httpsfv.Token](params, "type")
	count := len(params.Names())
	isKnownKind := kind == "directory" || kind == "jwks_uri"
	if count > 1 || count == 1 && !isKnownKind {
		return Agent{}, errNoAgent // the drafts say to ignore such a member
	}
	return parseAgent(value, string(kind))
}
