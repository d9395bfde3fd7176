package accesslog

import (
	"net/http"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/netaddr"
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
		clientHeader:    strings.Join(netaddr.ClientHeaders, " "),
		signatureHeader: "signature signature-input signature-agent",
		browserHeader: "accept-language sec-ch-ua sec-fetch-dest sec-fetch-mode sec-fetch-site " +
			"content-type sec-websocket-key upgrade x-forwarded-proto",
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
	switch name { // Nearly every request has these, and a switch is quicker than the map.
	case "User-Agent":
		return name, userAgentHeader
	case "Referer":
		return name, refererHeader
	case "Accept", "Accept-Encoding", "Cache-Control", "Connection", "Cookie", "Priority":
		return name, unusedHeader
	}
	header, ok := knownHeaders[name]
	if !ok {
		header = knownHeaders[http.CanonicalHeaderKey(name)]
	}
	return header.name, header.use
}

// headerLine has a canonical name.
type headerLine struct{ name, value string }

func (e *Entry) readHeaders(r *jsonReader) {
	start := r.i
	browserHeaders := make([]headerLine, 0, 8)
	values := make([]string, 0, 2)
	for key, ok := r.firstKey(); ok; key, ok = r.nextKey() {
		name, use := headerUseOf(key)
		switch use {
		case userAgentHeader:
			e.UserAgent = r.firstText()
		case refererHeader:
			e.Referer = r.firstText()
		case forwardedHeader:
			for _, value := range r.appendTexts(values) {
				e.Hops.Chain = strings.TrimPrefix(e.Hops.Chain+", "+value, ", ")
			}
		case clientHeader:
			e.Hops.AddNamed(name, strings.Join(r.appendTexts(values), ", "))
		case signatureHeader:
			e.Detail.Signed = true
			r.raw()
		case browserHeader:
			for _, value := range r.appendTexts(values) {
				browserHeaders = append(browserHeaders, headerLine{name: name, value: value})
			}
		case unusedHeader:
			r.raw()
		}
	}
	e.Detail.headers = r.s[start:r.i]
	e.Detail.browserHeaders = slices.Clone(browserHeaders)

}

// Headers returns all of the request's headers, as a new map.
func (d *Detail) Headers() http.Header {
	if d.Header != nil {
		return d.Header.Clone()
	}
	header := http.Header{}
	r := newJSONReader(d.headers)
	for name, ok := r.firstKey(); ok; name, ok = r.nextKey() {
		header[http.CanonicalHeaderKey(name)] = r.appendTexts(nil)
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
