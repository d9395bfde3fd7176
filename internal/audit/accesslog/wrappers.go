package accesslog

import (
	"errors"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
)

// errPartial marks a line that goes on in the next one.
var errPartial = errors.New("part of a line")

var errLeftOut = errors.New("journalctl left this long line out; give it --all")

// payload is what a wrapper holds.
type payload struct {
	text string
	// stream is set by container runtimes, which split long lines.
	stream string
	// unfinished means that the stream's next line is the rest of this one.
	unfinished bool
	// isLeftOut means that the wrapper only says that there was a line.
	isLeftOut bool
}

// A wrapper returns what the parser's current line holds, if it is that wrapper.
type wrapper func(p *parser) (payload, bool)

var (
	jsonWrappers = []wrapper{unwrapDocker, unwrapJournal}
	textWrappers = []wrapper{unwrapKubernetes, unwrapSyslog, unwrapRFC5424, unwrapTimestamp, unwrapCompose, unwrapGrep}
)

// joinParts returns the whole of a line that a container runtime split, or false if more is to come.
func (p *parser) joinParts(inner payload) (text string, isWhole bool) {
	if start, ok := p.partial[inner.stream]; ok {
		inner.text = start + inner.text
		delete(p.partial, inner.stream)
	}
	if !inner.unfinished {
		return inner.text, true
	}
	if p.partial == nil {
		p.partial = map[string]string{}
	}
	p.partial[inner.stream] = inner.text[:min(len(inner.text), maxLine)]
	return "", false
}

// unwrap returns what the outermost wrapper of text holds. If there is none, text is the current line.
func (p *parser) unwrap(text string) (payload, bool) {
	p.setText(text)
	if p.startsWithIPv4 {
		return payload{}, false
	}
	wrappers := textWrappers
	if len(p.members) > 0 {
		wrappers = jsonWrappers
	}
	for _, unwrap := range wrappers {
		if inner, ok := unwrap(p); ok {
			return inner, true
		}
	}
	return payload{}, false
}

func startsWithBareIPv4(s string) bool {
	i := 0
	for i < len(s) && (isDigit(s[i]) || s[i] == '.') {
		i++
	}
	return i > 0 && (i == len(s) || s[i] == ' ')
}

func isStream(name string) bool { return name == "stdout" || name == "stderr" }

// unwrapDocker reads Docker's json-file. It splits a line after 16 KiB, and only
// the last part ends in a newline.
//
//	{"log":"<line>\n","stream":"stdout","time":"…"}
func unwrapDocker(p *parser) (payload, bool) {
	const partSize = 16 << 10
	text, stream := p.members.text("log"), p.members.text("stream")
	unfinished := len(text) >= partSize && !strings.HasSuffix(text, "\n")
	return payload{text: text, stream: stream, unfinished: unfinished}, isStream(stream) && p.members.has("log")
}

// unwrapJournal reads "journalctl -o json". A message with control characters,
// such as colours, is an array of bytes. Docker and journald each mark the parts of a line that they split.
func unwrapJournal(p *parser) (payload, bool) {
	inner := payload{
		stream:     p.members.text("_STREAM_ID"),
		unfinished: p.members.text("_LINE_BREAK") == "line-max",
		isLeftOut:  p.members.get("MESSAGE").Raw == "null",
	}
	if p.members.has("CONTAINER_PARTIAL_ID") || p.members.has("CONTAINER_PARTIAL_MESSAGE") {
		inner.stream = "stdout"
		if p.members.text("PRIORITY") == "3" {
			inner.stream = "stderr"
		}
		inner.unfinished = p.members.text("CONTAINER_PARTIAL_MESSAGE") == "true" && p.members.text("CONTAINER_PARTIAL_LAST") != "true"
	}
	message := p.members.get("MESSAGE")
	if !message.IsArray() {
		inner.text = textOf(message)
		return inner, message.Exists()
	}
	var text []byte
	for _, b := range message.Array() {
		text = append(text, byte(b.Uint()))
	}
	inner.text = asUTF8(string(text))
	return inner, true
}

// unwrapKubernetes reads the CRI format, in which P marks a part and F the last one.
//
//	2026-12-25T10:00:00.1Z stdout F <line>
func unwrapKubernetes(p *parser) (payload, bool) {
	if !startsWithDate(p.text) {
		return payload{}, false
	}
	_, rest := word(p.text)
	stream, rest := word(rest)
	tag, rest := word(rest)
	return payload{text: rest, stream: stream, unfinished: tag == "P"}, isStream(stream) && (tag == "F" || tag == "P")
}

