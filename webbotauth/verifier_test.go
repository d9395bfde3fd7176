package webbotauth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

var (
	signedAt = time.Unix(1_800_000_000, 0)
	edKey    = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
)

const agentURL = "https://agent.example"

func verifierFor(t testing.TB, key crypto.Signer) *Verifier {
	directory, err := MarshalKeys(key.Public())
	testkit.Must(t, err)
	keys, err := ParseKeys(directory)
	testkit.Must(t, err)
	return &Verifier{Keys: &oneKey{keys: keys}}
}

func newRequest(t testing.TB) *http.Request {
	r, err := http.NewRequest(http.MethodGet, "https://site.example/a%2Fb?q=1", nil)
	testkit.Must(t, err)
	return r
}

// signByHand signs whatever Signature-Input a test writes. KEY stands for the key id.
func signByHand(t testing.TB, r *http.Request, key crypto.Signer, alg, input string) {
	public, err := newKey(key.Public())
	testkit.Must(t, err)
	r.Header.Set("Signature-Input", "s="+strings.ReplaceAll(input, "KEY", public.Thumbprint))
	r.Header.Set("Signature", "s=:AAAA:")
	if signatures, err := ParseSignatures(r.Header); err == nil {
		base, _ := signatures[0].Base(FromRequest(r))
		value, err := sign(key, alg, base)
		testkit.Must(t, err)
		r.Header.Set("Signature", "s=:"+base64.RawStdEncoding.EncodeToString(value)+":")
	}
}

func outcome(t testing.TB, v *Verifier, r *http.Request) string {
	var words []string
	for _, result := range v.Verify(t.Context(), FromRequest(r), signedAt) {
		words = append(words, string(result.Reason)+result.Signer)
	}
	return strings.Join(words, " ")
}

const params = `;created=1800000000;expires=1800000060;keyid="KEY";tag="web-bot-auth"`

func TestEveryAlgorithmRoundTrips(t *testing.T) {
	p256, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	p384, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	for _, key := range []crypto.Signer{edKey, p256, p384, rsaKey} {
		for _, legacy := range []bool{false, true} {
			r, v := newRequest(t), verifierFor(t, key)
			testkit.Must(t, (&Signer{Key: key, Agent: agentURL, Legacy: legacy, Components: []string{"@path", "Host"}}).Sign(r, signedAt))
			testkit.Equal(t, fmt.Sprintf("%T", key), outcome(t, v, r), agentURL)
			r.URL.RawPath = ""
			testkit.Equal(t, "with another path", outcome(t, v, r), "bad_signature")
		}
	}
	r := newRequest(t)
	r.Header.Set("Signature-Agent", agentURL)
	signByHand(t, r, rsaKey, algRSA, `("@authority" "signature-agent");alg="rsa-v1_5-sha256"`+params)
	testkit.Equal(t, algRSA, outcome(t, verifierFor(t, rsaKey), r), agentURL)
}

func TestProfile(t *testing.T) {
	const whole, member, quoted = `("@authority" "signature-agent")`, `("@authority" "signature-agent";key="s")`, `"` + agentURL + `"`
	for name, c := range map[string]struct{ agent, input, want string }{
		"dictionary":            {"s=" + quoted, member + params, agentURL},
		"typed dictionary":      {"s=" + quoted + ";type=directory", member + params, agentURL},
		"key set at the root":   {"s=" + quoted + ";type=jwks_uri", member + params, agentURL + "/"},
		"unknown type":          {"s=" + quoted + ";type=cimd", member + params, "unknown_signer"},
		"string":                {quoted, whole + params, agentURL},
		"unquoted":              {agentURL, whole + params, agentURL},
		"strict":                {`x="https://b.example",   s=` + quoted, `("@target-uri" "signature-agent";sf)` + params, agentURL},
		"any parameter order":   {quoted, whole + `;keyid="KEY";alg="ed25519";created=1800000000;expires=1800000060;tag="web-bot-auth";x=1`, agentURL},
		"a little early":        {quoted, whole + params + ";created=1800000060", agentURL},
		"too early":             {quoted, whole + params + ";created=1800000061;expires=1800000099", "expired"},
		"too late":              {quoted, whole + params + ";created=1799999000;expires=1799999939", "expired"},
		"too long":              {quoted, whole + params + ";expires=1800086401", "lifetime"},
		"nothing covered":       {quoted, "()" + params, "not_covered"},
		"agent not covered":     {quoted, `("@authority")` + params, "not_covered"},
		"two agents, none ours": {`a=` + quoted + `, b=` + quoted, whole + params, "not_covered"},
		"plain HTTP agent":      {`"http://agent.example"`, whole + params, "malformed"},
		"HMAC":                  {quoted, whole + params + `;alg="hmac-sha256"`, "malformed"},
		"another algorithm":     {quoted, whole + params + `;alg="ecdsa-p256-sha256"`, "bad_signature"},
		"covered twice":         {quoted, `("@authority" "@authority" "signature-agent")` + params, "malformed"},
		"absent field":          {quoted, `("@authority" "signature-agent" "date")` + params, "malformed"},
		"cut off":               {quoted, `("@authority`, "malformed"},
		"oversized":             {quoted, whole + params + `;nonce="` + strings.Repeat("a", maxFieldBytes) + `"`, "malformed"},
		"unlisted key":          {quoted, whole + params + `;keyid="x"`, "key_unavailable"},
		"another tag":           {quoted, whole + params + `;tag="payments"`, ""},
	} {
		r := newRequest(t)
		r.Header.Set("Signature-Agent", c.agent)
		signByHand(t, r, edKey, algEd25519, c.input)
		testkit.Equal(t, name, outcome(t, verifierFor(t, edKey), r), c.want)
	}
}

