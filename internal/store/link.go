package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

const (
	callTimeout = 100 * time.Millisecond
	// connectTimeout is longer, as no request waits for it: a TLS handshake may take several trips.
	connectTimeout = time.Second
)

// link is a connection pool that stops being used at its first failure, until
// a probe succeeds.
type link struct {
	client  *redis.Client
	timeout time.Duration
	failure atomic.Pointer[error] // nil while the server is in use
}

// go-redis would otherwise print every failed dial, past Caddy's logs.
var silenceClient = sync.OnceFunc(logging.Disable)

func parseURL(rawURL string) (*redis.Options, error) {
	options, err := redis.ParseURL(rawURL)
	if err != nil { // its text may quote the password
		return nil, errors.New("not a store's URL; write redis://[user:password@]host:port[/db], or rediss:// for TLS, " +
			"and percent-encode any special characters in the password")
	}
	return options, nil
}

// CheckURL reports what is wrong with a store's URL, without quoting any password.
func CheckURL(rawURL string) error {
	_, err := parseURL(rawURL)
	return err
}

func newLink(rawURL string) (*link, error) {
	options, err := parseURL(rawURL)
	if err != nil {
		return nil, err
	}
	options.ContextTimeoutEnabled = true
	options.DialTimeout = connectTimeout
	options.MaxRetries, options.DialerRetries = -1, 1 // a retried script could spend twice
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	silenceClient()
	return &link{client: redis.NewClient(options), timeout: callTimeout}, nil
}

// call reports whether f ran and succeeded. Its context is not the request's:
// a client that hangs up says nothing about the store.
func (l *link) call(f func(context.Context) error) bool {
	if l.failure.Load() != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), l.timeout)
	defer cancel()
	if err := f(ctx); err != nil {
		l.failure.CompareAndSwap(nil, &err)
		return false
	}
	return true
}

func (l *link) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return l.client.Ping(ctx).Err()
}

// probeScript writes, because a replica or a full server answers PING and refuses the rest.
var probeScript = redis.NewScript(`return redis.call('SET', KEYS[1], 1, 'EX', 60)`)

// probe puts the server back in use if it now does what requests need, in time.
func (l *link) probe(ctx context.Context) {
	if l.ping(ctx) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	if probeScript.Run(ctx, l.client, []string{probeKey}).Err() == nil {
		l.failure.Store(nil)
	}
}

// Ping reports whether a store answers. It changes nothing there.
func Ping(ctx context.Context, rawURL string) error {
	l, err := newLink(rawURL)
	if err != nil {
		return err
	}
	return errors.Join(l.ping(ctx), l.client.Close())
}
