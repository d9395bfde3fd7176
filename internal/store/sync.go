package store

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/botgate/botgate/internal/store/valkey"
)

const (
	// A server whose pings are slow so many times in a row is of no use to requests.
	maxSlowPings = 3
	// rejectionPause is how long a node stays away from a server that passed the
	// check and then rejected a real command. Otherwise it would flap each second.
	rejectionPause = time.Minute
)

var errSlow = errors.New("the server takes over 100 ms to answer; use one that is nearer or less busy")

// syncState is what Sync remembers from one call to the next.
type syncState struct {
	check      check
	uploadTime time.Duration

	joined    bool // the server has passed the check since the last outage
	joinedAt  time.Time
	stayAway  time.Time // until then, do not try to join
	warned    bool      // of the present outage
	slowPings int
	uploads   []*upload // what the server has yet to be told
}

// Sync does the work that no request should wait for: it joins the server,
// exchanges brakes, and uploads the refusals that this node made alone.
// Call it about every second.
func (s *Shared) Sync(ctx context.Context, now time.Time, log *slog.Logger) {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.noteOutage(now, log)
	if s.sync.joined {
		s.watchLatency(ctx)
	} else if now.After(s.sync.stayAway) {
		s.join(ctx, now)
	}
	s.syncBrakes(ctx, now)
	s.uploadSome(ctx, now)

	s.noteOutage(now, log)
	if s.sync.joined && s.sync.warned {
		s.sync.warned = false
		log.Info("the store is back; sharing state again")
	}
}

// noteOutage warns once for each outage.
func (s *Shared) noteOutage(now time.Time, log *slog.Logger) {
	err := s.Err()
	if err == nil {
		return
	}
	if !s.sync.warned {
		log.Warn("the store is unavailable; this node carries on from memory, and rejoins by itself", "error", err.Error())
	}
	_, rejected := errors.AsType[redis.Error](err)
	rejected = rejected && !valkey.IsFailover(err)
	if s.sync.joined && rejected && now.Sub(s.sync.joinedAt) < rejectionPause {
		s.sync.stayAway = now.Add(rejectionPause)
	}
	s.sync.warned = true
	s.sync.joined = false
	s.sync.uploads = nil
}

// join puts the server in use if it does all that requests need, in time.
func (s *Shared) join(ctx context.Context, now time.Time) {
	var err error
	if s.Err() != nil {
		err = s.link.reconnect()
	}
	if err == nil {
		err = s.sync.check.run(ctx, s.link)
	}
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		s.link.failure.Store(&err) // the latest cause is the one to mend
		return
	}
	s.link.failure.Store(nil)
	s.link.noteAnswer()
	s.sync.joined = true
	s.sync.joinedAt = now
	s.sync.slowPings = 0
	s.aloneSince.Store(0)
	s.queueUploads(0) // everything, since the server may have restarted empty
}

// watchLatency begins an outage if the server stays slow. Otherwise requests
// would keep waiting for it in vain, and nobody would be told.
func (s *Shared) watchLatency(ctx context.Context) {
	began := time.Now()
	err := s.link.inBackground(ctx, func(ctx context.Context, client *redis.Client) error {
		return client.Ping(ctx).Err()
	})
	if err != nil {
		return
	}
	if time.Since(began) <= s.link.silence {
		s.sync.slowPings = 0
		s.link.stalled.Store(false) // in case no call is left to end the stall
		return
	}
	s.sync.slowPings++
	if s.sync.slowPings >= maxSlowPings {
		s.link.fail(errSlow)
	}
}

func (s *Shared) syncBrakes(ctx context.Context, now time.Time) {
	_ = s.link.inBackground(ctx, func(ctx context.Context, client *redis.Client) error { // Err reports a failure
		return exchangeBrakes(ctx, client, s.layout.prefix+brakesKey, s.local, now)
	})
}

// exchangeBrakes treats the server's set as every version of every brake, and
// leaves in it only those that won.
func exchangeBrakes(ctx context.Context, client *redis.Client, key string, local *Memory, now time.Time) error {
	members, err := client.SMembers(ctx, key).Result()
	if err != nil {
		return err
	}
	theirs := map[string]Brake{}
	for _, member := range members {
		var brake Brake
		if err := json.Unmarshal([]byte(member), &brake); err == nil { // what we cannot read, we leave alone
			theirs[member] = brake
		}
	}
	stored := slices.Collect(maps.Values(theirs))
	local.mergeBrakes(now, stored)
	winners := *local.Brakes()

	pipe := client.Pipeline()
	for _, brake := range winners {
		member, err := json.Marshal(brake)
		if err == nil && !slices.ContainsFunc(stored, brake.equal) {
			pipe.SAdd(ctx, key, member)
		}
	}
	for member, brake := range theirs {
		if !slices.ContainsFunc(winners, brake.equal) {
			pipe.SRem(ctx, key, member)
		}
	}
	_, err = pipe.Exec(ctx)
	return err
}
