package textfile

import (
	"fmt"
	"io"
	"os"
	"sync"
)

// maxSize keeps a wrong path, such as a log or a device, from filling memory.
const maxSize = 32 << 20

// Watcher tells when a file needs reading again. It polls, because change
// notifications miss network mounts and the symlink swaps of container volumes.
// It is safe for concurrent use.
type Watcher struct {
	Path string

	mu      sync.Mutex
	last    os.FileInfo
	missing bool
}

// Poll hands the file's content to use, at first and whenever it has changed.
// An error, from the file or from use, is returned once per change.
func (w *Watcher) Poll(use func(data []byte) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()

	info, err := os.Stat(w.Path)
	if err != nil {
		if w.missing {
			return nil
		}
		w.last, w.missing = nil, true
		return err
	}
	if w.last != nil && unchanged(w.last, info) {
		return nil
	}
	w.last, w.missing = info, false

	data, err := Read(w.Path)
	if err != nil {
		return err
	}
	if err := use(data); err != nil {
		return fmt.Errorf("%s: %w", w.Path, err)
	}
	return nil
}

func unchanged(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

// Read is os.ReadFile with a bound on size.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	if len(data) > maxSize {
		return nil, fmt.Errorf("%s is over %d MiB; is it the right file?", path, maxSize>>20)
	}
	return data, err
}
