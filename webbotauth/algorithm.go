package webbotauth

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	_ "crypto/sha256" // registers the hashes below
	_ "crypto/sha512"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"slices"
)

// The asymmetric algorithms of RFC 9421. Web Bot Auth forbids HMAC.
const (
	algEd25519 = "ed25519"
	algRSAPSS  = "rsa-pss-sha512"
	algRSA     = "rsa-v1_5-sha256"
	algP256    = "ecdsa-p256-sha256"
	algP384    = "ecdsa-p384-sha384"
)

const (
	minRSABits     = 2048
	maxRSABits     = 8192 // larger keys cost too much to check
	minRSAExponent = 3    // RFC 8017 section 3.1
)

var (
	joseAlgorithms = map[string]string{
		"EdDSA":   algEd25519,
		"Ed25519": algEd25519,
		"PS512":   algRSAPSS,
		"RS256":   algRSA,
		"ES256":   algP256,
		"ES384":   algP384,
	}
	hashes = map[string]crypto.Hash{
		algRSAPSS: crypto.SHA512,
		algRSA:    crypto.SHA256,
		algP256:   crypto.SHA256,
		algP384:   crypto.SHA384,
	}
	pssOptions = &rsa.PSSOptions{SaltLength: 64, Hash: crypto.SHA512}
)

// algorithm returns the algorithm to use with the key. It fails unless the key's
// type, its JWK and the algorithm that the signature requests all agree.
func (k Key) algorithm(requested string) (string, error) {
	var possible []string
	switch public := k.public.(type) {
	case ed25519.PublicKey:
		if len(public) == ed25519.PublicKeySize {
			possible = []string{algEd25519}
		}
	case *rsa.PublicKey:
		bits := public.N.BitLen()
		if minRSABits <= bits && bits <= maxRSABits && public.E >= minRSAExponent {
			possible = []string{algRSAPSS, algRSA}
		}
	case *ecdsa.PublicKey:
		switch public.Curve {
		case elliptic.P256():
			possible = []string{algP256}
		case elliptic.P384():
			possible = []string{algP384}
		}
	}
	if possible == nil {
		return "", errors.New("unsupported key; use Ed25519, P-256, P-384, or RSA of 2048 to 8192 bits")
	}
	alg := cmp.Or(requested, k.alg, possible[0])
	if !slices.Contains(possible, alg) || k.alg != "" && k.alg != alg {
		return "", fmt.Errorf("the key is not for the algorithm %.40q", alg)
	}
	return alg, nil
}

func sum(hash crypto.Hash, data []byte) []byte {
	h := hash.New()
	h.Write(data)
	return h.Sum(nil)
}

func coordinateSize(key *ecdsa.PublicKey) int { return key.Params().BitSize / 8 }

func (k Key) verify(requested string, base, signature []byte) error {
	alg, err := k.algorithm(requested)
	if err != nil {
		return err
	}
	hash := hashes[alg]
	var ok bool
	switch public := k.public.(type) {
	case ed25519.PublicKey:
		ok = ed25519.Verify(public, base, signature)
	case *rsa.PublicKey:
		if alg == algRSAPSS {
			ok = rsa.VerifyPSS(public, hash, sum(hash, base), signature, pssOptions) == nil
		} else {
			ok = rsa.VerifyPKCS1v15(public, hash, sum(hash, base), signature) == nil
		}
	case *ecdsa.PublicKey:
		size := coordinateSize(public)
		if len(signature) == 2*size {
			r := new(big.Int).SetBytes(signature[:size])
			s := new(big.Int).SetBytes(signature[size:])
			ok = ecdsa.Verify(public, sum(hash, base), r, s)
		}
	}
	if !ok {
		return errors.New("the signature does not match the message")
	}
	return nil
}

func sign(key crypto.Signer, alg string, base []byte) ([]byte, error) {
	hash := hashes[alg]
	switch alg {
	case algEd25519:
		return key.Sign(rand.Reader, base, crypto.Hash(0))
	case algRSAPSS:
		return key.Sign(rand.Reader, sum(hash, base), pssOptions)
	}
	signature, err := key.Sign(rand.Reader, sum(hash, base), hash)
	public, isECDSA := key.Public().(*ecdsa.PublicKey)
	if err != nil || !isECDSA {
		return signature, err
	}

	// crypto.Signer gives DER; RFC 9421 wants r and s side by side.
	var point struct{ R, S *big.Int }
	if _, err := asn1.Unmarshal(signature, &point); err != nil {
		return nil, err
	}
	size := coordinateSize(public)
	return append(point.R.FillBytes(make([]byte, size)), point.S.FillBytes(make([]byte, size))...), nil
}
