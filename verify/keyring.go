package verify

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/botgate/botgate/internal/textfile"
	"github.com/botgate/botgate/webbotauth"
)

// keyring decides where a signer's keys come from: a file, a fetch or nowhere.
type keyring struct {
	files       map[string]*keyFile // by signer
	known       map[string]bool
	discoverAny bool
	directories *webbotauth.Directories
}

type keyFile struct {
	watcher textfile.Watcher
	keys    atomic.Pointer[webbotauth.Keys]
}

func newKeyring(c Config, held *Cache) (*keyring, error) {
	k := &keyring{files: map[string]*keyFile{}, known: map[string]bool{}, discoverAny: c.Signatures.DiscoverAny}
	for _, bot := range c.Catalogue.Bots() {
		for _, signer := range bot.Signers {
			k.known[signer] = true
		}
	}
	for url, path := range c.Signatures.KeyFiles {
		agent, err := webbotauth.ParseAgent(url)
		file := &keyFile{watcher: textfile.Watcher{Path: path}}
		if err = errors.Join(err, file.read()); err != nil {
			return nil, fmt.Errorf("keys: %w", err)
		}
		k.files[agent.Signer], k.known[agent.Signer] = file, true
	}

	reach := webbotauth.Reach{AllowNetworks: c.Signatures.AllowNetworks, Offline: c.Offline}
	var pem []byte
	if path := c.Signatures.CAFile; path != "" {
		var err error
		if pem, err = textfile.Read(path); err != nil {
			return nil, fmt.Errorf("ca: %w", err)
		}
		if reach.RootCAs, err = x509.SystemCertPool(); err != nil {
			reach.RootCAs = x509.NewCertPool()
		}
		if !reach.RootCAs.AppendCertsFromPEM(textfile.Decode(pem)) {
			return nil, fmt.Errorf("ca: %s holds no PEM certificate (-----BEGIN CERTIFICATE-----)", path)
		}
	}
	settings := fmt.Sprint(reach.AllowNetworks, reach.Offline, sha256.Sum256(pem))
	k.directories = held.directories.borrow(&c.Cache.directories, settings, func() *webbotauth.Directories { return webbotauth.NewDirectories(reach) })
	return k, nil
}

func (f *keyFile) read() error {
	return f.watcher.Poll(func(data []byte) error {
		keys, err := webbotauth.ParseKeys(data)
		if err != nil {
			return err
		}
		// An empty set withdraws every key; a set of unusable keys is a mistake.
		if len(keys) == 0 && strings.Contains(string(textfile.Decode(data)), `"kty"`) {
			return errors.New("no key is usable; copy each JWK unchanged, and use Ed25519, P-256, P-384, or RSA of 2048 to 8192 bits")
		}
		f.keys.Store(&keys)
		return nil
	})
}

func (k *keyring) reread(log *slog.Logger) {
	for signer, file := range k.files {
		if err := file.read(); err != nil {
			log.Warn("key file is unusable; keeping the last good keys", "signer", signer, "error", err.Error())
		}
	}
}

func (k *keyring) knows(signer string) bool { return k.known[signer] }

// Key implements webbotauth.KeySource.
func (k *keyring) Key(ctx context.Context, agent webbotauth.Agent, keyID string) (webbotauth.Key, error) {
	if file := k.files[agent.Signer]; file != nil {
		key, ok := file.keys.Load().Find(keyID)
		if !ok {
			return key, fmt.Errorf("%s does not list the key", file.watcher.Path)
		}
		return key, nil
	}
	switch known := k.knows(agent.Signer); {
	case known && !strings.Contains(agent.URL, "?"): // a client can vary the query without end
		return k.directories.Pinned(ctx, agent, keyID)
	case known || k.discoverAny:
		return k.directories.Key(ctx, agent, keyID)
	}
	return webbotauth.Key{}, webbotauth.ErrUnknownSigner
}
