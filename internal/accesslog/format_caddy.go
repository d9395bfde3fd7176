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
	request, logger := find(p.members, "request"), p.get("logger")
	if !strings.HasPrefix(request.value, "{") || logger != "" && !strings.HasPrefix(logger, "http.log.access") {
		if logger != "" || p.value("msg") != "" && p.value("ts") != "" {
			return errOther
		}
		return errFormat
	}

	e.Detail = new(Detail)
	var client, peer, target, named string
	for i := range request.inner {
		m := &request.inner[i]
		switch m.key {
		case "client_ip":
			client = jsonText(m.value)
		case "remote_ip", "remote_addr":
			peer = jsonText(m.value)
		case "proto":
			e.Proto = jsonText(m.value)
		case "method":
			e.Method = jsonText(m.value)
		case "host":
			e.Host = jsonText(m.value)
		case "uri":
			target = jsonText(m.value)
		case "headers":
			named = e.setHeaders(m)
		case "tls":
			e.Detail.TLS = hasTLSVersion(m)
		}
	}
	e.Detail.Resolved = client != ""
	e.setClient(cmp.Or(client, peer))
	e.Detail.Peer = e.Addr
	if peer != client {
		e.Detail.Peer = parseAddr(peer)
	}
	e.setTarget(target)
	if e.Addr != e.Detail.Peer {
		e.Detail.clientIsNamed = named == client || !strings.Contains(e.Forwarded, client)
	}
	e.Forwarded = cmp.Or(e.Forwarded, forwardedFor(named))

	e.Status = parseStatus(p.get("status"))
	e.Bytes = parseSize(p.get("size"))
	e.Duration = caddyDuration(cmp.Or(p.get("duration"), p.get("latency")))
	e.Detail.ContentType = find(find(p.members, "resp_headers").inner, "Content-Type").firstText()
	return e.setCaddyTime(p)
}

// parseCaddyInDocker is a short cut for the commonest wrapped log: it reads Caddy's
// line where it stands in Docker's. A line that it cannot read takes the usual way.
func parseCaddyInDocker(p *parser, line string, e *Entry) bool {
	if !strings.HasPrefix(line, `{"log":"{\"level\":`) {
		return false
	}
	p.text = line[len(`{"log":"`):]
	var rest string
	p.members, rest = p.json.object(p.text)
	p.isCutOff = p.json.isBroken
	*e = Entry{}
	return !p.isCutOff && strings.HasPrefix(rest, `\n","stream":"std`) && parseCaddy(p, e) == nil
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
	if p.isCutOff && strings.Contains(object, "\t{") {
		return errRunInto
	}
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
func (e *Entry) setHeaders(headers *member) (named string) {
	e.Detail.headers = headers.value
	browserHeaders := make([]headerLine, 0, 8)
	for i := range headers.inner {
		header := &headers.inner[i]
		name, use := headerUseOf(header.key)
		switch use {
		case userAgentHeader:
			e.UserAgent = header.firstText()
		case refererHeader:
			e.Referer = header.firstText()
		case forwardedHeader:
			for text := range header.texts {
				e.Forwarded = strings.TrimPrefix(e.Forwarded+", "+text, ", ")
			}
		case clientHeader:
			named = header.firstText()
		case signatureHeader:
			e.Detail.Signed = true
		case browserHeader:
			for text := range header.texts {
				browserHeaders = append(browserHeaders, headerLine{name: name, value: text})
			}
		case unusedHeader:
		}
	}
	e.Detail.browserHeaders = slices.Clone(browserHeaders)
	return named
}

// hasTLSVersion tells a real connection state from the empty one that old
// versions of Caddy log for plain HTTP.
func hasTLSVersion(state *member) bool {
	return strings.HasPrefix(state.value, "{") && find(state.inner, "version").value != "0"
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
