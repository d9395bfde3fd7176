package gate

import (
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/gate/challenge"
)

// This file tells pages from their parts, and assets from other parts. An asset
// is an image, style, script, font or media, which a site gives at little cost.

var (
	assetDestinations = []string{
		"image", "style", "script", "font", "audio", "video", "track", "worker", "sharedworker", "serviceworker", "manifest",
	}
	assetExtensions = strings.Fields(`.avif .css .gif .ico .jpeg .jpg .js .m3u8 .m4a .m4s .mjs .mov .mp3 .mp4 .ogg
		.otf .png .svg .ttf .wasm .webm .webp .woff .woff2`)
	assetTypes = []string{"image/", "text/css", "script", "font", "audio/", "video/", "text/vtt", "wasm", "mpegurl", "dash+xml"}
)

func (in *Input) isRead() bool { return in.Method == http.MethodGet || in.Method == http.MethodHead }

func (in *Input) namesBrowser() bool { return strings.HasPrefix(in.UserAgent, "Mozilla/") }

func (in *Input) hasBody() bool {
	if in.Body == BodyUnseen {
		return in.Header["Content-Type"] != nil || in.Headers == HeadersUnknown
	}
	return in.Body == BodyFollows
}

// isNavigation reports whether the answer will be shown as a page.
func (in *Input) isNavigation() bool {
	if in.Headers == HeadersUnknown {
		return in.namesBrowser() && !in.asksForAsset()
	}
	return challenge.IsNavigation(in.Header)
}

// isPage reports whether the request could show a challenge.
func (in *Input) isPage() bool { return in.isRead() && in.isNavigation() }

// asksForAsset goes by the request's own word. Browsers say what they want only over HTTPS.
func (in *Input) asksForAsset() bool {
	target, _, _ := strings.Cut(in.URI, "?")
	accept := in.Header.Get("Accept")
	return in.isRead() && (slices.Contains(assetDestinations, in.Header.Get("Sec-Fetch-Dest")) ||
		slices.Contains(assetExtensions, strings.ToLower(path.Ext(target))) ||
		strings.HasPrefix(accept, "image/") || strings.HasPrefix(accept, "text/css"))
}

// gotAsset reports whether the site has answered with one.
func (in *Input) gotAsset(status int, header http.Header) bool {
	kind, _, _ := strings.Cut(strings.ToLower(header.Get("Content-Type")), ";")
	isAsset := slices.ContainsFunc(assetTypes, func(word string) bool { return strings.Contains(kind, word) })
	switch status {
	case http.StatusOK, http.StatusPartialContent:
		return isAsset || kind == "application/octet-stream" && in.asksForAsset()
	case http.StatusNotModified: // it need not say its type
		return isAsset || kind == "" && in.asksForAsset()
	}
	return false
}
