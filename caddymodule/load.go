package caddymodule

import (
	"net/http"
	"strings"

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
	key := h.site.SharedLoad()
	work := h.site.BeginWork(key != "" && !markOnce(r, loadVarPrefix+key))
	defer work.End(true) // errors and panics write nothing
	if r.ContentLength != 0 {
		r.Body = work.Upload(r.Body)
	}
	return next.ServeHTTP(caddyhttp.NewResponseRecorder(w, nil, func(status int, header http.Header) bool {
		if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
			work.End(!isStream(r, status, header)) // a stream's delay says nothing about load
		}
		return false // never buffer
	}), r)
}

func isStream(r *http.Request, status int, header http.Header) bool {
	return status == http.StatusSwitchingProtocols || r.Method == http.MethodConnect ||
		strings.HasPrefix(header.Get("Content-Type"), "text/event-stream")
}
