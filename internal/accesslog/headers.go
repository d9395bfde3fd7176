package accesslog

import (
	"net/http"
	"slices"
	"strings"
)

// This file reads the request headers of Caddy's log.

// headerUse is what an audit learns from a header.
type headerUse uint8

const (
	unusedHeader headerUse = iota
	userAgentHeader
	refererHeader
	forwardedHeader
	clientHeader
	signatureHeader
	browserHeader
)

// knownHeader has a canonical name.
type knownHeader struct {
	name string
	use  headerUse
}

// knownHeaders is by canonical name.
var knownHeaders = func() map[string]knownHeader {
	names := map[headerUse]string{
		userAgentHeader: "user-agent",
		refererHeader:   "referer",
		forwardedHeader: "x-forwarded-for",
		clientHeader:    strings.Join(clientHeaders, " "),
		signatureHeader: "signature signature-input signature-agent",
		browserHeader: "accept-language sec-ch-ua sec-fetch-dest sec-fetch-mode sec-fetch-site " +
			"sec-websocket-key upgrade x-forwarded-proto",
		// The commonest of the rest are listed, so that one look-up settles them.
		unusedHeader: "accept accept-encoding cache-control connection cookie priority",
	}
	known := map[string]knownHeader{}
	for use, list := range names {
		for name := range strings.FieldsSeq(list) {
			name = http.CanonicalHeaderKey(name)
			known[name] = knownHeader{name: name, use: use}
		}
	}
	return known
}()

// headerUseOf also returns the canonical name of a header that has a use.
func headerUseOf(name string) (canonical string, use headerUse) {
	header, ok := knownHeaders[name]
	if !ok {
		header = knownHeaders[http.CanonicalHeaderKey(name)]
	}
	return header.name, header.use
}

// headerLine has a canonical name.
type headerLine struct{ name, value string }

// Headers returns all of the request's headers, as a new map.
func (d *Detail) Headers() http.Header {
	if d.Header != nil {
		return d.Header.Clone()
	}
	header := http.Header{}
	members, _ := new(jsonReader).object(d.headers)
	for _, m := range members {
		header[http.CanonicalHeaderKey(m.key)] = slices.Collect(m.texts)
	}
	return header
}

// BrowserHeaders holds the headers of one request after another, which saves making a map for each.
type BrowserHeaders struct {
	header http.Header
	values []string
}

// Read returns the headers by which a request's browser is judged. They are valid until the next call.
func (b *BrowserHeaders) Read(d *Detail) http.Header {
	if d.Header != nil {
		return d.Header
	}
	if b.header == nil {
		b.header = http.Header{}
	}
	clear(b.header)
	b.values = b.values[:0]
	start := 0 // where the values of the current header begin
	for i, line := range d.browserHeaders {
		if line.name != d.browserHeaders[start].name {
			start = i
		}
		b.values = append(b.values, line.value)
		b.header[line.name] = b.values[start:]
	}
	return b.header
}
