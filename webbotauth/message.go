// Package webbotauth signs and verifies HTTP requests with Web Bot Auth, the
// profile of HTTP Message Signatures (RFC 9421) by which bots identify themselves.
//
// A [Verifier] accepts the current draft and the older forms that deployed
// signers send. It gets keys from a [KeySource], usually [Directories]. A
// [Signer] makes signatures. [ParseSignatures] gives plain RFC 9421, without
// the profile.
package webbotauth

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/dunglas/httpsfv"
)

// Message is a request or a response as it was sent.
type Message struct {
	Method    string
	Scheme    string
	Authority string
	// Target is the request line's target, undecoded.
	Target  string
	Header  http.Header
	Trailer http.Header

	// Status is set for a response, and Request is what it answers.
	Status  int
	Request *Message

	// Structured gives the type ("dictionary", "list" or "item") of fields, in
	// lower case, that may be covered with ;sf and that this package does not know.
	Structured map[string]string
}

// FromRequest describes a request that a server received or a client will send.
// Call it before any rewrite. Behind a proxy that ends TLS, set Scheme afterwards.
func FromRequest(r *http.Request) *Message {
	m := &Message{
		Method:    r.Method,
		Scheme:    r.URL.Scheme,
		Authority: r.Host,
		Target:    r.RequestURI,
		Header:    r.Header,
		Trailer:   r.Trailer,
	}
	if m.Authority == "" {
		m.Authority = r.URL.Host
	}
	switch {
	case m.Target == "": // a client's request, whose URL has the scheme
		m.Target = r.URL.RequestURI()
	case r.TLS != nil:
		m.Scheme = "https"
	default:
		m.Scheme = "http"
	}
	return m
}

// component is one covered part of a message (RFC 9421 section 2).
type component struct {
	name       string
	identifier string // as it stands in the signature base

	// The rest are its parameters.
	key       *string // one member of a dictionary field
	queryName *string // one parameter of the query
	sf        bool    // serialise the field as a structured field
	bs        bool    // wrap each line as a byte sequence
	req       bool    // take it from the request that a response answers
	tr        bool    // take it from the trailer
}

func parseComponent(item httpsfv.Item) (c component, err error) {
	name, ok := item.Value.(string)
	if !ok || name == "" || name != strings.ToLower(name) {
		return c, errors.New("a component's name must be a string in lower case")
	}
	c.name = name

	c.identifier, err = httpsfv.Marshal(item)
	if err != nil {
		return c, err
	}
	isField := name[0] != '@'
	for _, param := range item.Params.Names() {
		value, _ := item.Params.Get(param)
		text, isText := value.(string)
		isSet, _ := value.(bool)
		switch {
		case param == "key" && isText && isField:
			c.key = &text
		case param == "name" && isText && name == "@query-param":
			c.queryName = &text
		case param == "sf" && isSet && isField:
			c.sf = true
		case param == "bs" && isSet && isField:
			c.bs = true
		case param == "tr" && isSet && isField:
			c.tr = true
		case param == "req" && isSet:
			c.req = true
		default:
			return c, fmt.Errorf("%s: unsupported parameter %q", c.identifier, param)
		}
	}
	if c.bs && (c.sf || c.key != nil) {
		return c, fmt.Errorf("%s: bs excludes sf and key", c.identifier)
	}
	return c, nil
}

func (m *Message) value(c component) (string, error) {
	if c.req {
		if m.Request == nil {
			return "", errors.New("req is for responses")
		}
		m = m.Request
	}
	switch {
	case c.name[0] != '@':
		return m.field(c)
	case m.Status == 0:
		return m.derived(c)
	case c.name == "@status":
		return strconv.Itoa(m.Status), nil
	}
	return "", errors.New("not a component of a response")
}

func (m *Message) derived(c component) (string, error) {
	scheme := strings.ToLower(m.Scheme)
	path, query, _ := strings.Cut(m.originForm(), "?")
	switch c.name {
	case "@method":
		return m.Method, nil
	case "@scheme":
		return scheme, nil
	case "@authority":
		return normalAuthority(scheme, m.Authority), nil
	case "@target-uri":
		return scheme + "://" + normalAuthority(scheme, m.Authority) + m.originForm(), nil
	case "@request-target":
		return m.Target, nil
	case "@path":
		return path, nil
	case "@query":
		return "?" + query, nil
	case "@query-param":
		if c.queryName != nil {
			return queryParam(query, *c.queryName)
		}
	}
	return "", errors.New("not a component of a request")
}

// originForm cuts the path and query out of the target. net/url would re-encode them.
func (m *Message) originForm() string {
	if strings.HasPrefix(m.Target, "/") {
		return m.Target
	}
	_, rest, _ := strings.Cut(m.Target, "://")
	if i := strings.IndexAny(rest, "/?"); i >= 0 {
		return "/" + strings.TrimPrefix(rest[i:], "/")
	}
	return "/"
}

func normalAuthority(scheme, authority string) string {
	defaultPort := ":80"
	if scheme == "https" {
		defaultPort = ":443"
	}
	return strings.TrimSuffix(strings.ToLower(authority), defaultPort)
}

func queryParam(query, name string) (string, error) {
	var values []string
	for pair := range strings.SplitSeq(query, "&") {
		key, value, _ := strings.Cut(pair, "=")
		if pair != "" && reencode(key) == name {
			values = append(values, reencode(value))
		}
	}
	if len(values) != 1 {
		return "", fmt.Errorf("the query has it %d times, not once", len(values))
	}
	return values[0], nil
}

var (
	// formEncoding turns Go's query escaping into that of the URL standard.
	formEncoding = strings.NewReplacer("+", "%20", "%2A", "*", "~", "%7E")
	percent      = regexp.MustCompile(`%([[:xdigit:]]{2})?`)
	obsoleteFold = regexp.MustCompile(`[ \t]*\r?\n[ \t]+`)
)

func reencode(s string) string {
	decoded, err := url.QueryUnescape(s)
	if err != nil { // a lone % stands for itself
		decoded, _ = url.QueryUnescape(percent.ReplaceAllStringFunc(s, func(escape string) string {
			if escape == "%" {
				return "%25"
			}
			return escape
		}))
	}
	return formEncoding.Replace(url.QueryEscape(decoded))
}

func (m *Message) field(c component) (string, error) {
	lines := m.Header.Values(c.name)
	if c.tr {
		lines = m.Trailer.Values(c.name)
	} else if c.name == "host" && lines == nil && m.Authority != "" {
		lines = []string{m.Authority} // net/http moves it out of the header
	}
	if lines == nil {
		return "", errors.New("the message has no such field")
	}
	values := make([]string, len(lines))
	for i, line := range lines {
		if strings.Contains(line, "\n") {
			line = obsoleteFold.ReplaceAllString(line, " ")
		}
		values[i] = strings.Trim(line, " \t")
		if c.bs {
			values[i] = ":" + base64.StdEncoding.EncodeToString([]byte(values[i])) + ":"
		}
	}
	switch {
	case c.key != nil:
		return dictionaryMember(values, *c.key)
	case c.sf:
		return m.reserialise(c.name, values)
	}
	return strings.Join(values, ", "), nil
}
