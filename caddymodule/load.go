package caddymodule

import (
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// loadVarPrefix begins the variable that says which shared count already has the request.
const loadVarPrefix = "botgate.load "

// measureLoad hands on a request. If the site sheds, the request is in flight
// until its response begins, so downloads, streams and WebSockets stop counting once they flow.
func (h *Handler) measureLoad(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	if !h.site.Sheds() {
		return next.ServeHTTP(w, r)
	}
	began := h.app.gate.Now()
	key := h.site.SharedLoad()
	isCountedTwice := key != "" && !markOnce(r, loadVarPrefix+key)
	if isCountedTwice {
		h.site.Leave()
	}
	var left atomic.Bool // a proxy may write 1xx responses from another goroutine
	leave := func(isStream bool) {
		if left.Swap(true) {
			return
		}
		if !isCountedTwice {
			h.site.Leave()
		}
		if !isStream { // a stream's delay says nothing about load
			h.site.NoteLatency(began)
		}
	}
	defer leave(false) // errors and panics write nothing
	return next.ServeHTTP(caddyhttp.NewResponseRecorder(w, nil, func(status int, header http.Header) bool {
		if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
			leave(isStream(r, status, header))
		}
		return false // never buffer
	}), r)
}

func isStream(r *http.Request, status int, header http.Header) bool {
	return status == http.StatusSwitchingProtocols || r.Method == http.MethodConnect ||
		strings.HasPrefix(header.Get("Content-Type"), "text/event-stream")
}
