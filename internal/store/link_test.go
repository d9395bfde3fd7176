package store

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

func TestQueueForAConnectionIsNotAnOutage(t *testing.T) {
	now, server := time.Now(), testkit.NewRedis(t)
	budget := []Charge{named("bot", time.Hour, 100)}
	other := newNode(t, server)
	for range 100 {
		other.Spend(now, budget)
	}

	// The queue takes two seconds, which is four times the silence that the node bears.
	var delay atomic.Int64
	delay.Store(int64(10 * time.Millisecond))
	s := nodeAt(t, "redis://"+server.Behind(&delay)+"?pool_size=2", small)
	s.link.silence = 500 * time.Millisecond
	s.link.timeout = 1500 * time.Millisecond
	var admitted atomic.Int64
	var requests sync.WaitGroup
	for range 400 {
		requests.Go(func() {
			if wait, _ := s.Spend(now, budget); wait == 0 {
				admitted.Add(1)
			}
		})
	}
	requests.Wait()
	testkit.Equal(t, "admitted", admitted.Load(), 0)
	testkit.Must(t, s.Err())
}

func TestOneLateAnswerIsNotAnOutageButAServerThatStaysSlowIs(t *testing.T) {
	var log testkit.Log
	var delay atomic.Int64
	now := time.Now()
	s := nodeAt(t, "redis://"+testkit.NewRedis(t).Behind(&delay), small)
	s.Sync(t.Context(), now, log.Logger())
	s.link.silence = 50 * time.Millisecond

	delay.Store(int64(100 * time.Millisecond))
	_, answered := s.link.ask(s.layout.served(now, Page{}))
	testkit.Equal(t, "the request waited for the answer", answered, false)
	testkit.Eventually(t, "the late answer ends the stall", func() bool { return !s.link.stalled.Load() })
	testkit.Must(t, s.Err())

	for range maxSlowPings + 1 {
		s.Sync(t.Context(), now, log.Logger())
	}
	testkit.Fails(t, s.Err(), "takes over 100 ms")
	testkit.Equal(t, "log lines", log.Count("\n"), 1)

	delay.Store(0)
	testkit.Eventually(t, "it rejoins", func() bool {
		s.Sync(t.Context(), now, log.Logger())
		return s.Err() == nil
	})
}

func TestBudgetThatOtherNodesSpentStaysSpentInAnOutage(t *testing.T) {
	now, server := time.Now(), testkit.NewRedis(t)
	a, b := newNode(t, server), newNode(t, server)
	budget := []Charge{named("bot", time.Hour, 2)}
	a.Spend(now, budget)
	a.Spend(now, budget)
	b.Spend(now, budget)
	server.Kill()
	wait, _ := b.Spend(now, budget)
	testkit.Equal(t, "wait", wait, time.Hour)
}

func TestBrakeArrivesWhileRefusalsAreStillBeingUploaded(t *testing.T) {
	const records = 10 * recordsPerCall
	now, server := time.Now(), testkit.NewRedis(t)
	s := nodeAt(t, "redis://"+server.Addr, defaultLimits)
	s.sync.uploadTime = 0 // one call for each Sync
	for n := range records {
		s.local.Refused(now, pageNumber(n))
	}
	uploaded := func() int64 { return s.link.clients.Load().Requests.ZCard(t.Context(), livePrefix+"refused").Val() }

	s.Sync(t.Context(), now, quiet)
	newNode(t, server).SetBrake(now, Brake{Who: "ai", Until: now.Add(time.Hour)})
	s.Sync(t.Context(), now, quiet)
	testkit.Equal(t, "brakes", len(*s.local.Brakes()), 1)
	testkit.Equal(t, "uploaded by then", uploaded(), 2*recordsPerCall)
	for range 8 {
		s.Sync(t.Context(), now, quiet)
	}
	testkit.Equal(t, "uploaded in the end", uploaded(), records)
}

func TestNodesExchangeABoundedSetOfPassKeys(t *testing.T) {
	var clock testkit.Clock
	server := testkit.NewRedis(t)
	a, b := newNode(t, server), newNode(t, server)
	exchange := func(node *Shared, secret string, life time.Duration) (secrets []string) {
		mine := PassKey{Secret: []byte(secret), Until: clock.Now().Add(life)}
		all, err := node.ExchangeKeys(t.Context(), clock.Now(), []PassKey{mine})
		testkit.Must(t, err)
		for _, key := range all {
			secrets = append(secrets, string(key.Secret))
		}
		return secrets
	}
	exchange(a, "a\x00\xff", time.Hour)
	testkit.Equal(t, "both", fmt.Sprint(exchange(b, "b", 2*time.Hour)), "[a\x00\xff b]")
	clock.Advance(90 * time.Minute)
	testkit.Equal(t, "after one expired", fmt.Sprint(exchange(b, "b", 0)), "[b]")
	for i := range 40 {
		exchange(a, fmt.Sprint(i), time.Hour)
	}
	testkit.Equal(t, "kept", a.link.clients.Load().Requests.ZCard(t.Context(), livePrefix+passKeysKey).Val(), maxPassKeys)

	_, err := a.ExchangeKeys(t.Context(), clock.Now(), []PassKey{{Secret: make([]byte, 257)}})
	testkit.Fails(t, err, "the limit is 256")
	server.Kill()
	_, err = a.ExchangeKeys(t.Context(), clock.Now(), nil)
	testkit.Equal(t, "an outage is an error", err != nil, true)
}
