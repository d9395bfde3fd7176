package store

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// NewShared returns a store on the server at a redis:// or rediss:// URL. It
// does not connect until it is used.
func NewShared(local *Memory, url string) (*Shared, error) {
	link, err := newLink(url)
	if err != nil {
		return nil, err
	}
	return &Shared{local: local, link: link}, nil
}

// Close ends the connections. Later calls are answered from memory.
func (s *Shared) Close() error { return s.link.client.Close() }

// Err returns why the server is not in use, or nil.
func (s *Shared) Err() error {
	if err := s.link.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Sync does the work that no request should wait for: it rejoins after an
// outage, and exchanges brakes. Call it about every second.
func (s *Shared) Sync(ctx context.Context, now time.Time, log *slog.Logger) {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	if !s.joined && s.Err() == nil {
		if err := s.link.ping(ctx); err != nil && ctx.Err() == nil {
			s.link.failure.Store(&err)
		}
	}
	if s.noteOutage(log) {
		s.link.probe(ctx)
	}
	s.syncBrakes(now)
	if !s.joined && s.Err() == nil {
		// Other nodes must learn of the refusals that this one made alone.
		const batch = 200
		ours := s.local.refusals.all()
		for pages := range slices.Chunk(slices.Collect(maps.Keys(ours)), batch) {
			if ctx.Err() != nil {
				return
			}
			s.shareRefusals(now, pages, ours)
		}
		s.joined = true
	}
	if !s.noteOutage(log) && s.warned {
		s.warned = false
		log.Info("the store is back; sharing state again")
	}
}

// noteOutage warns once for each outage, and reports whether there is one.
func (s *Shared) noteOutage(log *slog.Logger) bool {
	err := s.Err()
	if err == nil {
		return false
	}
	if !s.warned {
		log.Warn("the store is unavailable; this node carries on from memory, and rejoins by itself", "error", err.Error())
	}
	s.joined, s.warned = false, true
	return true
}

// syncBrakes treats the server's set as every version of every brake, and
// leaves in it only those that won.
func (s *Shared) syncBrakes(now time.Time) {
	s.link.call(func(ctx context.Context) error {
		members, err := s.link.client.SMembers(ctx, brakesKey).Result()
		if err != nil {
			return err
		}
		theirs := map[string]Brake{}
		for _, member := range members {
			var brake Brake
			if json.Unmarshal([]byte(member), &brake) == nil { // what we cannot read, we leave alone
				theirs[member] = brake
			}
		}
		stored := slices.Collect(maps.Values(theirs))
		s.local.mergeBrakes(now, stored)
		winners := *s.local.Brakes()

		_, err = s.link.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for _, brake := range winners {
				if member, err := json.Marshal(brake); err == nil && !slices.ContainsFunc(stored, brake.equal) {
					pipe.SAdd(ctx, brakesKey, member)
				}
			}
			for member, brake := range theirs {
				if !slices.ContainsFunc(winners, brake.equal) {
					pipe.SRem(ctx, brakesKey, member)
				}
			}
			return nil
		})
		return err
	})
}
