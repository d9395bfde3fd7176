package testkit

import (
	"bytes"
	"context"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Clock is a clock that moves only when told to.
type Clock struct{ elapsed atomic.Int64 }

// Now returns the time.
func (c *Clock) Now() time.Time {
	return time.Date(2026, time.December, 1, 12, 0, 0, 0, time.UTC).Add(time.Duration(c.elapsed.Load()))
}

// Advance moves the clock, backwards if d is negative.
func (c *Clock) Advance(d time.Duration) { c.elapsed.Add(int64(d)) }

// Log collects output from any goroutine.
type Log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Count returns how often s has been written.
func (l *Log) Count(s string) int { return strings.Count(l.String(), s) }

// Logger returns a logger that writes here.
func (l *Log) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

// Storage keeps files under a directory, as Caddy's default storage does.
type Storage string

// Load reads a file.
func (s Storage) Load(_ context.Context, key string) ([]byte, error) {
	return os.ReadFile(filepath.Join(string(s), key))
}

// Store writes a file.
func (s Storage) Store(_ context.Context, key string, value []byte) error {
	path := filepath.Join(string(s), key)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	return os.WriteFile(path, value, 0o600)
}

// Delete removes a file.
func (s Storage) Delete(_ context.Context, key string) error {
	return os.Remove(filepath.Join(string(s), key))
}

// Addr returns the nth of four billion documentation addresses, each in a /64 of its own.
func Addr(n int) netip.Addr {
	return netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n), 15: 1})
}

// Eventually waits for another process to make a condition true.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
