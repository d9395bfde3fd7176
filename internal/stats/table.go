package stats

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	maxRows    = 2000
	listedRows = 200
)

// key names a row. Unused parts are empty.
type key [4]string

type row interface{ count() *int }

// table counts requests by key. When it is full the less frequent half goes,
// so the frequent rows, which are the ones reported, stay.
type table[R row] map[key]R

// add counts a request. create gets the key with strings that it may keep.
func (t table[R]) add(k key, create func(key) R) R {
	for i := range k {
		k[i] = clip(k[i])
	}
	r, ok := t[k]
	if !ok {
		if len(t) >= maxRows {
			for _, dropped := range t.keys()[maxRows/2:] {
				delete(t, dropped)
			}
		}
		for i := range k {
			k[i] = keep(k[i])
		}
		r = create(k)
		t[k] = r
	}
	*r.count()++
	return r
}

// keys puts the most frequent first.
func (t table[R]) keys() []key {
	return slices.SortedFunc(maps.Keys(t), func(a, b key) int {
		return cmp.Or(cmp.Compare(*t[b].count(), *t[a].count()), slices.Compare(a[:], b[:]))
	})
}

// rows puts the most frequent first.
func (t table[R]) rows() []R {
	rows := make([]R, 0, len(t))
	for _, k := range t.keys() {
		rows = append(rows, t[k])
	}
	return rows
}

func first[T any](n int, rows []T) []T { return rows[:min(n, len(rows))] }

// keep frees log text from the block that it points into, and bounds its length.
func keep(s string) string { return strings.Clone(clip(s)) }

func clip(s string) string {
	const longest = 500
	if len(s) > longest {
		return strings.ToValidUTF8(s[:longest], "")
	}
	return s
}
