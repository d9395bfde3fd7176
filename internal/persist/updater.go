package persist

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

// The pauses between downloads. A shorter Updater.Refresh shortens each of them.
const (
	// recheckAfter is how long after a full download a miss may cause another.
	recheckAfter = 15 * time.Minute
	// confirmAfter follows a download that may have been cut short.
	confirmAfter = time.Minute
	// retryAfter follows a failed download.
	retryAfter = 5 * time.Minute
	// earlyRetryAfter follows the first few failures, for a server that started before its network.
	earlyRetryAfter = 15 * time.Second
	earlyRetries    = 5
	// idleRetryAfter follows a failed download of a copy that nobody has needed.
	idleRetryAfter = time.Hour
)

const (
	// patience is how long a download or storage may hold up those who wait for it.
	patience = time.Second
	// warnEvery is how often a lasting failure is logged.
	warnEvery = 24 * time.Hour
)

// Updater keeps copies current on behalf of one configuration. Its fields must
// not change after the first Update. From then on it is safe for concurrent use.
type Updater[T any] struct {
	// Copies holds the copies by id.
	Copies map[string]*Copy[T]
	// Minor holds the ids of copies that a site may never need. Until one is
	// needed, it waits its turn: each Update downloads one of them. Its failures
	// are logged once a day, even if their cause changes.
	Minor map[string]bool

	// Refresh is the time between downloads.
	Refresh time.Duration
	// Storage may be nil.
	Storage Storage
	Now     func() time.Time
	Log     *slog.Logger
	// Noun names a copy in the log, such as "address list".
	Noun string
	// Warn tells the owner that a file or a download was unusable.
	Warn func(id string, err error)

	life atomic.Pointer[context.Context] // nil until the first Update
}

// cause is why a download is considered.
type cause int

const (
	onSchedule cause = iota
	onMiss
)

// ReadFiles loads the local files that have changed.
func (u *Updater[T]) ReadFiles() {
	for id, c := range u.Copies {
		if c.file == nil {
			continue
		}
		if err := c.readFile(); err != nil {
			u.Warn(id, err)
		}
	}
}

// Update starts the downloads that are due, and rereads the files. Call it about
// every second. Downloads, those that a miss causes included, end with ctx.
func (u *Updater[T]) Update(ctx context.Context) {
	u.life.Store(&ctx)
	var next string // the waiting copy that was tried longest ago
	var nextTried time.Time
	for id, c := range u.Copies {
		if c.file != nil {
			continue
		}
		c.mu.Lock()
		mustWait := u.Minor[id] && !c.wanted
		isReady := u.isDueLocked(id, onSchedule) && !c.downloading.Running()
		tried := c.tried
		c.mu.Unlock()

		switch {
		case !isReady:
		case !mustWait:
			u.start(id, onSchedule)
		default:
			u.startRestore(ctx, c)
			if next == "" || tried.Before(nextTried) {
				next, nextTried = id, tried
			}
		}
	}
	if next != "" {
		u.start(next, onSchedule)
	}
	u.ReadFiles()
}

// Wait starts the downloads that are waiting their turn, unless the context of
// Update has ended. Then it waits for all downloads that this Updater began.
func (u *Updater[T]) Wait() {
	for id := range u.Minor {
		u.start(id, onSchedule)
	}
	for _, c := range u.Copies {
		c.mu.Lock()
		isOurs := c.downloader == u
		c.mu.Unlock()
		if isOurs {
			c.downloading.Join()
		}
	}
}

// Recheck is for a caller that did not find something in the named copies. They
// may be out of date, or cut short, so it downloads in full those that were not
// downloaded so lately. It waits at most a second, and reports whether it waited.
func (u *Updater[T]) Recheck(ctx context.Context, ids []string) bool {
	var busy []*Copy[T]
	for _, id := range ids {
		if u.start(id, onMiss) {
			busy = append(busy, u.Copies[id])
		}
	}
	for _, c := range busy {
		c.downloading.Wait(ctx)
	}
	return len(busy) > 0
}

// start begins a download if one is due, and reports whether one is in progress.
func (u *Updater[T]) start(id string, why cause) bool {
	c := u.Copies[id]
	if c == nil || c.file != nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if why == onMiss {
		c.wanted = true
	}
	if c.downloading.Running() {
		return true
	}
	life := u.life.Load()
	if life == nil || (*life).Err() != nil || !u.isDueLocked(id, why) {
		return false
	}
	c.downloader = u
	return c.downloading.Start(patience, func(release func()) { u.refresh(*life, id, why, release) })
}

func (u *Updater[T]) isDueLocked(id string, why cause) bool {
	c := u.Copies[id]
	edition := c.Current()
	failed := c.lastError != nil
	since := c.tried
	pause := cmp.Or(c.source.Refresh, u.Refresh)
	switch {
	case failed && u.Minor[id] && !c.wanted:
		pause = idleRetryAfter
	case failed && edition == nil && c.failures < earlyRetries:
		pause = earlyRetryAfter
	case failed:
		pause = retryAfter
	case edition != nil && edition.Unconfirmed:
		pause = confirmAfter
	case why == onMiss:
		since = c.triedInFull
		pause = recheckAfter
	}
	elapsed := u.Now().Sub(since)
	clockWentBack := elapsed < -time.Minute
	return elapsed >= min(pause, u.Refresh) || clockWentBack
}

// refresh brings one copy up to date. release lets the requests that wait for it go on.
func (u *Updater[T]) refresh(ctx context.Context, id string, why cause, release func()) {
	c := u.Copies[id]
	u.restore(ctx, c)
	c.mu.Lock()
	isDue := u.isDueLocked(id, why) // the stored copy may be recent enough
	c.mu.Unlock()
	if !isDue {
		return
	}
	last := c.Current()
	conditional := why == onSchedule && last != nil && !last.Unconfirmed
	if why == onSchedule {
		release()
	}

	began := u.Now()
	next, err := c.source.download(ctx, last, conditional, began)
	if ctx.Err() != nil {
		return // the next configuration tries again
	}
	if err == nil {
		c.current.Store(next)
	}
	c.mu.Lock()
	c.tried = began
	if !conditional {
		c.triedInFull = began
	}
	c.mu.Unlock()
	c.record(err)
	release()

	if err == nil {
		u.save(ctx, c, next)
	} else if u.shouldWarn(id, err, began) {
		u.Warn(id, err)
	}
}

// shouldWarn keeps a source that stays down from filling the log.
func (u *Updater[T]) shouldWarn(id string, err error, now time.Time) bool {
	c := u.Copies[id]
	c.mu.Lock()
	defer c.mu.Unlock()
	isNews := !u.Minor[id] && err.Error() != c.warning
	if !isNews && now.Sub(c.warned).Abs() < warnEvery {
		return false
	}
	c.warned = now
	c.warning = err.Error()
	return true
}
