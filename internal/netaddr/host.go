package netaddr

import (
	"net"
	"strings"
)

// MaxHostLength is the longest name that DNS allows.
const MaxHostLength = 253

// CanonicalHost gives every spelling of a Host one form: lower case, without a port
// or final dot.
func CanonicalHost(host string) string {
	if strings.Contains(host, ":") {
		if name, _, err := net.SplitHostPort(host); err == nil {
			host = name
		}
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}

// MatchHost reports whether a canonical name fits a pattern, in which * stands for
// one whole label.
func MatchHost(pattern, name string) bool {
	if !strings.Contains(pattern, "*") {
		return pattern == name
	}
	wanted, labels := strings.Split(pattern, "."), strings.Split(name, ".")
	if len(wanted) != len(labels) {
		return false
	}
	for i, label := range wanted {
		if label != "*" && label != labels[i] {
			return false
		}
	}
	return true
}
