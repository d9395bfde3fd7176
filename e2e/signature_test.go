package e2e

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
	"github.com/botgate/botgate/webbotauth"
)

// agent is a signer with a directory over TLS on loopback.
type agent struct {
	webbotauth.Signer
	t       *testing.T
	ca      string
	body    atomic.Value // "" for an outage
	fetches atomic.Int64
}

func newAgent(t *testing.T) *agent {
	a := &agent{t: t}
	directory := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.fetches.Add(1); a.body.Load() == "" || r.URL.Path != webbotauth.DirectoryPath {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, a.body.Load())
	}))
	t.Cleanup(directory.Close)
	a.Agent = directory.URL
	a.ca = testkit.Write(t, t.TempDir(), "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: directory.Certificate().Raw})))
	a.rotate()
	return a
}

func (a *agent) rotate() {
	public, private, _ := ed25519.GenerateKey(nil)
	keys, _ := webbotauth.MarshalKeys(public)
	a.Key = private
	a.body.Store(string(keys))
}

func (a *agent) options(more string) string {
	return "signatures {\nallow_networks 127.0.0.1/32\nca " + a.ca + "\n" + more + "\n}"
}

// asBot makes the agent the catalogued bot acme.
func (a *agent) asBot() string { return a.options("") + "\nbot acme {\nsigner " + a.Agent + "\n}" }

func sign(t *testing.T, signer webbotauth.Signer, r *http.Request) *http.Request {
	testkit.Must(t, signer.Sign(r, time.Now()))
	return r
}

func (s *server) expectSigned(what string, signer webbotauth.Signer, c client, want string) {
	s.t.Helper()
	got, _ := s.decide(sign(s.t, signer, s.request(c, "/")))
	testkit.Equal(s.t, what, got, want)
}

func TestKeyRotationAndOutage(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	s, verified := start(t, config{options: a.asBot()}), "200 acme verified signature valid "+a.Agent
	old := a.Signer
	s.expectSigned("the first key", old, person, verified)
	a.rotate()
	s.expectSigned("the next key", a.Signer, person, verified)
	s.expectSigned("the dropped key", old, person, "200 unlisted unverified key_unavailable unverified")
	testkit.Equal(t, "fetches", a.fetches.Load(), 2)

	b := newAgent(t)
	s, verified = start(t, config{options: b.asBot()}), "200 acme verified signature valid "+b.Agent
	s.expectSigned("before the outage", b.Signer, person, verified)
	b.body.Store("")
	s.expectSigned("an unknown key during it", webbotauth.Signer{Key: old.Key, Agent: b.Agent}, person, "200 unlisted unverified key_unavailable unverified")
	s.reload()
	s.expectSigned("the known key during it, after a reload", b.Signer, person, verified)
}

func TestAMalformedKeyLeavesTheServerServingAndTheOtherKeysInUse(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	zeroExponent := `{"kty":"RSA","e":"AA","n":"` + strings.Repeat("_", 344) + `"}`
	a.body.Store(strings.Replace(a.body.Load().(string), "[", "["+zeroExponent+",", 1))
	s := start(t, config{options: a.asBot()})
	s.expectSigned("the good key", a.Signer, person, "200 acme verified signature valid "+a.Agent)
}

func TestReplayKeepsTheNameButNotTheProof(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	s := start(t, config{options: a.asBot(), rules: "allow acme\ndeny any !search", site: "@acme botgate acme\nrespond @acme 201"})
	request := sign(t, a.Signer, s.request(person, "/"))
	for _, want := range []string{"201 acme verified signature valid ", "403 acme unverified replayed unverified "} {
		got, _ := s.decide(request)
		testkit.Equal(t, "decision", got, want+a.Agent)
	}
	testkit.Equal(t, "Accept-Signature", s.get(person, "/").header.Get("Accept-Signature"), webbotauth.AcceptSignature)
	testkit.Equal(t, "Accept-Signature where none would help", s.get(gptbot, "/").header.Get("Accept-Signature"), "")
	testkit.Equal(t, "valid signatures", s.metric(`botgate_signatures_total{signature="valid"}`), 1)

	s.write(config{options: a.options("allow_replay\nmax_lifetime 10m"), rules: "allow " + a.Agent})
	s.reload()
	got, _ := s.decide(request)
	testkit.Equal(t, "with allow_replay", got, "200 unlisted signed valid "+a.Agent)
	a.Lifetime = time.Hour
	s.expectSigned("past max_lifetime", a.Signer, person, "200 unlisted unverified lifetime unverified")
}

