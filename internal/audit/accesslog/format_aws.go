package accesslog

import "strings"

// parseLoadBalancer reads the logs of AWS's application and classic load
// balancers. Only the first kind begins with a type.
//
//	[type] time balancer client:port target 0.001 0.010 0.000 status status received sent "request" "user-agent" …
func parseLoadBalancer(p *parser, e *Entry) error {
	stamp, rest := word(p.text)
	if !startsWithDate(stamp) {
		stamp, rest = word(rest)
	}
	if !startsWithDate(stamp) || !isLoadBalancer(rest) {
		return errFormat
	}
	var f fields
	f.set(timeField, stamp)
	for _, name := range loadBalancerColumns {
		var value string
		value, rest = word(rest)
		f.set(name, value)
	}
	request, rest, _ := quoted(rest)
	userAgent, _, _ := quoted(rest)
	f.set(requestField, request)
	f.set(userAgentField, userAgent)
	if _, url, ok := strings.Cut(request, "://"); ok {
		host, _, _ := strings.Cut(url, "/")
		f.set(hostField, host)
	}
	// The port follows even an IPv6 address with no brackets.
	if i := strings.LastIndexByte(f[clientField], ':'); i >= 0 {
		f[clientField] = f[clientField][:i]
	}
	return f.fill(e)
}

// loadBalancerColumns stand between the time and the request.
var loadBalancerColumns = [...]field{1: clientField, 4: secondsField, 6: statusField, 9: bytesField}

// isLoadBalancer reports whether what follows a time is the rest of a load balancer's line.
func isLoadBalancer(rest string) bool {
	head, _, ok := strings.Cut(rest, ` "`)
	return ok && strings.Count(head, " ") == len(loadBalancerColumns)-1 &&
		!strings.HasSuffix(head, "]")
}
