package store

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	maxPassKeys     = 32
	maxPassKeyBytes = 256
)

// PassKey is a key that signs passes. The store does not look into Secret.
type PassKey struct {
	Secret []byte
	// Until is when the store may forget the key. Offering it again can move that later.
	Until time.Time
}

// ExchangeKeys offers this node's keys to the other nodes, and returns the keys
// of all nodes. The server keeps the 32 that last longest. It waits for the
// server for up to a second, so it is not for a request's path.
func (s *Shared) ExchangeKeys(ctx context.Context, now time.Time, mine []PassKey) (all []PassKey, err error) {
	for _, key := range mine {
		if len(key.Secret) > maxPassKeyBytes {
			return nil, fmt.Errorf("a pass key has %d bytes; the limit is %d", len(key.Secret), maxPassKeyBytes)
		}
	}
	err = s.link.inBackground(ctx, func(ctx context.Context, client *redis.Client) (err error) {
		all, err = s.layout.exchangeKeys(ctx, client, now, mine)
		return err
	})
	return all, err
}

func (l layout) exchangeKeys(ctx context.Context, client *redis.Client, now time.Time, mine []PassKey) ([]PassKey, error) {
	key := l.prefix + passKeysKey
	offer := scriptCall{script: passKeysScript, keys: []string{key}, args: []any{now.UnixMilli(), maxPassKeys}}
	for _, passKey := range mine {
		offer.args = append(offer.args, passKey.Secret, passKey.Until.UnixMilli())
	}
	if _, err := offer.run(ctx, client); err != nil {
		return nil, err
	}
	members, err := client.ZRangeWithScores(ctx, key, -maxPassKeys, -1).Result()
	if err != nil {
		return nil, err
	}
	var all []PassKey
	for _, member := range members {
		if secret, ok := member.Member.(string); ok {
			all = append(all, PassKey{Secret: []byte(secret), Until: time.UnixMilli(int64(member.Score))})
		}
	}
	return all, nil
}