func TestKeyCountsOnlyUnderItsOwnSignersURL(t *testing.T) {
	t.Parallel()
	a, b := newAgent(t), newAgent(t)
	s := start(t, config{options: a.options("discover any") + "\nbot acme {\nsigner " + a.Agent + "\n}"})
	s.expectSigned("under its own", b.Signer, person, "200 unlisted signed valid "+b.Agent)
	s.expectSigned("under another's", webbotauth.Signer{Key: b.Key, Agent: a.Agent}, person, "200 unlisted unverified key_unavailable unverified")
}

func TestSignatureDoesNotMakeAClientGooglebot(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	s := start(t, config{options: a.asBot()})
	s.expectSigned("from elsewhere", a.Signer, impostor, "403 googlebot spoofed valid "+a.Agent)
	s.expectSigned("from Google", a.Signer, googlebot, "200 googlebot verified range valid "+a.Agent)
}

func TestKeysAreFetchedOnlyForKnownSignersAndAllowedNetworks(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	start(t, config{options: a.options("")}).expectSigned("unknown", a.Signer, person, "200 unlisted unverified unknown_signer unverified")
	start(t, config{options: "signatures {\ndiscover any\nca " + a.ca + "\n}"}).
		expectSigned("on loopback", a.Signer, person, "200 unlisted unverified key_unavailable unverified")
	testkit.Equal(t, "fetches", a.fetches.Load(), 0)
}

func TestSignatureIsCheckedAgainstTheRequestAsSent(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	a.Components = []string{"@target-uri", "@method", "@path", "@query"}
	s := start(t, config{options: a.asBot(), blocks: ":PORT {\nrewrite /elsewhere?x=1\nmethod POST\nhandle {\nbotgate\nrespond {botgate.verdict}\n}\n}"})
	for proto, want := range map[string]int{"https": 200, "http": 403} {
		r := s.request(person, "/a%2Fb/c|d?q=a+b", "Host: Site.example:443", "X-Forwarded-Proto: "+proto)
		r.URL.Scheme = "https" // as a client signs whose TLS ends at a proxy
		sign(t, a.Signer, r).URL.Scheme = "http"
		testkit.Equal(t, "status when the proxy says "+proto, s.send(r).status, want)
	}
}

func TestWrongBodyNeverReachesTheUpstreamWhole(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	var whole atomic.Int64
	s := start(t, config{options: a.asBot(), site: "reverse_proxy " + upstream(t, func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err == nil && r.Method == http.MethodPost {
			whole.Add(1)
		}
	})})
	signed := strings.Repeat("a", 100_000)
	digest, _ := webbotauth.ContentDigest(strings.NewReader(signed))
	const refused = "400 unlisted spoofed bad_signature invalid"
	for _, c := range []struct {
		body   string
		length int64
		want   string
	}{{signed, 100_000, "200 acme verified signature valid " + a.Agent}, {signed[1:] + "b", 100_000, refused}, {signed + "b", -1, refused}, {"", 0, refused}} {
		r := s.request(person, "/", "Content-Digest: "+digest)
		if r.Method, r.ContentLength = http.MethodPost, c.length; c.body != "" {
			r.Body = io.NopCloser(strings.NewReader(c.body))
		}
		got, _ := s.decide(sign(t, a.Signer, r))
		testkit.Equal(t, fmt.Sprint("a body of length ", c.length), got, c.want)
	}
	testkit.Equal(t, "bodies that arrived whole", whole.Load(), 1)
}

