// Package redact keeps the secrets in URLs out of logs and reports.
//
// A secret is replaced by "~" and a short digest. The digest's key is made when
// the process starts, and is never stored. So equal values stay equal within a
// run, and whoever reads a log cannot test a guess against it.
package redact

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strings"
)

const (
	mark        = "~"
	digestBytes = 4
	// maxParts bounds the work on one path or query. Further parts are masked as one.
	maxParts = 64
)

var key = []byte(rand.Text())

// URI masks the secrets in a path and query. It changes nothing that is masked already.
func URI(uri string) string { return replaceSecrets(uri, digest) }

// Shape is URI without the digests. A URI has the same shape as its masked form,
// whichever process masked it.
func Shape(uri string) string { return replaceSecrets(uri, func(string) string { return mark }) }

// Path puts text in place of each segment of a path that is a secret, or the mask of one.
func Path(path, text string) string { return replaceSecrets(path, func(string) string { return text }) }

// Location masks a whole URL, its password too.
func Location(rawURL string) string {
	if u, err := url.Parse(rawURL); err == nil {
		rawURL = u.Redacted()
	}
	scheme, rest, _ := strings.Cut(rawURL, "//")
	start := strings.IndexAny(rest, "/?")
	if start < 0 || strings.ContainsAny(scheme, "/?") {
		return URI(rawURL)
	}
	return scheme + "//" + rest[:start] + URI(rest[start:])
}

// IsMasked reports whether some part of a URI has been masked.
func IsMasked(uri string) bool {
	for part := range strings.FieldsFuncSeq(uri, func(r rune) bool { return strings.ContainsRune("/?&=", r) }) {
		if isDigest(part) {
			return true
		}
	}
	return false
}

func isDigest(text string) bool {
	digits, ok := strings.CutPrefix(text, mark)
	return ok && len(digits) == 2*digestBytes && strings.Trim(digits, "0123456789abcdef") == ""
}

func digest(secret string) string {
	if isDigest(secret) {
		return secret
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(secret))
	return mark + hex.EncodeToString(mac.Sum(nil)[:digestBytes])
}

func replaceSecrets(uri string, replace func(secret string) string) string {
	path, query, hasQuery := strings.Cut(uri, "?")
	path = replaceInPath(path, replace)
	if !hasQuery {
		return path
	}

	pairs := strings.SplitN(query, "&", maxParts+1)
	for i, pair := range pairs {
		if i == maxParts {
			pairs[i] = replace(pair)
		} else {
			pairs[i] = replaceInPair(pair, replace)
		}
	}
	return path + "?" + strings.Join(pairs, "&")
}

func replaceInPath(path string, replace func(secret string) string) string {
	if !hasSecret(path) {
		return path
	}
	segments := strings.SplitN(path, "/", maxParts+1)
	for i, segment := range segments {
		if i == maxParts || IsSecret(segment) {
			segments[i] = replace(segment)
		}
	}
	return strings.Join(segments, "/")
}

func hasSecret(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		if IsSecret(segment) {
			return true
		}
	}
	return false
}

func replaceInPair(pair string, replace func(secret string) string) string {
	name, value, _ := strings.Cut(pair, "=")
	if strings.Trim(value, "=") == "" { // base64 ends in "=" or "=="
		if isWord(name) {
			return pair
		}
		return replace(pair)
	}
	if IsSecret(name) {
		name = replace(name)
	}
	return name + "=" + replace(value)
}
