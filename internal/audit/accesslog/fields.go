package accesslog

import (
	"cmp"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
)

// field is a fact about a request that a log may hold.
type field int

const (
	unusedField field = iota
	timeField
	// dateField is set where timeField holds only the time of day.
	dateField
	// unixTimeField is more exact than those two, and stands in for both.
	unixTimeField
	clientField
	forwardedField
	// namedClientField is a client that some other header names. It stands in for either of those two.
	namedClientField
	hostField
	// serverNameField stands in for a missing hostField.
	serverNameField
	// requestField is a whole request line, such as "GET /a?b HTTP/1.1".
	requestField
	methodField
	uriField
	// pathField stands in for a missing uriField.
	pathField
	queryField
	protoField
	statusField
	bytesField
	// totalBytesField includes headers, and stands in for a missing bytesField.
	totalBytesField
	secondsField
	millisecondsField
	nanosecondsField
	// upstreamSecondsField has a time for each upstream that was tried, and stands in for the request's.
	upstreamSecondsField
	userAgentField
	refererField
	fieldCount
)

// fields holds the text of one line's fields. Formats that only differ in where
// their fields stand fill it, and leave the rest to fill.
type fields [fieldCount]string

// set keeps the first value of a field that is not empty, or every named client.
func (f *fields) set(name field, value string) {
	if name == namedClientField {
		hops := netaddr.Hops{Named: f[name]}
		hops.AddNamed("", undash(value))
		f[name] = hops.Named
	} else if f[name] == "" {
		f[name] = undash(value)
	}
}

// jsonFields collects the fields of the parser's current line by their keys.
func (p *parser) jsonFields(keys map[string]field) fields {
	var f fields
	for _, m := range p.members {
		name, ok := keys[m.key]
		if !ok {
			name = keys[strings.ToLower(m.key)]
		}
		if name != unusedField {
			f.set(name, textOf(m.value))
		}
	}
	return f
}

func (f *fields) fill(e *Entry) error {
	stamp := cmp.Or(f[unixTimeField], f[timeField])
	if f[dateField] != "" && f[unixTimeField] == "" {
		stamp = f[dateField] + " " + stamp
	}
	at, ok := parseTime(strings.Trim(stamp, "[]"))
	if !ok {
		return errTime
	}

	*e = Entry{
		Time:      at,
		Hops:      netaddr.Hops{Chain: f[forwardedField], Named: f[namedClientField]},
		Host:      cmp.Or(f[hostField], f[serverNameField]),
		Method:    cmp.Or(f[methodField], "GET"),
		Proto:     f[protoField],
		UserAgent: f[userAgentField],
		Referer:   f[refererField],
		Status:    parseStatus(f[statusField]),
		Bytes:     parseSize(cmp.Or(f[bytesField], f[totalBytesField])),
		Duration: cmp.Or(
			parseDuration(f[secondsField], time.Second),
			parseDuration(f[millisecondsField], time.Millisecond),
			parseDuration(f[nanosecondsField], time.Nanosecond),
			sumOfSeconds(f[upstreamSecondsField]),
		),
	}
	e.setClient(cmp.Or(f[clientField], f[namedClientField], f[forwardedField]))

	if strings.Contains(f[requestField], " ") {
		e.setRequest(f[requestField])
		return nil
	}
	target := cmp.Or(f[uriField], f[requestField], f[pathField])
	if f[queryField] != "" && !strings.Contains(target, "?") {
		target += "?" + strings.TrimPrefix(f[queryField], "?")
	}
	e.setTarget(target)
	return nil
}

// sumOfSeconds adds up a list such as nginx's "0.250, 0.250 : 1.000".
func sumOfSeconds(list string) time.Duration {
	var sum time.Duration
	for seconds := range strings.FieldsSeq(list) {
		sum += parseDuration(strings.TrimSuffix(seconds, ","), time.Second)
	}
	return sum
}

// setRequest reads a request line.
func (e *Entry) setRequest(line string) {
	method, target, _ := strings.Cut(line, " ")
	e.Method = method
	i := strings.LastIndexByte(target, ' ')
	if !strings.HasPrefix(target[i+1:], "HTTP/") {
		i = strings.LastIndex(target, " HTTP/") // slower
	}
	if i >= 0 {
		e.Proto = target[i+1:]
		target = target[:i]
	}
	e.setTarget(target)
}

// setTarget keeps a request target's path and query. If it is no target, the
// client did not speak HTTP.
func (e *Entry) setTarget(target string) {
	if strings.HasPrefix(target, "/") || target == "*" {
		e.URI = target
		return
	}
	_, rest, isAbsolute := strings.Cut(target, "://")
	if !isAbsolute {
		e.Method = ""
		e.Proto = ""
		return
	}
	e.URI = "/"
	if i := strings.IndexByte(rest, '/'); i >= 0 {
		e.URI = rest[i:]
	}
}