func TestBadSignatureHeadersGiveAReason(t *testing.T) {
	t.Parallel()
	s := start(t, config{})
	params := fmt.Sprintf(`;created=%d;expires=%d;keyid="k";tag="web-bot-auth"`, time.Now().Unix(), time.Now().Unix()+60)
	for input, reason := range map[string]string{
		"a=()" + params: "not_covered",
		"a=(":           "malformed",
		"a=()" + params + `;nonce="` + strings.Repeat("n", 10_000) + `"`: "malformed",
	} {
		got, r := s.decide(s.request(person, "/", "Signature-Input: "+input, "Signature: a=:AAAA:", `Signature-Agent: "https://chatgpt.com"`))
		testkit.Equal(t, "decision", got, "403 unlisted spoofed "+reason+" invalid")
		testkit.Contains(t, r.SignatureError, reason+": ")
	}
	s.expect(person, "/", 200)
}

func TestMastodonsOwnSignatureIsNotOurs(t *testing.T) {
	t.Parallel()
	s := start(t, config{})
	r := s.request(client{"http.rb/5.2 (Mastodon/4.3; +https://social.example/)", person.ip}, "/inbox",
		`Signature: keyId="https://social.example/actor#main-key",algorithm="rsa-sha256",headers="(request-target) host",signature="AAAA"`)
	r.Method = http.MethodPost
	got, _ := s.decide(r)
	testkit.Equal(t, "decision", got, "200 mastodon unverified no_method")
}

// keygen has the agent publish a key that the command made, and returns the private key's file.
func (a *agent) keygen() string {
	path := filepath.Join(a.t.TempDir(), "key.json")
	a.body.Store(botgate(a.t, "keygen", "--key", path))
	return path
}

func TestKeygenAndSign(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	key := a.keygen()
	s := start(t, config{options: a.asBot()})
	for form, text := range testkit.AsSaved(string(testkit.Read(t, key))) {
		headers := botgate(t, "sign", "--key", testkit.Write(t, t.TempDir(), "key", text), "--agent", a.Agent, "--cover", "@path", "-H", "X-Job: 7", "http://"+s.addr+"/a")
		got, _ := s.decide(s.request(person, "/a", strings.Split(strings.TrimSpace(headers), "\n")...))
		testkit.Equal(t, form, got, "200 acme verified signature valid "+a.Agent)
	}
	_, err := caddy(t, "", "botgate", "keygen", "--key", key)
	testkit.Fails(t, err, "already exists")
	_, err = caddy(t, "", "botgate", "sign", "--key", "testdata/agent/directory.json", "--agent", a.Agent, "https://a.example")
	testkit.Fails(t, err, "not a private key")
}

// The npm package web-bot-auth is an independent implementation.
func TestInteroperatesWithTheNPMPackage(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("Node is not installed")
	}
	if _, err := os.Stat("npm/node_modules/web-bot-auth"); err != nil {
		t.Skip(`the npm package is not installed; run "npm ci --prefix e2e/npm"`)
	}
	peer := func(stdin string, args ...string) (string, error) {
		cmd := exec.Command("node", append([]string{"npm/peer.mjs"}, args...)...)
		cmd.Stdin = strings.NewReader(stdin)
		out, err := cmd.CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}
	a := newAgent(t)
	key := a.keygen()
	s := start(t, config{options: a.asBot()})
	url := "http://" + s.addr + "/page"

	for _, field := range []string{`"` + a.Agent + `"`, `sig1="` + a.Agent + `"`} {
		headers, err := peer("", "sign", key, url, field)
		testkit.Must(t, err)
		got, _ := s.decide(s.request(person, "/page", strings.Split(headers, "\n")...))
		testkit.Equal(t, "its signature with "+field, got, "200 acme verified signature valid "+a.Agent)
	}

	ours := botgate(t, "sign", "--legacy", "--key", key, "--agent", a.Agent, "--cover", "@method,@path", url)
	out, _ := peer(ours, "verify", key, url)
	testkit.Equal(t, "its verdict on ours", out, "valid")
	_, err := peer(ours, "verify", key, url+"2")
	testkit.Equal(t, "it refuses ours for another path", err != nil, true)
}
