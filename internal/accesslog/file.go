package accesslog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/botgate/botgate/internal/challenge"
	"github.com/botgate/botgate/internal/printable"
)

const (
	maxProblems = 10
	// A file is parsed ahead by this many entries or bytes, whichever comes first.
	aheadEntries = 128
	aheadBytes   = 128 << 10
	// A file is out of order where its time goes back by more than this. A slow
	// request, or a server's buffer, explains less.
	maxStepBack = time.Hour
)

// Source is a log to read.
type Source struct {
	Name string
	Open func() (io.ReadCloser, error)
	// Reopens means that Open may be called twice, as for a file but not a pipe.
	// Such a source takes no memory until the merge reaches its first line.
	Reopens bool
}

// Summary says how the reading of one log went.
type Summary struct {
	Name string
	// Lines counts those that are not blank.
	Lines int
	// Requests, Other and Unreadable count lines by what they held. The parts of
	// a line that a container runtime split count as Other, but for the last.
	Requests, Other, Unreadable int
	// UserAgents counts the requests that have one, and the decisions.
	UserAgents int
	// Problems are the first few, with their line numbers.
	Problems []string
	// OutOfOrder is the number of the first line that is far older than the one before it, or 0.
	OutOfOrder int
	// FirstLine is the first that held a request, or else the first that could not be read.
	FirstLine string
}

// file reads the entries of one source.
type file struct {
	Source
	summary Summary
	layout  *Layout

	// start is the time of the first entry.
	start time.Time
	// lines is nil while the file is closed.
	lines  *bufio.Scanner
	close  func()
	parser parser
	number int
	latest time.Time
	// ahead holds the entries that are parsed and not yet taken.
	ahead, buffer []Entry
}

// open starts at the file's first line, and parses ahead.
func (f *file) open() error {
	raw, err := f.Open()
	if err != nil {
		return err
	}
	text, free, err := decompress(raw)
	if err != nil {
		raw.Close()
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	f.close = func() {
		free()
		raw.Close()
	}
	f.lines = newLineScanner(text)
	f.summary = Summary{Name: f.Name}
	f.parser = parser{custom: f.layout, partial: map[string]string{}}
	f.number = 0
	f.latest = time.Time{}
	return f.parseAhead()
}

// release closes the file, and frees its memory.
func (f *file) release() {
	if f.lines != nil {
		f.close()
	}
	f.lines = nil
	f.close = nil
	f.parser = parser{}
	f.ahead = nil
	f.buffer = nil
}

// parseAhead refills ahead, and leaves it empty at the end of the file. An error
// means that the whole file is of no use.
func (f *file) parseAhead() error {
	f.ahead = f.buffer[:0]
	for size := 0; len(f.ahead) < aheadEntries && size < aheadBytes && f.lines.Scan(); {
		if bytes.Equal(f.lines.Bytes(), skipped) {
			continue
		}
		f.number++
		// Files that were joined with cat keep their byte order marks.
		// One that was truncated while it was written begins with zeros.
		line := strings.TrimSpace(strings.TrimPrefix(strings.TrimLeft(f.lines.Text(), "\x00"), byteOrderMark))
		if line != "" {
			size += f.parseLine(asUTF8(line))
		}
	}
	f.buffer = f.ahead
	if len(f.ahead) > 0 {
		markMasked(f.ahead)
		return nil
	}
	if err := f.finish(); err != nil {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	return nil
}

// parseLine adds a line's entry to ahead, and returns its size, or 0 if it has none.
func (f *file) parseLine(line string) int {
	f.summary.Lines++
	f.ahead = append(f.ahead, Entry{})
	e := &f.ahead[len(f.ahead)-1]
	if err := f.parser.parse(line, e); err != nil {
		f.ahead = f.ahead[:len(f.ahead)-1]
		if errors.Is(err, errOther) || errors.Is(err, errPartial) {
			f.summary.Other++
			return 0
		}
		if f.summary.FirstLine == "" {
			f.summary.FirstLine = printable.Text(line)
		}
		f.problem(err)
		return 0
	}

	if f.summary.Requests == 0 {
		f.summary.FirstLine = printable.Text(line)
	}
	f.summary.Requests++
	if e.canNameBot() {
		f.summary.UserAgents++
	}
	if challenge.HasTicket(e.URI) {
		e.URI = challenge.Strip(e.URI)
		e.HadTicket = true
	}
	if e.logged.IsZero() {
		e.logged = e.Time
	}
	if f.summary.OutOfOrder == 0 && f.latest.Unix()-e.logged.Unix() > int64(maxStepBack.Seconds()) {
		f.summary.OutOfOrder = f.number
	}
	f.latest = e.logged
	e.size = max(len(line), len(f.parser.text))
	return e.size
}

// canNameBot reports whether an entry has a User-Agent, or needs none. A URL in
// that field is the referer, in a layout that has one more field than we expect.
func (e *Entry) canNameBot() bool {
	isURL := strings.HasPrefix(e.UserAgent, "http://") || strings.HasPrefix(e.UserAgent, "https://")
	return e.UserAgent != "" && !isURL || e.Decision != nil
}

func (f *file) problem(err error) {
	f.summary.Unreadable++
	if len(f.summary.Problems) < maxProblems {
		f.summary.Problems = append(f.summary.Problems, fmt.Sprintf("line %d: %v", f.number, err))
	}
}

// finish says what is wrong with a file that has been read to its end.
func (f *file) finish() error {
	err := f.lines.Err()
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return errWindow
	}
	if err != nil {
		f.problem(fmt.Errorf("the rest cannot be read: %w", err))
	}
	s := &f.summary
	switch {
	case s.Requests > 0:
		return nil
	case s.Unreadable > 0:
		return fmt.Errorf("no line could be read (%s). The first is:\n  %s\n%s", s.Problems[0], s.FirstLine, wayOut)
	case s.Other > 0 && f.parser.w3c == nil:
		return errors.New(`this log has no requests in it, or none in a known format. ` +
			`If it is Caddy's, add "log" to the site block and name that file. ` + wayOut)
	}
	return nil
}

const wayOut = "The known formats are those of Caddy, nginx, Apache, Traefik, IIS, Cloudflare, CloudFront, " +
	"AWS load balancers and Nginx Proxy Manager, and botgate's decision log. For another, such as HAProxy's or " +
	"Envoy's, describe a line with --log-format, in nginx's notation: " +
	`--log-format '$remote_addr [$time_local] "$request" $status "$http_user_agent"'`
