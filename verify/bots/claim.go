package bots

import (
	"slices"
	"strings"
)

// botWords are the words by which a client outside the catalogue says that it is a bot.
var botWords = []string{"bot", "crawl", "crawler", "spider", contactPrefix}

const contactPrefix = "+http"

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

// Claim returns the bot that a User-Agent claims to be, Unlisted, or nil for a
// client that does not say that it is a bot. The leftmost token wins, then the
// longest. But a token that the owner has given wins over any but a search
// crawler's, since the owner's bot may be built on a tool that names itself first.
func (c *Catalogue) Claim(userAgent string) *Bot {
	var configured, listed, named leftmost
	var saysBot bool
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
			if slices.ContainsFunc(p.bot.OwnersTokens, func(token string) bool { return strings.EqualFold(token, p.text) }) {
				configured.offer(p.bot, start, end)
			}
		}
	})
	switch {
	case configured.bot != nil && listed.bot.Purpose != Search:
		return configured.bot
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
