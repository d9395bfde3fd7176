package accesslog

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/netaddr"
)

// caddyFields holds the text of a line's fields, where an Entry has no place for it.
type caddyFields struct {
	time, logger           string
	status, size, duration string
	hasRequest             bool
	client, peer, target   string
}

// parseCaddy reads the JSON access log of any Caddy 2.
func parseCaddy(p *parser, e *Entry) error {
	line := caddyFields{time: p.get("ts"), logger: p.get("logger")} // The console format has these outside the object.
	if strings.HasPrefix(p.value("request"), "{") {
		r := jsonReader{s: p.text}
		line.read(&r, e)
		p.isCutOff = p.isCutOff || r.isBroken
	}
	switch {
	case line.isRequest():
		return line.fill(e)
	case line.logger != "" || p.value("msg") != "" && p.value("ts") != "":
		return errOther
	}
	return errFormat
}

// parseCaddyQuickly is a short cut for the commonest JSON logs: Caddy's, bare or inside
// Docker's. It goes over a line once. A line that it cannot read takes the usual way.
func parseCaddyQuickly(p *parser, text string, e *Entry) bool {
	r := jsonReader{s: text}
	var after string
	switch {
	case strings.HasPrefix(text, `{"level":`):
	case strings.HasPrefix(text, `{"log":"{\"level\":`) && len(p.partial) == 0:
		r = newJSONReader(text[len(`{"log":"`):])
		after = `\n","stream":"std`
	default:
		return false
	}
	p.text = text
	p.isCutOff = false
	*e = Entry{}
	var line caddyFields
	line.read(&r, e)
	return !r.isBroken && strings.HasPrefix(r.s[r.i:], after) && line.isRequest() && line.fill(e) == nil
}

func (l *caddyFields) read(r *jsonReader, e *Entry) {
	e.Detail = new(Detail)
	for key, ok := r.firstKey(); ok; key, ok = r.nextKey() {
		switch key {
		case "ts":
			l.time = r.text()
		case "time":
			l.time = cmp.Or(l.time, r.text())
		case "logger":
			l.logger = r.text()
		case "request":
			l.readRequest(r, e)
		case "status":
			l.status = r.text()
		case "size":
			l.size = r.text()
		case "duration", "latency":
			l.duration = r.text()
		case "resp_headers":
			e.Detail.ContentType = readContentType(r)
		default:
			r.raw()
		}
	}
}

func (l *caddyFields) readRequest(r *jsonReader, e *Entry) {
	l.hasRequest = r.isAt('{')
	for key, ok := r.firstKey(); ok; key, ok = r.nextKey() {
		switch key {
		case "client_ip":
			l.client = r.text()
		case "remote_ip", "remote_addr":
			l.peer = r.text()
		case "proto":
			e.Proto = r.text()
		case "method":
			e.Method = r.text()
		case "host":
			e.Host = r.text()
		case "uri":
			l.target = r.text()
		case "headers":
			e.readHeaders(r)
		case "tls":
			e.Detail.TLS = readHasTLSVersion(r)
		default:
			r.raw()
		}
	}
}

// isRequest tells the access log from Caddy's other lines, some of which describe a request too.
func (l *caddyFields) isRequest() bool {
	return l.hasRequest && (l.logger == "" || strings.HasPrefix(l.logger, "http.log.access"))
}

// fill completes an entry from a line that has been read.
func (l *caddyFields) fill(e *Entry) error {
	e.Detail.Resolved = l.client != ""
	e.setClient(cmp.Or(l.client, l.peer))
	e.Detail.Peer = e.Addr
	if l.peer != l.client {
		e.Detail.Peer = netaddr.ParseAddr(l.peer)
	}
	e.setTarget(l.target)
	if e.Addr != e.Detail.Peer {
		e.Detail.clientIsNamed = slices.Contains(strings.Split(e.Hops.Named, ", "), l.client) || !strings.Contains(e.Hops.Chain, l.client)
	}

	e.Status = parseStatus(l.status)
	e.Bytes = parseSize(l.size)
	e.setCaddyDuration(l.duration)
	return e.setCaddyTime(l.time)
}

// parseCaddyConsole reads Caddy's console format, which puts the time, level,
// logger and message before the object, with tabs between them.
func parseCaddyConsole(p *parser, e *Entry) error {
	// rsyslog writes a tab as #011, and journalctl as eight spaces.
	text := strings.ReplaceAll(p.text, "#011", "\t")
	tab := "\t"
	if !strings.Contains(text, tab) {
		tab = strings.Repeat(" ", 8)
	}
	prefix, object, ok := strings.Cut(text, tab+"{")
	columns := strings.Split(prefix, tab)
	if _, isTime := parseTime(columns[0]); !isTime || len(columns) < 3 {
		return errFormat
	}
	if !ok {
		return errOther
	}
	p.setText("{" + object)
	if p.isCutOff && strings.Contains(object, tab+"{") {
		return errRunInto
	}
	p.members = append(p.members, member{key: "ts", value: columns[0]}, member{key: "logger", value: columns[2]})
	return p.try([]format{parseDecision, parseCaddy}, e)
}

// setCaddyTime reads the time of a line, which Caddy writes when the request ends.
func (e *Entry) setCaddyTime(stamp string) error {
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

func readContentType(r *jsonReader) (contentType string) {
	for name, ok := r.firstKey(); ok; name, ok = r.nextKey() {
		if name == "Content-Type" {
			contentType = r.firstText()
		} else {
			r.raw()
		}
	}
	return contentType
}

// readHasTLSVersion tells a real connection state from the empty one that old
// versions of Caddy log for plain HTTP.
func readHasTLSVersion(r *jsonReader) bool {
	hasVersion := r.isAt('{')
	for key, ok := r.firstKey(); ok; key, ok = r.nextKey() {
		value := r.raw()
		if key == "version" && value == "0" {
			hasVersion = false
		}
	}
	return hasVersion
}
