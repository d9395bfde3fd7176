package caddymodule

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/store/valkey"
	"github.com/botgate/botgate/verify"
)

// Signatures configures Web Bot Auth.
type Signatures struct {
	// "known" fetches keys only for signers that the catalogue or this
	// configuration names; "any" fetches them for all. Default: known.
	Discover string `json:"discover,omitempty"`
	// A JWK Set on disk, by signer URL, in place of a fetch.
	Keys map[string]string `json:"keys,omitempty"`
	// Private addresses that key fetches may reach.
	AllowNetworks []string `json:"allow_networks,omitempty"`
	// A PEM file of certificates to trust for key fetches, besides the system's.
	CA string `json:"ca,omitempty"`
	// The longest that a signature may last. Default: 24h.
	MaxLifetime caddy.Duration `json:"max_lifetime,omitempty"`
	// Accept a nonce more than once.
	AllowReplay bool `json:"allow_replay,omitempty"`
	// Accept the example keys of RFC 9421, whose private halves are public.
	AllowTestKeys bool `json:"allow_test_keys,omitempty"`
}

var (
	discoverChoices = []string{"known", "any"}
	logURLsChoices  = []string{"masked", "whole"}
)

// gateConfig checks the options, and translates them.
func (a *App) gateConfig() (gate.Config, error) {
	s := a.Signatures
	c := verify.Config{
		Offline: a.Offline, Sources: a.Ranges, RangesDir: a.RangesDir, Networks: a.Networks,
		DNSTimeout: time.Duration(a.DNSTimeout), Refresh: time.Duration(a.Refresh),
		Signatures: verify.SignatureConfig{
			DiscoverAny: s.Discover == "any", KeyFiles: s.Keys, CAFile: s.CA,
			MaxLifetime: time.Duration(s.MaxLifetime), AllowTestKeys: s.AllowTestKeys,
		},
	}

	errs := []error{checkChoice("discover", s.Discover, discoverChoices), checkChoice("log_urls", a.LogURLs, logURLsChoices)}
	errs = append(errs, a.checkNetworks())
	if min(a.DNSTimeout, a.Refresh, s.MaxLifetime) < 0 {
		errs = append(errs, errors.New("dns_timeout, refresh and max_lifetime must be positive"))
	}
	for _, text := range a.Resolvers {
		resolver, err := resolverAddress(text)
		c.Resolvers = append(c.Resolvers, resolver)
		errs = append(errs, err)
	}
	for _, text := range s.AllowNetworks {
		prefix, err := netaddr.ParsePrefix(text)
		c.Signatures.AllowNetworks = append(c.Signatures.AllowNetworks, prefix)
		errs = append(errs, err)
	}
	config := gate.Config{Verify: c, Catalogue: a.catalogueConfig(), Geo: a.Geo, AllowReplay: s.AllowReplay, WholeURLs: a.LogURLs == "whole"}
	return config, errors.Join(errs...)
}

func resolverAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.Trim(text, "[]"), "53"
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 || host == "" || strings.Contains(host, "/") {
		return "", fmt.Errorf("%q is not a resolver; write 192.0.2.53, 192.0.2.53:5353 or [2001:db8::53]:5353", text)
	}
	return net.JoinHostPort(host, port), nil
}

// storeURL expands placeholders. Those before the "@" or after the "?" are
// escaped, so that a password may hold any character.
func storeURL(template string) (string, error) {
	expand := func(text string, escape func(string) string) (string, error) {
		return caddy.NewReplacer().ReplaceFunc(text, func(name string, value any) (any, error) {
			if caddy.ToString(value) == "" {
				return nil, fmt.Errorf("{%s} is empty; set it, or remove it", name)
			}
			return escape(caddy.ToString(value)), nil
		})
	}
	escape := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

	at := strings.LastIndexByte(template, '@') + 1
	server, _, _ := strings.Cut(template[at:], "?")
	user, userErr := expand(template[:at], escape)
	query, queryErr := expand(template[at+len(server):], escape)
	server, serverErr := expand(server, func(s string) string { return s })
	err := errors.Join(userErr, serverErr, queryErr)
	if err == nil {
		err = valkey.CheckURL(user + server + query)
	}
	if err != nil {
		return "", fmt.Errorf("store: %w", err)
	}
	return user + server + query, nil
}
