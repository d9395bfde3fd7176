package accesslog

import (
	"bufio"
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/botgate/botgate/internal/gate/challenge"
)

// A chunk has this many lines or bytes, whichever comes first.
const (
	chunkLines = 128
	chunkBytes = 128 << 10
)

// chunk is some lines of a file, which a worker parses apart from the rest. That takes
// a guess at what they need to know of earlier lines, which is nearly always right.
type chunk struct {
	lines []line
	// size is the length of all the lines.
	size int
	// entries holds those of the lines that have no error.
	entries []Entry
	// userAgents counts the entries that can name a bot.
	userAgents int

	guess   carried
	parser  parser
	parsing sync.WaitGroup
}

type line struct {
	text string
	// err says why the line has no entry.
	err error
}

var errBlank = errors.New("a blank line")

// chunks are reused, because every line of a log passes through one.
var chunks = sync.Pool{New: func() any { return new(chunk) }}

// readChunk returns the next lines, not yet parsed, or nil if there are none.
func readChunk(scanner *bufio.Scanner, layout *Layout, guess carried) *chunk {
	c := chunks.Get().(*chunk)
	c.lines = c.lines[:0]
	c.size = 0

	for len(c.lines) < chunkLines && c.size < chunkBytes && scanner.Scan() {
		if !bytes.Equal(scanner.Bytes(), skipped) {
			c.lines = append(c.lines, line{text: scanner.Text()})
			c.size += len(scanner.Bytes())
		}
	}
	if len(c.lines) == 0 {
		return nil
	}
	c.guess = guess
	c.parser.custom = layout
	return c
}

// await waits for the chunk's entries, and parses again if the guess was wrong.
// It returns what the next chunk needs to know.
func (c *chunk) await(before carried) carried {
	c.parsing.Wait()
	if len(before.partial) > 0 || !slices.Equal(before.w3c, c.guess.w3c) {
		c.parse(before)
	}
	return c.parser.carried
}

func (c *chunk) parse(before carried) {
	c.parser.carried = before
	c.entries = c.entries[:0]
	c.userAgents = 0
	for i := range c.lines {
		l := &c.lines[i]
		// Files that were joined with cat keep their byte order marks.
		l.text = asUTF8(strings.TrimSpace(strings.TrimPrefix(l.text, byteOrderMark)))
		l.err = c.parseLine(l.text)
	}

}

func (c *chunk) parseLine(text string) error {
	if text == "" {
		return errBlank
	}
	c.entries = slices.Grow(c.entries, 1)[:len(c.entries)+1] // parse overwrites it
	e := &c.entries[len(c.entries)-1]
	if err := c.parser.parse(text, e); err != nil {
		c.entries = c.entries[:len(c.entries)-1]
		return err
	}
	e.HadAnswer = challenge.HasAnswer(e.URI)
	e.URI = challenge.Strip(e.URI)
	e.IsCutOff = c.parser.isCutOff
	if e.logged.IsZero() {
		e.logged = e.Time
	}
	if e.canNameBot() {
		c.userAgents++
	}
	e.size = max(len(text), len(c.parser.text))
	return nil
}

// canNameBot reports whether an entry has a User-Agent, or needs none. A URL in
// that field is the referer, in a layout that has one more field than we expect.
func (e *Entry) canNameBot() bool {
	isURL := strings.HasPrefix(e.UserAgent, "http://") || strings.HasPrefix(e.UserAgent, "https://")
	return e.UserAgent != "" && !isURL || e.Decision != nil
}
