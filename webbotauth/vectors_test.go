package webbotauth

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/botgate/botgate/internal/testkit"
)

type sent struct {
	Method, URL, Body string
	Status            int
	Headers           [][2]string
	Response          *sent
}

func (s *sent) message() *Message {
	m := &Message{Method: s.Method, Status: s.Status, Header: http.Header{}}
	for _, field := range s.Headers {
		m.Header.Add(field[0], field[1])
	}
	var rest string
	m.Scheme, rest, _ = strings.Cut(s.URL, "://")
	m.Authority, _, _ = strings.Cut(rest, "/")
	m.Target = rest[len(m.Authority):]
	if s.Response == nil {
		return m
	}
	response := s.Response.message()
	response.Request = m
	return response
}

// oneKey serves a key under any URL, and notes the URL.
type oneKey struct {
	keys  Keys
	asked []string
}

func (o *oneKey) Key(_ context.Context, agent Agent, keyID string) (Key, error) {
	o.asked = append(o.asked, agent.URL)
	if key, ok := o.keys.Find(keyID); ok {
		return key, nil
	}
	return Key{}, errors.New("not listed")
}

type vector struct {
	sent
	Name, Alg, Label, Expect, WBA string
	JWK                           json.RawMessage
	VerifyAt                      int64  `json:"verify_at"`
	Base                          string `json:"expected_base"`
	KeyURL                        string `json:"key_url"`
}

func TestSignatureVectors(t *testing.T) {
	for _, file := range []string{
		"rfc9421-signatures", "wba-draft", "cloudflare-signatures", "npm-0.1.3", "constructed", "real-requests", "real-directory-responses",
	} {
		for _, v := range testkit.JSON[[]vector](t, "signatures/"+file+".json") {
			t.Run(file+"/"+v.Name, func(t *testing.T) {
				keys, _ := ParseKeys(v.JWK)
				v.checkRFC9421(t, keys)
				v.checkProfile(t, keys)
			})
		}
	}
}

func (v *vector) checkRFC9421(t *testing.T, keys Keys) {
	m, now := v.message(), time.Unix(v.VerifyAt, 0)
	signatures, err := ParseSignatures(m.Header)
	testkit.Must(t, err)
	s := signatures[slices.IndexFunc(signatures, func(s *Signature) bool { return s.Label == v.Label })]
	if base, _ := s.Base(m); v.Base != "" && v.Expect == "valid" {
		testkit.Equal(t, "base", string(base), v.Base)
	}
	if v.Alg == "hmac-sha256" {
		testkit.Equal(t, "usable HMAC keys", len(keys), 0)
		return
	}
	key := keys[0]
	key.alg = v.Alg
	err = s.Verify(m, key)
	inTime := !now.Before(s.Created) && (s.Expires.IsZero() || !now.After(s.Expires))
	if (err == nil && inTime) != (v.Expect == "valid") {
		t.Errorf("want %s; the error is %v, and in time is %v", v.Expect, err, inTime)
	}
	if digest, _ := s.digest(m.Header); digest != nil && v.Expect == "valid" {
		body := v.Body
		if v.Response != nil {
			body = v.Response.Body
		}
		_, err := io.ReadAll(digest.Check(strings.NewReader(body), -1))
		testkit.Must(t, err)
	}
}

func (v *vector) checkProfile(t *testing.T, keys Keys) {
	source := &oneKey{keys: keys}
	verifier := Verifier{Keys: source, AllowTestKeys: true, MaxLifetime: 200 * 365 * 24 * time.Hour}
	results := verifier.Verify(t.Context(), v.message(), time.Unix(v.VerifyAt, 0))
	result := Result{Reason: "unsigned"}
	if i := slices.IndexFunc(results, func(r Result) bool { return r.Label == v.Label }); i >= 0 {
		result = results[i]
	}
	switch v.WBA {
	case "accept":
		testkit.Must(t, result.Err)
		testkit.Equal(t, "fetched "+v.KeyURL, slices.Contains(source.asked, v.KeyURL) && result.Reason == "", true)
		signer, _, _ := strings.Cut(strings.TrimSuffix(v.KeyURL, DirectoryPath), "?")
		testkit.Equal(t, "signer", result.Signer, signer)
	case "key-only":
		testkit.Equal(t, "reason", result.Reason, UnknownSigner)
	case "reject":
		testkit.Equal(t, "accepted", result.Reason == "" || result.Signer != "", false)
	}
}

func TestComponentVectors(t *testing.T) {
	for _, v := range testkit.JSON[[]struct {
		sent
		Component string
		Type      string `json:"sf_type"`
		Value     string `json:"expected_value"`
		Fails     bool   `json:"expect_error"`
	}](t, "signatures/rfc9421-components.json") {
		item, err := httpsfv.UnmarshalItem([]string{v.Component})
		testkit.Must(t, err)
		var got string
		c, err := parseComponent(item)
		if err == nil {
			m := v.message()
			m.Structured = map[string]string{c.name: v.Type}
			got, err = m.value(c)
		}
		testkit.Equal(t, v.Component+" fails", err != nil, v.Fails)
		testkit.Equal(t, v.Component, got, v.Value)
	}
}

func TestThumbprintVectors(t *testing.T) {
	type row struct {
		JWK        json.RawMessage
		Thumbprint string
	}
	published := testkit.JSON[[]row](t, "signatures/test-keys.json")
	for _, v := range slices.Concat(published, testkit.JSON[[]row](t, "signatures/thumbprints.json")) {
		key, err := parseKey(v.JWK)
		testkit.Must(t, err)
		testkit.Equal(t, "thumbprint", key.Thumbprint, v.Thumbprint)
	}
	for _, v := range published {
		testkit.Equal(t, v.Thumbprint+" is banned", slices.Contains(testKeys, v.Thumbprint), true)
	}
}

func TestRealDirectoriesLoad(t *testing.T) {
	for _, v := range testkit.JSON[[]struct {
		Name, Body string
		Keys       []struct{ Thumbprint, Kid string }
	}](t, "signatures/real-directories.json") {
		keys, err := ParseKeys([]byte(v.Body))
		testkit.Must(t, err)
		testkit.Equal(t, v.Name+" keys", len(keys), len(v.Keys))
		for i, want := range v.Keys {
			testkit.Equal(t, v.Name, [2]string{keys[i].Thumbprint, keys[i].ID}, [2]string{want.Thumbprint, want.Kid})
			testkit.Equal(t, v.Name+" in force", keys[i].validAt(time.Date(2026, 9, 30, 0, 0, 0, 0, time.UTC)), true)
		}
	}
}
