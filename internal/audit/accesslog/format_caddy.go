package accesslog

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/botgate/botgate/internal/netaddr"
)

// parseCaddy reads the JSON access log of any Caddy 2.
func parseCaddy(p *parser, e *Entry) error {
	line := p.members
	logger := line.text("logger")
	// Some of Caddy's other lines describe a request too.
	isAccessLine := line.get("request").IsObject() && (logger == "" || strings.HasPrefix(logger, "http.log.access"))
	switch {
	case isAccessLine:
	case logger != "" || line.has("msg") && line.has("ts"):
		return errOther
	default:
		return errFormat
	}

	e.setCaddyRequest(membersOf(line.get("request")))
	e.Status = parseStatus(line.text("status"))
	e.Bytes = parseSize(line.text("size"))
	e.Detail.ContentType = line.get("resp_headers").Get("Content-Type.0").Str
	e.setCaddyDuration(cmp.Or(line.text("duration"), line.text("latency")))
	return e.setCaddyTime(cmp.Or(line.text("ts"), line.text("time")))
}

func (e *Entry) setCaddyRequest(request members) {
	header := headerOf(request.get("headers"))
	client := request.text("client_ip")
	peer := cmp.Or(request.text("remote_ip"), request.text("remote_addr"))
	tls := request.get("tls")
	e.Detail = &Detail{
		Peer:     netaddr.ParseAddr(peer),
		Resolved: client != "",
		TLS:      tls.IsObject() && tls.Get("version").Raw != "0", // old versions log an empty state for plain HTTP
		Header:   header,
	}

	e.Proto = request.text("proto")
	e.Method = request.text("method")
	e.Host = request.text("host")
	e.UserAgent = header.Get("User-Agent")
	e.Referer = header.Get("Referer")
	e.Hops = netaddr.ReadHops(header)
	e.setClient(cmp.Or(client, peer))
	e.setTarget(request.text("uri"))
	if e.Addr != e.Detail.Peer {
		e.Detail.clientIsNamed = slices.Contains(strings.Split(e.Hops.Named, ", "), client) || !strings.Contains(e.Hops.Chain, client)
	}
}

func headerOf(object gjson.Result) http.Header {
	header := make(http.Header, 8)
	object.ForEach(func(name, values gjson.Result) bool {
		values.ForEach(func(_, value gjson.Result) bool {
			header.Add(name.Str, textOf(value))
			return true
		})
		return true
	})
	return header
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
	p.members = append(p.members, member{key: "ts", value: gjson.Result{Type: gjson.String, Str: columns[0]}},
		member{key: "logger", value: gjson.Result{Type: gjson.String, Str: columns[2]}},
	)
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
