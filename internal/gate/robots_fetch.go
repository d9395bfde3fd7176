package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/botgate/botgate/policy/robots"
)

const (
	robotsPath         = "/robots.txt"
	robotsTimeout      = 10 * time.Second
	maxRobotsRedirects = 5
)

// fetchRobots asks a site for its robots.txt, and follows redirects that stay
// on the site. No body and no error means no rules.
func fetchRobots(origin http.Handler, host string, sameSite func(host string) bool) (body []byte, redirects []location, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), robotsTimeout)
	defer cancel()
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	// Without a scheme: origin supplies that of the request which caused the fetch.
	target := &url.URL{Host: host, Path: robotsPath}
	for range maxRobotsRedirects + 1 {
		response, err := get(ctx, origin, target)
		switch status := response.status; {
		case err != nil:
			return nil, redirects, err
		case status >= 500 || status == http.StatusTooManyRequests:
			return nil, redirects, fmt.Errorf("it answered %d", status)
		case status >= 400:
			return nil, redirects, nil
		case status < 300:
			return response.body.Bytes(), redirects, nil
		}
		if target, err = target.Parse(response.header.Get("Location")); err != nil || !sameSite(HostName(target.Host)) {
			return nil, redirects, fmt.Errorf("it redirects to another site (%.100q); give its rules in robots_file", response.header.Get("Location"))
		}
		redirects = append(redirects, location{HostName(target.Host), target.RequestURI()})
	}
	return nil, redirects, nil // RFC 9309 allows treating a longer chain as no file
}

func get(ctx context.Context, origin http.Handler, target *url.URL) (response *capture, err error) {
	response = &capture{header: http.Header{}}
	request := &http.Request{
		Method: http.MethodGet, Host: target.Host, RequestURI: target.RequestURI(),
		URL:   &url.URL{Scheme: target.Scheme, Path: target.Path, RawPath: target.RawPath, RawQuery: target.RawQuery},
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Body: http.NoBody,
		Header: http.Header{"User-Agent": {"botgate"}, "Accept": {"text/plain, */*"}, "Accept-Encoding": {"identity"}},
	}
	if request.Host == "" { // only HTTP/1.0 may go without
		request.Proto, request.ProtoMinor = "HTTP/1.0", 0
	}
	// Handlers abort by panicking, and this goroutine has no server to catch it.
	defer func() {
		switch cause := recover(); {
		case response.full:
		case cause != nil:
			err = fmt.Errorf("the response was aborted: %v", cause)
		case ctx.Err() != nil:
			err = ctx.Err()
		}
	}()
	origin.ServeHTTP(response, request.WithContext(ctx))
	return response, nil
}

// capture is a ResponseWriter that keeps as much as a robots.txt may hold.
type capture struct {
	header http.Header
	status int
	body   bytes.Buffer
	full   bool
}

var errFull = errors.New("robots.txt is too large")

func (c *capture) Header() http.Header { return c.header }
func (c *capture) Flush()              {}

func (c *capture) WriteHeader(status int) {
	if c.status == 0 && status >= http.StatusOK {
		c.status = status
	}
}

func (c *capture) Write(p []byte) (int, error) {
	c.WriteHeader(http.StatusOK)
	// One byte over, so that the parser knows the file was cut.
	n, _ := c.body.Write(p[:min(len(p), robots.MaxSize+1-c.body.Len())])
	if c.full = c.body.Len() > robots.MaxSize; c.full {
		return n, errFull
	}
	return n, nil
}
