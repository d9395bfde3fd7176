package gate

import (
	"io"
	"net/http"
	"strings"

	"github.com/botgate/botgate/internal/decision"
)

// answerWriter passes the site's answer on to the client, and notes what that is.
type answerWriter struct {
	http.ResponseWriter
	// onHeader is called once, before the header is sent, and may change it. If it
	// returns false, the whole answer is dropped.
	onHeader func(status int) bool

	// work is told of the time that writing takes. It may be nil.
	work      *work
	sent      decision.Response
	isDropped bool
}

func (w *answerWriter) WriteHeader(status int) {
	isInterim := status < http.StatusOK && status != http.StatusSwitchingProtocols
	switch {
	case isInterim: // a proxy may write these from another goroutine
		w.ResponseWriter.WriteHeader(status)
	case w.sent.Status != 0 || w.isDropped:
	case w.onHeader(status):
		w.sent.Status = status
		w.sent.ContentType = w.Header().Get("Content-Type")
		w.ResponseWriter.WriteHeader(status)
	default:
		w.isDropped = true
	}
}

// body begins the answer if need be, and returns where its body goes.
func (w *answerWriter) body() io.Writer {
	w.WriteHeader(http.StatusOK)
	if w.isDropped {
		return io.Discard
	}
	return w.ResponseWriter
}

func (w *answerWriter) Write(p []byte) (int, error) {
	body := w.body()
	defer w.work.waitForReader()()
	n, err := body.Write(p)
	w.sent.Bytes += int64(n)
	return n, err
}

// ReadFrom lets a file be sent by the kernel.
func (w *answerWriter) ReadFrom(r io.Reader) (int64, error) {
	body := w.body()
	defer w.work.waitForReader()()
	n, err := io.Copy(body, r)
	w.sent.Bytes += n
	return n, err
}

// FlushError is what http.ResponseController calls to flush.
func (w *answerWriter) FlushError() error {
	if w.body() == io.Discard {
		return nil
	}
	defer w.work.waitForReader()()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Push is for Caddy's push handler, which does not unwrap.
func (w *answerWriter) Push(target string, options *http.PushOptions) error {
	if pusher, ok := w.ResponseWriter.(http.Pusher); ok {
		return pusher.Push(target, options)
	}
	return http.ErrNotSupported
}

// Unwrap lets http.ResponseController hijack the connection, and set deadlines.
func (w *answerWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// isStream reports whether an answer stays open for as long as the client likes.
func isStream(r *http.Request, status int, header http.Header) bool {
	return status == http.StatusSwitchingProtocols || r.Method == http.MethodConnect ||
		strings.HasPrefix(header.Get("Content-Type"), "text/event-stream")
}
