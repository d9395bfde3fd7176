package caddymodule

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/decision"
)

// This file finds out what a site has answered.

// responseOf describes the answer of the handlers behind a recorder, which have returned err.
func responseOf(r *http.Request, recorder caddyhttp.ResponseRecorder, err error) decision.Response {
	response := recorded(recorder)
	if response.Status == 0 {
		response.Status = unwrittenStatus(r, err)
	}
	return response
}

// abortedResponse describes what was sent before a handler panicked. A proxy does
// that when its client or its upstream hangs up.
func abortedResponse(recorder caddyhttp.ResponseRecorder) decision.Response {
	response := recorded(recorder)
	response.Aborted = true
	return response
}

func recorded(recorder caddyhttp.ResponseRecorder) decision.Response {
	response := decision.Response{Status: recorder.Status(), Bytes: int64(recorder.Size())}
	if types := recorder.Header()["Content-Type"]; len(types) > 0 {
		response.ContentType = types[0]
	}
	return response
}

// unwrittenStatus returns the status that Caddy gives a request for which nothing was written.
func unwrittenStatus(r *http.Request, err error) int {
	if first, ok := r.Context().Value(caddyhttp.ErrorCtxKey).(error); ok {
		err = first // an error route that fails or writes nothing leaves the status as it was
	}
	if err == nil {
		return http.StatusOK
	}
	handlerErr, _ := errors.AsType[caddyhttp.HandlerError](err)
	return cmp.Or(handlerErr.StatusCode, http.StatusInternalServerError)
}