func TestSignaturesStandOrFallAlone(t *testing.T) {
	r := newRequest(t)
	_, stranger, _ := ed25519.GenerateKey(nil)
	for i, key := range []crypto.Signer{stranger, edKey, edKey, edKey, edKey} {
		testkit.Must(t, (&Signer{Key: key, Agent: fmt.Sprint("https://", i), Label: fmt.Sprint("s", i)}).Sign(r, signedAt))
	}
	testkit.Equal(t, "results", outcome(t, verifierFor(t, edKey), r), "key_unavailable https://1 https://2 https://3")
}

func TestUnusableKeysAreRefused(t *testing.T) {
	r := newRequest(t)
	testkit.Must(t, (&Signer{Key: edKey, Agent: agentURL}).Sign(r, signedAt))
	directory, _ := MarshalKeys(edKey.Public())
	for extra, want := range map[string]string{
		`"nbf":1700000000000,"alg":"Ed25519"`: agentURL,
		`"nbf":1900000000`:                    "key_unavailable",
		`"exp":1700000000`:                    "key_unavailable",
		`"alg":"ES256"`:                       "key_unavailable",
	} {
		keys, err := ParseKeys([]byte(strings.Replace(string(directory), `[{`, `[7, {"kty":"OKP","crv":"Ed25519","x":"AA"}, {`+extra+",", 1)))
		testkit.Must(t, err)
		testkit.Equal(t, extra, outcome(t, &Verifier{Keys: &oneKey{keys: keys}}, r), want)
	}

	v := verifierFor(t, edKey)
	key := &v.Keys.(*oneKey).keys[0]
	key.ID, key.Thumbprint = key.Thumbprint, testKeys[0]
	testkit.Equal(t, "a test key", outcome(t, v, r), "key_unavailable")
	v.AllowTestKeys = true
	testkit.Equal(t, "an allowed test key", outcome(t, v, r), agentURL)
}

func TestKeyFileAsPeopleSaveIt(t *testing.T) {
	directory, _ := MarshalKeys(edKey.Public())
	for form, text := range testkit.AsSaved(strings.ReplaceAll(string(directory), ",", ",\n")) {
		keys, err := ParseKeys([]byte(text))
		testkit.Equal(t, form, fmt.Sprint(len(keys), err), "1 <nil>")
	}
}

func TestSignerIdentity(t *testing.T) {
	for url, want := range map[string]string{
		"HTTPS://Agent.Example:443/":             agentURL,
		agentURL + DirectoryPath + "?again=1":    agentURL,
		agentURL + ":8443":                       agentURL + ":8443",
		agentURL + "/a/../%6beys%2f.json?v=2#id": agentURL + "/keys%2F.json",
		agentURL + "/?user=1":                    agentURL + "/",
		"https://chatgpt.com@evil.example":       "",
		"data:application/json,{}":               "",
	} {
		agent, _ := ParseAgent(url)
		testkit.Equal(t, url, agent.Signer, want)
	}
}

func TestWrongBodyNeverArrivesWhole(t *testing.T) {
	r := newRequest(t)
	digest, _ := ContentDigest(strings.NewReader("pay 1"))
	r.Header.Set("Content-Digest", digest)
	testkit.Must(t, (&Signer{Key: edKey, Agent: agentURL}).Sign(r, signedAt))
	result := verifierFor(t, edKey).Verify(t.Context(), FromRequest(r), signedAt)[0]
	for _, c := range []struct {
		body   string
		length int64
		read   string
		err    error
	}{{"pay 1", 5, "pay 1", nil}, {"pay 1", -1, "pay 1", nil}, {"pay 9", 5, "pay ", ErrDigest}, {"pay 10", -1, "pay 10", ErrDigest}, {"", 0, "", ErrDigest}} {
		read, err := io.ReadAll(result.Digest.Check(iotest.OneByteReader(strings.NewReader(c.body)), c.length))
		if string(read) != c.read || !errors.Is(err, c.err) {
			t.Errorf("%+v: read %q with %v", c, read, err)
		}
	}
}

func FuzzVerify(f *testing.F) {
	v, seed := verifierFor(f, edKey), newRequest(f)
	testkit.Must(f, (&Signer{Key: edKey, Agent: agentURL, Components: []string{"@query"}}).Sign(seed, signedAt))
	f.Add(seed.Header.Get("Signature-Agent"), seed.Header.Get("Signature-Input"), seed.Header.Get("Signature"), "/?q=1")
	f.Add(`"https://a/%41/../b"`, `s=("@authority" "signature-agent";sf "@query-param";name="q" "content-digest" "signature";key="s")`+params, "s=:AA:", "http://a?q=%")
	f.Add("a=@", `s=%"%`, "s=@", "*")
	f.Fuzz(func(t *testing.T, agent, input, signature, target string) {
		v.Keys.(*oneKey).asked = nil
		m := &Message{Scheme: "https", Authority: "site.example", Target: target, Header: http.Header{
			"Signature-Agent": {agent}, "Signature-Input": {input}, "Signature": {signature}, "Content-Digest": {signature},
		}}
		for _, r := range v.Verify(t.Context(), m, signedAt) {
			if (r.Reason == "") != (r.Err == nil) || (r.Reason == "") != (r.Signer == agentURL) {
				t.Errorf("inconsistent result %+v", r)
			}
		}
	})
}
