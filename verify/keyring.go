package verify

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/verify/bots"
	"github.com/botgate/botgate/webbotauth"
)

// keyring decides where a signer's keys come from: a file, a fetch or nowhere.
//
// A signer is known if the catalogue, a key file or a rule names it.
type keyring struct {
	catalogue   *bots.Catalogue
	files       map[string]*keyFile // by signer
	named       map[string]bool     // the signers of files and rules
	discoverAny bool
	directories *directories
}

type keyFile struct {
	watcher persist.Watcher
	keys    atomic.Pointer[webbotauth.Keys]
}

// directories is the cache of fetched keys, and what the owner has been told of it.
type directories struct {
	*webbotauth.Directories

	mu     sync.Mutex
	warned map[string]time.Time // by known signer
}

func newKeyring(c Config, generation persist.Generation) (*keyring, error) {
	k := &keyring{
		catalogue:   c.Catalogue,
		files:       map[string]*keyFile{},
		named:       map[string]bool{},
		discoverAny: c.Signatures.DiscoverAny,
	}
	for url, path := range c.Signatures.KeyFiles {
		agent, err := webbotauth.ParseAgent(url)
		file := &keyFile{watcher: persist.Watcher{Path: path}}
		if err := errors.Join(err, file.read()); err != nil {
			return nil, fmt.Errorf("keys: %w", err)
		}
		k.files[agent.Signer] = file
		k.named[agent.Signer] = true
	}

	roots, pem, err := readRoots(c.Signatures.CAFile)
	if err != nil {
		return nil, fmt.Errorf("ca: %w", err)
	}
	reach := webbotauth.Reach{AllowNetworks: c.Signatures.AllowNetworks, Offline: c.Offline, RootCAs: roots}
	settings := fmt.Sprint(reach.AllowNetworks, reach.Offline, sha256.Sum256(pem))
	k.directories = c.Cache.directories.Get(generation, settings, func() *directories {
		return &directories{Directories: webbotauth.NewDirectories(reach), warned: map[string]time.Time{}}
	})
	return k, nil
}

// readRoots returns the system's certificates with those of a file, and the
// file's content. Without a path it returns nil, which means the system's.
func readRoots(path string) (roots *x509.CertPool, pem []byte, err error) {
	if path == "" {
		return nil, nil, nil
	}
	pem, err = persist.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	roots, err = x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(persist.DecodeText(pem)) {
		return nil, nil, fmt.Errorf("%s holds no PEM certificate (-----BEGIN CERTIFICATE-----)", path)
	}
	return roots, pem, nil
}

func (f *keyFile) read() error {
	return f.watcher.Poll(func(data []byte) error {
		keys, err := persist.ParseSafely(webbotauth.ParseKeys, data)
		if err != nil {
			return err
		}
		// An empty set withdraws every key; a set of unusable keys is a mistake.
		if len(keys) == 0 && bytes.Contains(persist.DecodeText(data), []byte(`"kty"`)) {
			return errors.New("no key is usable; copy each JWK unchanged, " +
				"and use Ed25519, P-256, P-384, or RSA of 2048 to 8192 bits")
		}
		f.keys.Store(&keys)
		return nil
	})
}

// update rereads the key files, and logs the known signers' directories that fail.
func (k *keyring) update(log *slog.Logger, now time.Time) {
	for signer, file := range k.files {
		if err := file.read(); err != nil {
			log.Warn("key file is unusable; keeping the last good keys", "signer", signer, "error", err.Error())
		}
	}

	const warnEvery = time.Hour
	d := k.directories
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, status := range k.fetched() {
		signer := status.Agent.Signer
		isFault := status.Err != nil && !errors.Is(status.Err, webbotauth.ErrOffline)
		if !isFault || now.Sub(d.warned[signer]).Abs() < warnEvery {
			continue
		}
		d.warned[signer] = now
		message := "a known signer's key directory failed; keeping the last good keys"
		if status.Keys == 0 {
			message = "a known signer's key directory failed; its signatures cannot be verified"
		}
		log.Warn(message, "signer", signer, "error", status.Err.Error())
	}
}

// fetched describes the directories that requests have needed, and that are still in use.
func (k *keyring) fetched() []webbotauth.DirectoryStatus {
	var inUse []webbotauth.DirectoryStatus
	for _, status := range k.directories.Status() {
		signer := status.Agent.Signer
		if k.knows(signer) && k.files[signer] == nil {
			inUse = append(inUse, status)
		}
	}
	return inUse
}

func (k *keyring) knows(signer string) bool {
	return k.catalogue.BySigner(signer) != nil || k.named[signer]
}

// Key implements webbotauth.KeySource.
func (k *keyring) Key(ctx context.Context, agent webbotauth.Agent, keyID string) (webbotauth.Key, error) {
	if file := k.files[agent.Signer]; file != nil {
		key, ok := file.keys.Load().Find(keyID)
		if !ok {
			return key, fmt.Errorf("%s does not list the key", file.watcher.Path)
		}
		return key, nil
	}
	known := k.knows(agent.Signer)
	switch {
	case known && !strings.Contains(agent.URL, "?"): // a client can vary the query without end
		return k.directories.Pinned(ctx, agent, keyID)
	case known || k.discoverAny:
		return k.directories.Key(ctx, agent, keyID)
	}
	return webbotauth.Key{}, webbotauth.ErrUnknownSigner
}
