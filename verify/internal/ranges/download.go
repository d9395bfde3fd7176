package ranges

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	downloadTimeout = 30 * time.Second
	maxDownload     = 16 << 20
	maxRedirects    = 5
)

var client = &http.Client{
	Timeout: downloadTimeout,
	// Downloads are hours apart, so a kept connection would only idle.
	Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return errors.New("too many redirects")
		}
		if via[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
			return errors.New("refusing a redirect from HTTPS to plain HTTP")
		}
		return nil
	},
}

// download fetches the edition that follows last, which may be nil.
func download(ctx context.Context, source Source, last *edition, now time.Time) (*edition, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source.Location, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "botgate (+https://github.com/botgate/botgate)")
	if last != nil && last.etag != "" {
		request.Header.Set("If-None-Match", last.etag)
	}
	if last != nil && last.lastModified != "" {
		request.Header.Set("If-Modified-Since", last.lastModified)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	if response.StatusCode == http.StatusNotModified && last != nil {
		return &edition{last.set, now, last.etag, last.lastModified}, nil
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDownload+1))
	if err != nil {
		return nil, err
	}
	if len(body) > maxDownload {
		return nil, fmt.Errorf("the download is over %d MiB", maxDownload>>20)
	}
	prefixes, err := parse(body, source.Service)
	if err != nil {
		return nil, err
	}
	return &edition{NewSet(prefixes), now, response.Header.Get("ETag"), response.Header.Get("Last-Modified")}, nil
}
