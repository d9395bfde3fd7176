package store

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/botgate/botgate/internal/store/valkey"
	"github.com/botgate/botgate/internal/testkit"
)

func adminOf(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// newPair returns a primary, and a replica that has caught up with it.
func newPair(t *testing.T) (primary, replica *testkit.Redis) {
	primary = testkit.NewRedis(t, "--repl-diskless-sync-delay", "0")
	host, port, _ := net.SplitHostPort(primary.Addr)
	replica = testkit.NewRedis(t, "--replicaof", host, port)
	admin := adminOf(t, replica.Addr)
	testkit.Eventually(t, "the replica follows", func() bool {
		return strings.Contains(admin.Info(t.Context(), "replication").Val(), "master_link_status:up")
	})
	return primary, replica
}

func TestEveryConnectionIsReplacedAtTheFirstReadOnly(t *testing.T) {
	var clock testkit.Clock
	var log testkit.Log
	primary, replica := newPair(t)
	var target atomic.Pointer[testkit.Redis] // what the store's name resolves to
	target.Store(primary)
	delay := new(atomic.Int64)
	s := nodeAt(t, "redis://"+testkit.Relay(t, func() string { return target.Load().Addr }, delay)+"?pool_size=14", small)
	spendTogether := func() {
		var requests sync.WaitGroup
		for range 14 {
			requests.Go(func() { s.Spend(clock.Now(), []Charge{named("bot", time.Second, 1000)}) })
		}
		requests.Wait()
	}
	s.Sync(t.Context(), clock.Now(), log.Logger())
	delay.Store(int64(10 * time.Millisecond)) // so that each request needs a connection of its own
	spendTogether()
	delay.Store(0)

	host, port, _ := net.SplitHostPort(replica.Addr)
	testkit.Must(t, adminOf(t, replica.Addr).Do(t.Context(), "REPLICAOF", "NO", "ONE").Err())
	testkit.Must(t, adminOf(t, primary.Addr).Do(t.Context(), "REPLICAOF", host, port).Err())
	target.Store(replica)
	s.Spend(clock.Now(), []Charge{named("bot", time.Second, 1000)})
	testkit.Fails(t, s.Err(), "failover")

	clock.Advance(time.Second)
	s.Sync(t.Context(), clock.Now(), log.Logger())
	spendTogether()
	testkit.Must(t, s.Err())
	testkit.Equal(t, "warnings", log.Count("the store is unavailable"), 1)
}

func TestSentinelLeadsToTheNewPrimary(t *testing.T) {
	primary, replica := newPair(t)
	sentinel := testkit.FreeAddr(t)
	config := fmt.Sprintf("bind %s\nsentinel monitor gate %s 1\n",
		strings.Replace(sentinel, ":", "\nport ", 1), strings.Replace(primary.Addr, ":", " ", 1))
	path := testkit.Write(t, t.TempDir(), "sentinel.conf", config)
	testkit.Daemon(t, sentinel, exec.Command(primary.Program, path, "--sentinel"))

	// The first Sentinel of the URL is down.
	s := nodeAt(t, "redis://"+testkit.FreeAddr(t)+"?master_name=gate&addr="+sentinel, small)
	spendsOn := func(server *testkit.Redis, name string) func() bool {
		admin := adminOf(t, server.Addr)
		return func() bool {
			s.Sync(t.Context(), time.Now(), quiet)
			s.Spend(time.Now(), []Charge{named(name, time.Second, 1000)})
			return admin.ZScore(t.Context(), livePrefix+namedBudgetsKey, "1 "+name).Err() == nil
		}
	}
	testkit.Eventually(t, "the primary is used", spendsOn(primary, "before"))

	admin := adminOf(t, sentinel)
	testkit.Eventually(t, "Sentinel fails over", func() bool { return admin.Do(t.Context(), "SENTINEL", "FAILOVER", "gate").Err() == nil })
	primary.Kill()
	testkit.Eventually(t, "the new primary is used", spendsOn(replica, "after"))
}

func TestSentinelThatIsDownIsNamedAsTheCause(t *testing.T) {
	testkit.Fails(t, Check(t.Context(), "redis://"+testkit.FreeAddr(t)+"?master_name=gate"), "no Sentinel names a primary")
	testkit.Fails(t, valkey.CheckURL("redis://a:26379?master_name="), "master_name=<name>")
}
