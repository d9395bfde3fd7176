package webbotauth

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

// rsaJWK has a modulus of that many bits, and the further members.
func rsaJWK(bits int, members string) string {
	modulus := new(big.Int).SetBit(big.NewInt(1), bits-1, 1)
	return fmt.Sprintf(`{"kty":"RSA","n":%q,%s}`, base64.RawURLEncoding.EncodeToString(modulus.Bytes()), members)
}

func TestWhichRSAKeysAreKept(t *testing.T) {
	for name, c := range map[string]struct {
		jwk  string
		want int
	}{
		"the smallest":       {rsaJWK(2048, `"e":"AQAB"`), 1},
		"the largest":        {rsaJWK(8192, `"e":"AQAB"`), 1},
		"too small":          {rsaJWK(2047, `"e":"AQAB"`), 0},
		"too large":          {rsaJWK(8193, `"e":"AQAB"`), 0},
		"exponent 0":         {rsaJWK(2048, `"e":"AA"`), 0},
		"exponent 1":         {rsaJWK(2048, `"e":"AQ"`), 0},
		"exponent 2^64":      {rsaJWK(2048, `"e":"AQAAAAAAAAAA"`), 0},
		"an unread secret":   {rsaJWK(2048, `"e":"AQAB","d":"Aw","p":"Aw","q":"Aw"`), 1},
		"unread certificate": {rsaJWK(2048, `"e":"AQAB","x5c":["AA=="]`), 1},
	} {
		keys, err := ParseKeys([]byte(c.jwk))
		testkit.Must(t, err)
		testkit.Equal(t, name, len(keys), c.want)
	}
}

// A signer writes its own directory, so any bytes may come back from it.
func FuzzParseKeys(f *testing.F) {
	ecKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.Must(f, err)
	directory, err := MarshalKeys(edKey.Public(), ecKey.Public())
	testkit.Must(f, err)

	f.Add(directory)
	f.Add([]byte(rsaJWK(2048, `"e":"AQAB","alg":"PS512","use":"sig"`)))
	f.Add([]byte(`{"kty":"OKP","crv":"Ed25519","alg":"EdDSA","nbf":1,"exp":1e300,"x":"` + strings.Repeat("B", 42) + `A"}`))
	f.Add([]byte(`{"keys":[null,{"kty":"oct","k":"AA"},{"kty":"RSA","n":"","e":"","d":"","x5c":["AA=="]}]}`))
	f.Add([]byte(`{"keys":` + strings.Repeat("[", 20_000)))
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, _ := ParseKeys(data)
		if len(keys) > maxKeys {
			t.Errorf("kept %d keys, want at most %d", len(keys), maxKeys)
		}
		for _, key := range keys {
			if _, err := key.algorithm(""); err != nil || key.Thumbprint == "" {
				t.Errorf("kept an unusable key %+v: %v", key, err)
			}
			if key.verify("", []byte("a message"), []byte(strings.Repeat("x", 64))) == nil {
				t.Errorf("the key %+v accepts a made-up signature", key)
			}
		}
	})
}
