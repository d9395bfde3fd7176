package siterobots

import (
	"crypto/sha256"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/policy/robots"
)

// File is the last good copy of a robots.txt on disk. It is safe for concurrent use.
type File struct {
	watcher persist.Watcher
	log     *slog.Logger
	current atomic.Pointer[Copy]
}

// OpenFile reads a file for the first time.
func OpenFile(path string, log *slog.Logger) (*File, error) {
	f := &File{watcher: persist.Watcher{Path: path}, log: log}
	return f, f.watcher.Poll(f.load)
}

// Copy returns what the file said when it was last read.
func (f *File) Copy() *Copy { return f.current.Load() }

// Reread reads the file again if it has changed.
func (f *File) Reread() {
	if err := f.watcher.Poll(f.load); err != nil {
		f.log.Warn("robots_file is unusable; keeping the last good copy", "error", err.Error())
	}
}

func (f *File) load(data []byte) error {
	rules, err := Parse(data)
	if err != nil {
		return err
	}
	if mistake := wholeFileMistake(rules); mistake != "" {
		f.log.Warn("robots.txt: "+mistake, "file", f.watcher.Path)
	}
	f.current.Store(&Copy{Rules: rules, body: data, sum: sha256.Sum256(data)})
	return nil
}

// Parse reads a robots.txt that a user names. It refuses one that crawlers could
// not read, which would silently allow everything.
func Parse(data []byte) (*robots.File, error) {
	if persist.IsUTF16(data) {
		return nil, errors.New("the file is UTF-16, in which crawlers find no rules; save it as UTF-8")
	}
	return robots.Parse(data), nil
}

// wholeFileMistake returns a mistake that spoils more than a line, or "".
func wholeFileMistake(file *robots.File) string {
	if mistakes := file.Mistakes(); len(mistakes) > 0 && mistakes[0].Line == 0 {
		return mistakes[0].Text
	}
	return ""
}
