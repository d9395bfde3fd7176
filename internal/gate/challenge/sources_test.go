package challenge_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/testkit"
)

// These tests run in synctest bubbles, where time.Sleep only moves a fake clock.

const keyFile = "botgate/challenge-keys.json"

// storage adds a lock and faults to a directory.
type storage struct {
	testkit.Storage
	lock            chan struct{}
	readOnly, hangs atomic.Bool
	loads           atomic.Int32
}

func newStorage(t *testing.T) *storage {
	return &storage{Storage: testkit.Storage(t.TempDir()), lock: make(chan struct{}, 1)}
}

func (s *storage) Load(ctx context.Context, key string) ([]byte, error) {
	s.loads.Add(1)
	if s.hangs.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	defer time.Sleep(time.Millisecond) // lets another node read the same old state
	return s.Storage.Load(ctx, key)
}

func (s *storage) Lock(context.Context, string) error {
	if s.readOnly.Load() {
		return errors.New("read-only file system")
	}
	s.lock <- struct{}{}
	return nil
}

func (s *storage) Unlock(context.Context, string) error {
	<-s.lock
	return nil
}

// sharedSet stands for the set in the shared store.
type sharedSet struct {
	mu      sync.Mutex
	members []string
}

func (s *sharedSet) share(_ context.Context, add []string) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members = append(s.members, add...)
	slices.Sort(s.members)
	s.members = slices.Compact(s.members)
	return slices.Clone(s.members), nil
}

func (s *sharedSet) size() int {
	all, _ := s.share(context.Background(), nil)
	return len(all)
}

// node runs Keys until the test ends.
func node(t *testing.T, s *storage, set *sharedSet) (*challenge.Keys, *testkit.Log) {
	keys := new(challenge.Keys)
	log := new(testkit.Log)
	sources := challenge.Sources{Storage: s, Log: log.Logger()}
	if set != nil {
		sources.Share = set.share
	}
	var running sync.WaitGroup
	running.Go(func() { keys.Run(t.Context(), sources) })
	t.Cleanup(running.Wait)
	return keys, log
}

func accepts(t *testing.T, keys, from *challenge.Keys) bool {
	return keys.Pass(request("/", 0, earn(t, from))).Valid()
}

func TestNodesThatStartTogetherOnOneStorageMakeOneKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStorage(t)
		a, log := node(t, s, nil)
		b, _ := node(t, s, nil)
		time.Sleep(time.Second)
		testkit.Equal(t, "b accepts a's pass", accepts(t, b, a), true)
		testkit.Equal(t, "keys", strings.Count(string(testkit.Read(t, string(s.Storage)+"/"+keyFile)), "v1:"), 1)

		s.readOnly.Store(true)
		restarted, restartedLog := node(t, s, nil)
		time.Sleep(time.Minute)
		testkit.Equal(t, "after a restart", accepts(t, restarted, a), true)
		testkit.Equal(t, "logs", log.String()+restartedLog.String(), "")
	})
}

func TestAKeyFileOfVersionOneOpens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStorage(t)
		testkit.Write(t, string(s.Storage), keyFile, `{"version":1,"data":["v1:1:`+strings.Repeat("A", 43)+`"]}`)
		keys, _ := node(t, s, nil)
		time.Sleep(time.Second)
		const pass = "__Host-botgate_pass=AgFmaHqt-GIAAAGiNqA6AOHDWB15r3LK4UmY3yEZ__hJrwKDpe3xkSB4hoIIaVuu"
		testkit.Equal(t, "a pass of the first format", keys.Pass(request("/", 0, pass)).Method, challenge.Work)
	})
}

func TestNodesThatShareOnlyTheStoreAcceptEachOthersPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := &sharedSet{members: []string{"v2:from a later release"}}
		a, _ := node(t, newStorage(t), set)
		time.Sleep(time.Second)
		second := newStorage(t)
		b, _ := node(t, second, set)
		time.Sleep(time.Second)
		testkit.Equal(t, "b accepts a's pass", accepts(t, b, a), true)
		testkit.Equal(t, "members after b joined", set.size(), 2)
		withoutStore, _ := node(t, second, nil)
		time.Sleep(time.Second)
		testkit.Equal(t, "b's storage has the key", accepts(t, withoutStore, a), true)

		// A node that has worked alone joins. Its passes work after one miss.
		third := newStorage(t)
		alone, _ := node(t, third, nil)
		time.Sleep(time.Minute)
		node(t, third, set)
		time.Sleep(time.Second)
		accepts(t, a, alone)
		time.Sleep(3 * time.Second)
		testkit.Equal(t, "a accepts the newcomer's pass", accepts(t, a, alone), true)
	})
}

