package store

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/botgate/botgate/verify"
)

//go:embed scripts/*.lua
var scripts embed.FS

var (
	spendScript       = script("common", "spend")
	firstUseScript    = script("common", "first_use")
	refusedScript     = script("common", "refusals", "refused")
	servedScript      = script("common", "refusals", "served")
	mergeFilterScript = script("common", "refusals", "merge_filter")
	passKeysScript    = script("common", "pass_keys")
)

// script joins some files of Lua. All but the last only define functions.
func script(names ...string) *redis.Script {
	var source []byte
	for _, name := range names {
		part, err := scripts.ReadFile("scripts/" + name + ".lua")
		if err != nil {
			panic(err) // the files are embedded
		}
		source = append(source, part...)
	}
	return redis.NewScript(string(source))
}

// livePrefix begins every key of format version 1. A new format takes a new prefix.
const livePrefix = "botgate:v1:"

// The names of keys, after the prefix.
const (
	namedBudgetsKey      = "budgets:named"
	addressBudgetsKey    = "budgets:addresses"
	noncesKey            = "nonces:" // and the signer's hash
	discoveredSignersKey = "strangers"
	brakesKey            = "brakes"
	passKeysKey          = "pass_keys"
)

// layout turns questions into calls of the scripts, on the keys under one prefix.
type layout struct {
	prefix string
	limits limits
	// callersClock has budgets use the time passed in, not the server's. For tests.
	callersClock bool
}

func (l layout) spend(now time.Time, charges []Charge) scriptCall {
	call := scriptCall{script: spendScript, args: []any{"", l.limits.budgets}}
	if l.callersClock {
		call.args[0] = now.UnixMicro()
	}
	for _, c := range charges {
		key := namedBudgetsKey
		who := c.Name
		if who == "" {
			key = addressBudgetsKey
			who = c.Addr.String()
		}
		interval := c.Interval.Round(time.Microsecond).Microseconds()
		call.keys = append(call.keys, l.prefix+key)
		call.args = append(call.args, strconv.FormatUint(c.Rule, 16)+" "+who, interval, interval*int64(c.Burst))
	}
	return call
}

func (l layout) firstUse(now time.Time, nonce verify.Nonce) scriptCall {
	keys := []string{l.prefix + noncesKey + shortHash(nonce.Signer)}
	if !nonce.Known {
		keys = append(keys, l.prefix+discoveredSignersKey)
	}
	return scriptCall{script: firstUseScript, keys: keys, args: []any{
		now.UnixMilli(), shortHash(nonce.Value), nonce.Until.UnixMilli(), l.limits.nonces(nonce), l.limits.discoveredSigners,
	}}
}

// shortHash gives text that a client chose a fixed length.
func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// onRefusals begins a call with the keys and arguments that scripts/refusals.lua describes.
func (l layout) onRefusals(script *redis.Script, now time.Time, unproven bool) scriptCall {
	prefix := l.prefix
	limits := l.limits.verified
	if unproven {
		prefix += "unproven:"
		limits = l.limits.unproven
	}
	filterBits := 8 * limits.filterBytes
	mostOnes := float64(filterBits)
	if limits.forgetsWhenFull {
		mostOnes *= fullFilter
	}
	return scriptCall{
		script: script,
		keys:   []string{prefix + "refused", prefix + "served", prefix + "filters", prefix + "filter:0", prefix + "filter:1"},
		args:   []any{now.UnixMilli(), refusalRetention.Milliseconds(), limits.records, filterBits, mostOnes},
	}
}

// pageRefusal is what this node knows of one page.
type pageRefusal struct {
	hash uint64
	refusal
}

func (l layout) refused(now time.Time, unproven bool, pages []pageRefusal) scriptCall {
	call := l.onRefusals(refusedScript, now, unproven)
	for _, page := range pages {
		call.args = append(call.args, page.hash, page.earliest, page.latest)
	}
	return call
}

func (l layout) served(now time.Time, page Page) scriptCall {
	call := l.onRefusals(servedScript, now, page.unproven)
	call.args = append(call.args, page.hash)
	return call
}

// filterPart is the bytes of a filter from an offset on. A whole one is too large for one call.
type filterPart struct {
	filter
	offset int
}

func (l layout) mergeFilter(now time.Time, unproven bool, part filterPart) scriptCall {
	call := l.onRefusals(mergeFilterScript, now, unproven)
	call.args = append(call.args, part.Earliest, part.Latest, part.offset, part.Bits)
	return call
}
