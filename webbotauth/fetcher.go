package webbotauth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/persist"
)

const (
	fetchTimeout      = 5 * time.Second
	maxDirectoryBytes = 64 << 10
)

// ErrOffline is the cause of a fetch that was not tried because of [Reach.Offline].
var ErrOffline = errors.New("offline")

// Reach says where key fetches may connect. A client chooses the URL, so the
// zero Reach allows public addresses only.
type Reach struct {
	// AllowNetworks are private addresses that fetches may reach as well.
	AllowNetworks []netip.Prefix
	// Offline allows only AllowNetworks, named by address or as localhost.
	Offline bool
	// RootCAs verify directories' certificates. Default: the system's.
	RootCAs *x509.CertPool
}

// notPublic are the special ranges that netaddr.IsLocal leaves out: unroutable,
// reserved, or able to carry a private IPv4 address inside an IPv6 one.
var notPublic = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
	netip.MustParsePrefix("2001::/32"), netip.MustParsePrefix("2002::/16"),
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
)

func (r Reach) allows(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	public := !netaddr.IsLocal(addr) && !netaddr.Contains(notPublic, addr) && (addr.Is4() || globalIPv6.Contains(addr))
	return public && !r.Offline || netaddr.Contains(r.AllowNetworks, addr)
}

// mayResolve keeps an offline process from sending a client's name to DNS.
func (r Reach) mayResolve(host string) bool {
	_, err := netip.ParseAddr(host)
	return !r.Offline || err == nil || host == "localhost"
}

func (r Reach) dial(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	if !r.mayResolve(host) {
		return nil, fmt.Errorf("%w: not looking up %s", ErrOffline, host)
	}
	// The check sees the very address being dialled, so DNS cannot change it afterwards.
	dialer := net.Dialer{Timeout: fetchTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(address)
		if err != nil || !r.allows(target.Addr()) {
			return fmt.Errorf("%s is outside the networks that key fetches may reach", address)
		}
		return nil
	}}
	return dialer.DialContext(ctx, network, address)
}

// client uses no proxy, which would hide the address from the check.
func (r Reach) client() *http.Client {
	return &http.Client{
		Timeout:       fetchTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext:            r.dial,
			TLSClientConfig:        &tls.Config{RootCAs: r.RootCAs, MinVersion: tls.VersionTLS12},
			TLSHandshakeTimeout:    fetchTimeout,
			DisableKeepAlives:      true,
			MaxResponseHeaderBytes: 16 << 10,
		},
	}
}

// fetchResult is the outcome of one request for a directory.
type fetchResult struct {
	keys Keys // nil if unchanged or failed
	etag string
	// pause is how long the server asks us to stay away.
	pause time.Duration
	err   error
}

const acceptKeys = "application/http-message-signatures-directory+json, application/jwk-set+json, application/json"

func fetch(ctx context.Context, client *http.Client, url, etag string) fetchResult {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return fetchResult{err: err}
	}
	request.Header.Set("User-Agent", persist.UserAgent) // some hosts refuse Go's own
	request.Header.Set("Accept", acceptKeys)
	if etag != "" {
		request.Header.Set("If-None-Match", etag)
	}
	response, err := client.Do(request)
	if err != nil {
		return fetchResult{err: err}
	}
	defer response.Body.Close()

	// Age is the part of max-age that caches on the way have used up (RFC 9111 section 4.2.3).
	freshFor := maxAge(response.Header.Get("Cache-Control")) - seconds(response.Header.Get("Age"))
	if response.StatusCode == http.StatusNotModified && etag != "" {
		return fetchResult{pause: freshFor}
	}
	if response.StatusCode != http.StatusOK {
		return fetchResult{
			pause: seconds(response.Header.Get("Retry-After")),
			err:   fmt.Errorf("%s answered %d", url, response.StatusCode),
		}
	}
	keys, err := readKeys(response.Body)
	if err != nil {
		return fetchResult{err: fmt.Errorf("%s: %w", url, err)}
	}
	return fetchResult{keys: keys, etag: response.Header.Get("ETag"), pause: freshFor}
}

func readKeys(body io.Reader) (Keys, error) {
	data, err := io.ReadAll(io.LimitReader(body, maxDirectoryBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxDirectoryBytes {
		return nil, fmt.Errorf("over %d KiB", maxDirectoryBytes>>10)
	}
	return persist.ParseSafely(ParseKeys, data)
}

func maxAge(cacheControl string) time.Duration {
	age := defaultKeyTTL
	for directive := range strings.SplitSeq(strings.ToLower(cacheControl), ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(directive), "=")
		switch name {
		case "no-store", "no-cache":
			return 0
		case "max-age":
			age = seconds(value)
		}
	}
	return age
}

func seconds(s string) time.Duration {
	n, _ := strconv.ParseUint(s, 10, 31) // 0 if unreadable, the most if too large
	return time.Duration(n) * time.Second
}
