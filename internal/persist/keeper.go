package persist

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// workTimeout is how long storage gets for work that nobody waits for.
const workTimeout = 10 * time.Second

var (
	errHangs   = errors.New("the storage does not answer")
	errStopped = errors.New("this configuration has ended")
)

// Keeper does some work on storage, such as saving a file: at its start, at
// intervals, and when it is asked to.
//
// Storage may hang, and may ignore its context. So one goroutine does all the
// work, and a caller waits for it for a second at most. Set the fields, and then
// call Start. From then on a Keeper is safe for concurrent use.
type Keeper struct {
	// Work must do nothing costly if nothing has changed. isAsked means that Flush was called.
	Work  func(ctx context.Context, isAsked bool) error
	Every time.Duration
	// OnFailure is called once for each run of failures, and OnRecovery, if it is set, after one.
	OnFailure  func(error)
	OnRecovery func()

	// Each request carries the channel for its answer.
	requests chan chan error
	life     context.Context
	cancel   context.CancelFunc
	started  chan struct{} // closed after the first attempt
	ended    chan struct{}

	isAsked   atomic.Bool // somebody asked for work that has not begun
	isHanging atomic.Bool // the present attempt is late, so nobody need wait for it again
	isFailing atomic.Bool
}

// Start begins the work in the background.
func (k *Keeper) Start() {
	k.requests = make(chan chan error)
	k.started = make(chan struct{})
	k.ended = make(chan struct{})
	k.life, k.cancel = context.WithCancel(context.Background())
	go k.run()
}

// AwaitFirst waits for the first attempt, for a second at most.
func (k *Keeper) AwaitFirst() {
	select {
	case <-k.started:
	case <-time.After(patience):
		k.noteHang()
	}
}

// Flush does the work now. After an error, the Keeper keeps trying.
func (k *Keeper) Flush() error {
	k.isAsked.Store(true)
	if k.isHanging.Load() {
		return errHangs
	}
	requests := k.requests
	answer := make(chan error, 1)
	timeout := time.After(patience)
	for {
		select {
		case requests <- answer:
			requests = nil // ask once
		case err := <-answer:
			return err
		case <-k.life.Done():
			return errStopped
		case <-timeout:
			k.noteHang()
			return errHangs
		}
	}
}

// Stop ends the work.
func (k *Keeper) Stop() {
	k.cancel()
	if k.isHanging.Load() {
		return
	}
	select {
	case <-k.ended:
	case <-time.After(patience):
	}
}

func (k *Keeper) run() {
	defer close(k.ended)
	_ = k.attempt() // a failure has been reported
	close(k.started)

	tick := time.Tick(k.Every)
	for {
		select {
		case answer := <-k.requests:
			answer <- k.attempt()
		case <-tick:
			_ = k.attempt()
		case <-k.life.Done():
			return
		}
	}
}

func (k *Keeper) attempt() error {
	if k.life.Err() != nil {
		return errStopped
	}
	ctx, cancel := context.WithTimeout(k.life, workTimeout)
	defer cancel()
	watchdog := time.AfterFunc(workTimeout, k.noteHang)
	defer watchdog.Stop()

	err := k.Work(ctx, k.isAsked.Swap(false))
	k.isHanging.Store(false)
	k.report(err)
	return err
}

func (k *Keeper) noteHang() {
	k.isHanging.Store(true)
	k.report(errHangs)
}

func (k *Keeper) report(err error) {
	if k.life.Err() != nil {
		return
	}
	wasFailing := k.isFailing.Swap(err != nil)
	switch {
	case err != nil && !wasFailing:
		k.OnFailure(err)
	case err == nil && wasFailing && k.OnRecovery != nil:
		k.OnRecovery()
	}
}
