package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/botgate/botgate/internal/persist"
)

// handoverKey holds the state of the node that stopped last. A node that has no
// document of its own starts from it, since it may be that node's replacement:
// a container without a lasting data directory is a new node at every start.
const handoverKey = "botgate/state.json"

// keyOf is where a node keeps its own document.
func keyOf(node string) string { return "botgate/state/" + node + ".json" }

const (
	stateVersion = 1
	saveEvery    = time.Second
	// storageWait is how long storage may hold up a start, a stop or a command.
	storageWait = time.Second
	// storageTimeout is how long storage gets for work that nobody waits for.
	storageTimeout = 10 * time.Second
	// A larger document is written less often, but at least once in maxSavePause.
	bytesSavedPerSecond = 10_000 * packedRefusal
	maxSavePause        = time.Minute
)

var (
	errStorageHangs = errors.New("the storage does not answer")
	errSaverStopped = errors.New("this configuration has ended")
)

// SaverConfig is what one configuration gives its Saver.
type SaverConfig struct {
	// Storage holds the document. If it is nil, nothing is saved.
	Storage persist.Storage
	// StorageID changes when Storage is a different place.
	StorageID string
	// Node tells this node from others that use the same storage. It must outlast a restart.
	Node string
	// Log takes warnings. Default: none.
	Log *slog.Logger
	// Now is the clock of requests. Default: time.Now.
	Now func() time.Time
}

// Saver keeps a Memory's refusals, brakes and slow periods in Caddy's storage
// while one configuration runs.
//
// Storage may hang, and may ignore its context. So one goroutine does all the
// reading and writing, and a caller waits for it for a second at most. What
// cannot be saved stays in the Memory, until this Saver or the next one succeeds.
// The document is never written before it has been read.
//
// A Saver is safe for concurrent use. A nil Saver saves nothing.
type Saver struct {
	memory   *Memory
	file     persist.StateFile[Snapshot]
	handover persist.StateFile[Snapshot]
	document *documentState
	log      *slog.Logger
	now      func() time.Time

	// Each request carries the channel for its answer.
	requests chan chan error
	life     context.Context
	cancel   context.CancelFunc
	ended    chan struct{}
	stopping sync.Once

	urgent  atomic.Bool // somebody asked for a save that has not begun
	hanging atomic.Bool // the present attempt is late, so nobody need wait for it again
	failing atomic.Bool // the owner has been warned
	leaving atomic.Bool // the process is stopping, so a save also writes the handover
	due     time.Time   // of the next routine save; only the goroutine uses it
}

// savers is what the Savers of one Memory share. During a reload two of them run.
type savers struct {
	running atomic.Int64
	// writer marks the documents that this process has written.
	writer  string
	sharing sync.Once

	mu     sync.Mutex
	latest *documentState
}

// documentIn returns what is known of the document in a storage.
func (s *savers) documentIn(storageID string) *documentState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest == nil || s.latest.storageID != storageID {
		s.latest = &documentState{storageID: storageID}
	}
	return s.latest
}

// StartSaver adds the saved document to m, and from then on saves m's changes.
// If storage takes more than a second, it returns and lets the reading go on.
func (m *Memory) StartSaver(config SaverConfig) *Saver {
	if config.Storage == nil {
		return nil
	}
	s := &Saver{
		memory:   m,
		file:     persist.StateFile[Snapshot]{Storage: config.Storage, Key: keyOf(config.Node), Version: stateVersion},
		handover: persist.StateFile[Snapshot]{Storage: config.Storage, Key: handoverKey, Version: stateVersion},
		document: m.savers.documentIn(config.StorageID),
		log:      cmp.Or(config.Log, slog.New(slog.DiscardHandler)),
		now:      config.Now,
		requests: make(chan chan error),
		ended:    make(chan struct{}),
	}
	if s.now == nil {
		s.now = time.Now
	}
	s.life, s.cancel = context.WithCancel(context.Background())
	m.savers.running.Add(1)

	restored := make(chan struct{})
	go s.run(restored)
	select {
	case <-restored:
	case <-time.After(storageWait):
		s.noteHang()
	}
	return s
}

// Save writes the document now, if it has changed. After an error the change
// is still in force, and the Saver keeps trying.
func (s *Saver) Save() error {
	if s == nil {
		return nil
	}
	if err := s.saveAndWait(); err != nil {
		return fmt.Errorf("cannot save state in Caddy's storage, so a restart would forget this change: %w", err)
	}
	return nil
}

func (s *Saver) saveAndWait() error {
	s.urgent.Store(true)
	if s.hanging.Load() {
		return errStorageHangs
	}
	requests := s.requests
	answer := make(chan error, 1)
	timeout := time.After(storageWait)
	for {
		select {
		case requests <- answer:
			requests = nil // ask once
		case err := <-answer:
			return err
		case <-s.life.Done():
			return errSaverStopped
		case <-timeout:
			s.noteHang()
			return errStorageHangs
		}
	}
}

// Stop saves for the last time, and ends the Saver's goroutine. If another
// configuration is running, the saving is left to that one: Caddy may have
// closed this one's storage already.
func (s *Saver) Stop() {
	if s != nil {
		s.stopping.Do(s.stop)
	}
}

