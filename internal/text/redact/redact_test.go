package redact

import (
	"encoding/base64"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/botgate/botgate/internal/testkit"
)

var digests = regexp.MustCompile(`~[0-9a-f]{8}`)

func TestSecretsAreMaskedAndTheRestIsKept(t *testing.T) {
	for uri, want := range map[string]string{
		"/reset?token=abc&lang=de":                    "/reset?token=~&lang=~",
		"/p?c2VjcmV0dG9rZW4=":                         "/p?~",
		"/p?c2VjcmV0dA==&print&q=&483920":             "/p?~&print&q=&~",
		"/p?a=1;b=2":                                  "/p?a=~",
		"/p?0123456789abcdef0123=1":                   "/p?~=~",
		"/s/123e4567-e89b-12d3-a456-426614174000.pdf": "/s/~",
		"/hook/T01/0123456789abcdef0123/send":         "/hook/T01/~/send",
		"/hook/0123456789%61bcdef0123":                "/hook/~",
		"/cart;jsessionid=0123456789ABCDEF0123":       "/~",
		"/r/0123456789abcdef":                         "/r/~",
		"/unsubscribe/ann@example.com":                "/unsubscribe/~",
		"/x%3Ftoken=abc":                              "/~",
		"/invite/x7Kq-9bZ2_mQ4tVw-8nR":                "/invite/~",
	} {
		masked := URI(uri)
		testkit.Equal(t, uri, digests.ReplaceAllString(masked, "~"), want)
		testkit.Equal(t, uri+" is masked", IsMasked(masked), true)
	}
	for _, uri := range []string{
		"/", "*", "/logo@2x.png", "/?", "/~ann/", "/wiki/List_of_Windows_10_versions", "/2026/12/30/ten-things-about-go-1-26",
		"/api/getElementsByTagNameNS", "/Donaudampfschifffahrtsgesellschaft", "/A%20Donaudampfschifffahrt",
		"/assets/index-BzK3a9Qx.chunk.js", "/status/12345678901234567890123", "/0123456789abcde",
	} {
		testkit.Equal(t, "an ordinary URL", URI(uri), uri)
		testkit.Equal(t, uri+" is masked", IsMasked(uri), false)
	}
}

func TestEqualValuesStayEqual(t *testing.T) {
	testkit.Equal(t, "the same value", URI("/?a=x")[4:], URI("/?b=x")[4:])
	testkit.Equal(t, "another value is masked alike", URI("/?a=x") == URI("/?a=y"), false)
}

func TestNearlyEveryRandomTokenInAPathIsMasked(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	missed := 0
	for range 10_000 {
		token := make([]byte, 32)
		_, _ = random.Read(token)
		if !IsSecret(base64.RawURLEncoding.EncodeToString(token)) {
			missed++
		}
	}
	if missed > 50 {
		t.Errorf("%d of 10,000 tokens were not masked", missed)
	}
}

func TestTheWorkOnOneURLIsBounded(t *testing.T) {
	masked := URI(strings.Repeat("/0123456789abcde3", 500) + "?" + strings.Repeat("a=1&", 5000))
	testkit.Equal(t, "digests", len(digests.FindAllString(masked, -1)), 2*maxParts+1)
}

func TestALocationKeepsItsHost(t *testing.T) {
	got := Location("https://ann:pw@0123456789abcdef0123.example/list?key=abc")
	testkit.Equal(t, "masked", digests.ReplaceAllString(got, "~"), "https://ann:xxxxx@0123456789abcdef0123.example/list?key=~")
}

func FuzzMaskingKeepsTheShape(f *testing.F) {
	f.Add("/0123456789abcde3/a?b=c&d&E==&=f")
	f.Add(strings.Repeat("/a", 70) + "?" + strings.Repeat("a=1&", 70))
	f.Fuzz(func(t *testing.T, uri string) {
		masked := URI(uri)
		testkit.Equal(t, "masked twice", URI(masked), masked)
		testkit.Equal(t, "shape", Shape(masked), Shape(uri))
	})
}
