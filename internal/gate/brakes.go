package gate

import (
	"slices"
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
		if !brake.End().After(g.Now()) {
			continue // it is kept only so that other nodes learn of its end
		}
		selector, err := g.parseBrake([]string{brake.Who})
		if err != nil {
			g.log.Warn("ignoring a brake that this configuration cannot read", "who", brake.Who, "error", err.Error())
			continue
		}
		parsed.brakes = append(parsed.brakes, parsedBrake{Brake: brake, selector: selector})
		if selector.ReachesPeople() && brake.End().After(parsed.peopleUntil) {
			parsed.peopleUntil = brake.End()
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
		if !brake.Challenges() && brake.reaches(id, in) {
			wait = max(wait, brake.Until.Sub(in.Time))
		}
	}
	return min(wait, maxBrakeWait)
}

func (b *parsedBrake) reaches(id *policy.Client, in *Input) bool {
	return b.selector.Matches(id) && (b.Host == "" || netaddr.MatchHost(b.Host, netaddr.CanonicalHost(in.Host)))
}

// brakeChallenges reports whether a brake challenges the client. It spares those who were regulars before it was set.
func (v *Visit) brakeChallenges() bool {
	return slices.ContainsFunc(v.gate.currentBrakes().brakes, func(brake parsedBrake) bool {
		return brake.ChallengeUntil.After(v.in.Time) && brake.reaches(&v.client, &v.in) && v.standing(brake.Changed) != policy.Regular
	})
}

// followBrakes gets passes ready for the first brake that challenges, which may have come from another node.
func (g *Gate) followBrakes() {
	challenges := slices.ContainsFunc(g.currentBrakes().brakes, parsedBrake.Challenges)
	if challenges && !g.brakeUsesPasses.Swap(true) && !g.rulesUsePasses {
		g.keepPassKeys()
	}
}
