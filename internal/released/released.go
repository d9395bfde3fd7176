// Package released records the bots of the first release.
//
// A configuration written for that release must keep its meaning as the catalogue
// grows. It could know only these bots, so whatever else it names is its own.
// The record is frozen: never add to it.
package released

import (
	_ "embed" // for the record
	"strings"
	"sync"
)

// table has a line for each bot, with tabs between the fields: its id, "provable"
// or "-", and then its User-Agent tokens in lower case and its signers.
//
//go:embed bots.tsv
var table string

type index struct {
	provable map[string]bool   // by id; holds every bot
	owners   map[string]string // by token or signer
}

var record = sync.OnceValue(func() index {
	r := index{provable: map[string]bool{}, owners: map[string]string{}}
	for line := range strings.Lines(table) {
		fields := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		id := fields[0]
		r.provable[id] = fields[1] == "provable"
		for _, name := range fields[2:] {
			r.owners[name] = id
		}
	}
	return r
})

// HasBot reports whether the first release had a bot with that id.
func HasBot(id string) bool {
	_, ok := record().provable[id]
	return ok
}

// Provable reports whether the first release had the bot, and a way to verify it.
func Provable(id string) bool { return record().provable[id] }

// Owner returns the id of the bot that had a signer, or a User-Agent token in lower case, or "".
func Owner(name string) string { return record().owners[name] }
