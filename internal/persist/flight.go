package persist

import (
	"context"
	"sync"
	"time"
)

// Flight runs one fetch at a time in the background, and lets requests wait for
// it. The zero Flight is ready, and it is safe for concurrent use.
type Flight struct {
	mu      sync.Mutex
	current *fetch // nil if none is running
}

type fetch struct {
	// worthWaiting is done when the fetch ends, or has taken too long to wait for.
	worthWaiting context.Context
	done         chan struct{}
}

// Start runs work in a new goroutine, unless a fetch is running already, and
// reports whether it did. Wait gives up on the fetch once patience has passed
// since its start, so a slow server delays only the first few requests. work
// may call release to let the waiting requests go on sooner.
func (f *Flight) Start(patience time.Duration, work func(release func())) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current != nil {
		return false
	}
	worthWaiting, release := context.WithTimeout(context.Background(), patience)
	started := &fetch{worthWaiting: worthWaiting, done: make(chan struct{})}
	f.current = started
	go func() {
		work(release)
		f.mu.Lock()
		f.current = nil
		f.mu.Unlock()
		release()
		close(started.done)
	}()
	return true
}

func (f *Flight) running() *fetch {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.current
}

// Running reports whether a fetch is in progress.
func (f *Flight) Running() bool { return f.running() != nil }

// Wait returns when the running fetch ends, its patience runs out or ctx is done.
func (f *Flight) Wait(ctx context.Context) {
	running := f.running()
	if running == nil {
		return
	}
	select {
	case <-running.worthWaiting.Done():
	case <-ctx.Done():
	}
}

// Finish returns when the running fetch has ended, or ctx is done.
func (f *Flight) Finish(ctx context.Context) {
	running := f.running()
	if running == nil {
		return
	}
	select {
	case <-running.done:
	case <-ctx.Done():
	}
}

// Join returns when the running fetch has ended, however long that takes.
func (f *Flight) Join() { f.Finish(context.Background()) }
