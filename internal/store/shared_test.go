package store

import (
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/store/valkey"
	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/verify"
)

func TestNodesCarryOnThroughAnOutageAndAgreeAfterwards(t *testing.T) {
	var clock testkit.Clock
	var log testkit.Log
	server := testkit.NewRedis(t)
	a, b := newNode(t, server), newNode(t, server)
	sync := func() {
		a.Sync(t.Context(), clock.Now(), log.Logger())
		b.Sync(t.Context(), clock.Now(), quiet)
	}
	budget := []Charge{named("bot", time.Hour, 1)}
	nonce := verify.Nonce{Signer: "s", Value: "n", Until: clock.Now().Add(time.Hour)}
	a.Spend(clock.Now(), budget)
	a.FirstUse(clock.Now(), nonce)
	a.SetBrake(clock.Now(), Brake{Who: "ai", Until: clock.Now().Add(time.Hour)})
	sync()

	server.Kill()
	wait, _ := a.Spend(clock.Now(), budget)
	testkit.Equal(t, "wait during the outage", wait, time.Hour)
	testkit.Equal(t, "a replay passes", a.FirstUse(clock.Now(), nonce), false)
	a.Refused(clock.Now(), pageNumber(1))
	a.SetBrake(clock.Now(), Brake{Who: "ai", Until: clock.Now()})
	sync()
	sync()
	testkit.Equal(t, "warnings", log.Count("store is unavailable"), 1)

	server.Start()
	clock.Advance(time.Minute)
	testkit.Eventually(t, "both nodes rejoin", func() bool { sync(); return a.Err() == nil && b.Err() == nil })
	sync()
	testkit.Equal(t, "notices", log.Count("store is back"), 1)
	testkit.Equal(t, "the other node's view of the refusal", refusedFor(b, clock.Now(), pageNumber(1)), time.Minute)
	testkit.Equal(t, "the lifted brake holds", (*b.local.Brakes())[0].Until.After(clock.Now()), false)
}

func TestPageServedByOneNodeStartsAfreshOnTheOther(t *testing.T) {
	var clock testkit.Clock
	server := testkit.NewRedis(t)
	a, b := newNode(t, server), newNode(t, server)
	a.Refused(clock.Now(), pageNumber(1))
	clock.Advance(time.Hour)
	b.Served(clock.Now(), pageNumber(1))
	clock.Advance(time.Hour)
	testkit.Equal(t, "on the first node", refusedFor(a, clock.Now(), pageNumber(1)), 0)
	clock.Advance(time.Minute)
	testkit.Equal(t, "on the second", refusedFor(b, clock.Now(), pageNumber(1)), time.Minute)
}

func TestServerThatRefusesWritesIsLeftAlone(t *testing.T) {
	var log testkit.Log
	s := newNode(t, testkit.NewRedis(t, "--maxmemory", "1"))
	commands := func() string {
		_, stats, _ := strings.Cut(s.link.clients.Load().Requests.Info(t.Context(), "commandstats").Val(), "cmdstat_evalsha")
		return strings.Fields(stats)[0]
	}
	s.SetBrake(time.Now(), Brake{Who: "ai", Until: time.Now().Add(time.Hour)})
	for range 3 {
		s.Sync(t.Context(), time.Now(), log.Logger())
	}
	before := commands()
	s.Spend(time.Now(), []Charge{named("bot", time.Hour, 1)})
	testkit.Equal(t, "scripts run", commands(), before)
	testkit.Equal(t, "log lines", log.Count("\n"), 1)
}

func TestStateOfVersion1Opens(t *testing.T) {
	var clock testkit.Clock
	s := newNode(t, testkit.NewRedis(t))
	for _, command := range [][]any{
		{"ZADD", "botgate:v1:budgets:named", clock.Now().Add(time.Minute).UnixMicro(), "1 bot"},
		{"ZADD", "botgate:v1:nonces:043a718774c572bd8a25adbe", clock.Now().Add(time.Minute).UnixMilli(), "1b16b1df538ba12dc3f97edb"},
		{"ZADD", "botgate:v1:refused", clock.Now().Add(-time.Hour).UnixMilli(), "7"},
		{"SADD", "botgate:v1:brakes", `{"who":"ai","until":"2026-12-02T00:00:00Z","changed":"2026-12-01T00:00:00Z","keep":"2026-12-02T00:00:00Z"}`},
	} {
		testkit.Must(t, s.link.clients.Load().Requests.Do(t.Context(), command...).Err())
	}
	s.Sync(t.Context(), clock.Now(), quiet)
	wait, _ := s.Spend(clock.Now(), []Charge{named("bot", time.Minute, 1)})
	testkit.Equal(t, "wait", wait, time.Minute)
	testkit.Equal(t, "a replay passes", s.FirstUse(clock.Now(), verify.Nonce{Signer: "s", Value: "n", Until: clock.Now()}), false)
	testkit.Equal(t, "refused for", refusedFor(s, clock.Now(), Page{hash: 7}), time.Hour)
	testkit.Equal(t, "brake", (*s.local.Brakes())[0].Who, "ai")
}

func TestBadURLDoesNotLeakItsPassword(t *testing.T) {
	for _, url := range []string{"redis://:hunter2%@host", "http://:hunter2@host", "redis://:a/hunter2@host", "redis://:1/hunter2@host", "redis://:1?hunter2@host"} {
		err := valkey.CheckURL(url)
		testkit.Fails(t, err, "redis://[user:password@]")
		testkit.Equal(t, url+" leaks", strings.Contains(err.Error(), "hunter2"), false)
	}
}
