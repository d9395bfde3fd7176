// Package shape reads JSON and TOML from sources that we do not control.
//
// A limit on size is not enough for those. A parser's time and memory also grow
// with how deeply a document nests, and with how many values and keys it has. So
// the punctuation is counted first, in one pass that allocates nothing.
package shape

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/pelletier/go-toml/v2"
)

const (
	// maxDepth bounds nested arrays and tables, and the parts of a dotted key.
	maxDepth      = 32
	maxJSONValues = 1_000_000
	maxTOMLValues = 300_000
	// The TOML parser compares each key of a table with all those before it.
	maxKeysInTable = 1000
	maxTables      = 6000
)

// CheckJSON reports a document that is too deep, or has too many values.
func CheckJSON(text []byte) error { return check(text, maxJSONValues) }

// UnmarshalTOML decodes a document into value, unless its shape is past a limit.
func UnmarshalTOML[T any](text []byte, value *T) error {
	if err := check(text, maxTOMLValues); err != nil {
		return err
	}
	err := toml.Unmarshal(text, value)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return fmt.Errorf("line %d: %.200w", line, err)
	}
	return err
}

// counts is what a document has had so far.
type counts struct {
	depth, dots, values, tables int
	// keys is by depth, for the tables that are open.
	keys [maxDepth + 2]int
	// inValue is true from a line's "=" to the end of its value.
	inValue bool
}

func check(text []byte, maxValues int) error {
	var c counts
	for i := 0; i < len(text); i = next(text, i) {
		c.add(text[i:])
		switch {
		case c.depth > maxDepth || c.dots > maxDepth:
			return fmt.Errorf("it nests more than %d levels deep", maxDepth)
		case c.values > maxValues:
			return fmt.Errorf("it has over %d values", maxValues)
		case c.keys[c.depth] > maxKeysInTable:
			return fmt.Errorf("one of its tables has over %d keys", maxKeysInTable)
		case c.tables > maxTables:
			return fmt.Errorf("it has over %d tables", maxTables)
		}
	}
	return nil
}

// add counts the first byte of rest.
func (c *counts) add(rest []byte) {
	switch rest[0] {
	case '[', '{':
		if c.depth == 0 && !c.inValue {
			c.beginTable(rest)
		}
		c.depth++
		c.keys[c.depth] = 0
		c.values++
	case ']', '}':
		c.depth = max(c.depth-1, 0)
	case '.':
		c.dots++
		c.values++
	case ',':
		c.dots = 0
		c.values++
	case '=':
		c.dots = 0
		c.inValue = true
		c.keys[c.depth]++
		c.values++
	case '\n':
		c.dots = 0
		c.inValue = c.inValue && c.depth > 0
	}
}

// beginTable counts a header. A catalogue repeats [[bot]] for each entry, so that one is free.
func (c *counts) beginTable(rest []byte) {
	c.keys[0] = 0
	if !bytes.HasPrefix(rest, []byte("[[bot]]")) {
		c.tables++
	}
}

// next returns the index after the byte, comment or string that begins at i.
func next(text []byte, i int) int {
	switch text[i] {
	case '#':
		comment, _, _ := bytes.Cut(text[i:], []byte("\n"))
		return i + len(comment)
	case '"', '\'':
		return afterString(text, i)
	}
	return i + 1
}

func afterString(text []byte, start int) int {
	quote := text[start]
	delimiter := text[start : start+1]
	if start+2 < len(text) && text[start+1] == quote && text[start+2] == quote {
		delimiter = text[start : start+3]
	}
	i := start + len(delimiter)
	for i < len(text) && !bytes.HasPrefix(text[i:], delimiter) {
		if text[i] == '\\' && quote == '"' {
			i++
		}
		i++
	}
	// A multi-line string may end in one or two quotes of its own.
	for i < len(text) && text[i] == quote {
		i++
	}
	return i
}
