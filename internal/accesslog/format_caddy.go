package accesslog

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"
)

// parseCaddy reads the JSON access log of any Caddy 2.
func parseCaddy(p *parser, e *Entry) error {
	request, logger := p.value("request"), p.get("logger")
	if !strings.HasPrefix(request, "{") || logger != "" && !strings.HasPrefix(logger, "http.log.access") {
		if logger != "" || p.value("msg") != "" && p.value("ts") != "" {
			return errOther
		}
		return errFormat
	}

	e.Detail = new(Detail)
	var client, peer, target, named string
	for key, value := range members(request) {
		switch key {
		case "client_ip":
			client = jsonText(value)
		case "remote_ip", "remote_addr":
			peer = jsonText(value)
		case "proto":
			e.Proto = jsonText(value)
		case "method":
			e.Method = jsonText(value)
		case "host":
			e.Host = jsonText(value)
		case "uri":
			target = jsonText(value)
		case "headers":
			named = e.setHeaders(value)
		case "tls":
			e.Detail.TLS = hasTLSVersion(value)
		}
	}
	e.Detail.Peer = parseAddr(peer)
	e.Detail.Resolved = client != ""
	e.setClient(cmp.Or(client, peer))
	e.setTarget(target)
	if e.Addr != e.Detail.Peer {
		e.Detail.clientIsNamed = named == client || !strings.Contains(e.Forwarded, client)
	}
	e.Forwarded = cmp.Or(e.Forwarded, forwardedFor(named))

	e.Status = parseStatus(p.get("status"))
	e.Bytes = parseSize(p.get("size"))
	e.Duration = caddyDuration(cmp.Or(p.get("duration"), p.get("latency")))
	for name, values := range members(p.value("resp_headers")) {
		if name == "Content-Type" {
			e.Detail.ContentType = firstText(values)
		}
	}
	return e.setCaddyTime(p)
}

// parseCaddyConsole reads Caddy's console format, which puts the time, level,
// logger and message before the object, with tabs between them.
func parseCaddyConsole(p *parser, e *Entry) error {
	// rsyslog writes a tab as #011.
	prefix, object, ok := strings.Cut(strings.ReplaceAll(p.text, "#011", "\t"), "\t{")
	columns := strings.Split(prefix, "\t")
	if _, isTime := parseTime(columns[0]); !isTime || len(columns) < 3 {
		return errFormat
	}
	if !ok {
		return errOther
	}
	p.setText("{" + object)
	p.members = append(p.members, member{key: "ts", value: columns[0]}, member{key: "logger", value: columns[2]})
	return p.try([]format{parseDecision, parseCaddy}, e)
}

// setCaddyTime reads the time of a line, which Caddy writes when the request ends.
func (e *Entry) setCaddyTime(p *parser) error {
	stamp := cmp.Or(p.get("ts"), p.get("time"))
	if stamp == "" {
		return errors.New(`the line has no time ("ts")`)
	}
	end, ok := parseTime(stamp)
	if !ok {
		return errTime
	}
	e.logged = end
	e.Time = end.Add(-e.Duration)
	return nil
}

// setHeaders also returns the value of one of the clientHeaders, or "".
func (e *Entry) setHeaders(object string) (named string) {
	e.Detail.headers = object
	for name, values := range members(object) {
		is := func(wanted string) bool { return len(name) == len(wanted) && strings.EqualFold(name, wanted) }
		switch {
		case is("User-Agent"):
			e.UserAgent = firstText(values)
		case is("Referer"):
			e.Referer = firstText(values)
		case is("X-Forwarded-For"):
			for value := range elements(values) {
				e.Forwarded = strings.TrimPrefix(e.Forwarded+", "+jsonText(value), ", ")
			}
		case slices.ContainsFunc(clientHeaders, is):
			named = firstText(values)
		case is("Signature"), is("Signature-Input"), is("Signature-Agent"):
			e.Detail.Signed = true
		}
	}
	return named
}

func firstText(array string) string {
	for value := range elements(array) {
		return jsonText(value)
	}
	return ""
}

// hasTLSVersion tells a real connection state from the empty one that old
// versions of Caddy log for plain HTTP.
func hasTLSVersion(object string) bool {
	for key, value := range members(object) {
		if key == "version" {
			return value != "0"
		}
	}
	return strings.HasPrefix(object, "{")
}

// caddyDuration reads seconds, whole nanoseconds, or text such as "1.5ms".
func caddyDuration(text string) time.Duration {
	if isNumber(text) && len(text) > 3 {
		return parseDuration(text, time.Nanosecond)
	}
	if strings.HasSuffix(text, "s") {
		d, _ := time.ParseDuration(text)
		return max(d, 0)
	}
	return parseDuration(text, time.Second)
}
