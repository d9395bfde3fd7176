package gate

import (
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/botgate/botgate/internal/textfile"
	"github.com/botgate/botgate/policy/robots"
)

// robotsFile is the last good copy of a robots.txt on disk.
type robotsFile struct {
	watcher textfile.Watcher
	file    atomic.Pointer[robots.File]
}

func openRobotsFile(path string, log *slog.Logger) (*robotsFile, error) {
	f := &robotsFile{watcher: textfile.Watcher{Path: path}}
	return f, f.read(log)
}

func (f *robotsFile) read(log *slog.Logger) error {
	return f.watcher.Poll(func(data []byte) error {
		file, err := ParseRobots(data)
		if err != nil {
			return err
		}
		if problem := wholeFileMistake(file); problem != "" {
			log.Warn("robots.txt: "+problem, "file", f.watcher.Path)
		}
		f.file.Store(file)
		return nil
	})
}

// ParseRobots reads a robots.txt that a user names. It refuses one that
// crawlers could not read, which would silently allow everything.
func ParseRobots(data []byte) (*robots.File, error) {
	if textfile.IsUTF16(data) {
		return nil, errUTF16
	}
	return robots.Parse(data), nil
}

var errUTF16 = errors.New("the file is UTF-16, in which crawlers find no rules; save it as UTF-8")

// wholeFileMistake returns a mistake that spoils more than a line, or "".
func wholeFileMistake(file *robots.File) string {
	if mistakes := file.Mistakes(); len(mistakes) > 0 && mistakes[0].Line == 0 {
		return mistakes[0].Text
	}
	return ""
}
