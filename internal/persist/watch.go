package persist

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// maxSize keeps a wrong path, such as a log or a device, from filling memory.
const maxSize = 32 << 20

var errTooLarge = errors.New("is it the right file?")

// Watcher tells when a file needs reading again. It polls, because change
// notifications miss network mounts and the symlink swaps of container volumes.
// It is safe for concurrent use.
type Watcher struct {
	Path string
	// MaxBytes defaults to 32 MiB.
	MaxBytes int

	mu sync.Mutex
	// last describes the file as it was when it was last read.
	last os.FileInfo
	// reported is the error that Poll last returned for a file that it could not read.
	reported string
}

// Poll hands the file's content to use, at first and whenever it has changed.
// An error from use is returned once for each change. A file that cannot be read
// is tried again at every call, and its error is returned once.
func (w *Watcher) Poll(use func(data []byte) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()

	info, err := os.Stat(w.Path)
	if err != nil {
		return w.failLocked(err)
	}
	if w.last != nil && unchanged(w.last, info) {
		return nil
	}
	data, err := readAtMost(w.Path, cmp.Or(w.MaxBytes, maxSize))
	if err != nil && !errors.Is(err, errTooLarge) {
		return w.failLocked(err)
	}
	w.last = info
	w.reported = ""
	if err != nil {
		return err // reading it again would not make it smaller
	}
	if err := use(data); err != nil {
		return fmt.Errorf("%s: %w", w.Path, err)
	}
	return nil
}

// failLocked has the next Poll read the file, and returns err unless it was returned before.
func (w *Watcher) failLocked(err error) error {
	w.last = nil
	if err.Error() == w.reported {
		return nil
	}
	w.reported = err.Error()
	return err
}

func unchanged(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

// ReadFile is os.ReadFile with a bound on size.
func ReadFile(path string) ([]byte, error) { return readAtMost(path, maxSize) }

func readAtMost(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("%s is over %d MiB; %w", path, limit>>20, errTooLarge)
	}
	return data, err
}
