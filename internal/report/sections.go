package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/botgate/botgate/internal/printable"
	"github.com/botgate/botgate/internal/stats"
)

// shownRows is how many rows of a finding are shown. JSON has more.
const shownRows = 15

// section is a finding as both the text and the page show it.
type section struct {
	Title, About string
	// Empty is what to say when there are no rows; without it the section is left out.
	Empty   string
	Columns []column
	Rows    [][]string
	More    int
}

type column struct {
	Name string
	// Kind is "number", "client" for a client's own text, or "".
	Kind string
}

// newSection takes columns as "Name", "#Number" or "$Client text".
func newSection[R any](title, about, empty string, rows []R, columns []string, cells func(R) []string) section {
	s := section{Title: title, About: about, Empty: empty, More: max(len(rows)-shownRows, 0)}
	for _, name := range columns {
		s.Columns = append(s.Columns, column{strings.TrimLeft(name, "#$"), map[byte]string{'#': "number", '$': "client"}[name[0]]})
	}
	for _, row := range first(shownRows, rows) {
		texts := cells(row)
		for i := range texts {
			texts[i] = printable.Text(texts[i])
		}
		s.Rows = append(s.Rows, texts)
	}
	return s
}

func sectionsOf(r *stats.Report) []section {
	unchanged := ""
	if r.Compared {
		unchanged = "No decision changes."
	}
	all := []section{
		newSection("Changes from the baseline", "Search crawlers come first.", unchanged, r.Changes,
			[]string{"Bot", "Verdict", "Before", "After", "#Requests", "$Example"},
			func(c *stats.Change) []string {
				return []string{c.Bot, c.Verdict, c.Before, c.After, count(c.Requests), c.Example}
			}),
		newSection("Search crawlers refused", "Google drops a URL that answers a 4xx other than 429, or that answers 429 or 503 for days.",
			"No search crawler was refused or slowed.", r.SearchRefusals,
			[]string{"Bot", "Status", "Rule", "#Requests", "First", "Last", "#Longest", "$URL"},
			func(s *stats.SearchRefusal) []string {
				longest := span(time.Duration(s.LongestSeconds) * time.Second)
				return []string{s.Bot, fmt.Sprint(s.Status), cmp.Or(s.Rule, "-"), count(s.Requests), minute(s.First), minute(s.Last), longest, s.Example}
			}),
		newSection("Impostors", "These addresses used a bot's name, and are proven not to be that bot.", "No claim was disproven.", r.Impostors,
			[]string{"Address", "Claimed", "#Requests", "$Example"},
			func(i *stats.Impostor) []string { return []string{i.Address, i.Bot, count(i.Requests), i.Example} }),
		newSection("robots.txt violations", "A crawler may keep its copy of robots.txt for a day, and so break a new rule honestly.", "", r.Violations,
			[]string{"Bot", "$Rule", "#Requests", "$Example"},
			func(v *stats.Violation) []string { return []string{v.Bot, v.Rule, count(v.Requests), v.Example} }),
		newSection("Likely crawl traps", "Combinations of parameters, and calendars, have no last page.", "", r.Traps,
			[]string{"Kind", "$Path", "$Parameters", "#URLs", "#Requests", "$Example"},
			func(t *stats.Trap) []string {
				urls := count(t.URLs)
				if t.URLs == stats.MaxTrapURLs {
					urls += "+"
				}
				return []string{t.Kind, t.Path, cmp.Or(strings.Join(t.Parameters, ", "), "-"), urls, count(t.Requests), t.Example}
			}),
		newSection("Pages larger than the crawler reads", "The crawler ignores whatever lies past its limit.", "", r.Oversized,
			[]string{"Bot", "#Size", "#Limit", "$URL"},
			func(o *stats.Oversized) []string { return []string{o.Bot, size(o.Bytes), size(o.Limit), o.URI} }),
		newSection("Browsers at crawlers' addresses", "These sent a browser's User-Agent from an address on a crawler's own list.", "", r.Disguised,
			[]string{"Address", "List", "#Requests", "$User-Agent"},
			func(d *stats.Disguised) []string { return []string{d.Address, d.List, count(d.Requests), d.UserAgent} }),
		newSection("Unlisted bots", "These call themselves bots, and are not in the catalogue.", "", r.Unlisted,
			[]string{"Name", "#Requests", "$User-Agent"},
			func(u *stats.Unlisted) []string { return []string{u.Name, count(u.Requests), u.UserAgent} }),
	}
	return slices.DeleteFunc(all, func(s section) bool { return s.Rows == nil && s.Empty == "" })
}

// refusalSource says whose refusals the report counts.
func refusalSource(r *stats.Report) string {
	if !r.Replayed {
		return "Refusals are those in the log: 401 and 403 count as denied, 429 and 503 as throttled."
	}
	return fmt.Sprintf("Refusals are those that the given rules would have made. Of people's requests, they would have denied %s and throttled %s.",
		count(r.People.Denied), count(r.People.Throttled))
}

func period(r *stats.Report) string {
	if r.Requests == 0 {
		return "no requests"
	}
	return minute(r.From) + " to " + minute(r.To) + " UTC"
}

func count(n int) string        { return humanize.Comma(int64(n)) }
func size(n int64) string       { return humanize.IBytes(uint64(max(n, 0))) }
func minute(t time.Time) string { return t.UTC().Format("2006-01-02 15:04") }

// blankZero keeps a table of mostly zeros readable.
func blankZero(n int) string {
	if n == 0 {
		return "-"
	}
	return count(n)
}

func percent(part, whole int) string {
	if part > 0 && 100*part < whole {
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(max(whole, 1)))
}

func span(d time.Duration) string {
	switch {
	case d == 0:
		return "-"
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%.3g s", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.3g h", d.Hours())
	}
	return fmt.Sprintf("%.3g days", d.Hours()/24)
}

func upstream(t stats.Traffic) string {
	return span(time.Duration(t.UpstreamSeconds * float64(time.Second)))
}

// statusMix gives the share of each class of status, as in "2xx 90%, 4xx 10%".
func statusMix(b *stats.Bot) string {
	var classes [10]int
	total := 0
	for status, n := range b.Statuses {
		classes[status/100] += n
		total += n
	}
	var parts []string
	for class, n := range classes {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%dxx %s", class, percent(n, total)))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "-")
}

// whyUnverified lists the reasons, the commonest first.
func whyUnverified(b *stats.Bot) string {
	reasons := slices.SortedFunc(maps.Keys(b.Reasons), func(x, y string) int {
		return cmp.Or(cmp.Compare(b.Reasons[y], b.Reasons[x]), cmp.Compare(x, y))
	})
	return printable.Text(strings.Join(reasons, ", "))
}
