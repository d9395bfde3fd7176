package webbotauth

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// Signer signs requests. It is safe for concurrent use.
type Signer struct {
	// Key is Ed25519, P-256, P-384 or RSA.
	Key crypto.Signer
	// Agent is the https URL at which the key is published, or its origin.
	Agent string
	// Legacy sends Signature-Agent as a string, which is all that Cloudflare's
	// verifier accepts, rather than as a dictionary.
	Legacy bool
	// Label names the signature. Default: sig1.
	Label string
	// Lifetime is how long the signature lasts. Default: five minutes.
	Lifetime time.Duration
	// Components are covered besides @authority, Signature-Agent and any
	// Content-Digest: for example "@method", "@path" or "user-agent".
	Components []string
}

// Sign adds a signature with a fresh nonce to a request, beside any that it has.
func (s *Signer) Sign(r *http.Request, now time.Time) error {
	if s.Key == nil {
		return errors.New("the signer has no key")
	}
	if _, err := ParseAgent(s.Agent); err != nil {
		return err
	}
	key, err := newKey(s.Key.Public())
	if err != nil {
		return err
	}
	alg, _ := key.algorithm("") // newKey has checked it
	label := cmp.Or(s.Label, "sig1")

	m := FromRequest(r)
	m.Header = r.Header.Clone() // r stays as it was if signing fails
	agent, err := httpsfv.Marshal(httpsfv.NewItem(s.Agent))
	if err != nil {
		return fmt.Errorf("the agent's URL: %w", err)
	}
	if !s.Legacy {
		agent = label + "=" + agent
	}
	m.Header.Add("Signature-Agent", agent)

	input := s.covered(label, m.Header)
	nonce := make([]byte, 64) // the length that the npm package web-bot-auth uses
	rand.Read(nonce)
	input.Params.Add("created", now.Unix())
	input.Params.Add("expires", now.Add(cmp.Or(s.Lifetime, 5*time.Minute)).Unix())
	input.Params.Add("keyid", key.Thumbprint)
	input.Params.Add("alg", alg)
	input.Params.Add("nonce", base64.StdEncoding.EncodeToString(nonce))
	input.Params.Add("tag", tag)

	var signature Signature
	signature.err = signature.parseInput(input)
	base, err := signature.Base(m)
	if err != nil {
		return fmt.Errorf("cannot sign: %w", err)
	}
	value, err := sign(s.Key, alg, base)
	if err != nil {
		return err
	}
	r.Header.Add("Signature-Agent", agent)
	r.Header.Add("Signature-Input", label+"="+signature.params)
	r.Header.Add("Signature", label+"=:"+base64.StdEncoding.EncodeToString(value)+":")
	return nil
}

func (s *Signer) covered(label string, header http.Header) httpsfv.InnerList {
	list := httpsfv.InnerList{Params: httpsfv.NewParams()}
	names := append([]string{"@authority"}, s.Components...)
	if header["Content-Digest"] != nil {
		names = append(names, "content-digest")
	}
	seen := map[string]bool{}
	for _, name := range append(names, "signature-agent") {
		name = strings.ToLower(name)
		if seen[name] {
			continue
		}
		seen[name] = true
		item := httpsfv.NewItem(name)
		if name == "signature-agent" && !s.Legacy {
			item.Params.Add("key", label)
		}
		list.Items = append(list.Items, item)
	}
	return list
}

// ContentDigest returns the Content-Digest field for a body. Set it before Sign.
func ContentDigest(body io.Reader) (string, error) {
	hash := crypto.SHA256.New()
	if _, err := io.Copy(hash, body); err != nil {
		return "", err
	}
	return "sha-256=:" + base64.StdEncoding.EncodeToString(hash.Sum(nil)) + ":", nil
}
