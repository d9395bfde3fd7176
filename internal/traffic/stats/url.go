package stats

import (
	"iter"
	"path"
	"strings"

	"github.com/botgate/botgate/internal/text/redact"
)

// maxParameters is how many of a URL's parameters are looked at.
const maxParameters = 16

// parameters yields the name and value of each parameter, as they are written.
// It skips a word with no value, which may be a secret and not a name.
func parameters(query string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		rest := query
		for n := 0; rest != "" && n < maxParameters; n++ {
			var pair string
			pair, rest, _ = strings.Cut(rest, "&")
			name, value, _ := strings.Cut(pair, "=")
			hasValue := strings.Trim(value, "=") != ""
			if name != "" && hasValue && !yield(name, value) {
				return
			}
		}
	}
}

// isName reports whether text could be a parameter's name. A long one, a number
// or a token is more likely a value that was sent without a name.
func isName(text string) bool {
	const longest = 32
	return len(text) <= longest && !isDigit(text[0]) && !redact.IsSecret(text)
}

// isCampaignTag reports whether a parameter only says where a visitor came from.
func isCampaignTag(name string) bool {
	switch name {
	case "ref", "source", "via", "igshid", "srsltid", "gbraid", "wbraid", "gad_source", "gad_campaignid", "mkt_tok", "_":
		return true
	}
	for _, prefix := range [...]string{"utm_", "mc_", "mtm_", "pk_", "_hs", "_ga", "_gl", "hsa_"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return strings.HasSuffix(name, "clid") || strings.HasSuffix(name, "clkid")
}

// fileKind is what a path's extension says about it.
type fileKind int

const (
	pageFile fileKind = iota
	pdfFile
	imageFile
	// assetFile is something else that a page loads, such as a style or a font.
	assetFile
	downloadFile
)

var fileKinds = byWord(map[fileKind]string{
	pdfFile:      ".pdf",
	imageFile:    ".avif .gif .ico .jpeg .jpg .png .svg .webp",
	assetFile:    ".css .eot .js .mjs .otf .ttf .woff .woff2",
	downloadFile: ".7z .bz2 .deb .dmg .exe .gz .iso .jar .mov .mp3 .mp4 .rpm .tar .tgz .webm .xz .zip .zst",
})

func fileKindOf(file string) fileKind {
	const longest = len(".woff2")
	extension := path.Ext(file[max(len(file)-longest, 0):])
	if extension == "" {
		return pageFile
	}
	return fileKinds[strings.ToLower(extension)]
}

// isAsset reports whether a request is for something that a page loads. A forge
// has pages with such names, so the type of the response counts first.
func (r *request) isAsset() bool {
	if strings.HasPrefix(r.Response.ContentType, "text/html") {
		return false
	}
	kind := fileKindOf(r.path)
	return kind == imageFile || kind == assetFile || strings.HasPrefix(r.Response.ContentType, "image/")
}

// byWord turns a list of words for each class into a class for each word.
func byWord[Class comparable](lists map[Class]string) map[string]Class {
	classes := map[string]Class{}
	for class, list := range lists {
		for word := range strings.FieldsSeq(list) {
			classes[word] = class
		}
	}
	return classes
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
