package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/botgate/botgate/internal/store/valkey"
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
		return valkey.Explain(err)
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
	client := l.clients.Load().Background
	if err := client.Del(ctx, keys...).Err(); err != nil {
		return valkey.Explain(err)
	}
	err := c.exercise(ctx, client, now, calls)
	cleanUpErr := client.Del(ctx, keys...).Err()
	return valkey.Explain(cmp.Or(err, cleanUpErr))
}

// ping reports whether the server answers in time for a request. The first try
// may have to connect, and this process may be busy, so there are several.
func ping(ctx context.Context, l *link) error {
	for range maxSlowPings {
		began := time.Now()
		limited, cancel := context.WithTimeout(ctx, l.timeout)
		err := l.clients.Load().Requests.Ping(limited).Err()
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
