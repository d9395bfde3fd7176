package verify

import (
	"context"
	"log/slog"
	"net/netip"
	"time"

	"github.com/botgate/botgate/verify/bots"
)

// DefaultRefresh is the default of Config.Refresh.
const DefaultRefresh = 6 * time.Hour

// Config sets up a Verifier. The zero Config uses the built-in catalogue, the
// operators' own lists and the system's resolvers.
type Config struct {
	Catalogue *bots.Catalogue
	// Offline contacts only what this Config names. Methods left without a source are off.
	Offline bool
	// Resolvers are host:port addresses.
	Resolvers []string
	// DNSTimeout is the longest that a request waits for DNS. Default: 1s.
	DNSTimeout time.Duration
	// Refresh is how often lists are downloaded. Default: 6h.
	Refresh time.Duration
	// Sources gives a URL or file for a list, by id.
	Sources map[string]string
	// RangesDir holds lists as files named <id>.<any extension>.
	RangesDir string
	// Networks gives the prefixes, files and URLs of the owner's networks, by name.
	Networks   map[string][]string
	Signatures SignatureConfig

	// Storage, if set, keeps downloaded lists across restarts.
	Storage Storage
	// Cache, if set, is shared with the Verifier that this one replaces.
	Cache *Cache
	Log   *slog.Logger
	// Now is the clock by which lists and DNS answers age. Default: time.Now.
	Now func() time.Time
}

// SignatureConfig sets up Web Bot Auth.
type SignatureConfig struct {
	// DiscoverAny fetches keys for every signer, not only for known ones.
	DiscoverAny bool
	// KeyFiles gives a JWK Set on disk, by signer URL, in place of a fetch.
	KeyFiles map[string]string
	// AllowNetworks are private addresses that key fetches may reach.
	AllowNetworks []netip.Prefix
	// CAFile holds PEM certificates that are trusted besides the system's.
	CAFile string
	// MaxLifetime is the longest that a signature may last. Default: 24h.
	MaxLifetime   time.Duration
	AllowTestKeys bool
	// FirstUse records a nonce and reports whether it is new. Nil allows replays.
	FirstUse func(now time.Time, nonce Nonce) bool
}

// Nonce is a value that a valid signature may use once.
type Nonce struct {
	Signer string
	// Known is true if the catalogue or the configuration names the signer.
	// Clients can invent any number of others.
	Known bool
	// Value includes the key id.
	Value string
	Until time.Time
}

// Storage is a key-value store, such as Caddy's.
// Load returns fs.ErrNotExist for an absent key.
type Storage interface {
	Load(ctx context.Context, key string) ([]byte, error)
	Store(ctx context.Context, key string, value []byte) error
	Delete(ctx context.Context, key string) error
}
