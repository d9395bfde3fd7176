package caddymodule

import (
	"cmp"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/botgate/botgate/policy"
)

// Rule is one line of a policy.
type Rule struct {
	// allow, deny, enforce_robots, enforce_preferences, challenge, throttle, crawl_delay, shed or protect.
	Action string `json:"action"`
	// The requests that the rule applies to. Default: all.
	MatchRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`
	// What the decision log calls those requests. Default: @match.
	Matcher string `json:"matcher,omitempty"`
	// The terms of a selector.
	Who []string `json:"who,omitempty"`

	// The status of a refusal. Default: 403; 429 for challenge and throttle; 503 for shed, or 429 behind CloudFront.
	Status int `json:"status,omitempty"`
	// For deny: the text of the refusal. For challenge: the page's explanation. It may hold placeholders.
	Body string `json:"body,omitempty"`
	// For enforce_robots: ignore the * group.
	NamedOnly bool `json:"named_only,omitempty"`
	// For throttle: <n>/<s|m|h|d>.
	Rate string `json:"rate,omitempty"`
	// For throttle: the requests allowed at once. Default: the rate's n.
	// For challenge: those of its allowance. Default: one second's worth, and at least 3.
	Burst int `json:"burst,omitempty"`
	// For throttle: bot, operator, site or network. Default: bot.
	Per string `json:"per,omitempty"`
	// For throttle: give each Host budgets of its own.
	EachHost bool `json:"each_host,omitempty"`
	// For challenge: the rate that clients without a pass may use between them
	// before any is challenged. Default: none.
	Over string `json:"over,omitempty"`
	// For challenge: the rate of pages that one pass may ask for, on each node. Default: 1000/h.
	Budget string `json:"budget,omitempty"`
	// For shed: the site's p90 over ten seconds above which to shed.
	Latency caddy.Duration `json:"latency,omitempty"`
	// For shed: the number of requests in flight at which to shed.
	Concurrency int `json:"concurrency,omitempty"`

	// Where a Caddyfile has the rule, for messages.
	Source string `json:"source,omitempty"`
}

func (r *Rule) policyRule() policy.Rule {
	rule := policy.Rule{
		Action:      policy.Action(r.Action),
		Who:         r.Who,
		Source:      r.Source,
		Status:      r.Status,
		Body:        r.Body,
		NamedOnly:   r.NamedOnly,
		Rate:        r.Rate,
		Burst:       r.Burst,
		Per:         policy.Per(r.Per),
		EachHost:    r.EachHost,
		Over:        r.Over,
		Budget:      r.Budget,
		Latency:     time.Duration(r.Latency),
		Concurrency: r.Concurrency,
	}
	if len(r.MatchRaw) > 0 {
		rule.Matcher = cmp.Or(r.Matcher, "@match")
	}
	return rule
}
