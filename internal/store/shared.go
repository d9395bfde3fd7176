package store

import (
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/botgate/botgate/verify"
)

// The keys of format version 1. A new format takes a new prefix.
const (
	prefix            = "botgate:v1:"
	namedBudgetsKey   = prefix + "budgets:named"
	addressBudgetsKey = prefix + "budgets:addresses"
	noncesPrefix      = prefix + "nonces:"
	strangersKey      = prefix + "strangers"
	refusedKey        = prefix + "refused"
	servedKey         = prefix + "served"
	brakesKey         = prefix + "brakes"
	probeKey          = prefix + "probe"
)

//go:embed scripts/*.lua
var scripts embed.FS

var (
	spendScript    = script("spend")
	firstUseScript = script("first_use")
	refusedScript  = script("refused")
	servedScript   = script("served")
)

func script(name string) *redis.Script {
	common, _ := scripts.ReadFile("scripts/common.lua")
	body, _ := scripts.ReadFile("scripts/" + name + ".lua")
	return redis.NewScript(string(common) + string(body))
}

// Shared is a Store that several nodes share through Valkey or Redis. Each node
// also writes to its own Memory, and carries on from that while the server is
// slow or down. It is safe for concurrent use.
type Shared struct {
	local *Memory
	link  *link
	// callersClock has budgets use the time passed in, not the server's. For tests.
	callersClock bool

	syncing sync.Mutex
	joined  bool // the server has this node's refusals
	warned  bool // of the present outage
}

// run runs a script that returns integers. It is false if the server is away.
func (s *Shared) run(script *redis.Script, keys []string, args ...any) (result []int64, ok bool) {
	ok = s.link.call(func(ctx context.Context) (err error) {
		result, err = script.Run(ctx, s.link.client, keys, args...).Int64Slice()
		return err
	})
	return result, ok
}

// Spend implements Store.
func (s *Shared) Spend(now time.Time, charges []Charge) (time.Duration, int) {
	args := []any{"", s.local.limits.budgets}
	if s.callersClock {
		args[0] = now.UnixMicro()
	}
	keys := make([]string, len(charges))
	for i, c := range charges {
		who := c.Name
		if keys[i] = namedBudgetsKey; who == "" {
			keys[i], who = addressBudgetsKey, c.Addr.String()
		}
		interval := c.Interval.Round(time.Microsecond).Microseconds()
		args = append(args, strconv.FormatUint(c.Rule, 16)+" "+who, interval, interval*int64(c.Burst))
	}
	result, ok := s.run(spendScript, keys, args...)
	if !ok {
		return s.local.Spend(now, charges)
	}
	if result[0] == 0 {
		s.local.Spend(now, charges) // so that an outage does not begin with a full budget
	}
	return time.Duration(result[0]) * time.Microsecond, int(result[1])
}

// FirstUse implements Store.
func (s *Shared) FirstUse(now time.Time, nonce verify.Nonce) bool {
	if !s.local.FirstUse(now, nonce) {
		return false
	}
	keys := []string{noncesPrefix + shortHash(nonce.Signer)}
	if !nonce.Known {
		keys = append(keys, strangersKey)
	}
	limits := s.local.limits
	result, ok := s.run(firstUseScript, keys, now.UnixMilli(), shortHash(nonce.Value), nonce.Until.UnixMilli(), limits.nonces(nonce), limits.discoveredSigners)
	return !ok || result[0] == 1
}

// shortHash gives text that a client chose a fixed length.
func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:12])
}

// Refused implements Store.
func (s *Shared) Refused(now time.Time, page Page) (since time.Time, recorded bool) {
	for range 2 { // again if our own record turns out to be out of date
		if since, recorded = s.local.Refused(now, page); !recorded {
			return since, false
		}
		if dropped := s.shareRefusals(now, []Page{page}, Refusals{page: since.UnixMilli()}); !dropped {
			break
		}
	}
	return s.local.Refused(now, page)
}

// shareRefusals makes this node and the server agree about pages, and reports
// whether that dropped a record of this node's.
func (s *Shared) shareRefusals(now time.Time, pages []Page, ours Refusals) (dropped bool) {
	args := s.refusalArgs(now)
	for _, page := range pages {
		args = append(args, uint64(page), ours[page])
	}
	result, _ := s.run(refusedScript, []string{refusedKey, servedKey}, args...)
	for i, page := range pages[:min(len(pages), len(result))] { // none if the server is away
		if since := result[i]; since < 0 {
			s.local.Served(now, page)
			dropped = true
		} else if since < ours[page] {
			s.local.refusedSince(now, page, since)
		}
	}
	return dropped
}

func (s *Shared) refusalArgs(now time.Time) []any {
	return []any{now.UnixMilli(), refusalRetention.Milliseconds(), s.local.limits.refusals}
}

// Served implements Store.
func (s *Shared) Served(now time.Time, page Page) {
	s.local.Served(now, page)
	s.run(servedScript, []string{refusedKey, servedKey}, append(s.refusalArgs(now), uint64(page))...)
}

// SetBrake implements Store. A brake set during an outage is shared afterwards.
func (s *Shared) SetBrake(now time.Time, brake Brake) {
	s.syncBrakes(now) // so that this change follows other nodes' latest
	s.local.SetBrake(now, brake)
	s.syncBrakes(now)
}
