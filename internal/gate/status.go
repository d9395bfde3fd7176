package gate

import (
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/policy"
	"github.com/botgate/botgate/verify/bots"
)

// Status describes the gate as it is now.
func (g *Gate) Status() decision.Status {
	hidden := g.userAgentHidden.Load()
	if hidden != nil && g.Now().Sub(*hidden) > time.Hour {
		hidden = nil
	}
	loads := g.loads()
	return decision.Status{
		Lists:           g.Verifier().Lists(),
		Signers:         g.Verifier().Signers(),
		Feeds:           g.feeds.Status(),
		Geo:             g.atlas.Status(),
		GeoProblem:      g.geoProblem(),
		Bots:            g.countBots(),
		Brakes:          g.Brakes(),
		Slowed:          g.slowed(),
		Refusals:        g.memory.RefusalUsage(g.Now()),
		NoPassKey:       g.usesPasses() && !g.state.passKeys.Ready(),
		Robots:          g.robotsProblems(),
		UntrustedHop:    g.hops.untrusted(g.Now()),
		UserAgentHidden: hidden,
		Directives:      len(g.directives),
		Protect:         loads,
		Incidents:       g.pastIncidents(loads),
		Challenges:      g.challenges(),
		Notify:          g.notifyStatus(),
		Store:           g.storeStatus(),
	}
}

func (g *Gate) pastIncidents(loads []decision.Load) []decision.Incident {
	return slices.DeleteFunc(g.memory.Incidents(g.Now()), func(kept decision.Incident) bool {
		return slices.ContainsFunc(loads, func(load decision.Load) bool {
			return load.Site == kept.Site && load.Incident != nil && load.Incident.Began.Equal(kept.Began)
		})
	})
}

// challenges describes each challenge rule once, though a site on two ports has it twice.
func (g *Gate) challenges() (all []decision.ChallengeStatus) {
	places := map[uint64]int{}
	for _, d := range g.directives {
		for _, rule := range d.Policy().Rules() {
			if rule.Action != policy.Challenge || d.ruleIDs == nil {
				continue
			}
			place, ok := places[d.ruleIDs[rule.Index()]]
			if !ok {
				place = len(all)
				places[d.ruleIDs[rule.Index()]] = place
				all = append(all, decision.ChallengeStatus{Site: d.label, Rule: rule.String(), Over: rule.Over, IsObserved: d.Observe})
			}
			last := time.Unix(d.challengedAt[rule.Index()].Load(), 0)
			if rule.Over != "" && g.Now().Sub(last) < time.Minute {
				all[place].IsPastAllowance = true
			}
		}
	}
	return all
}

// slowed leaves out the periods whose rule or brake is no longer there.
func (g *Gate) slowed() []decision.SlowPeriod {
	return slices.DeleteFunc(g.memory.Slowed(g.Now()), func(period decision.SlowPeriod) bool {
		if period.Rule == policy.BrakeName {
			return len(g.Brakes()) == 0
		}
		return !slices.ContainsFunc(g.directives, func(d *Directive) bool { return d.stillSlows(period) })
	})
}

func (d *Directive) stillSlows(period decision.SlowPeriod) bool {
	if d.Observe || period.Host != anyHost && !d.TakesHost(period.Host) {
		return false
	}
	// A period that an earlier release saved names no rule.
	return period.Rule == "" || slices.ContainsFunc(d.Policy().Rules(), func(rule *policy.Rule) bool { return rule.String() == period.Rule })
}

func (g *Gate) notifyStatus() *decision.NotifyStatus {
	if g.config.Webhook == nil {
		return nil
	}
	return new(g.state.webhook.Status())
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
