package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/internal/traffic/stats"
)

// WriteJSON writes the report for programs.
func WriteJSON(w io.Writer, r *stats.Report) error {
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	_, err = w.Write(append(printable.JSON(encoded), '\n'))
	return err
}

// WriteText writes the report for a terminal.
func WriteText(w io.Writer, r *stats.Report) error {
	out := new(bytes.Buffer)
	if text := banner(r); text != "" {
		fmt.Fprintf(out, "%s\n\n", text)
	}
	botRequests := r.Requests - r.People.Requests
	fmt.Fprintf(out, "%s, %s unreadable; %s.\n", Plural(r.Lines, "line"), Count(r.Skipped), period(r))
	fmt.Fprintf(out, "%s of %s (%s) claimed to come from bots.\n",
		Count(botRequests), Plural(r.Requests, "request"), Percent(botRequests, r.Requests))
	if n := swarmRequests(r); n > 0 {
		fmt.Fprintf(out, "Another %s (%s) came from swarms that name no bot.\n", Count(n), Percent(n, r.Requests))
	}
	for _, warning := range warningsOf(r) {
		fmt.Fprintf(out, "\nWARNING: %s\n", warning)
	}

	writeAnswers(out, r)
	for _, s := range slices.Concat(urgentSections(r), botSections(r), findingSections(r)) {
		writeSection(out, s)
	}
	fmt.Fprintf(out, "\nHow to read this\n")
	for _, note := range notesOf(r) {
		fmt.Fprintf(out, "  - %s\n", note)
	}
	fmt.Fprintf(out, "\nFor your site block\n\n%s\n", strings.Join(r.Advice, "\n"))
	_, err := out.WriteTo(w)
	return err
}

func swarmRequests(r *stats.Report) int {
	requests := 0
	for _, s := range r.Swarms {
		requests += s.Requests
	}
	return min(requests, r.People.Requests) // Two kinds of URL may overlap.
}

func writeAnswers(out *bytes.Buffer, r *stats.Report) {
	search := answerSearch(r, false)
	fmt.Fprintf(out, "\n%s\n  %s\n", search.Question, search.Headline)
	for _, note := range search.Notes {
		fmt.Fprintf(out, "  %s\n", note)
	}

	cost := answerCost(r)
	fmt.Fprintf(out, "\nWho costs us most?\n  %s\n", cost.Headline)
	var rows [][]string
	for _, line := range cost.Rows {
		rows = append(rows, []string{line.Share, line.Name, line.Detail})
	}
	writeRows(out, rows)
}

// botSections lists every bot. Impostors have lines of their own, so that their
// refusals are not read as the real bot's.
func botSections(r *stats.Report) []section {
	verdicts := section{Title: "Who crawled", Empty: "No bots."}
	costs := section{Title: "What it cost"}
	verdicts.Columns = []column{
		words("Bot"), number("Requests"), number("Verified"), number("Signed"), number("Unverified"),
		number("Violations"), words("Refused"), words("Why unverified"),
	}
	costs.Columns = []column{words("Bot"), number("Bytes"), number("Upstream time"), words("Over time"), words("Statuses")}
	for _, b := range r.Bots {
		name := printable.Text(b.Bot)
		if b.Own.Requests > 0 {
			verdicts.Rows = append(verdicts.Rows, []string{
				name, Count(b.Own.Requests), dashZero(b.Verified), dashZero(b.Signed), dashZero(b.Unverified),
				dashZero(b.RobotsViolations), cmp.Or(outcomeText(b.Own), "-"), cmp.Or(whyUnverified(b), "-"),
			})
		}
		if b.Spoofed > 0 {
			verdicts.Rows = append(verdicts.Rows, []string{
				"impostors of " + name, Count(b.Spoofed), "-", "-", "-", "-", cmp.Or(outcomeText(b.Impostors), "-"), "-",
			})
			name += " and impostors"
		}
		costs.Rows = append(costs.Rows, []string{
			name, size(b.Bytes), duration(b.UpstreamSeconds), sparkline(b.Timeline), statusMix(b),
		})
	}
	return shown(verdicts, costs)
}

// outcomeText lists the refusals of some traffic, real and observed.
func outcomeText(t stats.Traffic) string {
	counts := []int{t.Denied, t.Throttled, t.Challenged, t.Passed, t.Observed.Sum()}
	return countList(counts, "denied", "throttled", "challenged", "passed", "would have been")
}

func writeSection(out *bytes.Buffer, s section) {
	fmt.Fprintf(out, "\n%s\n", s.Title)
	if s.Rows == nil {
		fmt.Fprintf(out, "  %s\n", s.Empty)
		return
	}
	if s.About != "" {
		fmt.Fprintf(out, "  %s\n", s.About)
	}
	var names []string
	for _, c := range s.Columns {
		names = append(names, c.Name)
	}
	rows := append([][]string{names}, s.Rows...)
	if s.Half && s.Columns[0].Kind == "client" {
		// Long text goes last, where it does not push the numbers off the screen.
		for i, row := range rows {
			rows[i] = append(slices.Clone(row[1:]), row[0])
		}
	}
	writeRows(out, rows)
	if s.More > 0 {
		fmt.Fprintf(out, "  and %d more, which --format json lists\n", s.More)
	}
}

func writeRows(out *bytes.Buffer, rows [][]string) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintf(table, "  %s\n", strings.Join(row, "\t"))
	}
	_ = table.Flush() // into memory
}

func sparkline(values []int) string {
	levels := []rune("·▁▂▃▄▅▆▇█")
	sums := condense(values, 24)
	peak := peakOf(sums)
	var line []rune
	for _, n := range sums {
		line = append(line, levels[(n*(len(levels)-1)+peak-1)/peak])
	}
	return string(line)
}
