package caddymodule

import (
	"errors"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/policy"
)

func init() {
	caddy.RegisterModule(new(Matcher))
}

// Matcher matches requests by who they are from. A term without a verdict word
// needs proof. It works with or without the handler, and spends no budget.
type Matcher struct {
	// The terms of a selector.
	Who []string `json:"who,omitempty"`
	// Where a Caddyfile has the matcher, for messages.
	Source string `json:"source,omitempty"`

	app      *App
	selector *policy.Selector
}

// CaddyModule returns the Caddy module information.
func (*Matcher) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.matchers.botgate", New: func() caddy.Module { return new(Matcher) }}
}

// UnmarshalCaddyfile reads "botgate <who>". Several lines add their terms together.
func (m *Matcher) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	for d.Next() {
		m.Source = position(d)
		m.Who = append(m.Who, d.RemainingArgs()...)
		if err := (block{}).parse(d); err != nil {
			return err
		}
	}
	return nil
}

// Provision checks the selector, and joins the app.
func (m *Matcher) Provision(ctx caddy.Context) error {
	var err error
	m.app, err = appOf(ctx)
	if err != nil {
		return err
	}
	m.selector, err = m.app.gate.Selector(m.Who)
	if err != nil {
		return at(m.Source, err)
	}
	for _, warning := range m.selector.Warnings() {
		m.app.warn(at(m.Source, errors.New(warning)).Error())
	}

	watchHellos(serverOf(ctx))

	return nil
}

// MatchWithError implements caddyhttp.RequestMatcherWithError.
func (m *Matcher) MatchWithError(r *http.Request) (bool, error) {
	m.app.start()
	isNew := visitOf(r) == nil
	v := m.app.visit(r)
	if isNew && v.Client().Bot != nil && !isSubrequest(r) {
		v.EndWithRequest() // a matcher is not called back, and no directive may follow
	}
	return m.selector.Matches(v.Client()), nil
}

var (
	_ caddy.Provisioner                 = (*Matcher)(nil)
	_ caddyfile.Unmarshaler             = (*Matcher)(nil)
	_ caddyhttp.RequestMatcherWithError = (*Matcher)(nil)
)
