package caddymodule

import (
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/gate"
)

// This file counts, for the dashboard, the requests that need no visit.

// countedVar is set among Caddy's variables once a directive has begun to count such a request.
const countedVar = "botgate.counted"

// countSpared hands on a request, and then counts it with the site's answer.
func (h *Handler) countSpared(w http.ResponseWriter, r *http.Request, spared *gate.Spared, next caddyhttp.Handler) (err error) {
	recorder := caddyhttp.NewResponseRecorder(w, nil, nil)
	hasReturned := false
	defer func() { h.endSpared(r, spared, recorder, hasReturned, err) }()
	if h.site.Sheds() {
		err = h.measureLoad(recorder, r, next)
	} else {
		err = next.ServeHTTP(recorder, r)
	}
	hasReturned = true
	return err
}

// endSpared counts the request, unless a later directive or matcher has given it a
// visit, or one in handle_errors still may. A visit counts its own request.
func (h *Handler) endSpared(r *http.Request, spared *gate.Spared, recorder caddyhttp.ResponseRecorder, hasReturned bool, err error) {
	response := responseOf(r, recorder, err)
	if !hasReturned {
		response = abortedResponse(recorder)
	}
	v := visitOf(r)
	if v == nil && err != nil && h.app.gatesErrors {
		v = h.app.begin(r, inputOf(r, h.isProxy))
	}
	if v == nil {
		h.app.gate.EndSpared(spared, response)
	} else if v.takeOver() {
		v.response = new(response)
		h.app.end(v, err)
	}
}
