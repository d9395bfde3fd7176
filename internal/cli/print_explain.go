package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"text/tabwriter"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/text/printable"
	"github.com/botgate/botgate/internal/traffic/report"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// columns aligns rows, and makes each cell safe for a terminal.
func columns(rows [][]string) string {
	var out bytes.Buffer
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = printable.Text(row[i])
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // into memory
	return out.String()
}

// explainVisit gives each step that a visit took.
func explainVisit(v *gate.Visit) string {
	record := v.Record()
	id := &v.Client().Identity
	rows := [][]string{{"Claim", claim(id.Bot)}}
	if place := v.Client().Location.Place(); place.String() != "" {
		rows = append(rows, []string{"Network", place.String()})
	}
	if id.Signature != "" {
		rows = append(rows, []string{"Signature", strings.Join(nonEmpty(string(id.Signature), id.Signer, id.SignatureError), "; ")})
	}
	if id.Bot == nil && v.Client().Browser.Mozilla() {
		rows = append(rows, []string{"Browser", browser(v.Client().Browser)})
	}
	rows = append(rows,
		[]string{"Proof", proof(id)},
		[]string{"robots.txt", robotsStep(v.Robots(), id)},
	)
	if preference := v.Robots().Preference; preference.Text != "" {
		rows = append(rows, []string{"Preference", fmt.Sprintf("line %d, %q, declines what this bot is for", preference.Line, preference.Text)})
	}
	outlooks := v.Outlooks()
	if record.Rule != "" || outlooks == nil {
		rows = append(rows, []string{"Rule", cmp.Or(record.Rule, "none applies")})
	}
	for _, outlook := range outlooks {
		rows = append(rows, []string{"Rule", outlook.Rule + ": lets it by for now; " + outlook.Otherwise})
	}
	rows = append(rows, []string{"Answer", answer(&record)})
	return columns(rows)
}

func nonEmpty(parts ...string) (kept []string) {
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return kept
}

func claim(bot *bots.Bot) string {
	switch bot {
	case nil:
		return "none: the client does not say that it is a bot"
	case bots.Unlisted:
		return "unlisted: a bot outside the catalogue"
	}
	return fmt.Sprintf("%s (%s)", bot.ID, strings.Join(nonEmpty(bot.Operator, string(bot.Class), string(bot.Purpose)), ", "))
}

func browser(b verify.Browser) string {
	if b.String() == "" {
		return "not judged: it names no stock browser"
	}
	return strings.Join(nonEmpty(b.String(), b.Signals()), ": ") + " (from the headers given; a live request's connection is judged too)"
}

func proof(id *verify.Identity) string {
	text := id.Verdict.String()
	switch {
	case id.Verdict == verify.Verified:
		text += " by " + string(id.Proof)
	case id.Verdict == verify.Spoofed && id.Bot.HasAddresses():
		text += ": the address is not this bot's"
	case id.Reason != "":
		text += ": " + strings.Join(nonEmpty(string(id.Reason), report.Reason(id.Reason)), "; ")
	}
	if id.Evidence != "" {
		text += " (" + id.Evidence + ")"
	}
	return text
}

func robotsStep(r gate.RobotsAnswer, id *verify.Identity) string {
	switch {
	case !r.Known && id.Bot == nil:
		return "not consulted"
	case !r.Known:
		return "not checked; give the site's with --robots"
	case r.Group == nil:
		return "allowed: no group applies"
	case r.Line == 0:
		return fmt.Sprintf("allowed: nothing in the group for %s (line %d) matches", r.Group.Name, r.Group.Line)
	case r.Disallowed:
		return fmt.Sprintf("disallowed by line %d, %q, in the group for %s", r.Line, r.Text, r.Group.Name)
	default:
		return fmt.Sprintf("allowed by line %d, %q, in the group for %s", r.Line, r.Text, r.Group.Name)
	}
}

func answer(d *decision.Record) string {
	if !d.Refuses() {
		return "allow: the request goes on to the site"
	}
	text := fmt.Sprintf("%s: %d %s", d.Action, d.Status, http.StatusText(d.Status))
	if d.RetryAfter > 0 {
		text += fmt.Sprintf(", Retry-After: %d", d.RetryAfter)
	}
	if d.AcceptsSignature {
		text += ", Accept-Signature: " + webbotauth.AcceptSignature
	}
	if !d.Enforced {
		text += " (only logged, under mode observe)"
	}
	return text
}
