package store

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/botgate/botgate/internal/store/valkey"
)

const (
	// maxSilence is how long a request waits for a server that answers nobody.
	maxSilence = 100 * time.Millisecond
)

// link is the connection to a server. It tells a busy server from a broken one.
//
// A request waits for its answer for as long as the server keeps answering other
// requests, since it is then only in a queue. If the server is silent for
// maxSilence, the link is stalled: requests are answered from memory, while the
// calls that were sent go on. An answer to any of them ends the stall. An error,
// or silence until valkey.CallTimeout, is an outage, which lasts until Sync ends it.
//
// It is safe for concurrent use.
type link struct {
	url              string
	clients          atomic.Pointer[valkey.Clients]
	silence, timeout time.Duration

	epoch      time.Time
	lastAnswer atomic.Int64 // the time since epoch
	stalled    atomic.Bool
	failure    atomic.Pointer[error] // nil unless there is an outage
}

func newLink(rawURL string) (*link, error) {
	l := &link{url: rawURL, silence: maxSilence, timeout: valkey.CallTimeout, epoch: time.Now()}
	return l, l.reconnect()
}

// reconnect replaces every connection. After a failover the old ones lead to a
// replica, and only a new one looks up the primary's address again.
func (l *link) reconnect() error {
	next, err := valkey.NewClients(l.url)
	if err != nil {
		return err
	}
	if last := l.clients.Swap(next); last != nil {
		_ = last.Close() // they may be broken already
	}
	return nil
}

func (l *link) close() error { return l.clients.Load().Close() }

func (l *link) err() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fail begins an outage, unless there is one.
func (l *link) fail(err error) { l.failure.CompareAndSwap(nil, new(valkey.Explain(err))) }

// noteAnswer records that the server is answering requests.
func (l *link) noteAnswer() {
	l.lastAnswer.Store(int64(time.Since(l.epoch)))
	l.stalled.Store(false)
}

// silentFor is the time since the server last answered a request.
func (l *link) silentFor() time.Duration {
	return time.Since(l.epoch) - time.Duration(l.lastAnswer.Load())
}

// scriptCall is one run of a script that returns integers.
type scriptCall struct {
	script *redis.Script
	keys   []string
	args   []any
}

func (c scriptCall) run(ctx context.Context, client *redis.Client) ([]int64, error) {
	return c.script.Run(ctx, client, c.keys, c.args...).Int64Slice()
}

// ask runs a script for a request. If ok is false, memory must answer.
func (l *link) ask(call scriptCall) (result []int64, ok bool) {
	if l.stalled.Load() || l.err() != nil {
		return nil, false
	}
	answer := make(chan []int64, 1)
	go l.send(call, answer)

	timer := time.NewTimer(l.silence)
	defer timer.Stop()
	for {
		select {
		case result, ok := <-answer:
			return result, ok
		case <-timer.C:
		}
		left := l.silence - l.silentFor()
		if left <= 0 {
			l.stalled.Store(true)
			return nil, false
		}
		timer.Reset(left)
	}
}

// send closes answer without a value if the call fails. It does not use the
// request's context: a client that hangs up says nothing about the server.
func (l *link) send(call scriptCall, answer chan<- []int64) {
	defer close(answer)
	ctx, cancel := context.WithTimeout(context.Background(), l.timeout)
	defer cancel()
	clients := l.clients.Load()
	result, err := call.run(ctx, clients.Requests)
	switch {
	case err == nil:
		l.noteAnswer()
		answer <- result
	case valkey.IsTimeout(err) && l.silentFor() < l.timeout/2:
		// The queue was too long for this call, but the server is working.
	case clients != l.clients.Load():
		// The connection has been replaced, so this says nothing about the server.
	default:
		l.fail(err)
	}
}

// inBackground runs work that no request waits for. If that fails, an outage
// begins, unless it was ctx that ended it.
func (l *link) inBackground(ctx context.Context, work func(context.Context, *redis.Client) error) error {
	if err := l.err(); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	clients := l.clients.Load()
	err := work(limited, clients.Background)
	if err != nil && ctx.Err() == nil && clients == l.clients.Load() {
		l.fail(err)
	}
	return err
}
