package page

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"github.com/botgate/botgate/internal/persist"
)

// maxFile bounds a logo and a style sheet, which go into every page.
const maxFile = 16 << 10

// Config is an owner's page block. Logo, CSS and Messages name files.
type Config struct{ Name, Logo, CSS, Contact, Messages string }

// Theme draws one owner's pages. It is immutable.
type Theme struct {
	name          string
	logo, contact template.URL
	style         template.CSS
	policy        string
	languages     *languages
}

// Plain returns the theme of a site without a page block.
var Plain = sync.OnceValue(func() *Theme {
	t, _ := NewTheme(Config{}) // there is no file to fail
	return t
})

// NewTheme reads the files that config names. An error begins with the file's name.
func NewTheme(config Config) (*Theme, error) {
	t := &Theme{name: config.Name, contact: template.URL(config.Contact)} //nolint:gosec // CheckContact allows only safe schemes
	var ownStyle string
	var logoErr, styleErr, messagesErr error
	t.logo, logoErr = readLogo(config.Logo)
	ownStyle, styleErr = readStyle(config.CSS)
	t.languages, messagesErr = readLanguages(config.Messages)
	if err := cmp.Or(logoErr, styleErr, messagesErr, CheckContact(config.Contact)); err != nil {
		return nil, err
	}
	t.style = template.CSS(style + ownStyle) //nolint:gosec // readStyle refuses what could end the element

	// Framing is allowed, because the page stands in for one that may be framed. There is no
	// form-action, because browsers apply it to redirects too, and the site's may lead to a login elsewhere.
	t.policy = fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; font-src data:; base-uri 'none'",
		policyHash(string(t.style)), policyHash(script))
	return t, nil
}

func policyHash(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// CheckContact refuses a link that could do more than lead somewhere.
func CheckContact(link string) error {
	u, err := url.Parse(link)
	if link == "" || err == nil && (slices.Contains([]string{"https", "http", "mailto", "tel"}, u.Scheme) || strings.HasPrefix(link, "/")) {
		return nil
	}
	return fmt.Errorf("%q is not a link; write https://example.com/help, /help or mailto:help@example.com", link)
}

func readSmall(path string, limit int) ([]byte, error) {
	data, err := persist.ReadFile(path)
	if len(data) > limit {
		return nil, fmt.Errorf("%s: it has %d bytes; make it %d KiB or less", path, len(data), limit>>10)
	}
	return data, err
}

func readLogo(path string) (template.URL, error) {
	if path == "" {
		return "", nil
	}
	data, err := readSmall(path, maxFile)
	if err != nil {
		return "", err
	}
	kind := http.DetectContentType(data)
	var svg struct {
		XMLName xml.Name `xml:"http://www.w3.org/2000/svg svg"`
	}
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.CharsetReader = charset.NewReaderLabel
	if decoder.Decode(&svg) == nil {
		kind = "image/svg+xml" // as an image, it can run no script
	}
	if !strings.HasPrefix(kind, "image/") {
		return "", fmt.Errorf("%s: it is not an image; use PNG, JPEG, GIF, WebP, or well-formed SVG in UTF-8 with its xmlns", path)
	}
	return template.URL("data:" + kind + ";base64," + base64.StdEncoding.EncodeToString(data)), nil //nolint:gosec // base64 holds no markup
}

// loadsFile finds an import, or a URL that is neither data nor a fragment.
var loadsFile = regexp.MustCompile(`(?i)@import|url\(\s*["']?([^"'\s:#)%]+["'\s)]|https?:)`)

func readStyle(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	data, err := readSmall(path, maxFile)
	if err != nil {
		return "", err
	}
	// A browser reads every line ending as "\n" before it checks the style's hash.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(persist.DecodeText(data)))
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", fmt.Errorf("%s: line %d is not UTF-8 text; save the file as UTF-8", path, i+1)
		}
		if loadsFile.MatchString(line) {
			return "", fmt.Errorf("%s: line %d loads a file, and the page loads nothing; embed it as a data: URL", path, i+1)
		}
		if strings.Contains(strings.ToLower(line), "</style") {
			return "", fmt.Errorf("%s: line %d has a style tag; the file must hold only CSS", path, i+1)
		}
	}
	if strings.Count(text, "{") != strings.Count(text, "}") {
		return "", fmt.Errorf(`%s: its "{" and "}" do not pair up; is it cut off?`, path)
	}
	return text, nil
}