func (s *Saver) stop() {
	timeout := time.After(storageWait)
	othersRunning := s.memory.savers.running.Add(-1)
	if othersRunning == 0 {
		s.leaving.Store(true)
		s.report(s.saveAndWait())
	}
	s.cancel()
	if s.hanging.Load() {
		return
	}
	select {
	case <-s.ended:
	case <-timeout:
	}
}

func (s *Saver) run(restored chan<- struct{}) {
	defer close(s.ended)
	_ = s.attempt(s.restore) // a failure is logged, and the next save tries again
	close(restored)

	tick := time.Tick(saveEvery)
	for s.life.Err() == nil {
		select {
		case answer := <-s.requests:
			answer <- s.attempt(s.save)
		case <-tick:
			if s.urgent.Load() || !time.Now().Before(s.due) {
				_ = s.attempt(s.save)
			}
		case <-s.life.Done():
		}
	}
}

// attempt runs one piece of work on the storage, and warns if it fails or hangs.
func (s *Saver) attempt(work func(context.Context) error) error {
	if s.life.Err() != nil {
		return errSaverStopped
	}
	ctx, cancel := context.WithTimeout(s.life, storageTimeout)
	defer cancel()
	watchdog := time.AfterFunc(storageTimeout, s.noteHang)
	defer watchdog.Stop()

	err := work(ctx)
	s.hanging.Store(false)
	s.report(err)
	return err
}

func (s *Saver) noteHang() {
	s.hanging.Store(true)
	s.report(errStorageHangs)
}

// report warns once for each run of failures.
func (s *Saver) report(err error) {
	if s.life.Err() != nil {
		return
	}
	wasFailing := s.failing.Swap(err != nil)
	if err != nil && !wasFailing {
		s.log.Warn("cannot keep state in Caddy's storage, so a restart would forget brakes and refusals; trying again",
			"error", err.Error())
	}
}

// restore adds the document to the Memory, unless that has been done.
func (s *Saver) restore(ctx context.Context) error {
	if s.document.isRead.Load() {
		return nil
	}
	snapshot, err := s.file.Load(ctx, s.log)
	if snapshot == nil && err == nil {
		snapshot, err = s.handover.Load(ctx, s.log)
		s.document.markOutdated() // with a document of its own, a restart will not read the handover again
	}
	if s.life.Err() != nil {
		// Load removes a corrupt document. This late, it may have removed the next Saver's.
		s.document.markOutdated()
		return errSaverStopped
	}
	if err != nil {
		return err
	}
	if snapshot != nil {
		s.memory.Restore(s.now(), *snapshot)
		s.document.seenWrite.Store(&snapshot.Write)
	}
	s.document.isRead.Store(true)
	return nil
}

func (s *Saver) save(ctx context.Context) error {
	if err := s.restore(ctx); err != nil {
		return err
	}
	s.urgent.Store(false)
	if !s.document.holds(s.memory.Version()) {
		if err := s.write(ctx); err != nil {
			return fmt.Errorf("writing %s: %w", s.file.Key, err)
		}
	}
	if s.leaving.Load() && s.memory.Version() > 0 {
		return s.handover.Save(ctx, s.memory.Snapshot())
	}
	return nil
}

// adoptOthers keeps what another process has saved under this node's name. That
// happens where nodes share even Caddy's data directory, which holds the name.
func (s *Saver) adoptOthers(ctx context.Context) error {
	stored, err := s.file.Load(ctx, s.log)
	if stored == nil || strings.HasPrefix(stored.Write, s.memory.savers.writer) {
		return err
	}
	if seen := s.document.seenWrite.Swap(&stored.Write); seen != nil && *seen == stored.Write {
		return nil
	}
	s.memory.Restore(s.now(), *stored)
	s.memory.savers.sharing.Do(func() {
		s.log.Warn("another Caddy has this one's data directory, so each takes on the other's brakes; "+
			"give each its own, and share only the storage", "key", s.file.Key)
	})
	return nil
}

func (s *Saver) write(ctx context.Context) error {
	if err := s.adoptOthers(ctx); err != nil {
		return err
	}
	version := s.memory.Version()
	turn := s.document.beginWrite()
	snapshot := s.memory.Snapshot()
	snapshot.Write = fmt.Sprint(s.memory.savers.writer, " ", version)
	err := s.file.Save(ctx, snapshot)
	s.document.endWrite(turn, version, err)
	if err != nil {
		return err
	}
	pause := time.Duration(snapshot.size()) * time.Second / bytesSavedPerSecond
	s.due = time.Now().Add(min(pause, maxSavePause))
	return nil
}

// documentState is what this process knows of the document in one storage.
//
// A write that hangs cannot be called back, and may land after a newer one. So
// when two writes overlap, the document counts as outdated, and is written again.
type documentState struct {
	storageID string
	isRead    atomic.Bool
	// seenWrite names the last write by another process that the Memory has taken in.
	seenWrite atomic.Pointer[string]

	mu       sync.Mutex
	version  uint64 // of the Memory, as last written
	outdated bool
	turn     uint64 // rises when a write begins or ends
}

func (d *documentState) holds(version uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !d.outdated && d.version == version
}

func (d *documentState) beginWrite() (turn uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.turn++
	return d.turn
}

func (d *documentState) endWrite(turn, version uint64, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.outdated = err != nil || d.turn != turn
	d.version = version
	d.turn++
}

func (d *documentState) markOutdated() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.outdated = true
	d.turn++
}
