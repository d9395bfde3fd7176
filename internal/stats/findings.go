package stats

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/decision"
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
func (f *findings) note(r *decision.Record, bot *bots.Bot) {
	if verdictOf(r) == verify.Spoofed {
		f.impostors.add(key{addressText(r), r.Bot}, func(k key) *Impostor { return &Impostor{Address: k[0], Bot: k[1], Example: keep(r.URI)} })
		return
	}
	if r.Bot == bots.Unlisted.ID {
		name := cmp.Or(r.Signer, bots.OwnName(r.UserAgent), "(no name)")
		f.unlisted.add(key{name}, func(k key) *Unlisted { return &Unlisted{Name: k[0], UserAgent: keep(r.UserAgent)} })
	}
	if r.Robots == decision.RobotsDisallowed {
		f.violations.add(key{r.Bot, r.RobotsRule}, func(k key) *Violation { return &Violation{Bot: k[0], Rule: k[1], Example: keep(r.URI)} })
	}
	if isSearchCrawler(r) {
		f.noteSearch(r)
	}
	f.noteTrap(r)
	if bot != nil {
		f.noteSize(r, bot)
	}
}

func isSearchCrawler(r *decision.Record) bool {
	id := verify.Identity{Verdict: verdictOf(r), Reason: verify.Reason(r.Reason)}
	return r.VerifiedSearch() || r.Purpose == string(bots.Search) && (id.InDoubt() || id.Reason == verify.OldLog)
}

func addressText(r *decision.Record) string {
	if !r.ClientIP.IsValid() {
		return "(unknown)"
	}
	return r.ClientIP.String()
}

func (f *findings) noteSearch(r *decision.Record) {
	bot := r.Bot
	if !r.Refuses() {
		if len(f.refusedSince) > 0 {
			delete(f.refusedSince, store.PageOf(bot, r.Host, r.URI))
		}
		return
	}
	row := f.refusals.add(key{bot, strconv.Itoa(r.Status), r.Rule}, func(k key) *SearchRefusal {
		return &SearchRefusal{Bot: bot, Status: r.Status, Rule: k[2], First: r.Time, Last: r.Time, Example: keep(r.URI)}
	})
	if r.Time.Before(row.First) {
		row.First = r.Time
	} else if r.Time.After(row.Last) {
		row.Last = r.Time
	}
	page := store.PageOf(bot, r.Host, r.URI)
	since, ok := f.refusedSince[page]
	if !ok && len(f.refusedSince) < maxRemembered {
		f.refusedSince[page] = r.Time
	}
	if seconds := int64(r.Time.Sub(since).Seconds()); ok && seconds > row.LongestSeconds {
		row.LongestSeconds, row.Example = seconds, keep(r.URI)
	}
}

// notPages are downloads that no crawler reads as a page.
var notPages = strings.Fields(".7z .avif .bz2 .deb .dmg .exe .gif .gz .iso .jar .jpeg .jpg .mov .mp3 .mp4 .png .rpm .tar .tgz .webm .webp .xz .zip .zst")

func (f *findings) noteSize(r *decision.Record, bot *bots.Bot) {
	limit := bot.ReadsMB << 20
	if limit == 0 || r.Response.Bytes <= limit || r.Response.Status != http.StatusOK {
		return
	}
	file, _, _ := strings.Cut(r.URI, "?")
	extension := strings.ToLower(path.Ext(file))
	if extension == ".pdf" || strings.HasPrefix(r.Response.ContentType, "application/pdf") {
		limit = max(limit, bot.ReadsPDFMB<<20)
	}
	if r.Response.Bytes > limit && !slices.Contains(notPages, extension) {
		row := f.oversized.add(key{bot.ID, r.URI}, func(k key) *Oversized { return &Oversized{Bot: bot.ID, URI: k[1], Limit: limit} })
		row.Bytes = max(row.Bytes, r.Response.Bytes)
	}
}

func (f *findings) noteDisguised(r *decision.Record, list string) {
	f.disguised.add(key{addressText(r)}, func(k key) *Disguised { return &Disguised{Address: k[0], List: list, UserAgent: keep(r.UserAgent)} })
}

// Compare notes a request that the baseline answers differently.
func (t *Tally) Compare(before, after *decision.Record) {
	if before.Status == after.Status {
		return
	}
	bot := cmp.Or(after.Bot, "(people)")
	t.changes.add(key{bot, after.Verdict, outcome(before), outcome(after)}, func(k key) *Change {
		return &Change{Bot: k[0], Verdict: k[1], Search: isSearchCrawler(after), Before: k[2], After: k[3], Example: keep(after.URI)}
	})
}

func outcome(r *decision.Record) string {
	if !r.Refuses() {
		return "allow"
	}
	return fmt.Sprintf("%d (%s)", r.Status, r.Rule)
}
