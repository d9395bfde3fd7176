package challenge

import (
	"fmt"
	"strings"
)

// parameter is the query parameter that carries a ticket.
const parameter = "botgate_ticket"

// HasTicket reports whether a URI or URL may carry a ticket.
func HasTicket(uri string) bool {
	_, query, ok := strings.Cut(uri, "?")
	return ok && strings.Contains(query, parameter+"=")
}

// HasAnswer reports whether a URI carries the answer to a challenge. A waiting page that asks again sends none.
func HasAnswer(uri string) bool {
	_, ticket := cutTicket(uri)
	return ticket != "" && !strings.HasSuffix(ticket, retryMark)
}

// Strip returns a URI or URL without any ticket. Every other byte is kept.
func Strip(uri string) string {
	clean, _ := cutTicket(uri)
	return clean
}

// StripQuery is Strip for a query without its "?".
func StripQuery(query string) string { return strings.TrimPrefix(Strip("?"+query), "?") }

// cutTicket removes every ticket from a URI, and returns the last. It looks anywhere in the
// query, because some CDNs sort parameters.
func cutTicket(uri string) (clean, ticket string) {
	if !HasTicket(uri) {
		return uri, ""
	}
	path, query, _ := strings.Cut(uri, "?")
	var kept strings.Builder
	kept.WriteString(path)
	separator := "?"
	for pair := range strings.SplitSeq(query, "&") {
		value, ok := strings.CutPrefix(pair, parameter+"=")
		// Some sites split a query at ";" too. What follows one must stay in sight of the rules.
		if ok && !strings.Contains(value, ";") {
			ticket = value
			continue
		}
		kept.WriteString(separator)
		kept.WriteString(pair)
		separator = "&"
	}
	return kept.String(), ticket
}

// withTicket is the inverse of cutTicket.
func withTicket(uri, ticket string) string {
	if strings.Contains(uri, "?") {
		return uri + "&" + parameter + "=" + ticket
	}
	return uri + "?" + parameter + "=" + ticket
}

// splitQuery cuts a URI before its "?".
func splitQuery(uri string) (path, query string) {
	if at := strings.IndexByte(uri, '?'); at >= 0 {
		return uri[:at], uri[at:]
	}
	return uri, ""
}

// uriOf returns the path and query of an absolute URL.
func uriOf(url string) string {
	_, rest, _ := strings.Cut(url, "://")
	_, uri, _ := strings.Cut(rest, "/")
	return "/" + uri
}

// escape percent-encodes the bytes that are unsafe in a Location header. Browsers never send
// them raw, so a browser's URI is unchanged. Escaping twice changes nothing more.
func escape(uri string) string {
	path, _ := splitQuery(uri)
	var escaped []byte
	copied := 0
	for i := range len(uri) {
		c := uri[i]
		// Browsers read a backslash in a path as a slash, so "/\host" would name another site.
		if c <= ' ' || c > '~' || c == '#' || c == '\\' && i < len(path) {
			escaped = fmt.Appendf(escaped, "%s%%%02X", uri[copied:i], c)
			copied = i + 1
		}
	}
	if escaped == nil {
		return uri
	}
	return string(escaped) + uri[copied:]
}

// location returns a Location header for a URI with the request's own path. Whatever the
// URI is, the header stays on the request's site.
func location(r *Request, uri string) string {
	path, query := splitQuery("/" + strings.TrimPrefix(escape(uri), "/"))
	if r.ForwardAuth {
		return absoluteURL(r, path, query)
	}
	// It is relative to the browser's URL, because a proxy in front may have cut a prefix off the path.
	return "." + path[strings.LastIndexByte(path, '/'):] + query
}

func absoluteURL(r *Request, path, query string) string {
	if strings.HasPrefix(path, "//") {
		path = "/." + path // the same path, in a form that cannot be read as a host
	}
	if r.HTTPS {
		return "https://" + r.Host + path + query
	}
	return "http://" + r.Host + path + query
}
