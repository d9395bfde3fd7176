package caddymodule

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"

	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/internal/gate"
	"github.com/botgate/botgate/policy"
)

func init() {
	httpcaddyfile.RegisterHandlerDirective(appName, parseDirective)
	// After header, its matchers could not see the verdict, and a deferred
	// Cache-Control would overwrite a refusal's no-store.
	httpcaddyfile.RegisterDirectiveOrder(appName, httpcaddyfile.Before, "header")
}

// parseDirective reads:
//
//	botgate [<matcher>] {
//		mode enforce|observe
//		name <id>
//		@<name> <matcher...>
//		allow|deny|enforce_robots|enforce_preferences [<matcher>] <who> { ... }
//		challenge|crawl_delay|shed [<matcher>] <who> { ... }
//		throttle [<matcher>] <who> <n>/<s|m|h|d> { ... }
//		protect [<matcher>]
//		vouch [<matcher>] { status, header }
//		max_refusal <duration>
//		pass_lifetime <duration>
//		page { name, logo, css, contact, messages }
//		robots_file <path>
//		publish_robots { except <token...> }
//		defaults on|off
//	}
func parseDirective(helper httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	d := helper.Dispenser
	d.Next()
	adapting, err := adaptationOf(helper)
	if err != nil {
		return nil, err
	}
	h := &Handler{Source: adapting.uniqueSource(position(d)), Positions: map[string]string{}}
	matchers := &matcherReader{Helper: helper, own: map[string]caddy.ModuleMap{}}
	lines := block{
		matcherName:      {repeats: true, parse: matchers.define},
		"mode":           choiceLine("mode", modeChoices, &h.Mode),
		"name":           textLine("<id>", &h.Name),
		"max_refusal":    durationLine(&h.MaxRefusal).then(func([]string) error { return h.checkMaxRefusal() }),
		"pass_lifetime":  durationLine(&h.PassLifetime).then(func([]string) error { return h.checkPassLifetime() }),
		"robots_file":    textLine("<path>", &h.RobotsFile).then(noteFiles(d, h.Positions, 0)),
		"vouch":          {repeats: true, parse: func() error { return h.parseVouch(matchers) }},
		"page":           {parse: func() error { return h.parsePage(d) }},
		"publish_robots": {parse: func() error { return h.parsePublishRobots(d) }},
		"defaults":       choiceLine("setting", defaultsChoices, &h.Defaults),
	}
	for _, action := range policy.Actions() {
		lines[string(action)] = line{repeats: true, parse: func() error { return h.parseRule(matchers, action) }}
	}
	if err := lines.parse(d); err != nil {
		return nil, err
	}
	// Provision checks too, but its errors come wrapped in Caddy's whole module path.
	return h, h.check(adapting.compiler)
}

func (h *Handler) parsePublishRobots(d *caddyfile.Dispenser) error {
	h.PublishRobots = new(PublishRobots)
	return block{"except": listLine("<token...>", &h.PublishRobots.Except, anything)}.parse(d)
}

func (h *Handler) parseRule(matchers *matcherReader, action policy.Action) error {
	d := matchers.Dispenser
	rule := Rule{Action: string(action), Source: position(d)}
	var err error
	rule.MatchRaw, rule.Matcher, err = matchers.next()
	if err != nil {
		return err
	}
	rule.Who = d.RemainingArgs()
	for _, arg := range rule.Who {
		isMatcher := strings.HasPrefix(arg, "/") || strings.HasPrefix(arg, "@")
		if isMatcher && action == policy.Protect {
			return at(rule.Source, errors.New(`protect takes one matcher; for several paths, define "@name path <path...>", and write "protect @name"`))
		}
		if isMatcher {
			return at(rule.Source, fmt.Errorf(`a rule takes one matcher, and it comes first; write "%s %s <who>"`, action, arg))
		}
	}
	if action == policy.Throttle && len(rule.Who) > 0 {
		last := len(rule.Who) - 1
		rule.Rate = rule.Who[last]
		rule.Who = rule.Who[:last]
	}

	all := block{
		"status":      countLine("<code>", &rule.Status),
		"body":        textLine("<text>", &rule.Body),
		"named_only":  flagLine(&rule.NamedOnly),
		"burst":       countLine("<n>", &rule.Burst),
		"per":         choiceLine("per", policy.Pers(), &rule.Per),
		"each_host":   flagLine(&rule.EachHost),
		"over":        textLine("<n>/<s|m|h|d>", &rule.Over),
		"budget":      textLine("<n>/<s|m|h|d>", &rule.Budget),
		"latency":     durationLine(&rule.Latency),
		"concurrency": countLine("<n>", &rule.Concurrency),
	}
	options := block{}
	for _, name := range action.Options() {
		options[name] = all[name]
	}
	err = options.parse(d)
	h.Rules = append(h.Rules, rule)
	return err
}

// matcherReader knows the site's named matchers, and those that a botgate block has defined so far.
// The latter let a block be whole by itself, as the audit's advice is.
type matcherReader struct {
	httpcaddyfile.Helper
	own map[string]caddy.ModuleMap
}

func (m *matcherReader) define() error {
	name, where := m.Val(), position(m.Dispenser)
	if m.own[name] != nil {
		return at(where, fmt.Errorf("the block already defines %s; remove one", name))
	}
	definition := m.NewFromNextSegment()
	definition.Next()
	set, err := caddyhttp.ParseCaddyfileNestedMatcherSet(definition)
	if err == nil && len(set) == 0 {
		err = fmt.Errorf(`%s matches nothing yet; write it as in "%s path /a/*"`, name, name)
	}
	m.own[name] = set
	return at(where, err)
}

// next reads the next argument if it is a request matcher, and also returns how that is written.
func (m *matcherReader) next() (_ caddyhttp.RawMatcherSets, text string, _ error) {
	d := m.Dispenser
	if d.CountRemainingArgs() == 0 {
		return nil, "", nil
	}
	set, isMatcher, err := m.MatcherToken()
	if own := m.own[d.Val()]; own != nil {
		return caddyhttp.RawMatcherSets{own}, d.Val(), nil
	}
	switch {
	case err != nil:
		return nil, "", at(position(d), fmt.Errorf(`%w; define it above this line or in the site block, as in "%s path /a/*"`, err, d.Val()))
	case !isMatcher:
		d.Prev()
	case set != nil:
		return caddyhttp.RawMatcherSets{set}, d.Val(), nil
	}
	return nil, "", nil
}

// adaptation is what the directives of one Caddyfile share.
type adaptation struct {
	compiler *gate.Compiler
	sources  map[string]int
}

func adaptationOf(helper httpcaddyfile.Helper) (*adaptation, error) {
	if a, ok := helper.State[appName].(*adaptation); ok {
		return a, nil
	}
	var app App
	if option, ok := helper.Option(appName).(httpcaddyfile.App); ok {
		if err := json.Unmarshal(option.Value, &app); err != nil {
			return nil, err
		}
	}
	compiler, err := app.compiler()
	a := &adaptation{compiler: compiler, sources: map[string]int{}}
	helper.State[appName] = a
	return a, err
}

// uniqueSource tells apart the uses of one snippet.
func (a *adaptation) uniqueSource(position string) string {
	a.sources[position]++
	if a.sources[position] > 1 {
		return fmt.Sprintf("%s (use %d)", position, a.sources[position])
	}
	return position
}
