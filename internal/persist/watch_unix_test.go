//go:build unix

package persist

import (
	"syscall"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

func TestChangeIsLoadedAfterAFailedRead(t *testing.T) {
	dir := t.TempDir()
	watcher := Watcher{Path: testkit.Write(t, dir, "list", "old")}
	var loaded string
	load := func(data []byte) error {
		loaded = string(data)
		return nil
	}
	testkit.Must(t, watcher.Poll(load))
	testkit.Write(t, dir, "list", "new")

	// Without a free file descriptor, Stat works and Open fails.
	var usual syscall.Rlimit
	testkit.Must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	testkit.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: usual.Max}))
	first := watcher.Poll(load)
	second := watcher.Poll(load)
	testkit.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual))

	testkit.Fails(t, first, "too many open files")
	testkit.Equal(t, "the same error, a second time", second, nil)
	testkit.Must(t, watcher.Poll(load))
	testkit.Equal(t, "content", loaded, "new")
}
