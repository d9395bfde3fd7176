package accesslog

import (
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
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
	start := strings.LastIndexByte(p.text[:max(end, 0)], '[') - 1
	if start < 0 || p.text[start] != ' ' || !e.setHead(p.text[:start]) {
		return errFormat
	}
	at, ok := parseTime(p.text[start+2 : end])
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
	if rest != "" && e.setTail(rest) {
		p.isCutOff = true
	}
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
	if peer, rest := word(head); isAddr(peer) && e.setHeadWithList(peer, rest) {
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

	if peer, chain, ok := strings.Cut(head, " ("); ok && !strings.Contains(peer, " ") {
		e.Hops.Chain = undash(strings.TrimSuffix(chain, ")"))
		e.setClient(peer)
		return true
	}

	var hops, names []string
	for token := range strings.FieldsSeq(head) {
		text := strings.Trim(token, `",`)
		switch {
		case text == "-" || text == "":
		case strings.HasSuffix(token, ",") || netaddr.ParseAddr(text).IsValid() || crossedOut.MatchString(text):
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

// setHeadWithList reads a head that has a list of addresses in place of the ident or the user name.
func (e *Entry) setHeadWithList(peer, rest string) bool {
	if list, ok := strings.CutSuffix(rest, " -"); ok && !strings.HasPrefix(list, "- ") && isForwarded(list) {
		e.setClient(peer)
		e.Hops.Chain = list
		return true
	}
	if list, ok := strings.CutPrefix(rest, "- "); ok && isForwarded(list) {
		// A client can choose its user name, so this cannot be believed. It does hint at a proxy.
		e.setClient(peer)
		e.Doubt = decision.NoAddress
		return true
	}
	return false
}

// withoutUser cuts the ident and the user name off a line's head. The ident is
// nearly always a dash, and the user name may hold spaces.
func withoutUser(head string) (string, bool) {
	if before, after, ok := strings.Cut(head, " - "); ok {
		// In "host - client - -", the first dash is an empty forwarded field.
		// A user name can look the same, so it counts only where no address comes before.
		client, isClient := strings.CutSuffix(after, " - -")
		if isClient && netaddr.ParseAddr(client).IsValid() && !slices.ContainsFunc(strings.Fields(before), isAddr) {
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

func isAddr(s string) bool { return netaddr.ParseAddr(s).IsValid() }
