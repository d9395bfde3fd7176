package store

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

// documentedACL returns the rules of the ACL SETUSER command in docs/cluster.md.
func documentedACL(t *testing.T) []string {
	page := testkit.Read(t, filepath.Join(testkit.Root(), "docs/cluster.md"))
	found := regexp.MustCompile("(?s)ACL SETUSER botgate on '>[^']+' (.*?)```").FindSubmatch(page)
	if found == nil {
		t.Fatal("docs/cluster.md has no ACL SETUSER command")
	}
	return strings.Fields(strings.NewReplacer("\\", "", "'", "").Replace(string(found[1])))
}

// withUser gives the server a user with some ACL rules, and returns that user's URL.
func withUser(t *testing.T, server *testkit.Redis, rules []string) string {
	admin := newNode(t, server).link.clients.Load().Requests
	testkit.Must(t, admin.ACLSetUser(t.Context(), "botgate", append([]string{"reset", "on", ">secret"}, rules...)...).Err())
	return "redis://botgate:secret@" + server.Addr + "/1"
}

func TestDocumentedACLIsEnoughAndTheCheckMissesNoneOfIt(t *testing.T) {
	server, rules := testkit.NewRedis(t), documentedACL(t)
	s := nodeAt(t, withUser(t, server, rules), small)
	testkit.Must(t, newCheck().run(t.Context(), s.link))
	for i, rule := range rules {
		s := nodeAt(t, withUser(t, server, slices.Delete(slices.Clone(rules), i, i+1)), small)
		t.Run("without "+rule, func(t *testing.T) {
			testkit.Fails(t, newCheck().run(t.Context(), s.link), "ACL forbids", "docs/cluster.md")
		})
	}
}

func TestEveryCommandInAScriptIsInTheDocumentedACL(t *testing.T) {
	rules := documentedACL(t)
	files, err := scripts.ReadDir("scripts")
	testkit.Must(t, err)
	for _, file := range files {
		source, err := scripts.ReadFile("scripts/" + file.Name())
		testkit.Must(t, err)
		for _, call := range regexp.MustCompile(`redis\.call\('(\w+)'`).FindAllStringSubmatch(string(source), -1) {
			testkit.Equal(t, call[1]+" is listed", slices.Contains(rules, "+"+strings.ToLower(call[1])), true)
		}
	}
}

func TestCheckLeavesNoKeyBehind(t *testing.T) {
	s := newNode(t, testkit.NewRedis(t))
	testkit.Must(t, newCheck().run(t.Context(), s.link))
	testkit.Equal(t, "keys", s.link.clients.Load().Requests.DBSize(t.Context()).Val(), 0)
}

func TestUnfitServerIsNamedOnceAndNeverJoined(t *testing.T) {
	for _, c := range []struct{ args, want string }{
		{"--cluster-enabled yes", "cluster mode"},
		{"--replicaof 127.0.0.1 0", "read-only replica"},
		{"--user default on nopass ~* +@all -time", "ACL forbids"},
		{"--requirepass secret", "user and password"},
		{"--maxmemory 1", "out of memory"},
	} {
		t.Run(c.want, func(t *testing.T) {
			var log testkit.Log
			server := testkit.NewRedis(t, strings.Fields(c.args)...)
			testkit.Fails(t, Check(t.Context(), "redis://"+server.Addr), c.want)
			s := newNode(t, server)
			for range 3 {
				s.Sync(t.Context(), time.Now(), log.Logger())
				testkit.Fails(t, s.Err(), c.want)
			}
			testkit.Equal(t, "log lines", log.Count("\n"), 1)
			testkit.Contains(t, log.String(), c.want)
		})
	}
}

func TestServerThatPassesTheCheckButRejectsRequestsDoesNotFlap(t *testing.T) {
	var clock testkit.Clock
	var log testkit.Log
	s := newNode(t, testkit.NewRedis(t))
	testkit.Must(t, s.link.clients.Load().Requests.Set(t.Context(), livePrefix+namedBudgetsKey, "not a set", 0).Err())
	for range 50 {
		s.Sync(t.Context(), clock.Now(), log.Logger())
		s.Spend(clock.Now(), []Charge{named("bot", time.Hour, 1)})
		clock.Advance(time.Second)
	}
	testkit.Equal(t, "log lines", log.Count("\n"), 1)
	testkit.Contains(t, log.String(), "delete that key")

	testkit.Must(t, s.link.clients.Load().Requests.FlushAll(t.Context()).Err())
	clock.Advance(rejectionPause)
	s.Sync(t.Context(), clock.Now(), log.Logger())
	testkit.Must(t, s.Err())
}
