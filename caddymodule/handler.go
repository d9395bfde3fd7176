package caddymodule

import (
	"cmp"
	"errors"
	"regexp"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/policy"
)

func init() {
	caddy.RegisterModule(new(Handler))
}

// Handler identifies bots, applies rules to them, and logs each decision.
// With no settings it refuses impostors, and holds bots to robots.txt.
type Handler struct {
	// "observe" decides, counts and logs, but refuses nothing. Default: enforce.
	Mode string `json:"mode,omitempty"`
	// Whose budgets these are. Default: the site's host names, without ports.
	Name string `json:"name,omitempty"`
	// Access rules apply in order, until one allows or refuses. Every pace rule
	// that matches applies to whatever was not refused.
	Rules []Rule `json:"rules,omitempty"`
	// The longest that one URL is kept from a verified search crawler. Default: 12h; at most 48h.
	MaxRefusal caddy.Duration `json:"max_refusal,omitempty"`
	// A robots.txt on disk. Default: ask this site for /robots.txt.
	RobotsFile string `json:"robots_file,omitempty"`
	// "off" leaves out the default rules. Default: on.
	Defaults string `json:"defaults,omitempty"`

	// Where a Caddyfile has the directive. Handlers with the same source are
	// copies of one directive, and share its budgets.
	Source string `json:"source,omitempty"`
	// Where a Caddyfile names each file, for error messages.
	Positions map[string]string `json:"positions,omitempty"`

	app      *App
	site     *gate.Site
	server   *caddyhttp.Server
	matchers []caddyhttp.MatcherSets // by rule
	scopes   []string                // the matchers' JSON, by rule
}

// Rule is one line of a policy.
type Rule struct {
	// allow, deny, enforce_robots, throttle, crawl_delay or shed.
	Action string `json:"action"`
	// The requests that the rule applies to. Default: all.
	MatchRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`
	// What the decision log calls those requests. Default: @match.
	Matcher string `json:"matcher,omitempty"`
	// The terms of a selector.
	Who []string `json:"who,omitempty"`

	// The status of a refusal. Default: 403, or 429 for throttle.
	Status int `json:"status,omitempty"`
	// For deny: the text of the refusal, which may hold placeholders.
	Body string `json:"body,omitempty"`
	// For enforce_robots: ignore the * group.
	NamedOnly bool `json:"named_only,omitempty"`
	// For throttle: <n>/<s|m|h|d>.
	Rate string `json:"rate,omitempty"`
	// For throttle: the requests allowed at once. Default: the rate's n.
	Burst int `json:"burst,omitempty"`
	// For throttle: bot, operator or site. Default: bot.
	Per string `json:"per,omitempty"`
	// For shed: the site's p90 over ten seconds above which to shed.
	Latency caddy.Duration `json:"latency,omitempty"`
	// For shed: the number of requests in flight at which to shed.
	Concurrency int `json:"concurrency,omitempty"`

	// Where a Caddyfile has the rule, for messages.
	Source string `json:"source,omitempty"`
}

var (
	modeChoices     = []string{"enforce", "observe"}
	defaultsChoices = []string{"on", "off"}
)

// CaddyModule returns the Caddy module information.
func (*Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.botgate", New: func() caddy.Module { return new(Handler) }}
}

// Provision checks the rules, and joins the app.
func (h *Handler) Provision(ctx caddy.Context) (err error) {
	if h.app, err = appOf(ctx); err != nil {
		return err
	}
	rules, err := h.policy(h.app.gate.Vocabulary)
	err = errors.Join(err, checkChoice("mode", h.Mode, modeChoices), checkChoice("defaults", h.Defaults, defaultsChoices), h.checkMaxRefusal())
	if err != nil {
		return err
	}
	for _, warning := range rules.Warnings() {
		h.app.warn(warning)
	}
	if err := h.loadMatchers(ctx, len(rules.Rules())); err != nil {
		return err
	}

	config := gate.SiteConfig{Policy: rules, Observe: h.Mode == "observe", MaxRefusal: time.Duration(h.MaxRefusal), RobotsFile: h.RobotsFile}
	if dry := h.app.dry; dry != nil && dry.robotsFile != "" {
		config.RobotsFile = dry.robotsFile
	}
	if h.site, err = h.app.gate.NewSite(config); err != nil {
		return locate(err, h.Positions)
	}
	h.server, _ = ctx.Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	h.server = cmp.Or(h.server, new(caddyhttp.Server))
	h.app.checkProxyTrust(h.server)
	h.app.handlers = append(h.app.handlers, h)
	return nil
}

func (h *Handler) checkMaxRefusal() error {
	if h.MaxRefusal < 0 || time.Duration(h.MaxRefusal) > gate.MaxRefusalLimit {
		return errors.New("search engines drop a URL that is refused for days; use a max_refusal of at most 48h")
	}
	return nil
}

func (h *Handler) policy(vocabulary *policy.Vocabulary) (*policy.Policy, error) {
	var rules []policy.Rule
	for _, r := range h.Rules {
		rule := policy.Rule{
			Action: policy.Action(r.Action), Who: r.Who, Source: r.Source,
			Status: r.Status, Body: r.Body, NamedOnly: r.NamedOnly,
			Rate: r.Rate, Burst: r.Burst, Per: policy.Per(r.Per),
			Latency: time.Duration(r.Latency), Concurrency: r.Concurrency,
		}
		if len(r.MatchRaw) > 0 {
			rule.Matcher = cmp.Or(r.Matcher, "@match")
		}
		rules = append(rules, rule)
	}
	if h.Defaults != "off" {
		rules = append(rules, policy.Defaults()...)
	}
	return policy.New(vocabulary, rules)
}

// sourceField is dropped from a matcher's JSON: moving a line must not reset a budget.
var sourceField = regexp.MustCompile(`"source":"(?:[^"\\]|\\.)*"`)

func (h *Handler) loadMatchers(ctx caddy.Context, rules int) error {
	h.matchers, h.scopes = make([]caddyhttp.MatcherSets, rules), make([]string, rules)
	for i := range h.Rules {
		rule := &h.Rules[i]
		if len(rule.MatchRaw) == 0 {
			continue
		}
		h.scopes[i] = sourceField.ReplaceAllString(string(caddyconfig.JSON(rule.MatchRaw, nil)), "")
		loaded, err := ctx.LoadModule(rule, "MatchRaw")
		if err == nil {
			err = h.matchers[i].FromInterface(loaded)
		}
		if err != nil {
			return at(rule.Source, err)
		}
	}
	return nil
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
