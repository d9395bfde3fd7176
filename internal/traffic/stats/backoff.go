package stats

import (
	"hash/maphash"
	"net/http"
	"strings"
	"time"

	"github.com/botgate/botgate/verify/bots"
)

const (
	// backoffSeconds is how long a bot is watched before and after a 429.
	backoffSeconds = 60
	// minBackoffRequests is the least, before or after, that shows a pace.
	minBackoffRequests = 5
	// maxPaces bounds the pairs of bot and host that are watched at once.
	maxPaces = 2000
)

// pace is a bot's recent requests to one host.
type pace struct {
	// recent counts the requests of each second up to latest, by that second's remainder.
	recent [backoffSeconds]uint16
	latest int64

	// refusedAt is the time of the 429 whose effect is being watched, or 0.
	refusedAt     int64
	before, after int
	host, bot     string
}

// countPace compares the minute after a 429 with the minute before. Only a 429
// that the bot really got counts, not one of a replay.
func (c *Counter) countPace(r *request) {
	if r.Bot == bots.Unlisted.ID {
		return // That is many clients.
	}
	id := maphash.Comparable(seed, [...]string{r.Bot, r.host})
	p, known := c.paces[id]
	if !known && len(c.paces) >= maxPaces {
		return
	}
	now := max(r.Time.Unix(), p.latest)
	c.finishBackoff(&p, now)
	for second := max(p.latest, now-backoffSeconds) + 1; second <= now; second++ {
		p.recent[uint64(second)%backoffSeconds] = 0
	}
	p.latest = now
	p.recent[uint64(now)%backoffSeconds]++

	switch {
	case p.refusedAt != 0:
		p.after++
	case r.Response.Status == http.StatusTooManyRequests:
		p.refusedAt = now
		p.before = 0
		p.after = 0
		for _, n := range p.recent {
			p.before += int(n)
		}
		if p.bot == "" {
			p.host = strings.Clone(r.host)
			p.bot = keep(r.Bot)
		}
	}
	c.paces[id] = p
}

// finishBackoff counts the effect of a 429 once its minute is over.
func (c *Counter) finishBackoff(p *pace, now int64) {
	if p.refusedAt == 0 || now <= p.refusedAt+backoffSeconds {
		return
	}
	p.refusedAt = 0
	if max(p.before, p.after) < minBackoffRequests {
		return
	}
	effect := Backoff{Times: 1, RequestsBefore: p.before, RequestsAfter: p.after}
	if 2*p.after <= p.before {
		effect.Slowed = 1
	}
	if c.tally.Empty() {
		c.tally.Cover(time.Unix(now, 0).UTC())
	}
	if row := c.tally.Backoffs.count(key{Host: p.host, Name: p.bot}, c.Limits.Rows, nil); row != nil {
		row.Value = row.Value.plus(effect)
	}
}

// finishBackoffs also counts the bots that never came back, and forgets them.
func (c *Counter) finishBackoffs(now int64) {
	for id, p := range c.paces {
		c.finishBackoff(&p, now)
		if p.refusedAt == 0 && now > p.latest+backoffSeconds {
			delete(c.paces, id)
		} else {
			c.paces[id] = p
		}
	}
}

func (b Backoff) plus(other Backoff) Backoff {
	b.Times += other.Times
	b.Slowed += other.Slowed
	b.RequestsBefore += other.RequestsBefore
	b.RequestsAfter += other.RequestsAfter
	return b
}
