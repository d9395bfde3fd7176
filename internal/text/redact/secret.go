package redact

import (
	"net/url"
	"regexp"
	"strings"
)

// This file tells a token from the ordinary words of a URL.

const (
	// minToken is the length from which hex digits, or a word that looks random, may be a token.
	minToken = 16
	// minRun is the length from which any run of letters and digits is one.
	minRun = 20
)

var (
	uuid = regexp.MustCompile(`[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`)
	// emailAddress is not a secret, but must not be kept either. "logo@2x.png" and "react@18.js" are none.
	emailAddress = regexp.MustCompile(`[[:alnum:]]@[[:alpha:]][[:alnum:].-]*\.[[:alpha:]]{2,}$`)
)

// IsSecret reports whether a path segment, or the name of a parameter, looks like
// a token, or is the mask of one.
func IsSecret(text string) bool {
	if decoded, err := url.PathUnescape(text); err == nil {
		text = decoded // the digits of an escape are not the token's
	}
	isEscapedQuery := strings.Contains(text, "?") && strings.Contains(text, "=")
	if isDigest(text) || isEscapedQuery || strings.Contains(text, "@") && emailAddress.MatchString(text) {
		return true
	}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return classOf(r) == other }) {
		if len(word) >= minToken && (hasMixedRun(word) || looksRandom(word) || uuid.MatchString(word)) {
			return true
		}
	}
	return false
}

// isWord reports whether a parameter without a value is a flag such as "print", and so no token.
func isWord(name string) bool {
	return len(name) < minRun && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_-.[]") == ""
}

// class is a kind of character. A set of classes is their bits.
type class uint8

const (
	other class = 0
	lower class = 1 << iota
	upper
	digit
	// joiner is what base64 has besides letters and digits, in either of its alphabets.
	joiner

	letter = lower | upper
)

func classOf(r rune) class {
	switch {
	case 'a' <= r && r <= 'z':
		return lower
	case 'A' <= r && r <= 'Z':
		return upper
	case '0' <= r && r <= '9':
		return digit
	case r == '-', r == '_', r == '+', r == '/':
		return joiner
	}
	return other
}

// hasMixedRun reports whether a word has a long run of letters and digits, with both in it.
func hasMixedRun(word string) bool {
	for run := range strings.FieldsFuncSeq(word, func(r rune) bool { return classOf(r) == joiner }) {
		var seen class
		for _, r := range run {
			seen |= classOf(r)
		}
		isLong := len(run) >= minRun || len(run) >= minToken && strings.Trim(run, "0123456789abcdefABCDEF") == ""
		if isLong && seen&letter != 0 && seen&digit != 0 {
			return true
		}
	}
	return false
}

// looksRandom finds the base64 tokens whose runs are cut short by "-" or "_", or
// happen to have no digit. Such a token changes to a capital, or to or from a
// digit, at four places in ten. A title seldom does so at one in ten.
func looksRandom(word string) bool {
	var last, seen class
	changes := 0
	for _, r := range word {
		next := classOf(r)
		if last == lower && next == upper || last == digit && next&letter != 0 || last&letter != 0 && next == digit {
			changes++
		}
		last = next
		seen |= next
	}
	return seen&letter == letter && 4*changes >= len(word)
}
