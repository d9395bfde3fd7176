package webbotauth

import (
	"crypto/ed25519"
	"encoding/base64"
	"net/http"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

// The base is written out here and signed by crypto/ed25519 alone, so that a
// fault which this package's signer shares cannot hide.
func TestSignatureVerifiesOnlyItsOwnMessageAndKey(t *testing.T) {
	const input = `("@method" "@authority" "@path" "@query-param";name="q" "x-list");created=1800000000;keyid="k"`
	const base = `"@method": GET
"@authority": site.example
"@path": /a%2Fb
"@query-param";name="q": 1
"x-list": one, two
"@signature-params": ` + input
	value := base64.StdEncoding.EncodeToString(ed25519.Sign(edKey, []byte(base)))
	key, err := newKey(edKey.Public())
	testkit.Must(t, err)

	verify := func(key Key, change func(*http.Request)) error {
		r := newRequest(t)
		r.Header["X-List"] = []string{" one", "two "}
		r.Header.Set("Signature-Input", "s="+input)
		r.Header.Set("Signature", "s=:"+value+":")
		change(r)
		signatures, err := ParseSignatures(r.Header)
		testkit.Must(t, err)
		return signatures[0].Verify(FromRequest(r), key)
	}
	const mismatch = "does not match"
	unchanged := func(*http.Request) {}
	testkit.Must(t, verify(key, unchanged))
	testkit.Must(t, verify(key, func(r *http.Request) { r.URL.RawQuery += "&uncovered=1" }))
	testkit.Fails(t, verify(key, func(r *http.Request) { r.Method = http.MethodPost }), mismatch)
	testkit.Fails(t, verify(key, func(r *http.Request) { r.Host = "other.example" }), mismatch)
	testkit.Fails(t, verify(key, func(r *http.Request) { r.URL.RawQuery = "q=2" }), mismatch)
	testkit.Fails(t, verify(key, func(r *http.Request) { r.Header.Add("X-List", "three") }), mismatch)
	testkit.Fails(t, verify(key, func(r *http.Request) { r.Header.Del("X-List") }), "no such field")
	testkit.Fails(t, verify(key, func(r *http.Request) { r.Header.Set("Signature", "t=:AAAA:") }), `labelled "s"`)

	public, _, err := ed25519.GenerateKey(nil)
	testkit.Must(t, err)
	otherKey, err := newKey(public)
	testkit.Must(t, err)
	testkit.Fails(t, verify(otherKey, unchanged), mismatch)
	testkit.Fails(t, verify(Key{}, unchanged), "unsupported key")
}
