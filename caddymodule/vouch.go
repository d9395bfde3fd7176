package caddymodule

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"golang.org/x/net/http/httpguts"

	"github.com/botgate/botgate/internal/gate"
)

// Vouch makes a member of whoever gets a matching response.
type Vouch struct {
	// The requests whose responses count. Default: all.
	MatchRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`
	// The response's status and headers.
	Response caddyhttp.ResponseMatcher `json:"response"`
	// Where a Caddyfile has the line, for messages.
	Source string `json:"source,omitempty"`

	matchers caddyhttp.MatcherSets
}

// parseVouch reads:
//
//	vouch [<matcher>] {
//		status <code...>
//		header <field> [<value>]
//	}
func (h *Handler) parseVouch(matchers *matcherReader) error {
	d := matchers.Dispenser
	vouch := Vouch{Source: position(d)}
	var err error
	vouch.MatchRaw, _, err = matchers.next()
	if err != nil {
		return err
	}
	if d.NextArg() {
		if word := d.Val(); word != "status" && word != "header" {
			return at(vouch.Source, fmt.Errorf(`vouch cannot read %q; give a path that starts with "/", and then "status <code>" in a block`, word))
		}
		d.Prev()
	}
	// Caddy reads a response matcher under a name, and knows its options.
	tokens := d.NextSegment()
	tokens[0].Text = "@vouch"
	named := map[string]caddyhttp.ResponseMatcher{}
	if err := caddyhttp.ParseNamedResponseMatcher(caddyfile.NewDispenser(tokens), named); err != nil {
		return err
	}
	vouch.Response = named["@vouch"]
	h.Vouch = append(h.Vouch, vouch)
	return vouch.check()
}

func (v *Vouch) check() error {
	if len(v.Response.StatusCode)+len(v.Response.Headers) == 0 {
		return at(v.Source, errors.New(`vouch would make a member of everyone; say which response, with "status 303" or "header <field> <value>" in a block`))
	}
	if len(v.MatchRaw)+len(v.Response.Headers) == 0 {
		return at(v.Source, errors.New(`vouch would make a member of everyone who gets that status anywhere; name the login's path, as in "vouch /login"`))
	}
	for _, status := range v.Response.StatusCode {
		if isClass := status >= 1 && status <= 5; !isClass && (status < 100 || status > 599) {
			return at(v.Source, fmt.Errorf("vouch: %d is not an HTTP status; write one such as 303, or a class such as 3xx", status))
		}
	}
	for field := range v.Response.Headers {
		if !httpguts.ValidHeaderFieldName(field) {
			return at(v.Source, fmt.Errorf("vouch: %q is not the name of a header; write it without a colon", field))
		}
	}
	return nil
}

func (h *Handler) loadVouches(ctx caddy.Context) error {
	for i := range h.Vouch {
		vouch := &h.Vouch[i]
		if err := vouch.check(); err != nil {
			return err
		}
		if len(vouch.MatchRaw) == 0 {
			continue
		}
		loaded, err := ctx.LoadModule(vouch, "MatchRaw")
		if err == nil {
			err = vouch.matchers.FromInterface(loaded)
		}
		if err != nil {
			return at(vouch.Source, err)
		}
	}
	return nil
}

// Vouch implements gate.Exchange. A request matcher that fails does not match.
func (e *exchange) Vouch() gate.Vouch {
	var responses []caddyhttp.ResponseMatcher
	for _, vouch := range e.handler.Vouch {
		if matches, err := vouch.matchers.AnyMatchWithError(e.request); matches && err == nil {
			responses = append(responses, vouch.Response)
		}
	}
	if responses == nil {
		return nil
	}
	return func(status int, header http.Header) bool {
		return slices.ContainsFunc(responses, func(m caddyhttp.ResponseMatcher) bool { return m.Match(status, header) })
	}
}
