package accesslog

import (
	"strings"

	"github.com/botgate/botgate/internal/netaddr"
)

// nginxVariables holds nginx's variables, and the short names that people give
// them as JSON keys.
var nginxVariables = byName(map[field]string{
	timeField:            "time_iso8601 time_local msec time timestamp @timestamp date datetime ts",
	clientField:          "remote_addr remote_ip remote_address remote",
	forwardedField:       "http_x_forwarded_for x_forwarded_for x-forwarded-for x_forward_for forwarded_for xff proxy_add_x_forwarded_for",
	namedClientField:     "ip client_ip clientip client real_ip proxy_protocol_addr " + clientVariables,
	hostField:            "host http_host vhost",
	serverNameField:      "server_name",
	requestField:         "request",
	methodField:          "request_method method",
	uriField:             "request_uri url",
	pathField:            "uri path",
	queryField:           "args query_string request_query query",
	protoField:           "server_protocol protocol request_proto",
	statusField:          "status response response_status status_code",
	bytesField:           "body_bytes_sent bytes size",
	totalBytesField:      "bytes_sent",
	secondsField:         "request_time",
	upstreamSecondsField: "upstream_response_time urt",
	userAgentField:       "http_user_agent agent user_agent user-agent useragent ua",
	refererField:         "http_referer http_referrer referer referrer",
})

// clientVariables are those of the headers that name a client.
var clientVariables = "http_" + strings.ToLower(strings.ReplaceAll(strings.Join(netaddr.ClientHeaders, " http_"), "-", "_"))

// byName turns a list of names for each field into a field for each name.
func byName(names map[field]string) map[string]field {
	index := map[string]field{}
	for f, list := range names {
		for name := range strings.FieldsSeq(list) {
			index[name] = f
		}
	}
	return index
}

// parseNginxJSON reads a JSON log whose keys the site's owner chose.
func parseNginxJSON(p *parser, e *Entry) error {
	f := p.jsonFields(nginxVariables)
	hasTarget := p.members.has("request") || f[requestField] != "" || f[uriField] != "" || f[pathField] != ""
	hasClient := f[clientField] != "" || f[namedClientField] != "" || f[forwardedField] != "" || f[userAgentField] != ""
	if !hasTarget || !hasClient || f[timeField] == "" {
		return errFormat
	}
	return f.fill(e)
}
