package bots

import (
	"hash/maphash"
	"strings"
	"sync/atomic"

	"github.com/botgate/botgate/internal/released"
)

// botWords are the words by which a client outside the catalogue says that it is a bot.
var botWords = []string{"bot", "crawl", "crawler", "spider", contactPrefix}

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
// A slot holds the upper 44 bits of a hash that clients cannot predict, and an
// index into Catalogue.claimable.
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

// leftmost keeps the best of the tokens that it is offered: the leftmost, then the longest.
type leftmost struct {
	bot        *Bot
	start, end int
}

func (l *leftmost) offer(bot *Bot, start, end int) {
	if l.bot == nil || start < l.start || start == l.start && end > l.end {
		*l = leftmost{bot: bot, start: start, end: end}
	}
}

func (c *Catalogue) scan(userAgent string) *Bot {
	// listed has every bot but those of the names feed, which are in named.
	// senior has the bots that a configuration's own bot does not push aside.
	var listed, senior, named leftmost
	var saysBot, hasConfigured bool
	c.agents.scan(userAgent, func(p pattern, start int) {
		end := start + len(p.text)
		switch {
		case p.bot == nil:
			saysBot = saysBot || p.text == contactPrefix || isBotWord(userAgent, start, end)
		case !isToken(userAgent, start, end, p.bot.Anchor):
		case p.bot.Origin == FromNames:
			named.offer(p.bot, start, end)
		default:
			listed.offer(p.bot, start, end)
			isOriginal := released.HasBot(p.bot.ID)
			isAmendment := isOriginal && released.Owner(p.text) != p.bot.ID // a block may have added the token
			isConfigured := p.bot.Origin == FromConfig || isAmendment
			hasConfigured = hasConfigured || isConfigured
			if isConfigured || isOriginal {
				senior.offer(p.bot, start, end)
			}
		}
	})
	switch {
	case hasConfigured: // a newer catalogue must not take clients away from a bot block
		return senior.bot
	case listed.bot != nil || !saysBot:
		return listed.bot
	case named.bot != nil:
		return named.bot
	}
	return Unlisted
}

// isToken reports whether ua[start:end] stands as a name of its own.
func isToken(ua string, start, end int, anchor string) bool {
	switch {
	case anchor != "" && start > 0, anchor == "exact" && end < len(ua):
		return false
	case anchor == "contact" && !strings.Contains(ua, contactPrefix):
		return false
	case start > 0 && isAlnum(ua[start-1]):
		return false
	case end < len(ua) && isAlnum(ua[end-1]) && isAlnum(ua[end]):
		return false
	}
	return !hasSuffixFold(ua[:start], "like ") // "TelegramBot (like TwitterBot)"
}

// isBotWord reports whether the bot word at ua[start:end] is a client's word
// for itself, not part of "Abbott" or of a phone's name.
func isBotWord(ua string, start, end int) bool {
	endsWord := end == len(ua) || !isLower(ua[end]) && !isUpper(ua[end])
	if !endsWord && (ua[start:end] != "Bot" || isLower(ua[end])) { // "AcmeBotCollector" counts
		return false
	}
	if hasSuffixFold(ua[:end], "cubot") {
		return false // apps repeat the phone's maker outside the device comment
	}
	if hasSuffixFold(ua[:end], "tweetbot") {
		return false // a person's app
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
