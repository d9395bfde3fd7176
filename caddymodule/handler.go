package caddymodule

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/caddymodule/internal/replay"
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
	// Directives with one name and mode share the budgets of their identical rules. Default: none.
	Name string `json:"name,omitempty"`
	// Access rules apply in order, until one allows or refuses. Challenge rules
	// come next. Every pace rule that matches applies to whatever is left.
	Rules []Rule `json:"rules,omitempty"`
	// The responses that make a member of whoever gets them. Default: only those with Botgate-Member: 1.
	Vouch []Vouch `json:"vouch,omitempty"`
	// The longest that one URL is kept from a verified search crawler. Default: 12h; at most 48h.
	MaxRefusal caddy.Duration `json:"max_refusal,omitempty"`
	// How long a pass lasts. Default: 24h.
	PassLifetime caddy.Duration `json:"pass_lifetime,omitempty"`
	// How the pages that people are shown look. Default: plain, under the host's name.
	Page *Page `json:"page,omitempty"`
	// A robots.txt on disk. Default: ask this site for /robots.txt.
	RobotsFile string `json:"robots_file,omitempty"`
	// Serve the site's robots.txt with groups added for what the rules refuse. Default: off.
	PublishRobots *PublishRobots `json:"publish_robots,omitempty"`
	// "off" leaves out the default rules. Default: on.
	Defaults string `json:"defaults,omitempty"`

	// Where a Caddyfile has the directive. Handlers with the same source are
	// copies of one directive, and share its budgets.
	Source string `json:"source,omitempty"`
	// Where a Caddyfile names each file, for error messages.
	Positions map[string]string `json:"positions,omitempty"`

	app       *App
	directive *gate.Directive
	server    *caddyhttp.Server

	matchers []caddyhttp.MatcherSets // by rule
	scopes   []string                // the matchers' JSON, by rule
}

// PublishRobots has the options of publish_robots.
type PublishRobots struct {
	// robots.txt tokens to leave out.
	Except []string `json:"except,omitempty"`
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
func (h *Handler) Provision(ctx caddy.Context) error {
	var err error
	h.app, err = appOf(ctx)
	if err != nil {
		return err
	}
	if err := h.check(h.app.gate.Compiler()); err != nil {
		return err
	}
	config := gate.DirectiveConfig{
		Rules:        h.policyRules(),
		Observe:      h.Mode == "observe",
		MaxRefusal:   time.Duration(h.MaxRefusal),
		PassLifetime: time.Duration(h.PassLifetime),
		RobotsFile:   cmp.Or(h.app.robotsFile, h.RobotsFile),
		Vouches:      len(h.Vouch) > 0,
		RulePaths:    h.rulePaths(),
	}
	config.Theme, err = h.app.theme(h.Page)
	if err != nil {
		return locate(err, h.Positions)
	}
	if h.PublishRobots != nil {
		config.PublishRobots = true
		config.PublishExcept = h.PublishRobots.Except
	}
	h.directive, err = h.app.gate.NewDirective(config)
	if err != nil {
		return locate(err, h.Positions)
	}
	for _, warning := range h.directive.Policy().Warnings() {
		h.app.warn(warning)
	}
	h.warnOfCachedRefusals()
	if h.directive.Publishes() {
		for _, message := range h.directive.Publisher().Messages() {
			h.app.inform(message)
		}
	}
	if err := errors.Join(h.loadMatchers(ctx), h.loadVouches(ctx)); err != nil {
		return err
	}

	h.server = serverOf(ctx)
	watchHellos(h.server)

	h.app.checkProxyTrust(h.server)
	h.app.handlers = append(h.app.handlers, h)
	return h.checkSeesResponses()
}

// warnOfCachedRefusals warns of each rule whose refusal CloudFront would give to other clients too.
func (h *Handler) warnOfCachedRefusals() {
	for _, rule := range h.Rules {
		if gate.CloudFrontCaches(rule.Status) && h.app.gate.TrustsCloudFront() {
			problem := fmt.Errorf("status %d: CloudFront keeps that answer for ten seconds despite no-store, and gives it to people "+
				"and search crawlers too; use 429 or 403, or set its error caching minimum TTL to 0", rule.Status)
			h.app.warn(at(rule.Source, problem).Error())
		}
	}
}

// check reports all that is wrong with the directive.
func (h *Handler) check(compiler *gate.Compiler) error {
	_, err := compiler.Compile(h.policyRules())
	if h.PublishRobots != nil {
		err = errors.Join(err, at(h.Source, compiler.CheckTokens(h.PublishRobots.Except)))
	}
	return errors.Join(
		err,
		checkChoice("mode", h.Mode, modeChoices),
		checkChoice("defaults", h.Defaults, defaultsChoices),
		h.checkMaxRefusal(),
		h.checkPassLifetime(),
	)
}

func (h *Handler) checkMaxRefusal() error {
	if h.MaxRefusal < 0 || time.Duration(h.MaxRefusal) > gate.MaxRefusalLimit {
		return errors.New("search engines drop a URL that is refused for days; use a max_refusal of at most 48h")
	}
	return nil
}

func (h *Handler) checkPassLifetime() error {
	if h.PassLifetime != 0 && time.Duration(h.PassLifetime) < time.Minute {
		return errors.New("a pass must outlast the page that it was earned for; use a pass_lifetime of at least 1m")
	}
	return nil
}

// policyRules returns the directive's own rules, and then the defaults.
func (h *Handler) policyRules() []policy.Rule {
	var rules []policy.Rule
	for _, rule := range h.Rules {
		rules = append(rules, rule.policyRule())
	}
	if h.Defaults != "off" {
		rules = append(rules, policy.Defaults()...)
	}
	return rules
}

// rulePaths returns the patterns of the rules whose matcher tests only the path.
func (h *Handler) rulePaths() map[int][]string {
	paths := map[int][]string{}
	for i, rule := range h.Rules {
		if patterns := replay.PlainPaths(caddyconfig.JSON(rule.MatchRaw, nil)); patterns != nil {
			paths[i] = patterns
		}
	}
	return paths
}

func (h *Handler) loadMatchers(ctx caddy.Context) error {
	count := len(h.directive.Policy().Rules())
	h.matchers = make([]caddyhttp.MatcherSets, count)
	h.scopes = make([]string, count)
	for i := range h.Rules {
		rule := &h.Rules[i]
		if len(rule.MatchRaw) == 0 {
			continue
		}
		h.scopes[i] = withoutSources(caddyconfig.JSON(rule.MatchRaw, nil))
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
