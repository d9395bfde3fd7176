package webbotauth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/botgate/botgate/internal/cidr"
)

const (
	fetchTimeout      = 5 * time.Second
	maxDirectoryBytes = 64 << 10
)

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

// notPublic are the special ranges that cidr.Local leaves out: unroutable,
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
	public := !cidr.Local(addr) && !cidr.Contains(notPublic, addr) && (addr.Is4() || globalIPv6.Contains(addr))
	return public && !r.Offline || cidr.Contains(r.AllowNetworks, addr)
}

// mayResolve keeps an offline process from sending a client's name to DNS.
func (r Reach) mayResolve(host string) bool {
	_, err := netip.ParseAddr(host)
	return !r.Offline || err == nil || host == "localhost"
}

func (r Reach) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if host, _, _ := net.SplitHostPort(address); !r.mayResolve(host) {
		return nil, fmt.Errorf("offline: not looking up %s", host)
	}
	// The check sees the very address being dialled, so DNS cannot change it afterwards.
	dialer := net.Dialer{Timeout: fetchTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		if target, err := netip.ParseAddrPort(address); err != nil || !r.allows(target.Addr()) {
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

// fetched is the outcome of one request for a directory.
type fetched struct {
	keys Keys // nil if unchanged or failed
	etag string
	// pause is how long the server asks us to stay away.
	pause time.Duration
	err   error
}

func fetch(ctx context.Context, client *http.Client, url, etag string) (f fetched) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return fetched{err: err}
	}
	request.Header.Set("Accept", "application/http-message-signatures-directory+json, application/jwk-set+json, application/json")
	if etag != "" {
		request.Header.Set("If-None-Match", etag)
	}
	response, err := client.Do(request)
	if err != nil {
		return fetched{err: err}
	}
	defer response.Body.Close()

	f.pause = maxAge(response.Header.Get("Cache-Control"))
	if response.StatusCode == http.StatusNotModified && etag != "" {
		return f
	}
	if response.StatusCode != http.StatusOK {
		return fetched{pause: seconds(response.Header.Get("Retry-After")), err: fmt.Errorf("%s answered %d", url, response.StatusCode)}
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDirectoryBytes+1))
	if err == nil && len(body) > maxDirectoryBytes {
		err = fmt.Errorf("over %d KiB", maxDirectoryBytes>>10)
	}
	if err == nil {
		f.keys, err = ParseKeys(body)
	}
	if err != nil {
		return fetched{err: fmt.Errorf("%s: %w", url, err)}
	}
	f.etag = response.Header.Get("ETag")
	return f
}

func maxAge(cacheControl string) time.Duration {
	age := defaultKeyTTL
	for directive := range strings.SplitSeq(strings.ToLower(cacheControl), ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(directive), "="); name {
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
