package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/text/suggest"
)

// Rule is one line of a policy. Zero fields take their defaults.
type Rule struct {
	Action Action
	// Matcher, if not empty, says that the rule applies only to some requests,
	// and is how they are written. Facts.Scope says which.
	Matcher string
	Who     []string
	// Source is where the rule is written, for messages.
	Source string

	Status    int
	Body      string
	NamedOnly bool

	// Rate is <n>/<s|m|h|d>.
	Rate  string
	Burst int
	Per   Per
	// EachHost gives each Host budgets of its own.
	EachHost bool

	// Over and Budget are a challenge's rates: the allowance that clients without
	// a pass share, and what one pass may ask.
	Over, Budget string

	Latency     time.Duration
	Concurrency int

	// isDefault means that no bot's id can change what the rule's words mean.
	isDefault bool
	// listedOnly keeps a default rule from acting on a purpose that a third party's feed gave.
	listedOnly      bool
	isBusyByDefault bool

	text     string
	spec     *actionSpec
	selector *Selector
	interval time.Duration
	index    int

	passBurst    int
	passInterval time.Duration
}

// String returns the rule's first line as it is written.
func (r *Rule) String() string { return r.text }

// Selector returns the parsed Who of a rule that belongs to a Policy.
func (r *Rule) Selector() *Selector { return r.selector }

// Interval returns the time in which a throttle, or a challenge's allowance, earns one request.
func (r *Rule) Interval() time.Duration { return r.interval }

// IsBusyByDefault reports whether the rule answers 503 only because it sets no status.
func (r *Rule) IsBusyByDefault() bool { return r.isBusyByDefault }

// Index returns the rule's place in Policy.Rules.
func (r *Rule) Index() int { return r.index }

// ReadsRobots reports whether a rule that belongs to a Policy needs the site's robots.txt.
func (r *Rule) ReadsRobots() bool { return r.spec.readsRobots }

// describe prefixes a problem with the rule that has it.
func (r *Rule) describe(problem string) string {
	if r.Source == "" {
		return r.text + ": " + problem
	}
	return r.Source + ": " + r.text + ": " + problem
}

// compile checks the rule by itself, and fills in its defaults.
func (r *Rule) compile(vocabulary *Vocabulary) error {
	line := fmt.Sprintln(r.Action, r.Matcher, strings.Join(r.Who, " "), r.Rate)
	r.text = strings.Join(strings.Fields(line), " ")
	r.spec = r.Action.spec()
	if r.spec == nil {
		return suggest.Unknown("action", string(r.Action), Actions())
	}
	if err := r.checkOptions(); err != nil {
		return err
	}
	if err := r.spec.compile(r); err != nil {
		return err
	}
	if r.isDefault || r.Action == Protect {
		vocabulary = vocabulary.withoutIDs()
	}
	selector, err := vocabulary.Parse(r.Who, r.spec.use)
	if err != nil {
		return err
	}
	for i := 0; r.listedOnly && i < len(selector.terms); i++ {
		selector.terms[i].traits = append(selector.terms[i].traits, trait{field: isListed})
	}
	r.selector = selector
	return nil
}

// checkOptions refuses an option that the rule's action does not take.
func (r *Rule) checkOptions() error {
	options := []struct {
		name  string
		isSet bool
	}{
		{"status", r.Status != 0},
		{"body", r.Body != ""},
		{"named_only", r.NamedOnly},
		{"rate", r.Rate != "" && r.Action != Throttle},
		{"burst", r.Burst != 0},
		{"per", r.Per != ""},
		{"each_host", r.EachHost},
		{"over", r.Over != ""},
		{"budget", r.Budget != ""},
		{"latency", r.Latency != 0},
		{"concurrency", r.Concurrency != 0},
	}
	for _, option := range options {
		if option.isSet && !slices.Contains(r.spec.options, option.name) {
			return fmt.Errorf("%s takes no %s; remove it", r.Action, option.name)
		}
	}
	return nil
}
