package webbotauth

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

type rig struct {
	*Directories
	t       *testing.T
	server  *httptest.Server
	reach   Reach
	clock   testkit.Clock
	handler atomic.Pointer[http.HandlerFunc]
	fetches atomic.Int64
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t}
	r.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.fetches.Add(1)
		(*r.handler.Load())(w, request)
	}))
	r.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	r.server.StartTLS()
	t.Cleanup(r.server.Close)
	r.reach = Reach{Offline: true, AllowNetworks: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, RootCAs: x509.NewCertPool()}
	r.reach.RootCAs.AddCert(r.server.Certificate())
	r.Directories = NewDirectories(r.reach)
	r.now = r.clock.Now
	return r
}

func (r *rig) serve(handler http.HandlerFunc) { r.handler.Store(&handler) }

// publish serves a new key in place of the last, and returns its id.
func (r *rig) publish(cacheControl string) string {
	public, _, _ := ed25519.GenerateKey(nil)
	body, _ := MarshalKeys(public)
	key, _ := newKey(public)
	r.serve(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Cache-Control", cacheControl)
		w.Header().Set("ETag", `"`+key.Thumbprint+`"`)
		http.ServeContent(w, request, "", time.Time{}, strings.NewReader(string(body)))
	})
	return key.Thumbprint
}

func (r *rig) agent(path string) Agent {
	agent, err := ParseAgent(r.server.URL + path)
	testkit.Must(r.t, err)
	return agent
}

// has reports whether the key is found, and lets any fetch that it caused finish.
func (r *rig) has(keyID string) bool {
	_, err := r.Key(r.t.Context(), r.agent(""), keyID)
	r.mu.Lock()
	pending := r.discovered[r.agent("").URL].fetch
	r.mu.Unlock()
	if pending != nil {
		pending.Join()
	}
	return err == nil
}

func TestRotationIsSeenAtOnceButRefetchesAreLimited(t *testing.T) {
	r := newRig(t)
	old := r.publish("")
	testkit.Equal(t, "the first key", r.has(old), true)
	next := r.publish("")
	testkit.Equal(t, "the next key", r.has(next), true)
	testkit.Equal(t, "the dropped key", r.has(old), false)
	for i := range 50 {
		r.has(fmt.Sprint(i))
	}
	testkit.Equal(t, "fetches", r.fetches.Load(), 2)
	r.clock.Advance(refetchGap)
	testkit.Equal(t, "a third key, later", r.has(r.publish("")), true)
}

func TestKeysAreKeptForTheirMaxAgeWithinBounds(t *testing.T) {
	for cacheControl, ttl := range map[string]time.Duration{"": time.Hour, "no-store": time.Minute, "public, max-age=600": 10 * time.Minute, "max-age=99999999999": 24 * time.Hour} {
		r := newRig(t)
		key := r.publish(cacheControl)
		r.has(key)
		r.clock.Advance(ttl)
		testkit.Equal(t, "after a 304", r.has(key), true)
		r.publish("")
		r.clock.Advance(ttl - time.Second)
		testkit.Equal(t, cacheControl+": cached", r.has(key), true)
		r.clock.Advance(time.Second)
		testkit.Equal(t, cacheControl+": withdrawn", r.has(key), false)
	}
}

func TestTimeSpentInOtherCachesCountsTowardTheMaxAge(t *testing.T) {
	r := newRig(t)
	key := r.publish("max-age=600")
	directory := *r.handler.Load()
	r.serve(func(w http.ResponseWriter, request *http.Request) {
		testkit.Contains(t, request.UserAgent(), "botgate (+https://")
		w.Header().Set("Age", "480")
		directory(w, request)
	})
	r.has(key)
	r.publish("")
	r.clock.Advance(119 * time.Second)
	testkit.Equal(t, "cached", r.has(key), true)
	r.clock.Advance(time.Second)
	testkit.Equal(t, "withdrawn", r.has(key), false)
}

