package webbotauth

import (
	"cmp"
	"crypto"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/botgate/botgate/internal/persist"
)

const maxKeys = 32

// By default go-jose reads RSA keys of 4,096 bits at most.
func init() { jose.MaxRSAModulusBits = max(jose.MaxRSAModulusBits, maxRSABits) }

// Key is a public key from a directory.
type Key struct {
	// ID is the JWK's kid, if it has one.
	ID string
	// Thumbprint is the key's RFC 7638 thumbprint.
	Thumbprint string

	public             crypto.PublicKey
	alg                string // "" if the JWK names none
	notBefore, expires time.Time
}

// Keys is the content of one directory.
type Keys []Key

// Find returns the key that a signature's keyid names. The draft wants a
// thumbprint, but Google sends its kid.
func (keys Keys) Find(keyID string) (Key, bool) {
	i := slices.IndexFunc(keys, func(k Key) bool { return k.Thumbprint == keyID })
	if i < 0 {
		i = slices.IndexFunc(keys, func(k Key) bool { return k.ID == keyID })
	}
	if i < 0 {
		return Key{}, false
	}
	return keys[i], true
}

// ParseKeys reads a JWK Set, or a lone JWK. It skips keys that it cannot use,
// and those after the first 32. A set may be empty.
func ParseKeys(data []byte) (Keys, error) {
	data = persist.DecodeText(data)
	var document struct {
		Keys []json.RawMessage `json:"keys"`
		Type string            `json:"kty"`
	}
	if err := json.Unmarshal(data, &document); err != nil {
		return nil, fmt.Errorf(`not a JWK Set such as {"keys": [...]}: %w`, err)
	}
	if document.Keys == nil {
		if document.Type == "" {
			return nil, errors.New(`not a JWK Set: it has no "keys"`)
		}
		document.Keys = []json.RawMessage{data}
	}
	keys := Keys{}
	for _, raw := range document.Keys {
		if key, err := parseKey(raw); err == nil {
			keys = append(keys, key)
		}
		if len(keys) == maxKeys {
			break
		}
	}
	return keys, nil
}

// publicMembers are the members of a JWK that make up its public key. go-jose is
// given only these: it would check a private key, and a crafted one is slow to check.
type publicMembers struct {
	Type  string `json:"kty"`
	Curve string `json:"crv,omitempty"`
	X     string `json:"x,omitempty"`
	Y     string `json:"y,omitempty"`
	N     string `json:"n,omitempty"`
	E     string `json:"e,omitempty"`
}

func (m publicMembers) key() (Key, error) {
	data, err := json.Marshal(m)
	if err != nil {
		return Key{}, err
	}
	var jwk jose.JSONWebKey
	if err := json.Unmarshal(data, &jwk); err != nil {
		return Key{}, err
	}
	return newKey(jwk.Key)
}

func parseKey(raw json.RawMessage) (Key, error) {
	var jwk struct {
		publicMembers
		Kid, Use, Alg string
		Nbf, Exp      float64
	}
	if err := json.Unmarshal(raw, &jwk); err != nil {
		return Key{}, err
	}
	if jwk.Use != "" && jwk.Use != "sig" {
		return Key{}, errors.New("not a signing key")
	}
	key, err := jwk.key()
	if err != nil {
		return Key{}, err
	}
	key.ID = jwk.Kid
	key.notBefore = keyTime(jwk.Nbf)
	key.expires = keyTime(jwk.Exp)
	key.alg = cmp.Or(joseAlgorithms[jwk.Alg], jwk.Alg)
	_, err = key.algorithm("")
	return key, err
}

func newKey(public crypto.PublicKey) (Key, error) {
	key := Key{public: public}
	if _, err := key.algorithm(""); err != nil {
		return Key{}, err
	}
	sum, err := (&jose.JSONWebKey{Key: public}).Thumbprint(crypto.SHA256)
	key.Thumbprint = base64.RawURLEncoding.EncodeToString(sum)
	return key, err
}

// keyTime reads nbf and exp, which some directories give in milliseconds.
func keyTime(seconds float64) time.Time {
	if seconds <= 0 {
		return time.Time{}
	}
	if seconds > 1e11 {
		seconds /= 1000
	}
	return time.Unix(int64(min(seconds, 1e11)), 0)
}

func (k Key) validAt(now time.Time) bool {
	tooEarly := now.Add(clockSkew).Before(k.notBefore)
	tooLate := !k.expires.IsZero() && now.Add(-clockSkew).After(k.expires)
	return !tooEarly && !tooLate
}

// testKeys are the thumbprints of RFC 9421's example keys, whose private halves are public.
var testKeys = []string{
	"poqkLGiymh_W0uP6PZFw-dvez3QJT5SolqXBCW38r0U",
	"oD0HwocPBSfpNy5W3bpJeyFGY_IQ_YpqxSjQ3Yd-CLA",
	"BHj8s0GPnMEQtkaULIM-PLgEhLBbuGUQ1vMxmBWZzEo",
	"ydQXMtvbsOsZyFir-Y7A8t7fKEM1gbKPvyFkdpu4fvI",
}

// MarshalKeys returns the JWK Set that a signer publishes for its keys.
func MarshalKeys(public ...crypto.PublicKey) ([]byte, error) {
	set := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{}}
	for _, p := range public {
		key, err := newKey(p)
		if err != nil {
			return nil, err
		}
		set.Keys = append(set.Keys, jose.JSONWebKey{Key: p, KeyID: key.Thumbprint, Use: "sig"})
	}
	return json.Marshal(set)
}
