package caddymodule

import (
	"errors"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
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
	// judgesPeople means that the selector tells one person from another.
	judgesPeople bool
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
	needs := m.selector.Needs()
	m.judgesPeople = needs.Browser || needs.Pass
	watchHellos(serverOf(ctx))
	m.app.findPlaceholders()
	return nil
}

// MatchWithError implements caddyhttp.RequestMatcherWithError.
func (m *Matcher) MatchWithError(r *http.Request) (bool, error) {
	m.app.start()
	v := visitOf(r)
	if v == nil && !m.judgesPeople && !m.app.showsBrowsers && !m.app.gate.Claims(r.Header) {
		publishPerson(r)
		return m.selector.Matches(&verify.Identity{}), nil
	}
	if v == nil {
		v = m.app.begin(r, inputOf(r, proxyTest(serverOf(r.Context()))))
		if v.Identity().Bot != nil && !isSubrequest(r) {
			v.endWithRequest() // a matcher is not called back, and no directive may follow
		}
	}
	return m.selector.Matches(v.Identity()), nil
}

var (
	_ caddy.Provisioner                 = (*Matcher)(nil)
	_ caddyfile.Unmarshaler             = (*Matcher)(nil)
	_ caddyhttp.RequestMatcherWithError = (*Matcher)(nil)
)
