package challenge

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	secretSize = 32
	maxKeys    = 64
)

type keyID [timeAt - keyIDAt]byte

// key signs tokens.
type key struct {
	// text is the stored form: "v1:<Unix time of creation>:<secret in base64url>".
	text    string
	created int64
	id      keyID
	secret  []byte
}

// revocationPrefix begins the entry that ends every key made before some Unix time.
// It is stored and shared among the keys.
const revocationPrefix = "v1-revoked:"

func newKeyText(created int64) string {
	secret := make([]byte, secretSize)
	rand.Read(secret) // it never fails
	return fmt.Sprintf("v1:%d:%s", created, encoding.EncodeToString(secret))
}

// parseKey returns nil for text that is not a key of this version.
func parseKey(text string) *key {
	fields := strings.Split(text, ":")
	if len(fields) != 3 || fields[0] != "v1" {
		return nil
	}
	created, err := strconv.ParseInt(fields[1], 10, 64)
	if err != nil {
		return nil
	}
	secret, err := encoding.DecodeString(fields[2])
	if err != nil || len(secret) != secretSize {
		return nil
	}
	sum := sha256.Sum256(secret)
	return &key{text: text, created: created, id: keyID(sum[:]), secret: secret}
}

// Keys holds the keys that sign tickets and passes. It accepts a token from any of them, and signs with
// the oldest, so nodes that learn each other's keys settle on one. It keeps the 64 oldest.
//
// The zero value has no key: it gives no challenge and accepts no pass. It is safe for concurrent use.
type Keys struct {
	mu   sync.Mutex             // serializes changes to held
	held atomic.Pointer[[]*key] // oldest first; a stored slice is never changed

	// news counts reasons to visit the sources early: we learned a key, or met one that we lack.
	news atomic.Uint64
	// revoked is the time of the latest revocation, or 0.
	revoked atomic.Int64
}

// Ready reports whether there is a key. Once there is one, there always is.
func (k *Keys) Ready() bool { return k.signer() != nil }

// Generate adds a new key, for a gate that has no storage.
func (k *Keys) Generate() { k.merge([]string{k.newKey()}) }

func (k *Keys) newKey() string { return newKeyText(max(time.Now().Unix(), k.revoked.Load())) }

// Revoke replaces every key with a new one. Other nodes learn of that as they do of any key.
func (k *Keys) Revoke() {
	at := time.Now().Unix()
	for _, held := range k.all() {
		at = max(at, held.created+1)
	}
	k.merge([]string{fmt.Sprint(revocationPrefix, at), newKeyText(at)})
}

// Revocation changes whenever the keys have been revoked, on this node or another.
func (k *Keys) Revocation() int64 { return k.revoked.Load() }

func (k *Keys) all() []*key {
	if held := k.held.Load(); held != nil {
		return *held
	}
	return nil
}

func (k *Keys) signer() *key {
	held := k.all()
	if len(held) == 0 {
		return nil
	}
	return held[0]
}

func (k *Keys) find(id keyID) *key {
	for _, held := range k.all() {
		if held.id == id {
			return held
		}
	}
	k.news.Add(1) // another node may have just made it
	return nil
}

// merge adds keys in their stored form, and skips any that it cannot read.
func (k *Keys) merge(texts []string) {
	k.mu.Lock()
	defer k.mu.Unlock()

	merged := slices.Clone(k.all())
	for _, text := range texts {
		if parsed := parseKey(text); parsed != nil {
			merged = append(merged, parsed)
		}
	}
	revoked := max(k.revoked.Load(), latestRevocation(texts))
	merged = slices.DeleteFunc(merged, func(one *key) bool { return one.created < revoked })
	if len(merged) == 0 && k.Ready() {
		merged = append(merged, parseKey(newKeyText(revoked))) // a revocation came before its key
	}
	defer k.revoked.Store(revoked)
	// The sort is stable, so a key that we hold comes before its copy, and stays.
	slices.SortStableFunc(merged, func(a, b *key) int {
		return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.text, b.text))
	})
	merged = slices.CompactFunc(merged, func(a, b *key) bool { return a.text == b.text })
	merged = merged[:min(len(merged), maxKeys)]
	if !slices.Equal(merged, k.all()) {
		k.held.Store(&merged)
		k.news.Add(1)
	}
}

func latestRevocation(texts []string) (latest int64) {
	for _, text := range texts {
		if digits, ok := strings.CutPrefix(text, revocationPrefix); ok {
			at, _ := strconv.ParseInt(digits, 10, 64) // one that cannot be read ends nothing
			latest = max(latest, at)
		}
	}
	return latest
}

// missingFrom returns the keys that a source lacks. If we have none at all, that is a new key.
// We hold it only once the source does, so that no pass is signed with a key that a restart would lose.
func (k *Keys) missingFrom(source []string) []string {
	held := k.all()
	if len(held) == 0 {
		return []string{k.newKey()}
	}
	var missing []string
	if revoked := k.revoked.Load(); revoked > latestRevocation(source) {
		missing = append(missing, fmt.Sprint(revocationPrefix, revoked))
	}
	for _, one := range held {
		if !slices.Contains(source, one.text) {
			missing = append(missing, one.text)
		}
	}
	return missing
}
