package ranges

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/botgate/botgate/internal/statefile"
)

const (
	// recheckAfter is how long after an attempt a miss may cause another.
	recheckAfter = 15 * time.Minute
	// retryAfter is the pause after a failed download.
	retryAfter = 5 * time.Minute
	// firstRetryAfter is shorter, for a server that started before its network.
	firstRetryAfter = 15 * time.Second
	// missWait is how long a download may hold up the requests that wait for it.
	missWait = time.Second
)

// Updater keeps lists current on behalf of one configuration.
type Updater struct {
	Lists   map[string]*List // by id
	Refresh time.Duration
	Storage statefile.Storage // may be nil
	Log     *slog.Logger
	Now     func() time.Time

	life atomic.Pointer[context.Context] // nil until the first Update
}

// job is work in progress on one list.
type job struct {
	// waitable is done when requests should no longer wait for the job.
	waitable context.Context
	release  context.CancelFunc
	done     chan struct{}
	owner    *Updater
}

// ReadFiles loads the local lists that have changed.
func (u *Updater) ReadFiles() {
	for id, l := range u.Lists {
		if l.file != nil {
			if err := l.readFile(); err != nil {
				u.warn(id, l, err)
			}
		}
	}
}

// Update starts whatever is due, and does not wait for it. Downloads, those that
// a miss causes included, end with ctx.
func (u *Updater) Update(ctx context.Context) {
	u.life.Store(&ctx)
	for id := range u.Lists {
		u.start(id, false)
	}
	u.ReadFiles()
}

// Wait waits for the downloads that this Updater began.
func (u *Updater) Wait() {
	for _, l := range u.Lists {
		l.mu.Lock()
		j := l.working
		l.mu.Unlock()
		if j != nil && j.owner == u {
			<-j.done
		}
	}
}

// Recheck is called on a miss: the address may be newer than our copy. It
// refreshes the lists not tried lately, and reports whether it waited for any.
func (u *Updater) Recheck(ctx context.Context, ids []string) (waited bool) {
	var jobs []*job
	for _, id := range ids {
		if j := u.start(id, true); j != nil {
			jobs = append(jobs, j)
		}
	}
	for _, j := range jobs {
		select {
		case <-j.waitable.Done():
		case <-ctx.Done():
		}
	}
	return len(jobs) > 0
}

// start begins work on a list if any is due, and returns the work in progress.
func (u *Updater) start(id string, onMiss bool) *job {
	l := u.Lists[id]
	if l == nil || l.file != nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.working != nil || !u.dueLocked(l, onMiss) {
		return l.working
	}
	life := u.life.Load()
	if life == nil || (*life).Err() != nil {
		return nil
	}
	j := &job{done: make(chan struct{}), owner: u}
	j.waitable, j.release = context.WithTimeout(*life, missWait)
	l.working = j
	go u.work(*life, id, j, onMiss)
	return j
}

func (u *Updater) dueLocked(l *List, onMiss bool) bool {
	pause := u.Refresh
	switch {
	case l.lastError != nil && l.current.Load() == nil && l.failures.Load() < 5:
		pause = min(pause, firstRetryAfter)
	case l.lastError != nil:
		pause = min(pause, retryAfter)
	case onMiss:
		pause = min(pause, recheckAfter)
	}
	elapsed := u.Now().Sub(l.tried)
	return elapsed >= pause || elapsed < -time.Minute // or the clock stepped back
}

func (u *Updater) work(ctx context.Context, id string, j *job, onMiss bool) {
	l := u.Lists[id]
	defer func() {
		l.mu.Lock()
		l.working = nil
		l.mu.Unlock()
		j.release()
		close(j.done)
	}()

	u.restore(ctx, l)
	l.mu.Lock()
	due := u.dueLocked(l, onMiss)
	l.mu.Unlock()
	if !due {
		return
	}
	if !onMiss {
		j.release() // nobody waits for a scheduled download
	}

	began := u.Now()
	next, err := download(ctx, l.source, l.current.Load(), began)
	if ctx.Err() != nil {
		return // the next configuration tries again
	}
	if err == nil {
		l.current.Store(next)
	}
	l.mu.Lock()
	l.tried = began
	l.mu.Unlock()
	l.record(err)
	j.release()

	if err != nil {
		u.warn(id, l, err)
		return
	}
	u.save(ctx, l, next)
}

func (u *Updater) warn(id string, l *List, err error) {
	message := "address list is unusable; keeping the last good copy"
	if l.current.Load() == nil {
		message = "address list is unavailable; nobody is called spoofed for missing it"
	}
	u.Log.Warn(message, "list", id, "source", l.source.String(), "error", err.Error())
}
