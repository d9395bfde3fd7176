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

	"github.com/botgate/botgate/internal/printable"
	"github.com/botgate/botgate/internal/stats"
)

// WriteJSON writes the report for programs.
func WriteJSON(w io.Writer, r *stats.Report) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// WriteText writes the report for a terminal.
func WriteText(w io.Writer, r *stats.Report) error {
	var out bytes.Buffer
	botRequests := r.Requests - r.People.Requests
	fmt.Fprintf(&out, "%s lines, %s unreadable; %s.\n", count(r.Lines), count(r.Skipped), period(r))
	fmt.Fprintf(&out, "%s of %s requests (%s) claimed to come from bots.\n", count(botRequests), count(r.Requests), percent(botRequests, r.Requests))
	for _, warning := range r.Warnings {
		fmt.Fprintf(&out, "\nWARNING: %s\n", warning)
	}
	fmt.Fprintln(&out)
	for _, note := range notesOf(r) {
		fmt.Fprintf(&out, "- %s\n", note)
	}

	var verdicts, costs [][]string
	for _, b := range r.Bots {
		name := printable.Text(b.Bot)
		verdicts = append(verdicts, []string{
			name, count(b.Requests), blankZero(b.Verified), blankZero(b.Signed), blankZero(b.Unverified), blankZero(b.Spoofed),
			blankZero(b.RobotsViolations), blankZero(b.Denied), blankZero(b.Throttled), cmp.Or(whyUnverified(b), "-"),
		})
		costs = append(costs, []string{name, size(b.Bytes), upstream(b.Traffic), sparkline(b.Timeline), statusMix(b)})
	}
	writeTable(&out, "Who crawled", "No bots.", verdicts, "Bot", "Requests", "Verified", "Signed", "Unverified", "Spoofed", "Violations", "Denied", "Throttled", "Why unverified")
	writeTable(&out, "What it cost", "Nothing.", costs, "Bot", "Bytes", "Upstream time", "Over time", "Statuses")
	for _, s := range sectionsOf(r) {
		var names []string
		for _, c := range s.Columns {
			names = append(names, c.Name)
		}
		if writeTable(&out, s.Title, s.Empty, s.Rows, names...); s.More > 0 {
			fmt.Fprintf(&out, "  and %d more, which --format json lists\n", s.More)
		}
	}
	fmt.Fprintf(&out, "\nFor your site block\n\n%s\n", strings.Join(r.Advice, "\n"))
	_, err := out.WriteTo(w)
	return err
}

func notesOf(r *stats.Report) []string {
	notes := append([]string{refusalSource(r)}, r.Notes...)
	for _, problem := range r.Unreadable {
		notes = append(notes, printable.Text(problem))
	}
	return notes
}

func writeTable(out *bytes.Buffer, title, empty string, rows [][]string, columns ...string) {
	if fmt.Fprintf(out, "\n%s\n", title); rows == nil {
		fmt.Fprintf(out, "  %s\n", empty)
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{columns}, rows...) {
		fmt.Fprintf(table, "  %s\n", strings.Join(row, "\t"))
	}
	_ = table.Flush() // into memory
}

func sparkline(values []int) string {
	const width = 24
	var sums []int
	for chunk := range slices.Chunk(values, max((len(values)+width-1)/width, 1)) {
		sums = append(sums, sum(chunk))
	}
	levels, peak := []rune("·▁▂▃▄▅▆▇█"), slices.Max(append(sums, 1))
	var line []rune
	for _, n := range sums {
		line = append(line, levels[(n*(len(levels)-1)+peak-1)/peak])
	}
	return string(line)
}

func sum(values []int) (total int) {
	for _, n := range values {
		total += n
	}
	return total
}
