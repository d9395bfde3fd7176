package siterobots

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/botgate/botgate/policy/robots"
)

// readLimit is one byte over what counts, so that the parser knows when a file was cut.
const readLimit = robots.MaxSize + 1

// get sends one request to the site's own handlers. The request's URL has a
// scheme, which tells the origin whether to act as if it came over TLS.
func get(ctx context.Context, origin http.Handler, target *url.URL, forwardedHost string) (answer *response, err error) {
	request := &http.Request{
		Method:     http.MethodGet,
		Host:       target.Host,
		RequestURI: target.RequestURI(),
		URL:        &url.URL{Scheme: target.Scheme, Path: target.Path, RawPath: target.RawPath, RawQuery: target.RawQuery},
		Proto:      "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"User-Agent": {"botgate"}, "Accept": {"text/plain, */*"}, "Accept-Encoding": {"identity"}},
		Body:   http.NoBody,
	}
	if forwardedHost != "" {
		request.Header.Set("X-Forwarded-Host", forwardedHost)
	}
	if request.Host == "" { // only HTTP/1.0 may go without one
		request.Proto = "HTTP/1.0"
		request.ProtoMinor = 0
	}

	answer = &response{header: http.Header{}}
	// Handlers abort by panicking, and this goroutine has no server to catch that.
	defer func() {
		cause := recover()
		switch {
		case answer.isFull():
		case cause != nil:
			err = fmt.Errorf("the response was aborted: %v", cause)
		case ctx.Err() != nil:
			err = fmt.Errorf("it did not answer: %w", ctx.Err())
		}
	}()
	origin.ServeHTTP(answer, request.WithContext(ctx))
	return answer, nil
}

// response is a ResponseWriter that keeps as much as a robots.txt may hold.
type response struct {
	header http.Header
	status int
	body   bytes.Buffer
	// failure is what Fail was told.
	failure string
}

// Fail answers a request for robots.txt with 502. If the request is the gate's
// own, the cause goes into its warning. A visitor is not told.
func Fail(w http.ResponseWriter, cause string) {
	w.WriteHeader(http.StatusBadGateway)
	for {
		switch inner := w.(type) {
		case *response:
			inner.failure = cause
			return
		case interface{ Unwrap() http.ResponseWriter }:
			w = inner.Unwrap()
		default:
			return
		}
	}
}

var errFull = errors.New("robots.txt is too large")

func (r *response) Header() http.Header { return r.header }
func (r *response) Flush()              {}
func (r *response) isFull() bool        { return r.body.Len() >= readLimit }

func (r *response) WriteHeader(status int) {
	if r.status == 0 && status >= http.StatusOK {
		r.status = status
	}
}

func (r *response) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	room := readLimit - r.body.Len()
	n, _ := r.body.Write(p[:min(len(p), room)]) // a Buffer does not fail
	if r.isFull() {
		return n, errFull
	}
	return n, nil
}

// content returns the body as text. Some sites compress it although we asked them not to.
func (r *response) content() ([]byte, error) {
	encoding := strings.ToLower(r.header.Get("Content-Encoding"))
	if encoding == "" || encoding == "identity" {
		return r.body.Bytes(), nil
	}
	text, err := decompress(encoding, r.body.Bytes())
	if err != nil {
		return nil, fmt.Errorf("it came with Content-Encoding %.20q, and cannot be read (%w); "+
			"serve it uncompressed, or give its rules in robots_file", encoding, err)
	}
	return text, nil
}

func decompress(encoding string, data []byte) ([]byte, error) {
	const maxWindow = 8 << 20 // RFC 9659's limit for HTTP
	var text io.Reader
	var err error
	switch compressed := bytes.NewReader(data); encoding {
	case "gzip", "x-gzip":
		text, err = gzip.NewReader(compressed)
	case "deflate":
		text, err = zlib.NewReader(compressed)
	case "zstd": // with a concurrency of 1 it starts no goroutine, so it needs no Close
		text, err = zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	default:
		err = errors.ErrUnsupported
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(text, readLimit))
}