func TestAStoreThatRestartsEmptyGetsTheKeyBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := new(sharedSet)
		a, _ := node(t, newStorage(t), set)
		time.Sleep(time.Minute)
		set.mu.Lock()
		set.members = nil
		set.mu.Unlock()

		time.Sleep(3 * time.Second)
		newcomer, _ := node(t, newStorage(t), set)
		time.Sleep(time.Second)
		testkit.Equal(t, "a new node accepts a's pass", accepts(t, newcomer, a), true)
	})
}

func TestAKeyThatReachesTheStoreIsKnownBeforeItsFirstPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := new(sharedSet)
		a, _ := node(t, newStorage(t), set)
		own := newStorage(t)
		alone, _ := node(t, own, nil)
		time.Sleep(time.Minute)

		node(t, own, set)
		time.Sleep(3 * time.Second)
		testkit.Equal(t, "a accepts the newcomer's pass", accepts(t, a, alone), true)
	})
}

func TestWithoutStorageTheOwnerIsToldAndTheKeyIsSavedWhenItRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStorage(t)
		s.readOnly.Store(true)
		keys, log := node(t, s, nil)
		time.Sleep(time.Minute)
		testkit.Equal(t, "ready", keys.Ready(), true)
		testkit.Contains(t, log.String(), "kept in memory")
		testkit.Equal(t, "mentions of the cause", log.Count("read-only file system"), 1)

		s.readOnly.Store(false)
		time.Sleep(3 * time.Second)
		restarted, _ := node(t, s, nil)
		time.Sleep(time.Second)
		testkit.Equal(t, "a pass after the repair and a restart", accepts(t, restarted, keys), true)
	})
}

func TestStorageThatHangsDoesNotHoldUpTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStorage(t)
		s.hangs.Store(true)
		alone, log := node(t, s, nil)
		withStore, _ := node(t, s, new(sharedSet))
		time.Sleep(11 * time.Second)
		testkit.Equal(t, "ready with a store", withStore.Ready(), true)
		testkit.Equal(t, "ready without", alone.Ready(), true)
		testkit.Contains(t, log.String(), "made in memory")
	})
}

func TestACorruptKeyFileIsSetAside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStorage(t)
		testkit.Write(t, string(s.Storage), keyFile, `{"version":1,"data":["v1`)
		keys, log := node(t, s, nil)
		time.Sleep(time.Second)
		testkit.Equal(t, "ready", keys.Ready(), true)
		testkit.Contains(t, log.String(), "set aside", keyFile)
	})
}

func TestForeignPassesCannotFloodStorage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStorage(t)
		keys, _ := node(t, s, nil)
		foreign := request("/", 0, earn(t, newKeys()))
		for range 2000 {
			keys.Pass(foreign)
			time.Sleep(10 * time.Millisecond)
		}
		testkit.AtMost(t, "at most a read every two seconds", s.loads.Load(), 12)
	})
}

func TestARevocationReachesEveryNodeAndOutlastsARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, set := newStorage(t), new(sharedSet)
		a, _ := node(t, shared, set)
		sameStorage, _ := node(t, shared, nil)
		sameStore, _ := node(t, newStorage(t), set)
		time.Sleep(time.Minute)
		old := earn(t, a)
		a.Revoke()
		time.Sleep(15 * time.Second)
		restarted, _ := node(t, shared, nil)
		time.Sleep(time.Second)
		for i, keys := range []*challenge.Keys{a, sameStorage, sameStore, restarted} {
			testkit.Equal(t, fmt.Sprint("the old pass on node ", i), keys.Pass(request("/", 0, old)).Valid(), false)
			testkit.Equal(t, fmt.Sprint("a new pass on node ", i), accepts(t, keys, a), true)
		}
	})
}
