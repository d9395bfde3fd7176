package bots

import (
	"fmt"
	"path"
	"regexp"
	"strings"
)

// Mask describes host names. With a leading dot it is a suffix. Otherwise it is
// a whole name in which * stands for one or more characters other than a dot.
type Mask string

var maskSyntax = regexp.MustCompile(`^(\.[a-z0-9_-]+|[a-z0-9_*-]+)(\.[a-z0-9_*-]+)*$`)

// ParseMask checks a mask and puts it in lower case, without a final dot.
func ParseMask(s string) (Mask, error) {
	mask := strings.ToLower(strings.TrimSuffix(s, "."))
	if !maskSyntax.MatchString(mask) || mask[0] == '.' && strings.Contains(mask, "*") {
		return "", fmt.Errorf(`%q is not a host mask; write a suffix (".bot.example") or a whole name ("crawl-*.bot.example")`, s)
	}
	return Mask(mask), nil
}

// maskToGlob and hostToPath turn labels into path segments, which * does not cross.
var (
	maskToGlob = strings.NewReplacer(".", "/", "*", "?*")
	hostToPath = strings.NewReplacer(".", "/")
)

// Match reports whether the mask describes host, which is in lower case and
// has no final dot.
func (m Mask) Match(host string) bool {
	// In DNS notation "evil\.googlebot.com" is a single label under com.
	if strings.ContainsAny(host, `\/`) {
		return false
	}
	if strings.HasPrefix(string(m), ".") {
		return strings.HasSuffix(host, string(m))
	}
	ok, _ := path.Match(maskToGlob.Replace(string(m)), hostToPath.Replace(host)) // ParseMask admits no bad pattern
	return ok
}
