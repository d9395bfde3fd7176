package webbotauth

import (
	"bytes"
	"crypto"
	"errors"
	"hash"
	"io"
	"net/http"
)

// ErrDigest means that a body is not the one that was signed.
var ErrDigest = errors.New("the body does not match its signed Content-Digest")

// Digest is the hash that a signature gives for a body (RFC 9530).
type Digest struct {
	hash crypto.Hash
	sum  []byte
}

// digestAlgorithms are the supported members of Content-Digest, the strongest first.
var digestAlgorithms = []struct {
	key  string
	hash crypto.Hash
}{
	{key: "sha-512", hash: crypto.SHA512},
	{key: "sha-256", hash: crypto.SHA256},
}

// digest returns the strongest covered member of Content-Digest, or nil if the
// field is not covered.
func (s *Signature) digest(header http.Header) (*Digest, error) {
	const name = "content-digest"
	if !s.covers(name, "sha-512") && !s.covers(name, "sha-256") {
		return nil, nil
	}
	members, err := boundedDictionary(header, "Content-Digest")
	if err != nil {
		return nil, err
	}
	for _, alg := range digestAlgorithms {
		member, _ := members.Get(alg.key)
		if sum, ok := bare[[]byte](member); ok && s.covers(name, alg.key) {
			return &Digest{hash: alg.hash, sum: sum}, nil
		}
	}
	return nil, errors.New("Content-Digest has neither sha-256 nor sha-512")
}

// Check returns a reader that hashes body as it streams. On a mismatch it fails
// with ErrDigest in place of the last bytes, so that whoever it feeds never
// sees a complete body. length is the Content-Length, or -1.
func (d *Digest) Check(body io.Reader, length int64) io.Reader {
	return &checkedBody{body: body, remaining: length, hash: d.hash.New(), want: d.sum}
}

type checkedBody struct {
	body      io.Reader
	remaining int64
	hash      hash.Hash
	want      []byte
	err       error
}

func (c *checkedBody) Read(p []byte) (int, error) {
	if c.err != nil {
		return 0, c.err
	}
	n, err := c.body.Read(p)
	c.hash.Write(p[:n])
	c.remaining -= int64(n)
	if (c.remaining == 0 || errors.Is(err, io.EOF)) && !bytes.Equal(c.hash.Sum(nil), c.want) {
		c.err = ErrDigest
		return 0, c.err
	}
	return n, err
}
