package audit

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/accesslog"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// findings gathers the things that a site's owner may want to act on.
type findings struct {
	unlisted   table[*Unlisted]
	impostors  table[*Impostor]
	violations table[*Violation]
	refusals   table[*SearchRefusal]
	traps      table[*Trap]
	oversized  table[*Oversized]
	disguised  table[*Disguised]
	changes    table[*Change]
	// refusedSince holds the first maxRemembered pages that are being kept from a search crawler.
	refusedSince map[store.Page]time.Time
}

func newFindings() findings {
	return findings{
		table[*Unlisted]{}, table[*Impostor]{}, table[*Violation]{}, table[*SearchRefusal]{},
		table[*Trap]{}, table[*Oversized]{}, table[*Disguised]{}, table[*Change]{}, map[store.Page]time.Time{},
	}
}

func (f *findings) fill(r *Report) {
	r.Unlisted, r.Impostors = first(listedRows, f.unlisted.rows()), first(listedRows, f.impostors.rows())
	r.Violations, r.SearchRefusals = first(listedRows, f.violations.rows()), first(listedRows, f.refusals.rows())
	r.Oversized, r.Disguised = first(listedRows, f.oversized.rows()), first(listedRows, f.disguised.rows())
	r.Traps = first(listedRows, likelyTraps(f.traps.rows()))

	isSearch := func(c *Change) bool { return c.Search }
	r.Changes = slices.Concat(slices.DeleteFunc(f.changes.rows(), func(c *Change) bool { return !c.Search }), slices.DeleteFunc(f.changes.rows(), isSearch))
	r.Changes = append([]*Change{}, first(listedRows, r.Changes)...)
}

// note looks at a request that claims to be a bot's.
func (f *findings) note(e *accesslog.Entry, v *gate.Visit) {
	id := &v.Identity
	if id.Verdict == verify.Spoofed {
		f.impostors.add(key{addressText(v), id.Bot.ID}, func(k key) *Impostor { return &Impostor{Address: k[0], Bot: k[1], Example: keep(e.URI)} })
		return
	}
	if id.Bot == bots.Unlisted {
		name := cmp.Or(id.Signer, bots.OwnName(e.UserAgent), "(no name)")
		f.unlisted.add(key{name}, func(k key) *Unlisted { return &Unlisted{Name: k[0], UserAgent: keep(e.UserAgent)} })
	}
	if v.Robots.Disallowed {
		f.violations.add(key{id.Bot.ID, v.Robots.Text}, func(k key) *Violation { return &Violation{Bot: k[0], Rule: k[1], Example: keep(e.URI)} })
	}
	if isSearchCrawler(id) {
		f.noteSearch(e, v)
	}
	f.noteTrap(e)
	f.noteSize(e, id.Bot)
}

func isSearchCrawler(id *verify.Identity) bool {
	return id.VerifiedSearch() || id.ClaimsSearch() && (id.InDoubt() || id.Reason == verify.OldLog)
}

func addressText(v *gate.Visit) string {
	if !v.Addr.IsValid() {
		return "(unknown)"
	}
	return v.Addr.String()
}

func (f *findings) noteSearch(e *accesslog.Entry, v *gate.Visit) {
	d, bot := &v.Decision, v.Identity.Bot.ID
	if !d.Refuses() {
		if len(f.refusedSince) > 0 {
			delete(f.refusedSince, store.PageOf(bot, e.Host, e.URI))
		}
		return
	}
	row := f.refusals.add(key{bot, strconv.Itoa(d.Status), d.Rule}, func(k key) *SearchRefusal {
		return &SearchRefusal{Bot: bot, Status: d.Status, Rule: k[2], First: e.Time, Last: e.Time, Example: keep(e.URI)}
	})
	if e.Time.Before(row.First) {
		row.First = e.Time
	} else if e.Time.After(row.Last) {
		row.Last = e.Time
	}
	page := store.PageOf(bot, e.Host, e.URI)
	since, ok := f.refusedSince[page]
	if !ok && len(f.refusedSince) < maxRemembered {
		f.refusedSince[page] = e.Time
	}
	if seconds := int64(e.Time.Sub(since).Seconds()); ok && seconds > row.LongestSeconds {
		row.LongestSeconds, row.Example = seconds, keep(e.URI)
	}
}

// notPages are downloads that no crawler reads as a page.
var notPages = strings.Fields(".7z .avif .bz2 .deb .dmg .exe .gif .gz .iso .jar .jpeg .jpg .mov .mp3 .mp4 .png .rpm .tar .tgz .webm .webp .xz .zip .zst")

func (f *findings) noteSize(e *accesslog.Entry, bot *bots.Bot) {
	limit := bot.ReadsMB << 20
	if limit == 0 || e.Bytes <= limit || e.Status != http.StatusOK {
		return
	}
	file, _, _ := strings.Cut(e.URI, "?")
	extension := strings.ToLower(path.Ext(file))
	if extension == ".pdf" || e.Detail != nil && strings.HasPrefix(e.Detail.ContentType, "application/pdf") {
		limit = max(limit, bot.ReadsPDFMB<<20)
	}
	if e.Bytes > limit && !slices.Contains(notPages, extension) {
		row := f.oversized.add(key{bot.ID, e.URI}, func(k key) *Oversized { return &Oversized{Bot: bot.ID, URI: k[1], Limit: limit} })
		row.Bytes = max(row.Bytes, e.Bytes)
	}
}

func (f *findings) noteDisguised(e *accesslog.Entry, v *gate.Visit, list string) {
	f.disguised.add(key{addressText(v)}, func(k key) *Disguised { return &Disguised{Address: k[0], List: list, UserAgent: keep(e.UserAgent)} })
}

// compare notes a request that the baseline answers differently.
func (f *findings) compare(e *accesslog.Entry, before, after *gate.Visit) {
	if before.Decision.Status == after.Decision.Status {
		return
	}
	id, bot := &after.Identity, "(people)"
	if id.Bot != nil {
		bot = id.Bot.ID
	}
	f.changes.add(key{bot, id.Verdict.String(), outcome(&before.Decision), outcome(&after.Decision)}, func(k key) *Change {
		return &Change{Bot: k[0], Verdict: k[1], Search: isSearchCrawler(id), Before: k[2], After: k[3], Example: keep(e.URI)}
	})
}

func outcome(d *gate.Decision) string {
	if !d.Refuses() {
		return "allow"
	}
	return fmt.Sprintf("%d (%s)", d.Status, d.Rule)
}
