package gate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// maxBrakeWait keeps Retry-After short enough for a lifted brake to be noticed.
const maxBrakeWait = time.Hour

// parsedBrakes holds the store's brakes with their selectors.
type parsedBrakes struct {
	source      *[]store.Brake
	brakes      []parsedBrake
	reachPeople bool
}

type parsedBrake struct {
	store.Brake
	selector *policy.Selector
}

func (g *Gate) currentBrakes() *parsedBrakes {
	source := g.state.Memory.Brakes()
	if parsed := g.brakes.Load(); parsed != nil && parsed.source == source {
		return parsed
	}
	parsed := &parsedBrakes{source: source}
	for _, brake := range *source {
		selector, err := g.Vocabulary.Parse([]string{brake.Who}, policy.ToRefuse)
		if err != nil {
			g.log.Warn("ignoring a brake that this configuration cannot read", "who", brake.Who, "error", err.Error())
			continue
		}
		parsed.brakes = append(parsed.brakes, parsedBrake{brake, selector})
		parsed.reachPeople = parsed.reachPeople || selector.Matches(&verify.Identity{})
	}
	g.brakes.Store(parsed)
	return parsed
}

func (g *Gate) brakeWait(v *Visit) (wait time.Duration) {
	for _, brake := range g.currentBrakes().brakes {
		if brake.selector.Matches(&v.Identity) && (brake.Host == "" || brake.Host == HostName(v.Host)) {
			wait = max(wait, brake.Until.Sub(v.Time))
		}
	}
	return min(wait, maxBrakeWait)
}

// BrakeStatus is a brake in force.
type BrakeStatus struct {
	Who   string    `json:"who"`
	Host  string    `json:"host,omitempty"`
	Until time.Time `json:"until"`
}

// Brakes returns the brakes in force.
func (g *Gate) Brakes() []BrakeStatus {
	active := []BrakeStatus{}
	for _, brake := range *g.state.Memory.Brakes() {
		if brake.Until.After(g.Now()) {
			active = append(active, BrakeStatus{brake.Who, brake.Host, brake.Until})
		}
	}
	return active
}

// Brake answers some clients with 503 for a while, on one host or, with "", on all.
func (g *Gate) Brake(who []string, host string, duration time.Duration) (BrakeStatus, error) {
	selector, err := g.Vocabulary.Parse(who, policy.ToRefuse)
	if err != nil {
		return BrakeStatus{}, err
	}
	if duration <= 0 {
		return BrakeStatus{}, errors.New("a brake needs a positive duration, such as 2h")
	}
	all := g.catalogue.Bots()
	crawler := slices.IndexFunc(all, func(b *bots.Bot) bool { return b.Purpose == bots.Search && selector.Reaches(b) })
	if duration > MaxRefusalLimit && crawler >= 0 {
		return BrakeStatus{}, fmt.Errorf(`this reaches search crawlers such as %s, which drop URLs that keep answering 503; `+
			`use at most 48h, or add "!claimed+search"`, all[crawler].ID)
	}
	brake := BrakeStatus{selector.String(), HostName(host), g.Now().Add(duration).UTC()}
	g.store.SetBrake(g.Now(), store.Brake{Who: brake.Who, Host: brake.Host, Until: brake.Until})
	g.log.Warn("brake set", "who", brake.Who, "host", brake.Host, "until", brake.Until.Format(time.RFC3339))
	g.save()
	return brake, nil
}

// Lift ends the brakes set with the same terms, on one host or, with "", on all.
func (g *Gate) Lift(who []string, host string) ([]BrakeStatus, error) {
	text := strings.Join(who, " ")
	if selector, err := g.Vocabulary.Parse(who, policy.ToRefuse); err == nil { // its bot may have left the configuration
		text = selector.String()
	}
	terms := func(who string) []string { return slices.Sorted(strings.FieldsSeq(who)) }
	var lifted []BrakeStatus
	for _, brake := range g.Brakes() {
		if slices.Equal(terms(brake.Who), terms(text)) && (host == "" || brake.Host == HostName(host)) {
			// Long past, so that a node whose clock is behind sees it as lifted too.
			g.store.SetBrake(g.Now(), store.Brake{Who: brake.Who, Host: brake.Host})
			lifted = append(lifted, brake)
			g.log.Info("brake lifted", "who", brake.Who, "host", brake.Host)
		}
	}
	if lifted == nil {
		return nil, fmt.Errorf(`no brake is set for %q; "caddy botgate status" lists them`, strings.TrimSpace(text+" "+host))
	}
	g.save()
	return lifted, nil
}
