package stats

import (
	"cmp"
	"hash/maphash"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// declinedUse is the Code of a violation that is of a preference, not of a Disallow.
const declinedUse = 1

// countBot looks at a request that claims to be a bot's.
func (c *Counter) countBot(r *request) {
	t := c.tally
	t.RobotsChecked = t.RobotsChecked || r.Robots != ""
	name := clip(r.Bot)
	if r.verdict == verify.Spoofed {
		c.countWithURL(&t.Impostors, key{Host: r.host, Name: name, Addr: r.ClientIP}, r)
		return
	}
	if r.Bot == bots.Unlisted.ID {
		own := cmp.Or(r.Signer, bots.OwnName(clip(r.UserAgent)), "(no name)")
		c.countWithUserAgent(&t.Unlisted, key{Host: r.host, Name: clip(own)}, r)
	}
	if r.Robots == decision.RobotsDisallowed {
		c.countWithURL(&t.Violations, key{Host: r.host, Name: name, Detail: clip(r.RobotsRule)}, r)
	} else if r.Preference != "" {
		c.countWithURL(&t.Violations, key{Host: r.host, Name: name, Detail: clip(r.Preference), Code: declinedUse}, r)
	}
	if r.search != notSearch {
		c.countSearch(r)
	}
	c.countPace(r)
	c.countTrap(r)
	c.countSize(r)
}

func (c *Counter) countWithURL(t *table[example], k key, r *request) {
	if row := t.count(k, c.Limits.Rows, nil); row != nil && row.Value == "" {
		row.Value = example(r.shownURI())
	}
}

func (c *Counter) countWithUserAgent(t *table[example], k key, r *request) {
	if row := t.count(k, c.Limits.Rows, nil); row != nil && row.Value == "" {
		row.Value = example(keep(r.UserAgent))
	}
}

// maxRefusedPages bounds the pages that are timed while they are refused.
const maxRefusedPages = 20_000

// refusals is one way in which a search crawler was turned away.
type refusals struct {
	Span span `json:"span"`
	// LongestSeconds is the longest that one URL, Example, was refused without being served.
	LongestSeconds int64  `json:"longest_seconds,omitempty"`
	Example        string `json:"example"`
}

func (r refusals) plus(other refusals) refusals {
	r.Span = r.Span.plus(other.Span)
	if r.Example == "" || other.LongestSeconds > r.LongestSeconds {
		r.LongestSeconds = other.LongestSeconds
		r.Example = other.Example
	}
	return r
}

// blockStatuses are those that sites choose for a client that they do not want,
// beside the ones that count as a refusal of anyone. 444 is nginx's closed connection.
var blockStatuses = []int{http.StatusNotAcceptable, http.StatusTeapot, 444, http.StatusUnavailableForLegalReasons}

func (c *Counter) countSearch(r *request) {
	if r.status == 0 && !c.Replayed && slices.Contains(blockStatuses, r.Response.Status) {
		r.status = r.Response.Status
	}
	if r.status == 0 && len(c.refusedSince) == 0 {
		return
	}
	page := maphash.Comparable(seed, [...]string{r.Bot, r.host, r.URI})
	if r.status == 0 {
		delete(c.refusedSince, page)
		return
	}
	row := &c.tally.Refusals.count(key{
		Host:     r.host,
		Name:     clip(r.Bot),
		Code:     int32(r.status),
		Detail:   clip(r.rule),
		Observed: r.observed,
		Search:   r.search,
	}, c.Limits.Rows).Value
	row.Span.include(r.Time)

	var seconds int64
	if since, ok := c.refusedSince[page]; ok {
		seconds = r.Time.Unix() - since
	} else if c.hasRoomToTime(r) {
		c.refusedSince[page] = r.Time.Unix()
	}
	if row.Example == "" || seconds > row.LongestSeconds {
		row.LongestSeconds = seconds
		row.Example = r.shownURI()
	}
}

// hasRoomToTime keeps half of the room for verified crawlers, since anyone can be in doubt.
func (c *Counter) hasRoomToTime(r *request) bool {
	if r.search == verifiedSearch {
		return len(c.refusedSince) < maxRefusedPages
	}
	return len(c.refusedSince) < maxRefusedPages/2
}

// forgetOldRefusals makes room by dropping pages that were first refused long ago.
func (c *Counter) forgetOldRefusals(now time.Time) {
	const longAgo = 35 * 24 * time.Hour
	if len(c.refusedSince) >= maxRefusedPages/2 {
		maps.DeleteFunc(c.refusedSince, func(_ uint64, since int64) bool { return since < now.Add(-longAgo).Unix() })
	}
}

// pageSize is a page that is larger than a crawler reads.
type pageSize struct {
	Bytes int64 `json:"bytes"`
	Limit int64 `json:"limit"`
}

func (p pageSize) plus(other pageSize) pageSize {
	return pageSize{Bytes: max(p.Bytes, other.Bytes), Limit: max(p.Limit, other.Limit)}
}

func (c *Counter) countSize(r *request) {
	const megabyte = 1 << 20
	if r.cost.Bytes <= megabyte || r.Response.Status != http.StatusOK {
		return
	}
	bot := c.Directory.Catalogue().Bot(r.Bot)
	if bot == nil || bot.ReadsMB == 0 {
		return
	}
	limit := bot.ReadsMB * megabyte
	kind := fileKindOf(r.path)
	if kind == pdfFile || strings.HasPrefix(r.Response.ContentType, "application/pdf") {
		limit = max(limit, bot.ReadsPDFMB*megabyte)
	}
	if r.cost.Bytes <= limit || kind == imageFile || kind == downloadFile {
		return
	}
	k := key{Host: r.host, Name: bot.ID, Detail: r.shownURI()}
	if row := c.tally.Oversized.count(k, c.Limits.Rows, nil); row != nil {
		row.Value = row.Value.plus(pageSize{Bytes: r.cost.Bytes, Limit: limit})
	}
}
