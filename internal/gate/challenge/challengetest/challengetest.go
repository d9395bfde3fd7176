// Package challengetest answers a challenge page without a browser, for tests and benchmarks.
package challengetest

import (
	"crypto/sha256"
	"encoding/binary"
	"html"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var (
	nextQuery   = regexp.MustCompile(`id="go"[^>]* (?:data-next|href)="([^"]*)"`)
	hiddenField = regexp.MustCompile(`<input type="hidden" name="([^"]*)" value="([^"]*)">`)
)

func next(t testing.TB, page string) string {
	t.Helper()
	match := nextQuery.FindStringSubmatch(page)
	if match == nil {
		t.Fatalf("this is not a challenge page:\n%s", page)
	}
	return html.UnescapeString(match[1])
}

// Solve does the page's proof of work. It returns the query, with its "?", that the script would ask for.
func Solve(t testing.TB, page string) string {
	t.Helper()
	query := next(t, page)
	message := []byte(query[len(query)-32:] + "0000")
	for nonce := uint32(0); ; nonce++ {
		binary.BigEndian.PutUint32(message[32:], nonce)
		sum := sha256.Sum256(message)
		if sum[0] == 0 && sum[1] == 0 {
			return query + ".w" + strconv.Itoa(int(nonce))
		}
	}
}

// Press returns the query, with its "?", that the page's button would ask for.
func Press(t testing.TB, page string) string {
	t.Helper()
	encode := func(text string) string { return url.QueryEscape(html.UnescapeString(text)) }
	var pairs []string
	for _, field := range hiddenField.FindAllStringSubmatch(page, -1) {
		pairs = append(pairs, encode(field[1])+"="+encode(field[2]))
	}
	if len(pairs) == 0 { // the button is a link
		return next(t, page)
	}
	return "?" + strings.Join(pairs, "&")
}
