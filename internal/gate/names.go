package gate

import (
	"hash/maphash"
	"strings"
	"sync/atomic"

	"github.com/botgate/botgate/verify/bots"
)

// recentNames remembers the robots.txt names of recent User-Agents, since a crawler
// repeats its own all day. The zero value is ready, and it is safe for concurrent use.
// It holds at most 256 User-Agents of 512 bytes: a newer one takes the older one's slot.
type recentNames struct {
	slots [256]atomic.Pointer[agentNames]
}

type agentNames struct {
	bot       *bots.Bot
	userAgent string
	names     []string
}

var namesSeed = maphash.MakeSeed()

// of returns bot.RobotsNames(userAgent).
func (r *recentNames) of(bot *bots.Bot, userAgent string) []string {
	const longestKept = 512
	if bot == nil || len(userAgent) > longestKept {
		return bot.RobotsNames(userAgent)
	}
	slot := &r.slots[maphash.String(namesSeed, userAgent)%uint64(len(r.slots))]
	known := slot.Load()
	if known == nil || known.bot != bot || known.userAgent != userAgent {
		kept := strings.Clone(userAgent) // it may be a small part of a large text
		known = &agentNames{bot: bot, userAgent: kept, names: bot.RobotsNames(kept)}
		slot.Store(known)
	}
	return known.names
}
