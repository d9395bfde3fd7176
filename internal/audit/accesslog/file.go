package accesslog

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/botgate/botgate/internal/text/printable"
)

const (
	maxProblems = 10
	// maxJunk is how many unreadable lines may come before a file's first request.
	maxJunk = 50_000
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
	// Requests, Other and Unreadable count lines by what they held. Parts counts
	// those of a line that a container runtime split, but for the last.
	Requests, Other, Unreadable, Parts int
	// CutOff counts the requests whose line lacks its end, and FirstCutOff is the number of the first.
	CutOff, FirstCutOff int
	// UserAgents counts the requests that have one, and the decisions.
	UserAgents int
	// NoStatus counts the requests of an access log that have none.
	NoStatus int
	// NoDuration counts the requests whose duration has no known unit.
	NoDuration int
	// Problems are the first few, with their line numbers.
	Problems []string
	// OutOfOrder is the number of the first line that is far older than one before it, or 0.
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
	lines *bufio.Scanner
	close func()
	// parsing holds the chunks that have been read and not yet taken, in order.
	parsing []*chunk
	workers *workers

	// These describe the lines that have been taken.
	carried      carried
	number       int
	latest       time.Time
	durationUnit time.Duration
	// firstOther is the first line that was not about a request.
	firstOther string
	// comments counts the lines of a W3C log's header, which is all that an empty one has.
	comments int
	// ahead holds the entries that are parsed and not yet taken.
	ahead, buffer []Entry
}

// open starts at the file's first line, and parses ahead.
func (f *file) open() error {
	raw, err := f.Open()
	if errors.Is(err, syscall.EMFILE) {
		return fmt.Errorf(`%w; an audit keeps up to %d logs open, so run "ulimit -n 256" first, or name fewer`, err, maxOpenFiles)
	}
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
	f.carried = carried{}
	f.number = 0
	f.comments = 0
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
	f.workers.spareChunks -= max(len(f.parsing)-1, 0)
	f.parsing = nil
	f.carried = carried{}
	f.ahead = nil
	f.buffer = nil
}

// parseAhead refills ahead, and leaves it empty at the end of the file. An error
// means that the whole file is of no use.
func (f *file) parseAhead() error {
	f.ahead = f.buffer[:0]
	for size := 0; len(f.ahead) < chunkLines && size < chunkBytes; {
		c := f.nextChunk()
		if c == nil {
			break
		}
		f.carried = c.await(f.carried)
		size += f.take(c)
		chunks.Put(c)
		if f.summary.Requests == 0 && f.summary.Unreadable > maxJunk {
			break
		}
	}
	f.buffer = f.ahead
	if len(f.ahead) > 0 {
		markMasked(f.ahead)
		f.setDurations()
		return nil
	}
	if err := f.finish(); err != nil {
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	return nil
}

// nextChunk returns nil at the end of the file. It also starts those that follow,
// unless this is the first, which is all that the merge needs to place the file.
func (f *file) nextChunk() *chunk {
	f.workers.spareChunks -= max(len(f.parsing)-1, 0)
	wanted := 1
	if f.number > 0 {
		wanted = 2 + maxSpareChunks - f.workers.spareChunks
	}
	for len(f.parsing) < wanted {
		c := readChunk(f.lines, f.layout, carried{w3c: f.carried.w3c})
		if c == nil {
			break
		}
		f.workers.add(c)
		f.parsing = append(f.parsing, c)
	}
	if len(f.parsing) == 0 {
		return nil
	}
	next := f.parsing[0]
	f.parsing = slices.Delete(f.parsing, 0, 1)
	f.workers.spareChunks += max(len(f.parsing)-1, 0)
	return next
}

// take adds a chunk's entries to ahead, and its lines to the summary. It returns the entries' size.
func (f *file) take(c *chunk) (size int) {
	f.summary.UserAgents += c.userAgents
	entries := c.entries
	if len(f.ahead) == 0 { // the usual case, in which a swap saves copying
		f.ahead, c.entries = c.entries, f.ahead
	} else {
		f.ahead = append(f.ahead, c.entries...)
	}
	for _, l := range c.lines {
		f.number++
		switch {
		case l.err == nil:
			f.countRequest(l, &entries[0])
			size += entries[0].size
			entries = entries[1:]
		case errors.Is(l.err, errBlank):
			continue
		case errors.Is(l.err, errPartial):
			f.summary.Parts++
		case errors.Is(l.err, errOther):
			isComment := strings.HasPrefix(l.text, "#") && f.carried.w3c != nil
			if isComment {
				f.comments++
			} else if f.firstOther == "" {
				f.firstOther = printable.Text(l.text)
			}
			f.summary.Other++
		default:
			if f.summary.FirstLine == "" {
				f.summary.FirstLine = printable.Text(l.text)
			}
			f.problem(l.err)
		}
		f.summary.Lines++
	}
	return size
}

func (f *file) countRequest(l line, e *Entry) {
	if f.summary.Requests == 0 {
		f.summary.FirstLine = printable.Text(l.text)
	}
	f.summary.Requests++
	if e.Status == 0 && !e.DecisionOnly {
		f.summary.NoStatus++
	}
	if e.IsCutOff {
		f.summary.CutOff++
		f.summary.FirstCutOff = cmp.Or(f.summary.FirstCutOff, f.number)
	}
	if f.summary.OutOfOrder == 0 && f.latest.Unix()-e.logged.Unix() > int64(maxStepBack.Seconds()) {
		f.summary.OutOfOrder = f.number
	}
	if e.logged.After(f.latest) {
		f.latest = e.logged
	}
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
	if len(f.carried.partial) > 0 {
		f.problem(errors.New("the rest of this split line is in the next file; join the two with cat"))
	}
	s := &f.summary
	advice := wayOut
	if f.layout != nil {
		advice = "The log does not fit --log-format. Give every field in the line's order, with the same text between them."
	}
	switch {
	case s.Requests > 0:
		return nil
	case s.Unreadable > 0:
		return fmt.Errorf("no line could be read (%s). The first is:\n  %s\n%s", s.Problems[0], s.FirstLine, advice)
	case s.Other > f.comments:
		return fmt.Errorf("this log has no requests in it, or none in a known format. Its first line is:\n  %s\n"+
			`If it is Caddy's, add "log" to the site block and name that file. %s`, f.firstOther, advice)
	}
	return nil
}

const wayOut = "The known formats are those of Caddy, nginx, Apache, Traefik, IIS, Cloudflare, CloudFront, " +
	"AWS load balancers and Nginx Proxy Manager, and botgate's decision log. For another, such as HAProxy's or " +
	"Envoy's, describe a line with --log-format, in nginx's notation: " +
	`--log-format '$remote_addr [$time_local] "$request" $status "$http_user_agent"'`
