package stats

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/botgate/botgate/internal/decision"
)

// Changes counts the requests that two sets of rules answer differently. The
// zero Changes is empty.
type Changes struct {
	// changes has the bot and verdict as its Name, and both answers as its Detail.
	changes table[changeExample]
}

// changeExample is the first change of a row.
type changeExample struct{ *Change }

func (c changeExample) plus(other changeExample) changeExample { return cmp.Or(c, other) }

// Add compares two records of one request.
func (c *Changes) Add(before, after *decision.Record) {
	const maxChanges = 2000
	if before.Status == after.Status && before.Action == after.Action {
		return
	}
	verdict, _ := verdictOf(after)
	change := &Change{
		Bot:     keep(cmp.Or(after.Bot, "(people)")),
		Verdict: verdict.String(),
		Search:  searchProofOf(after) != notSearch,
		Before:  answerOf(before),
		After:   answerOf(after),
	}
	k := key{Name: change.Bot + " " + change.Verdict, Detail: change.Before + " " + change.After, Search: searchProofOf(after)}
	if row := c.changes.count(k, maxChanges, nil); row != nil && row.Value.Change == nil {
		change.Example = keep(after.ShownURI())
		row.Value.Change = change
	}
}

// List returns the changes, those of search crawlers first.
func (c *Changes) List() []*Change {
	rows := c.changes.of("")
	slices.SortStableFunc(rows, func(a, b *row[changeExample]) int { return trueFirst(a.Value.Search, b.Value.Search) })
	return list(rows, func(r *row[changeExample]) *Change {
		r.Value.Requests = r.Requests
		return r.Value.Change
	})
}

func answerOf(r *decision.Record) string {
	if !r.Refuses() {
		return "allow"
	}
	return fmt.Sprintf("%d (%s)", r.Status, r.Rule)
}
