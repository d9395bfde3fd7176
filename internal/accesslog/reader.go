package accesslog

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/botgate/botgate/internal/textfile"
)

const maxProblems = 10

// Summary says how the reading of a log went.
type Summary struct {
	// Lines counts those that are not blank.
	Lines, Unreadable int
	// Other counts lines that are about something else than a request.
	Other int
	// Doubled counts decision lines in an access log, or the reverse, which are left out.
	Doubled int
	// Problems are the first few, with their line numbers.
	Problems []string
}

// Read hands a log's entries to use, a batch at a time. The next batch is parsed
// meanwhile. A damaged line or archive is a Problem; an error means that the
// whole log is of no use.
func Read(r io.Reader, use func([]Entry) error) (Summary, error) {
	text, closeText, err := decompress(r)
	if err != nil {
		return Summary{}, err
	}
	defer closeText()

	p := parser{blocks: blocks{text: textfile.NewReader(text), buffer: make([]byte, 0, blockSize)}}
	ahead := make(chan []Entry, 1)
	parse := func(spare []Entry) { ahead <- p.next(spare[:0]) }
	go parse(nil)
	var spare []Entry // two slices take turns, so memory does not grow with the log
	for batch := <-ahead; batch != nil; batch = <-ahead {
		go parse(spare)
		if err := use(batch); err != nil {
			<-ahead
			return p.Summary, err
		}
		spare = batch
	}
	return p.Summary, p.verdict()
}

type parser struct {
	Summary
	blocks   blocks
	combined combinedParser
	number   int

	entries, withUserAgent int
	// decisions is whether this is a decision log; nil until the first entries tell.
	decisions *bool
}

// next parses one block. It returns nil at the end.
func (p *parser) next(batch []Entry) []Entry {
	block, ok := p.blocks.next()
	if !ok {
		if !errors.Is(p.blocks.err, io.EOF) {
			p.problem(fmt.Errorf("the rest cannot be read: %w", p.blocks.err))
		}
		return nil
	}
	batch = slices.Grow(batch, 1) // not nil, even if no line is an entry
	isUTF8 := utf8.ValidString(block)
	for line := range strings.Lines(block) {
		p.number++
		if line = strings.TrimPrefix(strings.TrimSpace(line), "\ufeff"); line == "" { // files joined by cat keep their BOMs
			continue
		}
		if p.Lines++; !isUTF8 {
			line = asUTF8(line)
		}
		batch = append(batch, Entry{})
		if err := p.parseLine(line, &batch[len(batch)-1]); err != nil {
			if batch = batch[:len(batch)-1]; errors.Is(err, errOther) {
				p.Other++
			} else {
				p.problem(err)
			}
		}
	}
	return p.keepOneKind(batch)
}

func (p *parser) parseLine(line string, e *Entry) error {
	if line[0] == '{' {
		return parseJSON("", line, e)
	}
	err := p.combined.parse(line, e)
	if i := strings.Index(line, "\t{"); err != nil && i >= 0 {
		return parseJSON(line[:i+1], line[i+1:], e)
	}
	return err
}

func (p *parser) problem(err error) {
	p.Unreadable++
	if len(p.Problems) < maxProblems {
		p.Problems = append(p.Problems, fmt.Sprintf("line %d: %v", p.number, err))
	}
}

// keepOneKind stops a request from counting twice where Caddy writes both logs to one file.
func (p *parser) keepOneKind(batch []Entry) []Entry {
	if len(batch) == 0 {
		return batch
	}
	if p.decisions == nil {
		p.decisions = new(!slices.ContainsFunc(batch, func(e Entry) bool { return e.Decision == nil }))
	}
	kept := batch[:0]
	for i := range batch {
		if (batch[i].Decision != nil) != *p.decisions {
			p.Doubled++
			continue
		}
		if batch[i].hasUserAgent {
			p.withUserAgent++
		}
		kept = append(kept, batch[i])
	}
	p.entries += len(kept)
	return kept
}

func (p *parser) verdict() error {
	switch {
	case p.entries == 0 && p.Unreadable > 0:
		return fmt.Errorf("no line could be read (%s); the known formats are Caddy's JSON access log, "+
			"Apache's and nginx's combined log, and botgate's decision log", p.Problems[0])
	case p.entries == 0 && p.Other > 0:
		return errors.New(`this is a log of Caddy's with no requests in it; add "log" to the site block, and name that file`)
	case p.entries > 0 && p.withUserAgent == 0:
		return errors.New(`no line has a User-Agent, without which no bot can be named; ` +
			`log in the "combined" format rather than "common", or stop filtering that header out`)
	}
	return nil
}

// asUTF8 takes text that is not UTF-8 to be Latin-1, as Windows extends it.
func asUTF8(s string) string {
	if !utf8.ValidString(s) {
		s, _ = charmap.Windows1252.NewDecoder().String(s) // every byte decodes
	}
	return s
}
