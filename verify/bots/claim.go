package bots

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"
)

// telltales are what a client outside the catalogue says when it admits to being a bot.
var telltales = []string{"bot", "crawl", "crawler", "spider", contactPrefix}

const contactPrefix = "+http"

// Claim returns the bot that a User-Agent claims to be, Unlisted, or nil for a
// client that does not say that it is a bot. The leftmost token wins, then the
// longest. It does not allocate.
func (c *Catalogue) Claim(userAgent string) *Bot {
	hash := maphash.String(c.recent.seed, userAgent)
	if index, ok := c.recent.get(hash); ok {
		return c.claimable[index]
	}
	bot := c.scan(userAgent)
	c.recent.put(hash, c.indexOf[bot])
	return bot
}

// recentClaims remembers the answers for recent User-Agents. Most traffic repeats
// a few, and between requests the automaton's table falls out of the CPU's cache.
// A slot holds 44 bits of a hash that clients cannot predict, and an index.
type recentClaims struct {
	seed  maphash.Seed
	slots [1 << 12]atomic.Uint64
}

const indexMask = 1<<20 - 1

func (r *recentClaims) get(hash uint64) (index uint64, ok bool) {
	slot := r.slots[hash%uint64(len(r.slots))].Load()
	return slot & indexMask, slot&^indexMask == hash&^indexMask
}

func (r *recentClaims) put(hash, index uint64) {
	if index <= indexMask {
		r.slots[hash%uint64(len(r.slots))].Store(hash&^indexMask | index)
	}
}

func (c *Catalogue) scan(userAgent string) *Bot {
	var best pattern
	bestStart, admits := len(userAgent), false
	c.agents.scan(userAgent, func(p pattern, start int) {
		end := start + len(p.text)
		switch {
		case p.bot == nil:
			admits = admits || p.text == contactPrefix || isBotWord(userAgent, start, end)
		case start > bestStart || !isToken(userAgent, start, end, p.bot.Anchor):
		case start < bestStart || len(p.text) > len(best.text):
			best, bestStart = p, start
		}
	})
	if best.bot == nil && admits {
		return Unlisted
	}
	return best.bot
}

// isToken reports whether ua[start:end] stands as a name of its own.
func isToken(ua string, start, end int, anchor string) bool {
	switch {
	case anchor != "" && start > 0, anchor == "exact" && end < len(ua):
		return false
	case start > 0 && isAlnum(ua[start-1]):
		return false
	case end < len(ua) && isAlnum(ua[end-1]) && isAlnum(ua[end]):
		return false
	}
	return !hasSuffixFold(ua[:start], "like ") // "TelegramBot (like TwitterBot)"
}

// isBotWord reports whether the telltale at ua[start:end] is a client's word
// for itself, not part of "Abbott" or of a phone's name.
func isBotWord(ua string, start, end int) bool {
	endsWord := end == len(ua) || !isLower(ua[end]) && !isUpper(ua[end])
	if !endsWord && (ua[start:end] != "Bot" || isLower(ua[end])) { // "AcmeBotCollector" counts
		return false
	}
	if hasSuffixFold(ua[:end], "cubot") {
		return false // apps repeat the phone's maker outside the device comment
	}
	return !inDeviceComment(ua, start) || strings.HasPrefix(ua[end:], "/")
}

// inDeviceComment reports whether position i is in the "(Linux; Android 14; ...)"
// part, where makers put any model name that they like.
func inDeviceComment(ua string, i int) bool {
	const longestComment = 200
	if i > longestComment {
		return false
	}
	_, comment, ok := strings.Cut(ua[:i], "(")
	return ok && strings.Contains(comment, "Android") &&
		!strings.Contains(comment, ")") && !strings.Contains(comment, "compatible")
}

func hasSuffixFold(s, suffix string) bool {
	return len(s) >= len(suffix) && strings.EqualFold(s[len(s)-len(suffix):], suffix)
}

// notNames are the words of a User-Agent that only imitate a browser.
var notNames = []string{
	"mozilla", "applewebkit", "khtml", "gecko", "chrome", "safari", "firefox", "version", "mobile", "edg",
}

// OwnName returns the name that an unlisted bot gives itself, which is its
// robots.txt token, or "" if it gives none. Contact addresses are not names.
func OwnName(userAgent string) string {
	words := strings.FieldsFunc(userAgent, func(r rune) bool {
		return r == ' ' || r == ';' || r == ',' || r == '(' || r == ')' || r == '[' || r == ']'
	})
	var declared, product, previous string
	for i, word := range words {
		name, version, versioned := strings.Cut(strings.Trim(word, "+"), "/")
		lower := lowerASCII(name)
		isAddress := strings.ContainsAny(name, ":@") || strings.HasPrefix(lower, "www.") ||
			strings.Contains(name, ".") && versioned && !strings.ContainsAny(version, "0123456789")
		switch {
		case name == "" || isAddress || previous == "like" || slices.Contains(notNames, lower):
		case slices.Contains(telltales, lower):
			if declared != "" { // "Audisto Crawler"
				return declared
			}
		case slices.ContainsFunc(telltales, func(t string) bool { return strings.Contains(lower, t) }):
			return name
		case declared == "" && (i == 0 || previous == "compatible" && lower != "msie"):
			declared = name
		case versioned:
			product = name
		}
		previous = lower
	}
	if declared != "" {
		return declared
	}
	return product
}
