package accesslog

import (
	"slices"
	"strings"
	"time"
)

// parseCombined reads Apache's and nginx's format, and those that add to it. It
// reads as far as the line goes, but needs a client and a time.
//
//	[host] [forwarded] client ident user [time] "request" status bytes "referer" "user-agent" [more]
func parseCombined(p *parser, e *Entry) error {
	// The user name is the client's own text, and may hold brackets. It cannot
	// hold a bare quote, so the time is found by the request that follows it.
	end := strings.Index(p.text, `] "`)
	if end < 0 && strings.HasSuffix(p.text, "]") {
		end = len(p.text) - 1
	}
	start := lastIndexOfRare(p.text[:max(end, 0)], '[') - 1
	if start < 0 || p.text[start] != ' ' || !p.head.set(e, p.text[:start]) {
		return errFormat
	}
	at, ok := p.minute.parse(p.text[start+2 : end])
	if !ok && end == len(p.text)-1 {
		return errFormat
	}
	if !ok {
		return errTime
	}
	e.Time = at

	request, rest, _ := quoted(p.text[end+1:])
	e.setRequest(request)
	status, rest := word(rest)
	size, rest := word(rest)
	if startsAnotherLine(p.text[end+1:]) {
		return errRunInto
	}
	if len(status) > 3 || strings.HasPrefix(status, `"`) || strings.IndexByte(skipSpace(rest), '"') > 0 {
		return errFormat // Some other field stands here.
	}
	e.Status = parseStatus(status)
	e.Bytes = parseSize(size)
	referer, rest, hasReferer := quoted(rest)
	endsInQuote := len(skipSpace(rest)) > 1 && strings.HasSuffix(rest, `"`)
	userAgent, rest, _ := quoted(rest)
	p.isCutOff = status == "" || hasReferer && rest == "" && !endsInQuote
	e.Referer = undash(referer)
	e.UserAgent = undash(userAgent)
	e.setTail(rest)
	return nil
}

// startsAnotherLine reports whether text holds the end of a time and the start of a
// request. No client can write that, since a quote that a letter follows would be escaped.
func startsAnotherLine(text string) bool {
	if strings.IndexByte(text, ']') < 0 {
		return false
	}
	_, after, ok := strings.Cut(text, `] "`)
	return ok && after != "" && 'A' <= after[0] && after[0] <= 'Z'
}

// setHead reads what stands before the time. It reports false if it finds more
// than a host, addresses, an ident and a user.
func (e *Entry) setHead(head string) bool {
	client, hasNoUser := strings.CutSuffix(head, " - -")
	if hasNoUser && strings.IndexByte(client, ' ') < 0 && strings.IndexByte(client, '"') < 0 {
		e.setClient(client) // Most lines are such.
		return true
	}
	head, ok := withoutUser(head)
	if !ok {
		return false
	}
	if !strings.ContainsAny(head, ` "`) {
		e.setClient(head)
		return true
	}

	if peer, forwarded, ok := strings.Cut(head, " ("); ok && !strings.Contains(peer, " ") {
		e.Forwarded = undash(strings.TrimSuffix(forwarded, ")"))
		e.setClient(peer)
		return true
	}

	var hops, names []string
	for token := range strings.FieldsSeq(head) {
		text := strings.Trim(token, `",`)
		switch {
		case text == "-" || text == "":
		case strings.HasSuffix(token, ",") || parseAddr(text).IsValid() || crossedOut.MatchString(text):
			hops = append(hops, text)
		default:
			names = append(names, text)
		}
	}
	if len(hops) == 0 && len(names) > 0 { // The client is a host name.
		hops = names[len(names)-1:]
		names = names[:len(names)-1]
	}
	if len(names) > 1 {
		return false
	}
	if len(names) == 1 {
		e.Host = names[0]
	}
	e.setClient(strings.Join(hops, ", "))
	return true
}

// withoutUser cuts the ident and the user name off a line's head. The ident is
// nearly always a dash, and the user name may hold spaces.
func withoutUser(head string) (string, bool) {
	if before, after, ok := strings.Cut(head, " - "); ok {
		// In "host - client - -", the first dash is an empty forwarded field.
		// A user name can look the same, so it counts only where no address comes before.
		client, isClient := strings.CutSuffix(after, " - -")
		if isClient && parseAddr(client).IsValid() && !slices.ContainsFunc(strings.Fields(before), isAddr) {
			return before + " " + client, true
		}
		return before, true
	}
	words := strings.Fields(head)
	if len(words) == 3 && words[2] == "-" && strings.Contains(words[1], ".") {
		return words[0] + " " + words[1], true // lighttpd puts the host where the ident would be.
	}
	if len(words) < 3 {
		return strings.TrimSuffix(head, " -"), len(words) == 1 || len(words) == 2 && words[1] == "-"
	}
	return strings.Join(words[:len(words)-2], " "), true
}

func isAddr(s string) bool { return parseAddr(s).IsValid() }

// setTail looks for the forwarded field and the request's time among the fields
// that follow the User-Agent.
func (e *Entry) setTail(tail string) {
	for position := 0; ; position++ {
		tail = skipSpace(tail)
		if tail == "" {
			return
		}
		name := ""
		if i := strings.IndexAny(tail, `=" `); i > 0 && tail[i] == '=' {
			name, tail = tail[:i], tail[i+1:]
		}
		value, rest, isQuoted := quoted(tail)
		if !isQuoted {
			value, rest = word(tail)
		}
		tail = rest

		switch {
		case name == "" && (isQuoted || position == 0) && e.Forwarded == "" && isForwarded(value):
			e.Forwarded = value
		case nginxVariables[name] == forwardedField:
			e.Forwarded = undash(value)
		case nginxVariables[name] == namedClientField && e.Forwarded == "":
			e.Forwarded = forwardedFor(undash(value))
		case nginxVariables[name] == hostField:
			e.Host = undash(value)
		case e.Duration == 0 && (name == "" || name == "rt" || name == "request_time"):
			e.Duration = trailingDuration(value)
		}
	}
}

// isForwarded reports whether a field with no name is a list of clients. An
// address with a port is an upstream's.
func isForwarded(value string) bool {
	_, last := lastHop(value)
	addr := parseAddr(last)
	hasPort := addr.Is4() && strings.Count(last, ":") == 1 || strings.Contains(last, "]:")
	return addr.IsValid() && (!hasPort || addr.IsGlobalUnicast() && !addr.IsPrivate())
}

// trailingDuration reads nginx's "0.123" or Traefik's "123ms", and gives 0 for anything else.
func trailingDuration(value string) time.Duration {
	if number, ok := strings.CutSuffix(value, "ms"); ok {
		return parseDuration(number, time.Millisecond)
	}
	if _, fraction, _ := strings.Cut(value, "."); len(fraction) == 3 {
		return parseDuration(value, time.Second)
	}
	return 0
}
