package bots

import (
	"maps"
	"slices"
)

// automaton is an Aho-Corasick machine over the User-Agent tokens and botWords.
// It reads each byte once, at the cost of one table look-up, however many tokens there are.
type automaton struct {
	// column gives the table's column for a byte. To keep rows short, both cases of
	// a letter share one, and all bytes that no pattern holds share column 0.
	column [256]uint8
	width  uint32
	// next holds a row for each state. A state is the offset of its row, with
	// the accepting bit set if a pattern ends there.
	next []uint32
	// ends holds the patterns that end at each row.
	ends [][]pattern
}

const accepting = 1 << 31

// pattern is a bot's token or, with a nil bot, one of botWords.
type pattern struct {
	text string
	bot  *Bot
}

func newAutomaton(byToken map[string]*Bot) *automaton {
	var patterns []pattern
	for _, token := range slices.Sorted(maps.Keys(byToken)) {
		patterns = append(patterns, pattern{text: token, bot: byToken[token]})
	}
	for _, word := range botWords {
		patterns = append(patterns, pattern{text: word})
	}

	a := &automaton{width: 1}
	for _, p := range patterns {
		for _, c := range []byte(p.text) {
			if a.column[c] == 0 {
				a.column[c] = uint8(a.width)
				a.width++
			}
		}
	}
	for c := 'a'; c <= 'z'; c++ {
		a.column[c-'a'+'A'] = a.column[c]
	}

	a.addState()
	for _, p := range patterns {
		a.insert(p)
	}
	a.link()
	a.next = slices.Clone(a.next) // without the room that append left
	return a
}

func (a *automaton) addState() uint32 {
	state := uint32(len(a.next))
	a.next = append(a.next, make([]uint32, a.width)...)
	a.ends = append(a.ends, nil)
	return state
}

func (a *automaton) insert(p pattern) {
	var state uint32
	for _, c := range []byte(p.text) {
		edge := state + uint32(a.column[c])
		if a.next[edge] == 0 {
			child := a.addState()
			a.next[edge] = child
		}
		state = a.next[edge]
	}
	a.ends[state/a.width] = append(a.ends[state/a.width], p)
}

// link turns the trie into a full transition table: breadth first, each state
// borrows its missing edges and its matches from its longest proper suffix.
func (a *automaton) link() {
	type node struct{ state, suffix uint32 }
	var queue []node
	for _, child := range a.next[:a.width] {
		if child != 0 {
			queue = append(queue, node{state: child})
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		n := queue[0]
		a.ends[n.state/a.width] = append(a.ends[n.state/a.width], a.ends[n.suffix/a.width]...)
		for column := range a.width {
			borrowed := a.next[n.suffix+column]
			child := a.next[n.state+column]
			if child != 0 {
				queue = append(queue, node{state: child, suffix: borrowed})
			} else {
				a.next[n.state+column] = borrowed
			}
		}
	}
	for i, state := range a.next {
		if len(a.ends[state/a.width]) > 0 {
			a.next[i] |= accepting
		}
	}
}

// scan calls found for every occurrence of a pattern in s.
func (a *automaton) scan(s string, found func(p pattern, start int)) {
	var state uint32
	for i := range len(s) {
		state = a.next[state+uint32(a.column[s[i]])]
		if state&accepting != 0 {
			state &^= accepting
			for _, p := range a.ends[state/a.width] {
				found(p, i+1-len(p.text))
			}
		}
	}
}

// caseBit is the bit in which the two cases of an ASCII letter differ.
const caseBit = 'a' - 'A'

func lowerASCII(s string) string {
	b := []byte(s)
	for i, c := range b {
		if isUpper(c) {
			b[i] |= caseBit
		}
	}
	return string(b)
}

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
func isAlnum(c byte) bool { return isLower(c) || isUpper(c) || '0' <= c && c <= '9' }
