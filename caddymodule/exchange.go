package caddymodule

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/policy"
)

// exchange is a request as one directive sees it.
type exchange struct {
	handler *Handler
	request *http.Request
	next    caddyhttp.Handler
	err     error
}

func (e *exchange) Next(w http.ResponseWriter) error {
	err := e.next.ServeHTTP(w, e.request)
	if err != nil && e.StatusOf(err) == http.StatusUnauthorized && e.handler.app.leadsToDashboard(e.request) {
		visitOf(e.request).Unwatch() // it is the dashboard's own login
	}
	return err
}

func (e *exchange) GatesErrors() bool { return e.handler.app.gatesErrors }

func (e *exchange) StatusOf(err error) int {
	if first, ok := e.request.Context().Value(caddyhttp.ErrorCtxKey).(error); ok {
		err = first // an error route that fails or writes nothing leaves the status as it was
	}
	if err == nil {
		return http.StatusOK
	}
	handlerErr, _ := errors.AsType[caddyhttp.HandlerError](err)
	return cmp.Or(handlerErr.StatusCode, http.StatusInternalServerError)
}

func (e *exchange) Err() error                { return e.err }
func (e *exchange) Expand(text string) string { return replacerOf(e.request).ReplaceKnown(text, "") }
func (e *exchange) Origin() http.Handler      { return originOf(e.request) }

// InScope runs a rule's request matcher. Caddy's query matcher gives up on a
// malformed query, which most upstreams read all the same. So a rule that refuses
// or slows applies if it fits any reading, and an allow only if it fits them all.
func (e *exchange) InScope(rule *policy.Rule) bool {
	target := e.request.URL
	sent := target.RawQuery
	if isWellFormed(sent) {
		return e.matches(rule)
	}
	defer func() { target.RawQuery = sent }()
	isAllow := rule.Action == policy.Allow
	for _, reading := range readings(sent) {
		target.RawQuery = reading
		if e.matches(rule) != isAllow {
			return !isAllow
		}
	}
	return isAllow
}

func (e *exchange) matches(rule *policy.Rule) bool {
	matches, err := e.handler.matchers[rule.Index()].AnyMatchWithError(e.request)
	e.err = cmp.Or(e.err, err)
	return matches && err == nil
}

func isWellFormed(query string) bool {
	_, err := url.QueryUnescape(query)
	return err == nil && !strings.Contains(query, ";")
}

var percentEscape = regexp.MustCompile(`%([[:xdigit:]]{2})?`)

// readings returns a malformed query as it was sent, with each ";" as text, and
// with each as a separator. In the last two, a stray "%" is text.
func readings(query string) []string {
	mended := percentEscape.ReplaceAllStringFunc(query, func(escape string) string {
		if escape == "%" {
			return "%25"
		}
		return escape
	})
	return []string{query, strings.ReplaceAll(mended, ";", "%3B"), strings.ReplaceAll(mended, ";", "&")}
}

var _ gate.Exchange = (*exchange)(nil)
