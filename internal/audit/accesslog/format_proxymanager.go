package accesslog

import "strings"

// parseProxyManager reads the log of Nginx Proxy Manager. Hosts that only
// redirect have no cache state, upstream status or Sent-to.
//
//	[time] cache upstream status - GET https host "/a" [Client 192.0.2.1]
//	    [Length 5] [Gzip -] [Sent-to app] "user-agent" "referer"
func parseProxyManager(p *parser, e *Entry) error {
	if !strings.HasPrefix(p.text, "[") {
		return errFormat
	}
	stamp, rest, _ := strings.Cut(p.text[1:], "] ")
	head, rest, _ := strings.Cut(rest, ` "`)
	uri, rest, _ := quoted(`"` + rest)
	words := strings.Fields(head)
	if len(words) < 5 || !strings.HasPrefix(rest, " [Client ") {
		return errFormat
	}
	words = words[len(words)-5:] // status, dash, method, scheme and host

	var f fields
	f.set(timeField, stamp)
	f.set(statusField, words[0])
	f.set(methodField, words[2])
	f.set(hostField, words[4])
	f.set(uriField, uri)
	for strings.HasPrefix(rest, " [") {
		var label string
		label, rest, _ = strings.Cut(rest[len(" ["):], "]")
		switch name, value := word(label); name {
		case "Client":
			f.set(clientField, value)
		case "Length":
			f.set(bytesField, value)
		}
	}
	userAgent, rest, _ := quoted(rest)
	referer, _, _ := quoted(rest)
	f.set(userAgentField, userAgent)
	f.set(refererField, referer)
	return f.fill(e)
}
