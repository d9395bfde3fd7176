package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/internal/traffic/stats"
)

// How many rows of a section are shown. JSON has more.
const (
	shownRows  = 15
	rankedRows = 8
)

// section is a finding as both the text and the page show it.
type section struct {
	ID, Title, About string
	// Empty is what to say when there are no rows. Without it the section is left out.
	Empty string
	// Half means that two such sections fit side by side.
	Half bool

	Columns []column
	Rows    [][]string
	// More counts the rows that are left out.
	More int
}

type column struct {
	Name string
	// Kind is a class of the page's style.
	Kind string
}

func words(name string) column      { return column{Name: name, Kind: "words"} }
func number(name string) column     { return column{Name: name, Kind: "number"} }
func clientText(name string) column { return column{Name: name, Kind: "client"} }

func ownText(name string) column { return column{Name: name, Kind: "client rule"} }
func moment(name string) column  { return column{Name: name, Kind: "time"} }

// withRows returns a section with a row for each of the first items.
func withRows[T any](s section, items []T, cells func(T) []string) section {
	s.More = max(len(items)-shownRows, 0)
	for _, item := range first(shownRows, items) {
		row := cells(item)
		for i := range row {
			row[i] = printable.Text(cmp.Or(row[i], "-"))
		}
		s.Rows = append(s.Rows, row)
	}
	return s
}

// shown leaves out the sections that have nothing to say.
func shown(sections ...section) []section {
	return slices.DeleteFunc(sections, func(s section) bool { return s.Rows == nil && s.Empty == "" })
}

// urgentSections come before the list of bots, and findingSections after it.
func urgentSections(r *stats.Report) []section {
	return shown(changes(r), searchRefusals(r))
}

func findingSections(r *stats.Report) []section {
	return shown(
		impostors(r), swarms(r),
		ranked(r, "networks", "Top networks", words("Network"), r.Anonymous.Networks),
		ranked(r, "paths", "Top paths", clientText("Path"), r.Anonymous.Paths),
		ranked(r, "user-agents", "Top User-Agents", clientText("User-Agent"), r.Anonymous.UserAgents),
		signals(r), challenges(r), violations(r), traps(r), backoffs(r), referrals(r), purposes(r), hosts(r),
		oversized(r), disguised(r), unlisted(r),
	)
}

func changes(r *stats.Report) section {
	s := section{
		ID:    "changes",
		Title: "Changes from the baseline",
		About: "Search crawlers come first.",
		Columns: []column{
			words("Bot"), words("Verdict"), words("Before"), words("After"), number("Requests"), clientText("Example"),
		},
	}
	if r.Compared {
		s.Empty = "No decision changes."
	}
	return withRows(s, r.Changes, func(c *stats.Change) []string {
		return []string{c.Bot, c.Verdict, c.Before, c.After, Count(c.Requests), c.Example}
	})
}

func searchRefusals(r *stats.Report) section {
	s := section{
		ID:    "search",
		Title: "Search crawlers refused or slowed",
		About: "Google drops a URL that answers a 4xx other than 429, or that answers 429 or 503 for days.",
		Columns: []column{
			words("Bot"), words("Status"), ownText("Rule"), number("Requests"),
			number("First"), number("Last"), number("Longest"), clientText("URL"),
		},
	}
	return withRows(s, r.SearchRefusals, func(s *stats.SearchRefusal) []string {
		bot := s.Bot
		if s.InDoubt {
			bot += " (in doubt)"
		}
		longest := duration(float64(s.LongestSeconds))
		return []string{
			bot, statusText(s.Status, s.Observed), s.Rule, Count(s.Requests), minute(s.First), minute(s.Last), longest, onHost(r, s.Host, s.Example),
		}
	})
}

func impostors(r *stats.Report) section {
	var requests, refused int
	for _, b := range r.Bots {
		requests += b.Impostors.Requests
		refused += b.Impostors.Sum()
	}
	s := section{
		ID:    "impostors",
		Title: "Impostors",
		About: fmt.Sprintf("These used a bot's name, and are proven not to be that bot: %s, %s refused.",
			Plural(requests, "request"), Count(refused)),
		Empty:   "No claim was disproven.",
		Columns: []column{words("Address"), words("Claimed"), number("Requests"), clientText("Example")},
	}
	return withRows(s, r.Impostors, func(i *stats.Impostor) []string {
		return []string{i.Address, i.Bot, Count(i.Requests), i.Example}
	})
}

