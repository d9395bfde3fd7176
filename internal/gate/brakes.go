package gate

import (
	"time"

	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/policy"
)

// maxBrakeWait keeps Retry-After short enough for a lifted brake to be noticed.
const maxBrakeWait = time.Hour

// parsedBrakes holds the store's brakes with their selectors. It is immutable.
type parsedBrakes struct {
	source *[]store.Brake
	brakes []parsedBrake
	// peopleUntil is when the last brake that reaches people ends.
	peopleUntil time.Time
}

type parsedBrake struct {
	store.Brake
	selector *policy.Selector
}

// currentBrakes parses the brakes again only when they have changed.
func (g *Gate) currentBrakes() *parsedBrakes {
	source := g.memory.Brakes()
	if parsed := g.brakes.Load(); parsed != nil && parsed.source == source {
		return parsed
	}
	parsed := &parsedBrakes{source: source}
	for _, brake := range *source {
		if !brake.Until.After(g.Now()) {
			continue // it is kept only so that other nodes learn of its end
		}
		selector, err := g.parseBrake([]string{brake.Who})
		if err != nil {
			g.log.Warn("ignoring a brake that this configuration cannot read", "who", brake.Who, "error", err.Error())
			continue
		}
		parsed.brakes = append(parsed.brakes, parsedBrake{Brake: brake, selector: selector})
		if selector.ReachesPeople() && brake.Until.After(parsed.peopleUntil) {
			parsed.peopleUntil = brake.Until
		}
	}
	g.brakes.Store(parsed)
	return parsed
}

func (g *Gate) parseBrake(who []string) (*policy.Selector, error) {
	return g.Compiler().vocabulary.WithAddresses().Parse(who, policy.ToRefuse)
}

// brakesPeople reports whether a brake in force reaches clients that make no claim.
func (g *Gate) brakesPeople() bool {
	until := g.currentBrakes().peopleUntil
	return !until.IsZero() && g.Now().Before(until)
}

// brakeWait returns how long the brakes ask a client to stay away, or 0.
func (g *Gate) brakeWait(id *policy.Client, in *Input) time.Duration {
	var wait time.Duration
	brakes := g.currentBrakes().brakes
	for i := range brakes {
		brake := &brakes[i]
		if brake.selector.Matches(id) && (brake.Host == "" || netaddr.MatchHost(brake.Host, netaddr.CanonicalHost(in.Host))) {
			wait = max(wait, brake.Until.Sub(in.Time))
		}
	}
	return min(wait, maxBrakeWait)
}
