package accesslog

import (
	"cmp"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
)

// This file reads the fields that people add to a combined line, after the User-Agent.

// setTail looks for the forwarded field and the request's time. It reports whether the last field was cut off.
func (e *Entry) setTail(tail string) (isCutOff bool) {
	// bareList has neither a name nor quotes, so a field that has is the better guess.
	var bareList string
	hasDuration := false
	for position := 0; skipSpace(tail) != ""; position++ {
		tail = skipSpace(tail)
		name := ""
		if i := strings.IndexAny(tail, `=" `); i > 0 && tail[i] == '=' {
			name, tail = tail[:i], tail[i+1:]
		}
		if strings.HasPrefix(tail, " ") {
			continue // The value is empty.
		}
		meaning := nginxVariables[name]
		value, rest, isQuoted := quoted(tail)
		if isQuoted {
			isCutOff = closingQuote(tail, 1) == len(tail)
		} else {
			value, rest = word(tail)
			startsList := strings.HasSuffix(value, ",") || isForwarded(value)
			if meaning == forwardedField || name == "" && startsList {
				value, rest = cutBareList(tail)
			}
		}
		tail = rest

		switch {
		case name == "" && isForwarded(value) && isQuoted:
			e.Hops.Chain = cmp.Or(e.Hops.Chain, value)
		case name == "" && isForwarded(value) && (position == 0 || !endsInPort(value)):
			bareList = cmp.Or(bareList, value)
		case meaning == forwardedField:
			e.Hops.Chain = undash(value)
		case meaning == namedClientField:
			e.Hops.AddNamed("", undash(value))
		case meaning == hostField:
			e.Host = undash(value)
		case !hasDuration && (name == "" || name == "rt" || meaning == secondsField || meaning == upstreamSecondsField):
			e.Duration, hasDuration = trailingDuration(value)
		}
	}
	e.Hops.Chain = cmp.Or(e.Hops.Chain, bareList)
	return isCutOff
}

// cutBareList reads a forwarded list that has no quotes. The client wrote its start, which may
// hold spaces, so it runs to the last address that follows a comma.
func cutBareList(s string) (list, rest string) {
	previous, rest := word(s)
	for after := rest; after != ""; {
		var next string
		next, after = word(after)
		if strings.HasSuffix(previous, ",") && isForwarded(strings.TrimSuffix(next, ",")) {
			rest = after
		}
		previous = next
	}
	return strings.TrimSpace(s[:len(s)-len(rest)]), rest
}

// isForwarded reports whether a field with no name is a list of clients. A private
// address with a port is an upstream's.
func isForwarded(value string) bool {
	_, last := lastHop(value)
	addr := netaddr.ParseAddr(last)
	return addr.IsValid() && (!endsInPort(last) || addr.IsGlobalUnicast() && !addr.IsPrivate())
}

// endsInPort reports whether the last address of a list has a port, as an upstream's does.
func endsInPort(list string) bool {
	_, last := lastHop(list)
	return strings.Count(last, ":") == 1 || strings.Contains(last, "]:")
}

// trailingDuration reads nginx's "0.123" or Traefik's "123ms".
func trailingDuration(value string) (duration time.Duration, ok bool) {
	if number, ok := strings.CutSuffix(value, "ms"); ok && number != "" && isDigit(number[0]) {
		return parseDuration(number, time.Millisecond), true
	}
	if whole, fraction, _ := strings.Cut(value, "."); isNumber(whole) && isNumber(fraction) && len(fraction) == 3 {
		return parseDuration(value, time.Second), true
	}
	return 0, false
}