func swarms(r *stats.Report) section {
	s := section{
		ID:    "swarms",
		Title: "Swarms",
		About: "Many addresses that name no bot, with a request or two each, on one kind of URL. " +
			"A limit for each address cannot stop this; protect can.",
		Columns: []column{
			clientText("URLs"), number("Requests"), number("Share"), number("Addresses"), number("Refused"),
			number("Upstream"), clientText("Example"),
		},
	}
	return withRows(s, r.Swarms, func(s *stats.Swarm) []string {
		return []string{
			s.Kind(), Count(s.Requests), Percent(s.Requests, r.Requests), roughly(s.Addresses), dashZero(s.Refused),
			duration(s.UpstreamSeconds), onHost(r, s.Host, s.Example),
		}
	})
}

// onHost puts the host before a URL, if the report has several.
func onHost(r *stats.Report, host, uri string) string {
	if len(r.Hosts) > 1 {
		return host + uri
	}
	return uri
}

func ranked(r *stats.Report, id, title string, name column, items []*stats.Ranked) section {
	s := section{
		ID:      id,
		Title:   title,
		About:   "Of the clients that name no bot.",
		Half:    true,
		Columns: []column{name, number("Requests"), number("Share")},
	}
	return withRows(s, first(rankedRows, items), func(item *stats.Ranked) []string {
		return []string{cmp.Or(item.Label(), "(none)"), Count(item.Requests), Percent(item.Requests, r.People.Requests)}
	})
}

func signals(r *stats.Report) section {
	grades := r.Anonymous.Browsers
	s := section{ID: "signals", Title: "Browser signals", Half: true}
	if len(grades) == 0 {
		return s
	}
	counts := []int{grades["plausible"], grades["suspect"], grades["fake"]}
	s.About = "Requests that claim to be a browser's: " + countList(counts, "plausible", "suspect", "fake") + "."
	s.Empty = s.About
	s.Columns = []column{words("Signal"), number("Requests"), number("Share")}
	return withRows(s, commonestFirst(r.Anonymous.Signals), func(name string) []string {
		n := r.Anonymous.Signals[name]
		return []string{name, Count(n), Percent(n, sum(counts))}
	})
}

func challenges(r *stats.Report) section {
	s := section{
		ID:      "challenges",
		Title:   "Challenges",
		About:   "People pass a challenge; most scrapers never try.",
		Columns: []column{words("Host"), number("Given"), number("Passed"), number("Share passed"), number("Would have been")},
	}
	if r.Replayed {
		s.About = "In a replay nobody passes, so a person is challenged on every request. Live, it is once."
	}
	challenged := slices.DeleteFunc(slices.Clone(r.Hosts), func(h *stats.Host) bool {
		return h.Challenged+h.Passed+h.Observed.Challenged == 0
	})
	return withRows(s, challenged, func(h *stats.Host) []string {
		passed := "" // The decision log alone shows no passes, and an access log alone no challenges.
		if h.Passed > 0 && h.Challenged >= h.Passed {
			passed = Percent(h.Passed, h.Challenged)
		}
		return []string{h.Host, dashZero(h.Challenged), dashZero(h.Passed), passed, dashZero(h.Observed.Challenged)}
	})
}

func violations(r *stats.Report) section {
	s := section{
		ID:      "violations",
		Title:   "robots.txt violations",
		About:   "A crawler may keep its copy of robots.txt for a day, and so break a new rule honestly.",
		Columns: []column{words("Bot"), ownText("Rule"), number("Requests"), clientText("Example")},
	}
	return withRows(s, r.Violations, func(v *stats.Violation) []string {
		return []string{v.Bot, v.Rule, Count(v.Requests), v.Example}
	})
}

func traps(r *stats.Report) section {
	s := section{
		ID:    "traps",
		Title: "Likely crawl traps",
		About: "Filters and calendars give a page more URLs than a crawler can ever finish.",
		Columns: []column{
			words("Kind"), clientText("Path"), clientText("Parameters"),
			number("URLs"), number("Requests"), clientText("Example"),
		},
	}
	return withRows(s, r.Traps, func(t *stats.Trap) []string {
		path := onHost(r, t.Host, t.Path)
		return []string{t.Kind, path, strings.Join(t.Parameters, ", "), roughly(t.URLs), Count(t.Requests), t.Example}
	})
}