func TestOutageEvictsNothing(t *testing.T) {
	r := newRig(t)
	key := r.publish("")
	r.has(key)
	for name, failure := range map[string]http.HandlerFunc{
		"404":       http.NotFound,
		"HTML":      func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		"no keys":   func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") },
		"oversized": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"keys":[]}%70000s`, "") },
		"redirect":  http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP,
	} {
		r.serve(failure)
		r.clock.Advance(2 * time.Hour)
		before := r.fetches.Load()
		testkit.Equal(t, name, r.has(key) && !r.has("other") && r.has(key), true)
		testkit.Equal(t, name+": fetches", r.fetches.Load()-before, 1)
	}
	r.clock.Advance(maxStaleness)
	testkit.Equal(t, "after a month", r.has(key), false)
}

func TestSlowDiscoveredSignersNeitherMultiplyNorHoldUpAPinnedSigner(t *testing.T) {
	r := newRig(t)
	key := r.publish("")
	directory, release := *r.handler.Load(), make(chan struct{})
	var arrived sync.WaitGroup
	arrived.Add(maxDiscoveryFetches)
	r.serve(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != DirectoryPath {
			arrived.Done()
			<-release
		}
		directory(w, request)
	})
	defer close(release)
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	for i := range 1000 {
		_, err := r.Key(impatient, r.agent(fmt.Sprint("/", i/3)), key)
		testkit.Equal(t, "a discovered signer has keys", err == nil, false)
	}
	arrived.Wait()
	_, err := r.Pinned(t.Context(), r.agent(""), key)
	testkit.Must(t, err)
	testkit.Equal(t, "fetches", r.fetches.Load(), maxDiscoveryFetches+1)
}

func TestFloodOfURLsIsBoundedAndKeepsWorkingKeys(t *testing.T) {
	r := newRig(t)
	key := r.publish("")
	r.has(key)
	r.client = Reach{Offline: true}.client() // refuses before it connects
	for i := range 2 * maxDiscovered {
		r.clock.Advance(time.Second)
		_, err := r.Key(t.Context(), r.agent(fmt.Sprint("/", i)), key)
		testkit.Fails(t, err, "outside the networks")
	}
	testkit.Equal(t, "cached URLs", len(r.discovered), maxDiscovered)
	testkit.Equal(t, "the working key", r.has(key), true)
}

func TestDirectoryNeedsATrustedCertificate(t *testing.T) {
	r := newRig(t)
	r.reach.RootCAs = x509.NewCertPool()
	_, err := NewDirectories(r.reach).Key(t.Context(), r.agent(""), r.publish(""))
	testkit.Fails(t, err, "certificate")
}

func TestOnlyTheFirstKeysOfADirectoryCount(t *testing.T) {
	var many []crypto.PublicKey
	for range maxKeys + 1 {
		many = append(many, edKey.Public())
	}
	body, _ := MarshalKeys(many...)
	keys, _ := ParseKeys(body)
	testkit.Equal(t, "keys", len(keys), maxKeys)
}

func TestReach(t *testing.T) {
	office := []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}
	for _, c := range []struct {
		reach            Reach
		allowed, refused string
	}{
		{Reach{}, "203.0.113.1 2001:db8::1 64:ff9b::cb00:7101",
			"127.0.0.1 ::1 :: 0.1.2.3 10.1.0.1 172.16.0.1 192.168.0.1 169.254.169.254 100.100.100.200 198.18.0.1 224.0.0.1 255.255.255.255 " +
				"::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: fd00::1 fe80::1%eth0 fec0::1"},
		{Reach{AllowNetworks: office}, "203.0.113.1 10.1.0.1 ::ffff:10.1.0.1", "10.2.0.1"},
		{Reach{AllowNetworks: office, Offline: true}, "10.1.0.1", "203.0.113.1 127.0.0.1"},
	} {
		for want, addrs := range map[bool]string{true: c.allowed, false: c.refused} {
			for addr := range strings.FieldsSeq(addrs) {
				testkit.Equal(t, fmt.Sprint(c.reach, " allows ", addr), c.reach.allows(netip.MustParseAddr(addr)), want)
			}
		}
	}
	for host, want := range map[string]bool{"localhost": true, "::1": true, "agent.example": false, "a.localhost": false} {
		testkit.Equal(t, "offline resolves "+host, Reach{Offline: true}.mayResolve(host), want)
	}
}
