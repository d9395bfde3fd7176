package gate

import (
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/verify/bots"
)

// Status describes the gate as it is now.
func (g *Gate) Status() decision.Status {
	hidden := g.userAgentHidden.Load()
	if hidden != nil && g.Now().Sub(*hidden) > time.Hour {
		hidden = nil
	}
	return decision.Status{
		Lists:           g.Verifier().Lists(),
		Signers:         g.Verifier().Signers(),
		Feeds:           g.feeds.Status(),
		Geo:             g.atlas.Status(),
		GeoProblem:      g.geoProblem(),
		Bots:            g.countBots(),
		Brakes:          g.Brakes(),
		Slowed:          g.memory.Slowed(g.Now()),
		Refusals:        g.memory.RefusalUsage(g.Now()),
		NoPassKey:       g.usesPasses && !g.state.passKeys.Ready(),
		Robots:          g.robotsProblems(),
		UntrustedHop:    g.untrustedHop.Load(),
		UserAgentHidden: hidden,
		Protect:         g.loads(),
		Store:           g.storeStatus(),
	}
}

func (g *Gate) countBots() map[bots.Origin]int {
	counts := map[bots.Origin]int{}
	for _, bot := range g.current.Load().catalogue.Bots() {
		counts[bot.Origin]++
	}
	return counts
}

func (g *Gate) robotsProblems() []decision.RobotsStatus {
	problems := g.state.robots.UnnamedProblems(g.robotsOwner())
	for _, d := range g.directives {
		if d.robotsFile == nil {
			problems = append(problems, d.robots.Problems()...)
		}
	}
	slices.SortFunc(problems, func(a, b decision.RobotsStatus) int { return strings.Compare(a.URL, b.URL) })
	return slices.Compact(problems)
}

func (g *Gate) storeStatus() *decision.StoreStatus {
	if g.config.Shared == nil {
		return nil
	}
	if err := g.config.Shared.Err(); err != nil {
		return &decision.StoreStatus{Error: err.Error()}
	}
	return &decision.StoreStatus{Up: true}
}
