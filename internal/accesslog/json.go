package accesslog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/decision"
)

// errOther marks a line of Caddy's that is about something other than a request.
var errOther = errors.New("not about a request")

// jsonLine has the fields of every Caddy 2 access log, and of the decision log.
type jsonLine struct {
	decision.Record
	// ClientIP hides the record's field, because a log filter may have left something that is no address.
	ClientIP          string `json:"client_ip"`
	TS, Time          json.RawMessage
	Logger, Msg       string
	Duration, Latency json.RawMessage
	Size              int64
	Request           *struct {
		ClientIP                 string `json:"client_ip"`
		RemoteIP                 string `json:"remote_ip"`
		RemoteAddr               string `json:"remote_addr"`
		Proto, Method, Host, URI string
		Headers                  http.Header
		TLS                      *struct{ Version json.RawMessage }
	}
	Response struct {
		ContentType []string `json:"Content-Type"`
	} `json:"resp_headers"`
}

// parseJSON reads a line of Caddy's. prefix is what the console format puts before the object.
func parseJSON(prefix, object string, e *Entry) error {
	var line jsonLine
	err := json.Unmarshal([]byte(object), &line)
	_, isSyntax := errors.AsType[*json.SyntaxError](err)
	if isSyntax {
		err = json.Unmarshal([]byte(closeJSON(object)), &line)
	}
	if _, isType := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !isType { // other loggers reuse our field names
		return errFormat
	}
	stamp := string(line.TS)
	if columns := strings.Split(prefix, "\t"); len(columns) > 3 {
		stamp, line.Logger = columns[0], columns[2]
	}

	switch {
	case line.Version > decision.Version && line.Verdict != "":
		return fmt.Errorf("the decision log has format version %d; upgrade botgate to read it", line.Version)
	case line.Version > 0 && line.Verdict != "":
		line.decision(e)
	case line.Request != nil && (line.Logger == "" || strings.HasPrefix(line.Logger, "http.log.access")):
		line.access(e)
	case isSyntax || line.Msg == "" && line.Logger == "":
		return errFormat
	default:
		return errOther
	}

	if stamp = cmp.Or(stamp, string(line.Time)); stamp == "" {
		return errors.New(`the line has no time ("ts")`)
	}
	end, ok := jsonTime(stamp)
	if e.Time = end.Add(-e.Duration); !ok {
		return errTime
	}
	return nil
}

func (l *jsonLine) decision(e *Entry) {
	r := l.Record
	r.ClientIP = parseAddr(l.ClientIP)
	*e = Entry{
		Addr: r.ClientIP, Host: r.Host, Method: r.Method, URI: r.URI, UserAgent: r.UserAgent,
		Decision: &r, hasUserAgent: true,
	}
	if r.Enforced {
		e.Status = r.Status
	}
}

func (l *jsonLine) access(e *Entry) {
	r := l.Request
	header := http.Header{}
	for name, values := range r.Headers {
		header[http.CanonicalHeaderKey(name)] = values
	}
	detail := &Detail{
		Peer: parseAddr(cmp.Or(r.RemoteIP, r.RemoteAddr)), Resolved: r.ClientIP != "",
		TLS: r.TLS != nil && string(r.TLS.Version) != "0", Header: header, ContentType: strings.Join(l.Response.ContentType, ""),
	}
	*e = Entry{
		Addr: cmp.Or(parseAddr(r.ClientIP), detail.Peer), Host: r.Host, Method: r.Method, URI: originForm(r.URI), Proto: r.Proto,
		UserAgent: header.Get("User-Agent"), Status: l.Status, Bytes: max(l.Size, 0), Detail: detail,
		Duration: jsonDuration(cmp.Or(string(l.Duration), string(l.Latency))), hasUserAgent: header["User-Agent"] != nil,
	}
}

// jsonTime tells seconds, milliseconds and nanoseconds apart by their size.
func jsonTime(raw string) (time.Time, bool) {
	n, err := strconv.ParseFloat(raw, 64)
	if err != nil {
		return parseTime(strings.ReplaceAll(strings.Trim(raw, `"`), `\/`, "/"))
	}
	for _, unit := range []float64{1, 1e3, 1e6, 1e9} {
		if seconds := n / unit; 0 < seconds && seconds < 1e10 {
			return time.UnixMicro(int64(seconds * 1e6)).UTC(), true
		}
	}
	return time.Time{}, false
}

// jsonDuration reads seconds, text such as "1.5ms", or whole nanoseconds.
func jsonDuration(raw string) time.Duration {
	if n, err := strconv.ParseInt(raw, 10, 64); err == nil && n >= 1000 {
		return time.Duration(n)
	}
	if n, err := strconv.ParseFloat(raw, 64); err == nil && 0 <= n && n < 1e7 {
		return time.Duration(n * float64(time.Second))
	}
	d, _ := time.ParseDuration(strings.Trim(raw, `"`))
	return max(d, 0)
}

// closeJSON completes an object that was cut off, keeping every value that it can.
func closeJSON(text string) string {
	var open, openAtCut []byte // the brackets that would close the text
	cut, inString, escaped := 0, false, false
	for i, c := range []byte(text) {
		switch {
		case escaped:
			escaped = false
		case inString:
			escaped, inString = c == '\\', c != '"'
		case c == '"':
			inString = true
		case c == '{' || c == '[':
			open = append(open, c+2) // its partner, in ASCII
		case (c == '}' || c == ']') && len(open) > 0:
			open = open[:len(open)-1]
		case c == ',' && len(open) < 8:
			cut, openAtCut = i, append(openAtCut[:0], open...)
		}
	}
	slices.Reverse(open)
	slices.Reverse(openAtCut)
	whole := strings.TrimSuffix(text, `\`)
	if inString {
		whole += `"`
	}
	if whole += string(open); json.Valid([]byte(whole)) {
		return whole
	}
	return text[:cut] + string(openAtCut)
}
