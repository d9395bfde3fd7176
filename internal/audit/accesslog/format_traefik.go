package accesslog

import (
	"net/http"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/netaddr"
)

var traefikKeys = map[string]field{
	"StartUTC":                timeField,
	"ClientHost":              clientField,
	"RequestHost":             hostField,
	"RequestMethod":           methodField,
	"RequestPath":             uriField,
	"RequestProtocol":         protoField,
	"DownstreamStatus":        statusField,
	"DownstreamContentSize":   bytesField,
	"Duration":                nanosecondsField,
	"request_User-Agent":      userAgentField,
	"request_Referer":         refererField,
	"request_X-Forwarded-For": forwardedField,
}

// parseTraefik reads Traefik's JSON log. Its common log is a combined one.
//
// ClientHost is the peer, or X-Forwarded-For if Traefik trusts the peer. So its
// last element is what a trusted party saw, and ClientAddr adds nothing.
func parseTraefik(p *parser, e *Entry) error {
	if !p.members.has("RequestPath") {
		return errFormat
	}
	f := p.jsonFields(traefikKeys)
	f.set(timeField, p.members.text("StartLocal"))
	f.set(timeField, p.members.text("time"))
	f.set(clientField, p.members.text("ClientAddr"))
	for _, m := range p.members {
		if name, ok := strings.CutPrefix(m.key, "request_"); ok && slices.Contains(netaddr.ClientHeaders, http.CanonicalHeaderKey(name)) {
			f.set(namedClientField, textOf(m.value))
		}
	}
	if err := f.fill(e); err != nil {
		return err
	}
	e.logged = e.Time.Add(e.Duration)
	return nil
}
