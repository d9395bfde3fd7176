package accesslog

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

var (
	errFormat = errors.New("not in a known format")
	errTime   = errors.New("the time is not in a known format")
)

// combinedParser reads Apache's and nginx's format:
//
//	[host] client ident user [time] "request" status bytes "referer" "user-agent" [more]
type combinedParser struct {
	// Neighbouring lines share their minute, which is slow to parse.
	minute, zone string
	minuteStart  time.Time
}

// parse reads as far as the line goes, but needs a client and a time.
func (p *combinedParser) parse(line string, e *Entry) error {
	head, rest, _ := strings.Cut(line, " [")
	stamp, rest, ok := strings.Cut(rest, "]")
	if !ok {
		return errFormat
	}
	first, head, _ := strings.Cut(strings.TrimLeft(head, " \t"), " ")
	if second, _, _ := strings.Cut(head, " "); second != "-" && !strings.HasSuffix(first, ",") && strings.Count(head, " ") >= 2 {
		e.Host, first = first, second
	}
	e.Addr = parseAddr(strings.TrimSuffix(first, ","))
	if e.Time, ok = p.parseTime(stamp); !ok {
		return errTime
	}

	request, rest, ok := quoted(rest)
	if !ok {
		if strings.TrimSpace(rest) != "" {
			return errFormat // an error log, say
		}
		return nil
	}
	e.setRequest(request)
	status, rest := word(rest)
	size, rest := word(rest)
	if n, err := strconv.Atoi(status); err == nil && 100 <= n && n <= 999 {
		e.Status = n
	}
	if size != "-" {
		n, _ := strconv.ParseUint(size, 10, 48)
		e.Bytes = int64(n)
	}
	_, rest, _ = quoted(rest) // the referer
	if e.UserAgent, rest, e.hasUserAgent = quoted(rest); e.UserAgent == "-" {
		e.UserAgent = ""
	}
	e.Duration = trailingSeconds(rest)
	return nil
}

func (p *combinedParser) parseTime(stamp string) (time.Time, bool) {
	const secondsAt = len("02/Jan/2006:15:04:")
	if len(stamp) != len(commonLogTime) || stamp[secondsAt-1] != ':' {
		return parseTime(stamp)
	}
	minute, zone := stamp[:secondsAt], stamp[secondsAt+2:]
	seconds, err := strconv.Atoi(stamp[secondsAt : secondsAt+2])
	if err != nil {
		return parseTime(stamp)
	}
	if minute != p.minute || zone != p.zone {
		start, ok := parseTime(minute + "00" + zone)
		if !ok {
			return parseTime(stamp)
		}
		p.minute, p.zone, p.minuteStart = minute, zone, start
	}
	return p.minuteStart.Add(time.Duration(seconds) * time.Second), true
}

func (e *Entry) setRequest(line string) {
	method, rest, _ := strings.Cut(line, " ")
	target, proto := rest, ""
	if i := strings.LastIndex(rest, " HTTP/"); i >= 0 {
		target, proto = rest[:i], rest[i+1:]
	}
	if target = originForm(target); target != "" {
		e.Method, e.URI, e.Proto = method, target, proto
	}
}

// originForm returns a request target's path and query, or "" if it is no target.
func originForm(target string) string {
	if strings.HasPrefix(target, "/") || target == "*" {
		return target
	}
	_, rest, isAbsolute := strings.Cut(target, "://")
	if i := strings.IndexByte(rest, '/'); i >= 0 {
		return rest[i:]
	}
	if isAbsolute {
		return "/"
	}
	return ""
}

func word(s string) (word, rest string) {
	word, rest, _ = strings.Cut(strings.TrimLeft(s, " "), " ")
	return word, rest
}

// quoted reads a field in double quotes, or to the end of a line that was cut off.
func quoted(s string) (value, rest string, ok bool) {
	body, ok := strings.CutPrefix(strings.TrimLeft(s, " "), `"`)
	if !ok {
		return "", s, false
	}
	if value, rest, _ = strings.Cut(body, `"`); !strings.Contains(value, `\`) {
		return value, rest, true
	}

	var out []byte
	for body != "" && body[0] != '"' {
		char, _, tail, err := strconv.UnquoteChar(body, '"')
		if body[0] != '\\' || err != nil || char > 0xff {
			char, tail = rune(body[0]), body[1:]
		}
		out, body = append(out, byte(char)), tail
	}
	return asUTF8(string(out)), strings.TrimPrefix(body, `"`), true
}

// trailingSeconds finds nginx's $request_time among the fields after the User-Agent.
func trailingSeconds(rest string) time.Duration {
	for field := range strings.FieldsSeq(rest) {
		field = strings.Trim(strings.TrimPrefix(strings.TrimPrefix(field, "rt="), "request_time="), `"`)
		if _, fraction, _ := strings.Cut(field, "."); len(fraction) == 3 {
			if d, err := time.ParseDuration(field + "s"); err == nil && d >= 0 {
				return d
			}
		}
	}
	return 0
}
