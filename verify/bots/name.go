package bots

import (
	"cmp"
	"slices"
	"strings"
)

// RobotsNames returns the robots.txt groups that the bot answers to when it sends
// this User-Agent, in order: the name that it sends, then its RobotsTokens. An
// unlisted bot has only the name that it sends, and a nil Bot has none.
//
// The result must not be modified.
func (b *Bot) RobotsNames(userAgent string) []string {
	if b == nil {
		return nil
	}
	if b.IsUnlisted() {
		return []string{OwnName(userAgent)}
	}
	sent := b.sentName(userAgent)
	if sent == "" || len(b.RobotsTokens) > 0 && strings.EqualFold(sent, b.RobotsTokens[0]) {
		return b.RobotsTokens
	}
	return append([]string{sent}, b.RobotsTokens...)
}

// sentName returns the name that starts where one of the bot's tokens does. It may
// be longer than the token ("Googlebot-Mobile") or shorter ("omgili" for "omgili/").
func (b *Bot) sentName(ua string) string {
	start, token := b.findToken(ua)
	isInAddress := start > 0 && strings.IndexByte("/.@+", ua[start-1]) >= 0
	if token == "" || isInAddress {
		return OwnName(ua)
	}
	length := 0
	for start+length < len(ua) {
		c := ua[start+length]
		if !isAlnum(c) && c != '-' && c != '_' && c != '.' && (c != ' ' || length >= len(token)) {
			break
		}
		length++
	}
	if length < len(token) && strings.IndexByte("/('", ua[start+length]) < 0 {
		return "" // cut short, "Yahoo! Slurp" would answer to a group for "Yahoo Pipes"
	}
	name := strings.TrimRight(ua[start:start+length], ". ")
	return strings.ReplaceAll(name, " ", "-") // as package robots reads such names
}

// findToken returns the leftmost of the bot's tokens in ua, then the longest, or "".
func (b *Bot) findToken(ua string) (start int, token string) {
	for start := range len(ua) {
		longest := ""
		for _, token := range b.UserAgents {
			end := start + len(token)
			mayMatch := len(token) > len(longest) && end <= len(ua) && ua[start]|caseBit == token[0]|caseBit
			if mayMatch && strings.EqualFold(ua[start:end], token) && isToken(ua, start, end, b.Anchor) {
				longest = token
			}
		}
		if longest != "" {
			return start, longest
		}
	}
	return 0, ""
}

// browserWords are the words of a User-Agent that only imitate a browser.
var browserWords = []string{
	"mozilla", "applewebkit", "khtml", "gecko", "chrome", "safari", "firefox", "version", "mobile", "edg",
}

// OwnName returns the name that an unlisted bot gives itself, which is its
// robots.txt token, or "" if it gives none. Contact addresses are not names.
func OwnName(userAgent string) string {
	words := strings.FieldsFunc(userAgent, func(r rune) bool {
		return r == ' ' || r == ';' || r == ',' || r == '(' || r == ')' || r == '[' || r == ']'
	})
	// declared is the first word, or the one after "compatible". product is the last other word with a version.
	var declared, product, previous string
	for i, word := range words {
		name, version, versioned := strings.Cut(strings.Trim(word, "+"), "/")
		lower := lowerASCII(name)
		isAddress := strings.ContainsAny(name, ":@") || strings.HasPrefix(lower, "www.") ||
			strings.Contains(name, ".") && versioned && !strings.ContainsAny(version, "0123456789")
		switch {
		case name == "" || isAddress || previous == "like" || slices.Contains(browserWords, lower):
		case slices.Contains(botWords, lower):
			if declared != "" { // "Audisto Crawler"
				return declared
			}
		case slices.ContainsFunc(botWords, func(w string) bool { return strings.Contains(lower, w) }):
			return name
		case declared == "" && (i == 0 || previous == "compatible" && lower != "msie"):
			declared = name
		case versioned:
			product = name
		}
		previous = lower
	}
	return cmp.Or(declared, product)
}
