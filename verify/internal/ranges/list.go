package ranges

import (
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/botgate/botgate/internal/textfile"
)

const (
	// staleAfter is the age past which a list still proves, but no longer disproves.
	staleAfter = 48 * time.Hour
	// dropAfter is the age past which its addresses may belong to someone else.
	dropAfter = 30 * 24 * time.Hour
)

// Source says where a list comes from.
type Source struct {
	Location string // a URL or a file
	Service  string // within a SAIL document
}

// String gives the location without any password in it.
func (s Source) String() string {
	if u, err := url.Parse(s.Location); err == nil && IsURL(s.Location) {
		return u.Redacted()
	}
	return s.Location
}

// IsURL reports whether a location is fetched rather than read from disk.
func IsURL(location string) bool {
	location = strings.ToLower(location)
	return strings.HasPrefix(location, "https://") || strings.HasPrefix(location, "http://")
}

// List is the last good copy of one source. It outlives a configuration, so it
// holds no logger or context: an Updater does the work. It is safe for
// concurrent use, and Usable takes no lock.
type List struct {
	source   Source
	file     *textfile.Watcher // nil for a URL
	current  atomic.Pointer[edition]
	failures atomic.Uint64

	// restored means that storage has been read, and so may be written.
	// Only the job in progress touches it.
	restored bool

	mu        sync.Mutex
	tried     time.Time // when the last download began
	lastError error
	working   *job
}

// edition is a list's content at one time.
type edition struct {
	set                *Set
	fetched            time.Time
	etag, lastModified string
}

// NewList returns a list that has not loaded yet.
func NewList(source Source) *List {
	l := &List{source: source}
	if !IsURL(source.Location) {
		l.file = &textfile.Watcher{Path: source.Location}
	}
	return l
}

// Status describes a list for people and metrics.
type Status struct {
	Location string
	Prefixes int           // 0 if there is no usable copy
	Age      time.Duration // since the last good download; 0 for a file
	Current  bool          // a miss is a definite no
	Failures uint64
	Err      error // of the last attempt
}

// Status describes the list as it is now.
func (l *List) Status(now time.Time) Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	status := Status{Location: l.source.String(), Failures: l.failures.Load(), Err: l.lastError}
	if e := l.current.Load(); e != nil {
		status.Age = l.age(e, now)
		status.Current = status.Age < staleAfter
		if status.Age < dropAfter {
			status.Prefixes = len(e.set.prefixes)
		}
	}
	return status
}

// Usable returns the prefixes that may be relied on, or nil, and whether
// they are recent enough for a miss to be a definite no.
func (l *List) Usable(now time.Time) (set *Set, current bool) {
	e := l.current.Load()
	if e == nil || l.age(e, now) >= dropAfter {
		return nil, false
	}
	return e.set, l.age(e, now) < staleAfter
}

func (l *List) age(e *edition, now time.Time) time.Duration {
	if l.file != nil {
		return 0
	}
	return max(now.Sub(e.fetched), 0)
}

func (l *List) record(err error) {
	if err != nil {
		l.failures.Add(1)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastError = err
}

// readFile loads a local list if it has changed.
func (l *List) readFile() error {
	err := l.file.Poll(func(data []byte) error {
		prefixes, err := parse(data, l.source.Service)
		if err == nil {
			l.current.Store(&edition{set: NewSet(prefixes)})
			l.record(nil)
		}
		return err
	})
	if err != nil {
		l.record(err)
	}
	return err
}
