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
	// A larger document is written less often, but at least once in maxSavePause.
	bytesSavedPerSecond = 10_000 * packedRefusal
	maxSavePause        = time.Minute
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
// What cannot be saved stays in the Memory, until this Saver or the next one
// succeeds. The document is never written before it has been read.
//
// A Saver is safe for concurrent use. A nil Saver saves nothing.
type Saver struct {
	memory   *Memory
	file     persist.StateFile[Snapshot]
	handover persist.StateFile[Snapshot]
	document *documentState
	log      *slog.Logger
	now      func() time.Time

	keeper   persist.Keeper
	stopping sync.Once
	leaving  atomic.Bool // the process is stopping, so a save also writes the handover
	due      time.Time   // of the next routine save; only the keeper uses it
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
	}
	if s.now == nil {
		s.now = time.Now
	}
	m.savers.running.Add(1)
	s.keeper = persist.Keeper{Work: s.save, Every: saveEvery, OnFailure: s.warn}
	s.keeper.Start()
	s.keeper.AwaitFirst()
	return s
}

func (s *Saver) warn(err error) {
	s.log.Warn("cannot keep state in Caddy's storage, so a restart would forget brakes and refusals; trying again",
		"error", err.Error())
}

// Save writes the document now, if it has changed. After an error the change
// is still in force, and the Saver keeps trying.
func (s *Saver) Save() error {
	if s == nil {
		return nil
	}
	if err := s.keeper.Flush(); err != nil {
		return fmt.Errorf("cannot save state in Caddy's storage, so a restart would forget this change: %w", err)
	}
	return nil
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
	othersRunning := s.memory.savers.running.Add(-1)
	if othersRunning == 0 {
		s.leaving.Store(true)
		_ = s.keeper.Flush() // it has warned of a failure
	}
	s.keeper.Stop()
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
	if errors.Is(ctx.Err(), context.Canceled) {
		// Load removes a corrupt document. This late, it may have removed the next Saver's.
		s.document.markOutdated()
		return ctx.Err()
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

func (s *Saver) save(ctx context.Context, isAsked bool) error {
	wasRead := s.document.isRead.Load()
	if err := s.restore(ctx); err != nil {
		return err
	}
	isDue := wasRead && !time.Now().Before(s.due)
	if !isDue && !isAsked {
		return nil
	}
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
