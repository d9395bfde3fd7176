package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/botgate/botgate/verify"
)

// Check reports whether the server at a URL does all that a node needs. It runs
// the real scripts on keys of its own, which it then deletes. The error names
// the cause and the fix.
func Check(ctx context.Context, rawURL string) error {
	l, err := newLink(rawURL)
	if err != nil {
		return err
	}
	return errors.Join(newCheck().run(ctx, l), l.close())
}

// check makes a server run every command that a node ever sends. A PING would
// not do: a replica, a cluster, a full server and a narrow ACL all answer it.
type check struct{ layout }

func newCheck() check {
	// The limits are tiny, so that a few calls reach the code that evicts.
	tiny := refusalLimits{records: 1, filterBytes: 8}
	return check{layout{
		prefix: livePrefix + "check:" + rand.Text() + ":",
		limits: limits{budgets: 1, discoveredNonces: 1, discoveredSigners: 1, verified: tiny},
	}}
}

func (c check) run(ctx context.Context, l *link) error {
	ctx, cancel := context.WithTimeout(ctx, 5*l.timeout)
	defer cancel()
	if err := ping(ctx, l); err != nil {
		return explain(err)
	}
	now := time.Now()
	calls := c.calls(now)
	keys := []string{c.prefix + brakesKey, c.prefix + passKeysKey}
	for _, call := range calls {
		keys = append(keys, call.keys...)
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)

	// Deleting comes first too, so that nothing is written that could not be deleted.
	client := l.clients.Load().background
	if err := client.Del(ctx, keys...).Err(); err != nil {
		return explain(err)
	}
	err := c.exercise(ctx, client, now, calls)
	cleanUpErr := client.Del(ctx, keys...).Err()
	return explain(cmp.Or(err, cleanUpErr))
}

// ping reports whether the server answers in time for a request. The first try
// may have to connect, and this process may be busy, so there are several.
func ping(ctx context.Context, l *link) error {
	for range maxSlowPings {
		began := time.Now()
		limited, cancel := context.WithTimeout(ctx, l.timeout)
		err := l.clients.Load().requests.Ping(limited).Err()
		cancel()
		if err != nil || time.Since(began) <= l.silence {
			return err
		}
	}
	return errSlow
}

func (c check) calls(now time.Time) []scriptCall {
	charge := func(addr netip.Addr) []Charge {
		return []Charge{{Budget: Budget{Addr: addr}, Rate: Rate{Interval: time.Minute, Burst: 1}}}
	}
	refuse := func(hash uint64) scriptCall {
		return c.refused(now, false, []pageRefusal{{hash: hash, refusal: exactly(now.UnixMilli())}})
	}
	later := now.Add(time.Second)
	oneByte := filter{Bits: []byte{0xff}, Earliest: now.UnixMilli(), Latest: now.UnixMilli()}
	return []scriptCall{
		c.spend(now, charge(netip.IPv4Unspecified())),
		c.spend(now, charge(netip.IPv6Unspecified())), // evicts the first
		c.firstUse(now, verify.Nonce{Value: "1", Until: now}),
		c.firstUse(later, verify.Nonce{Value: "2", Until: later}), // finds the first expired
		refuse(1),
		refuse(2), // moves the first to a filter
		c.served(now, Page{hash: 1}),
		c.mergeFilter(now, false, filterPart{filter: oneByte}),
	}
}

func (c check) exercise(ctx context.Context, client *redis.Client, now time.Time, calls []scriptCall) error {
	// EVAL is otherwise sent only when the server does not know a script.
	if err := client.Eval(ctx, "return 1", nil).Err(); err != nil {
		return err
	}
	for _, call := range calls {
		if _, err := call.run(ctx, client); err != nil {
			return err
		}
	}
	passKey := PassKey{Secret: []byte("check"), Until: now.Add(time.Minute)}
	if _, err := c.exchangeKeys(ctx, client, now, []PassKey{passKey}); err != nil {
		return err
	}
	pipe := client.Pipeline()
	pipe.SAdd(ctx, c.prefix+brakesKey, "check")
	pipe.SMembers(ctx, c.prefix+brakesKey)
	pipe.SRem(ctx, c.prefix+brakesKey, "check")
	_, err := pipe.Exec(ctx)
	return err
}

// failoverPhrases are in the errors of a primary that has become a replica.
var failoverPhrases = []string{"READONLY", "MASTERDOWN"}

func mentions(err error, phrases []string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// causes says what a server's errors mean for the owner, by phrases in them.
var causes = []struct {
	phrases []string
	advice  string
}{
	{
		phrases: []string{"CROSSSLOT", "CLUSTERDOWN", "MOVED ", "cluster mode"},
		advice:  "the server is in cluster mode, which botgate cannot use; give it a server with cluster-enabled no",
	},
	{
		phrases: failoverPhrases,
		advice: "the server is a read-only replica. After a failover that passes by itself; " +
			"if it lasts, give a name that follows the primary, or Sentinel's URL",
	},
	{
		phrases: []string{"all sentinels"},
		advice:  "no Sentinel names a primary; check the URL's addresses, password and master_name",
	},
	{
		phrases: []string{"NOPERM", "ACL failure", "user executing the script"},
		advice:  "the user's ACL forbids a command or key that botgate needs; allow those that docs/cluster.md lists",
	},
	{
		phrases: []string{"NOAUTH", "WRONGPASS", "without any password configured"},
		advice:  "the server does not accept the user and password; correct them in the store's URL",
	},
	{
		phrases: []string{"OOM "},
		advice:  "the server is out of memory; raise its maxmemory",
	},
	{
		phrases: []string{"unknown command", "Unknown Redis command"},
		advice:  "the server lacks a command that botgate needs; enable those that docs/cluster.md lists",
	},
	{
		phrases: []string{"WRONGTYPE"},
		advice:  "another program has written to a key that begins with " + livePrefix + "; delete that key",
	},
}

// explain puts the cause and the fix in front of a server's error, if it knows them.
func explain(err error) error {
	if err == nil {
		return nil
	}
	for _, cause := range causes {
		if mentions(err, cause.phrases) {
			return fmt.Errorf("%s (%w)", cause.advice, err)
		}
	}
	return err
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return (ok && netErr.Timeout()) || errors.Is(err, redis.ErrPoolTimeout)
}
