package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/botgate/botgate/internal/audit/accesslog"
)

// logFiles is the logs of an audit, and the bar that shows how much of them has been read.
type logFiles struct {
	sources []accesslog.Source
	// size is -1 if one of them is a pipe.
	size int64
	bar  *progressbar.ProgressBar
}

// findLogs takes each log once, however often it is named.
func findLogs(names []string, stdin io.Reader) (*logFiles, error) {
	logs := new(logFiles)
	var found []os.FileInfo
	hasPipe := slices.Contains(names, "-")
	if hasPipe {
		logs.add("standard input", false, func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil })
	}
	for _, name := range names {
		if name == "-" {
			continue
		}
		info, err := os.Stat(name)
		if err != nil {
			return nil, err
		}
		if info.IsDir() {
			return nil, fmt.Errorf("%s is a directory; name the logs in it, as in %s", name, filepath.Join(name, "access.log*"))
		}
		if slices.ContainsFunc(found, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
			continue
		}
		found = append(found, info)
		logs.size += info.Size()
		hasPipe = hasPipe || !info.Mode().IsRegular()
		logs.add(name, info.Mode().IsRegular(), func() (io.ReadCloser, error) { return reopen(name, info) })
	}
	if hasPipe || logs.size == 0 {
		logs.size = -1
	}
	return logs, nil
}

// reopen opens a file, unless another has taken its name. That would count some requests twice, and others never.
func reopen(name string, before os.FileInfo) (io.ReadCloser, error) {
	if now, err := os.Stat(name); err == nil && !os.SameFile(before, now) {
		return nil, fmt.Errorf("%s was rotated during the audit; run it again", name)
	}
	return os.Open(name)
}

func (l *logFiles) add(name string, reopens bool, open func() (io.ReadCloser, error)) {
	counted := new(int)
	l.sources = append(l.sources, accesslog.Source{Name: name, Reopens: reopens, Open: func() (io.ReadCloser, error) {
		file, err := open()
		if err != nil || l.bar == nil {
			return file, err
		}
		return &progress{ReadCloser: file, bar: l.bar, counted: counted}, nil
	}})
}

func (l *logFiles) showProgress() {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		l.bar = progressbar.NewOptions64(l.size,
			progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionShowBytes(true),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish(),
			progressbar.OptionSetRenderBlankState(true),
		)
	}
}

func (l *logFiles) hideProgress() {
	if l.bar != nil {
		_ = l.bar.Finish() // a bar that fails spoils no report
	}
}

// progress moves a bar as a log is read.
type progress struct {
	io.ReadCloser
	bar *progressbar.ProgressBar
	// counted is how much of the file the bar has. The start of a file is read twice.
	counted *int
	offset  int
}

func (p *progress) Read(buffer []byte) (int, error) {
	n, err := p.ReadCloser.Read(buffer)
	p.offset += n
	if p.offset > *p.counted {
		_ = p.bar.Add(p.offset - *p.counted) // a log that is being written outgrows its bar
		*p.counted = p.offset
	}
	return n, err
}
