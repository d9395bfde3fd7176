package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr/geo"
	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/internal/traffic/report"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// LooseTrust and LooseTrustFix describe a server that believes the left-most forwarded address.
const (
	LooseTrust = "X-Forwarded-For is trusted without trusted_proxies_strict, " +
		"so a client can choose its own address and pass as Googlebot"
	LooseTrustFix = "add trusted_proxies_strict beside trusted_proxies"
)

// describeStatus describes a running gate.
func describeStatus(s decision.Status, now time.Time) string {
	var out strings.Builder
	describeNow(&out, s)
	if t := s.Today; t != nil {
		fmt.Fprintf(&out, "Today (UTC)\n  %s, %d of them from bots and %d from impostors\n", report.Plural(t.Requests, "request"), t.Bots, t.Impostors)
		fmt.Fprintf(&out, "  %d denied, %d throttled, %d challenged; %s of search crawlers\n",
			t.Denied, t.Throttled, t.Challenged, report.Plural(t.SearchRefusals, "refusal"))
	}
	writeSection(&out, "Lists", s.Lists, func(list verify.ListStatus) []string {
		return []string{list.ID, decision.DescribeList(list)}
	})
	fmt.Fprintf(&out, "Bots\n  %s\n", origins(s.Bots))
	if s.Feeds != nil {
		writeSection(&out, "Feeds", s.Feeds, func(feed decision.FeedStatus) []string { return []string{feed.Option, feedState(feed)} })
	}
	if s.Geo != nil {
		writeSection(&out, "Geo databases", s.Geo, func(database geo.Status) []string { return []string{database.String()} })
	}
	if s.GeoProblem != "" {
		fmt.Fprintf(&out, "  %s\n", s.GeoProblem)
	}
	writeSection(&out, "Signers whose keys have been looked for", s.Signers, func(signer verify.SignerStatus) []string {
		return nonEmpty(signer.Signer, report.Plural(signer.Keys, "key"), signer.Error)
	})
	writeSection(&out, "Brakes", s.Brakes, func(brake decision.BrakeStatus) []string {
		return []string{brake.String(), brake.Until.Sub(now).Round(time.Second).String() + " left"}
	})
	writeSection(&out, "Search crawlers being slowed", s.Slowed, func(p decision.SlowPeriod) []string {
		return []string{p.String()}
	})
	writeSection(&out, "Records of URLs refused to search crawlers", s.Refusals, func(u decision.RefusalUsage) []string {
		return []string{u.Kind, fmt.Sprintf("%d of %d", u.Records, u.Room), fmt.Sprintf("the filter behind them is %.0f%% full", 100*u.Overflow)}
	})
	if s.NoPassKey {
		out.WriteString("Challenges\n  off for a few seconds, until there is a key to sign passes with\n")
	}
	writeSection(&out, "robots.txt that cannot be read", s.Robots, func(file decision.RobotsStatus) []string {
		return []string{file.URL, file.Problem}
	})
	if hop := s.UntrustedHop; hop != nil {
		fmt.Fprintf(&out, "Untrusted hop\n  %s forwarded a crawler's request at %s; if it is yours, add it to trusted_proxies\n",
			hop.Address, hop.Time.UTC().Format(time.RFC3339))
	}
	if s.UserAgentHidden != nil {
		fmt.Fprintf(&out, "User-Agent\n  %s; %s\n", decision.UserAgentHidden, decision.UserAgentHiddenFix)
	}
	if s.Notify != nil {
		fmt.Fprintf(&out, "Notifications\n  %s\n", printable.Text(s.Notify.String()))
	}
	switch {
	case s.Store == nil:
	case s.Store.Up:
		out.WriteString("Store\n  in use\n")
	default:
		fmt.Fprintf(&out, "Store\n  unavailable, so this node runs from memory: %s\n", printable.Text(s.Store.Error))
	}
	return out.String()
}

// writeSection writes a title, and under it a row for each item.
func writeSection[T any](out *strings.Builder, title string, items []T, row func(T) []string) {
	var rows [][]string
	for _, item := range items {
		rows = append(rows, row(item))
	}
	if rows == nil {
		rows = [][]string{{"none"}}
	}
	out.WriteString(title + "\n")
	for line := range strings.Lines(columns(rows)) {
		out.WriteString("  " + line)
	}
}

// feedState says in a line how a feed stands.
func feedState(feed decision.FeedStatus) string {
	text := fmt.Sprintf("%s from %s, age %s", report.Plural(feed.Entries, "entry"), feed.Source, time.Duration(feed.AgeSeconds)*time.Second)
	if feed.Error != "" {
		text += "; last attempt: " + feed.Error
	}
	return text
}

// origins says where a catalogue's entries came from, as in "460 built-in, 2 config".
func origins(counts map[bots.Origin]int) string {
	var parts []string
	for _, origin := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[origin], " ", origin))
	}
	return strings.Join(parts, ", ")
}

// describeNow says what the dashboard opens with.
func describeNow(out *strings.Builder, s decision.Status) {
	now := report.AnswerNow(s)
	fmt.Fprintf(out, "Now\n  %s\n", now.Headline)
	for _, line := range slices.Concat(now.Lines, now.Rules) {
		fmt.Fprintf(out, "  %s: %s\n", line.Name, line.Text)
	}
	for _, note := range now.Notes {
		fmt.Fprintf(out, "  %s\n", note)
	}
	out.WriteString(report.LoadText(s) + "\n")
}
