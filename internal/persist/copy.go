package persist

import (
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/botgate/botgate/internal/text/redact"
)

// Source says where a document comes from, and how it becomes a value of type T.
type Source[T any] struct {
	// Location is a URL or a file.
	Location string
	// Parse reads the document. An error leaves the last good copy in place.
	Parse func(data []byte) (T, error)
	// Count returns the number of entries in a value. It shows when a document has shrunk.
	Count func(T) int

	// MaxBytes, if set, bounds the document in place of the usual 16 MiB, or 32 for a file.
	MaxBytes int
	// Refresh, if set, is the longest time between downloads.
	Refresh time.Duration

	// A downloaded value is stored under Key, as the member Field of a JSON object.
	Key, Field string
	// Marshal and Unmarshal convert between the value and that member.
	Marshal   func(T) ([]byte, error)
	Unmarshal func([]byte) (T, error)
}

// IsURL reports whether a location is downloaded rather than read from disk.
func IsURL(location string) bool {
	location = strings.ToLower(location)
	return strings.HasPrefix(location, "https://") || strings.HasPrefix(location, "http://")
}

// IsLoopback reports whether a URL names this machine.
func IsLoopback(u *url.URL) bool {
	addr, _ := netip.ParseAddr(u.Hostname()) // a host name gives the zero address
	return addr.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
}

// Edition is a source's content at one time. It must not be modified.
type Edition[T any] struct {
	Value T
	// Unconfirmed means that the download may have been cut short. What it holds
	// is true, but what it lacks means nothing until a second download agrees.
	Unconfirmed bool

	fetched            time.Time // zero for a file
	etag, lastModified string
}

// Age returns the time since the last good download. A file never ages.
func (e *Edition[T]) Age(now time.Time) time.Duration {
	if e.fetched.IsZero() {
		return 0
	}
	return max(now.Sub(e.fetched), 0)
}

// Copy is the last good edition of one source. It outlives a configuration, so
// it holds no logger or context: an Updater does the work. It is safe for
// concurrent use, and Current takes no lock.
type Copy[T any] struct {
	source  Source[T]
	file    *Watcher // nil for a URL
	current atomic.Pointer[Edition[T]]

	restoring, downloading Flight

	// storageMu is held while storage is read.
	storageMu sync.Mutex
	// restored means that storage has been read, and so may be written.
	restored atomic.Bool

	mu           sync.Mutex
	downloader   *Updater[T] // the one that began the latest download
	restoreBegun bool
	wanted       bool      // a request or a command has needed it
	tried        time.Time // when the last download began
	triedInFull  time.Time // the same, for downloads without a condition
	failures     uint64
	lastError    error
	warned       time.Time
	warning      string
}

// NewCopy returns a copy that has not loaded yet.
func NewCopy[T any](source Source[T]) *Copy[T] {
	c := &Copy[T]{source: source}
	if !IsURL(source.Location) {
		c.file = &Watcher{Path: source.Location, MaxBytes: source.MaxBytes}
	}
	return c
}

// Current returns the last good edition, or nil if there has been none.
func (c *Copy[T]) Current() *Edition[T] { return c.current.Load() }

// Location returns the source's file, or its URL without any secret.
func (c *Copy[T]) Location() string {
	if c.file != nil {
		return c.source.Location
	}
	return redact.Location(c.source.Location)
}

// Failures returns how many attempts have failed, and the error of the last
// attempt as text, which is empty if that attempt worked.
func (c *Copy[T]) Failures() (count uint64, last string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastError == nil {
		return c.failures, ""
	}
	return c.failures, c.lastError.Error()
}

// record notes the outcome of an attempt.
func (c *Copy[T]) record(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastError = err
	if err != nil {
		c.failures++
	}
}

// readFile loads a local file if it has changed.
func (c *Copy[T]) readFile() error {
	err := c.file.Poll(func(data []byte) error {
		value, err := ParseSafely(c.source.Parse, data)
		if err != nil {
			return err
		}
		c.current.Store(&Edition[T]{Value: value})
		c.record(nil)
		return nil
	})
	if err != nil {
		c.record(err)
	}
	return err
}
