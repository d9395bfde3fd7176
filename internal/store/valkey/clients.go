// Package valkey connects to a Valkey or Redis server, directly or through
// Sentinel, and says what its errors mean for the owner.
package valkey

import (
	"errors"
	"net/url"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// CallTimeout bounds one call, with its wait for a connection and any handshake.
const CallTimeout = time.Second

// Clients are the two pools of connections to a server. Background work has its
// own, so that it never queues behind requests.
type Clients struct{ Requests, Background *redis.Client }

// go-redis would otherwise print every failed dial, past Caddy's logs.
var silenceClient = sync.OnceFunc(logging.Disable)

// errURL stands in for the library's errors, which may quote the password.
var errURL = errors.New("not a store's URL; write redis://[user:password@]host:port[/db], or rediss:// for TLS, " +
	"and percent-encode any special characters in the password. For Sentinel, give its address and add ?master_name=<name>")

// noRetries is for MaxRetries. A retried script could spend twice.
const noRetries = -1

// CheckURL reports what is wrong with a store's URL, without quoting any password.
func CheckURL(rawURL string) error {
	_, err := dialerFor(rawURL)
	return err
}

// NewClients does not connect.
func NewClients(rawURL string) (*Clients, error) {
	newClient, err := dialerFor(rawURL)
	if err != nil {
		return nil, err
	}
	silenceClient()
	return &Clients{Requests: newClient(), Background: newClient()}, nil
}

// Close ends the connections.
func (c *Clients) Close() error { return errors.Join(c.Requests.Close(), c.Background.Close()) }

// dialerFor returns a function that makes a client for a server's or a Sentinel's URL.
func dialerFor(rawURL string) (func() *redis.Client, error) {
	if u, err := url.Parse(rawURL); err == nil && u.Query().Has("master_name") {
		return sentinelDialer(rawURL)
	}
	options, err := redis.ParseURL(rawURL)
	if err != nil {
		return nil, errURL
	}
	options.ContextTimeoutEnabled = true
	options.DialTimeout = CallTimeout
	options.DialerRetries = 1
	options.MaxRetries = noRetries
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return func() *redis.Client { return redis.NewClient(new(*options)) }, nil
}

func sentinelDialer(rawURL string) (func() *redis.Client, error) {
	options, err := redis.ParseFailoverURL(rawURL)
	if err != nil || options.MasterName == "" {
		return nil, errURL
	}
	options.ContextTimeoutEnabled = true
	options.DialTimeout = CallTimeout
	options.DialerRetries = 1
	options.MaxRetries = noRetries
	options.DisableIdentity = true
	if options.TLSConfig != nil {
		options.TLSConfig.ServerName = "" // each server is checked under its own name, not the first Sentinel's
	}
	return func() *redis.Client { return redis.NewFailoverClient(new(*options)) }, nil
}
