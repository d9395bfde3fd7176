package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/botgate/botgate/internal/text/redact"
)

// UserAgent is the name under which botgate fetches from other hosts.
const UserAgent = "botgate (+https://github.com/botgate/botgate)"

const (
	downloadTimeout = 30 * time.Second
	maxDownload     = 16 << 20
	maxRedirects    = 5
)

var client = &http.Client{

	// Downloads are hours apart, so a kept connection would only idle.
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: checkRedirect,
}

// checkRedirect keeps a download as safe from the network as its first URL was.
func checkRedirect(next *http.Request, via []*http.Request) error {
	switch first := via[0].URL; {
	case len(via) > maxRedirects:
		return errors.New("too many redirects")
	case next.URL.Scheme == "https":
		return nil
	case via[len(via)-1].URL.Scheme == "https":
		return errors.New("refusing a redirect from HTTPS to plain HTTP")
	case IsLoopback(first) && !IsLoopback(next.URL):
		return errors.New("refusing a redirect from loopback to plain HTTP on another host")
	}
	return nil
}

// download fetches the edition that follows last. last may be nil, unless the download is conditional.
func (s Source[T]) download(ctx context.Context, last *Edition[T], conditional bool, now time.Time) (*Edition[T], error) {
	limit := cmp.Or(s.MaxBytes, maxDownload)
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout*time.Duration(limit/maxDownload)) // a larger one may take longer
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.Location, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", UserAgent)
	if conditional && last.etag != "" {
		request.Header.Set("If-None-Match", last.etag)
	}
	if conditional && last.lastModified != "" {
		request.Header.Set("If-Modified-Since", last.lastModified)
	}
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		failed.URL = redact.Location(failed.URL)
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	if response.StatusCode == http.StatusNotModified && conditional {
		renewed := *last
		renewed.fetched = now
		return &renewed, nil
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(body) > limit {
		return nil, fmt.Errorf("the download is over %d MiB", limit>>20)
	}
	value, err := ParseSafely(s.Parse, body)
	if err != nil {
		return nil, err
	}

	next := &Edition[T]{Value: value, fetched: now}
	countBefore := 0
	if last != nil {
		countBefore = s.Count(last.Value)
	}
	next.Unconfirmed = mayBeCut(response, s.Count(value), countBefore)
	if !next.Unconfirmed {
		// The validators describe the whole document. With a part of it, they
		// would make the server answer 304 for good.
		next.etag = response.Header.Get("ETag")
		next.lastModified = response.Header.Get("Last-Modified")
	}
	return next, nil
}

// mayBeCut reports whether a download of count entries may be only the start of
// its document. Real lists shrink too, so such a download is not refused.
func mayBeCut(response *http.Response, count, countBefore int) bool {
	hasLength := response.ContentLength >= 0
	// Chunks, HTTP/2 and gzip mark the end of a body. Without any of them, a lost
	// connection looks like the end.
	marksItsEnd := len(response.TransferEncoding) > 0 || response.ProtoMajor >= 2 || response.Uncompressed
	switch {
	case count == countBefore:
		return false
	case hasLength:
		return 2*count < countBefore
	case marksItsEnd:
		return count < countBefore // a proxy can put an end mark on a body that reached it cut
	}
	return true
}