func backoffs(r *stats.Report) section {
	s := section{
		ID:      "backoffs",
		Title:   "After a 429",
		About:   "Requests in the minute before a bot was told to slow down, and in the minute after, on average.",
		Half:    true,
		Columns: []column{words("Bot"), words("Slowed down"), number("Before"), number("After")},
	}
	told := slices.DeleteFunc(slices.Clone(r.Bots), func(b *stats.Bot) bool { return b.After429.Times == 0 })
	return withRows(s, told, func(b *stats.Bot) []string {
		a := b.After429
		return []string{b.Bot, slowedDown(a), Count(a.RequestsBefore / a.Times), Count(a.RequestsAfter / a.Times)}
	})
}

func slowedDown(b stats.Backoff) string {
	answer := "no"
	if 2*b.Slowed > b.Times {
		answer = "yes"
	}
	return fmt.Sprintf("%s (%s of %s)", answer, Count(b.Slowed), Plural(b.Times, "time"))
}

func referrals(r *stats.Report) section {
	s := section{
		ID:      "referrals",
		Title:   "What AI products send back",
		About:   "Visits that each one referred, beside the requests of its operator's AI bots. Apps often hide the referrer.",
		Half:    true,
		Columns: []column{words("Product"), number("Visits"), number("Crawled"), number("For each visit")},
	}
	return withRows(s, r.Referrals, func(f *stats.Referral) []string {
		var ratio string
		switch {
		case f.Visits == 0 || f.CrawlRequests == 0:
		case f.CrawlRequests < f.Visits:
			ratio = "<1"
		default:
			ratio = Count(f.CrawlRequests / f.Visits)
		}
		return []string{f.Product, dashZero(f.Visits), dashZero(f.CrawlRequests), ratio}
	})
}

var trafficColumns = []column{number("Requests"), number("Bytes"), number("Upstream"), number("Refused")}

func trafficCells(name string, t stats.Traffic) []string {
	return []string{name, Count(t.Requests), size(t.Bytes), duration(t.UpstreamSeconds), dashZero(t.Refused())}
}

func purposes(r *stats.Report) section {
	s := section{
		ID:      "purposes",
		Title:   "By purpose",
		About:   "Anonymous clients name no bot: they are people, apps and scripts.",
		Half:    true,
		Columns: append([]column{words("Purpose")}, trafficColumns...),
	}
	return withRows(s, r.Purposes, func(p *stats.Purpose) []string { return trafficCells(p.Purpose, p.Traffic) })
}

func hosts(r *stats.Report) section {
	s := section{
		ID:      "hosts",
		Title:   "By host",
		About:   "With the share of requests that claim to come from bots.",
		Half:    true,
		Columns: slices.Concat([]column{clientText("Host")}, trafficColumns, []column{number("Bots")}),
	}
	if len(r.Hosts) < 2 {
		return s
	}
	return withRows(s, r.Hosts, func(h *stats.Host) []string {
		return append(trafficCells(cmp.Or(h.Host, "(none)"), h.Traffic), Percent(h.BotRequests, h.Requests))
	})
}

func oversized(r *stats.Report) section {
	s := section{
		ID:      "oversized",
		Title:   "Pages larger than the crawler reads",
		About:   "The crawler ignores whatever lies past its limit.",
		Columns: []column{words("Bot"), number("Size"), number("Limit"), clientText("URL")},
	}
	return withRows(s, r.Oversized, func(o *stats.Oversized) []string {
		return []string{o.Bot, size(o.Bytes), size(o.Limit), o.URI}
	})
}

func disguised(r *stats.Report) section {
	s := section{
		ID:      "disguised",
		Title:   "Browsers at crawlers' addresses",
		About:   "These sent a browser's User-Agent from an address on a crawler's own list.",
		Columns: []column{words("Address"), words("List"), number("Requests"), clientText("User-Agent")},
	}
	return withRows(s, r.Disguised, func(d *stats.Disguised) []string {
		return []string{d.Address, d.List, Count(d.Requests), d.UserAgent}
	})
}

func unlisted(r *stats.Report) section {
	s := section{
		ID:      "unlisted",
		Title:   "Unlisted bots",
		About:   "These call themselves bots, and are not in the catalogue.",
		Columns: []column{words("Name"), number("Requests"), clientText("User-Agent")},
	}
	return withRows(s, r.Unlisted, func(u *stats.Unlisted) []string {
		return []string{u.Name, Count(u.Requests), u.UserAgent}
	})
}