// unwrapSyslog reads the lines of rsyslog and journalctl.
//
//	Dec 25 10:00:00 web caddy[71]: <line>
//	2026-12-25T10:00:00+00:00 web caddy[71]: <line>
func unwrapSyslog(p *parser) (payload, bool) {
	rest := p.text
	if strings.HasPrefix(rest, "<") {
		_, rest, _ = strings.Cut(rest, ">") // the priority
	}
	switch {
	case startsWithDate(rest):
	case len(rest) > len(time.Stamp) && rest[3] == ' ' && rest[9] == ':' && rest[12] == ':':
		rest = rest[len("Dec 25 "):]
	default:
		return payload{}, false
	}
	_, rest = word(rest) // the time
	program, rest := word(rest)
	if !strings.HasSuffix(program, ":") { // That was the host.
		program, rest = word(rest)
	}
	isProgram := strings.HasSuffix(program, ":") && !strings.HasSuffix(program, "::") && program[0] != '#'
	// After a bare timestamp, a line's own text can have a colon where the program's would be.
	head := p.text[:len(p.text)-len(rest)]
	return payload{text: rest}, isProgram && !strings.ContainsAny(head, "\"\t")
}

// structuredData is a dash, or some parts in brackets.
var structuredData = regexp.MustCompile(`^\s*(?:-|(?:\[(?:"(?:[^"\\]|\\.)*"|[^\]"])*\])+)`)

// unwrapRFC5424 reads the newer syslog format.
//
//	<14>1 2026-12-25T10:00:00Z fw caddy - - [meta sequenceId="1"] <line>
func unwrapRFC5424(p *parser) (payload, bool) {
	if !strings.HasPrefix(p.text, "<") {
		return payload{}, false
	}
	version, rest := word(p.text)
	for range 5 { // time, host, program, process and message id
		_, rest = word(rest)
	}
	rest = rest[len(structuredData.FindString(rest)):]
	return payload{text: strings.TrimPrefix(skipSpace(rest), byteOrderMark)}, strings.HasSuffix(version, ">1")
}

// unwrapTimestamp reads "docker logs --timestamps" and its twin in kubectl.
//
//	2026-12-25T10:00:00.000000001Z <line>
func unwrapTimestamp(p *parser) (payload, bool) {
	if !startsWithDate(p.text) {
		return payload{}, false
	}
	stamp, rest := word(p.text)
	isTime := strings.Contains(stamp, "T") && !strings.Contains(stamp, "\t")
	return payload{text: rest}, isTime && !isLoadBalancer(rest)
}

// unwrapCompose reads "docker compose logs" and "kubectl logs --prefix".
//
//	caddy-1  | <line>
//	[pod/caddy-0/caddy] <line>
func unwrapCompose(p *parser) (payload, bool) {
	name, rest := word(p.text)
	if strings.HasPrefix(name, "[pod/") {
		return payload{text: rest}, true
	}
	rest, ok := strings.CutPrefix(skipSpace(rest), "|")
	return payload{text: strings.TrimPrefix(skipSpace(rest), "\x1b[0m")}, ok && !netaddr.ParseAddr(name).IsValid()
}

// unwrapGrep reads what grep prints for several files, or with line numbers.
//
//	access.log.1:<line>
//	access.log.1:57:<line>
//	57:<line>
func unwrapGrep(p *parser) (payload, bool) {
	if rest, ok := cutLineNumber(p.text); ok {
		return payload{text: rest}, true
	}
	first, _ := word(p.text)
	name, after, ok := strings.Cut(first, ":")
	if !ok || isNumber(after) || netaddr.ParseAddr(strings.TrimSuffix(first, ",")).IsValid() {
		return payload{}, false // It is a host and port, or an IPv6 address.
	}
	_, err := time.Parse("02/Jan/2006", name)
	isTime := err == nil || startsWithDate(name) && len(name) == len("2006-01-02T15")
	isStartOfIPv6 := len(name) <= 4 && strings.Trim(name, hexDigits) == ""
	if isTime || isStartOfIPv6 || strings.ContainsAny(name, "[\"<#\t") {
		return payload{}, false
	}
	rest, _ := cutLineNumber(p.text[len(name)+1:])
	return payload{text: rest}, true
}

const hexDigits = "0123456789abcdefABCDEF"

// globalIPv6 holds every IPv6 address that is in use on the internet.
var globalIPv6 = netip.MustParsePrefix("2000::/3")

// cutLineNumber returns line without the number and colon that "grep -n" puts before it.
func cutLineNumber(line string) (rest string, ok bool) {
	first, _ := word(line)
	first = strings.TrimSuffix(first, ",")
	number, after, ok := strings.Cut(first, ":")
	ok = ok && isNumber(number)
	if ok && strings.Contains(after, ":") && strings.Trim(first, hexDigits+":.xX*") == "" {
		// The number may be the start of an IPv6 address. Where both readings give one, 2001 is the likelier start.
		isWholeLikely := globalIPv6.Contains(netaddr.ParseAddr(first)) && !strings.HasPrefix(after, "2001:")
		ok = globalIPv6.Contains(netaddr.ParseAddr(after)) && !isWholeLikely
	}
	if !ok {
		return line, false
	}
	return line[len(number)+1:], true
}
