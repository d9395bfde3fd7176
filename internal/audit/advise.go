package audit

import (
	"context"
	"maps"
	"slices"

	"github.com/botgate/botgate/internal/traffic/advice"
	"github.com/botgate/botgate/internal/traffic/stats"
)

// advise adds the advice to a report, and notes that say where it belongs.
func (a *audit) advise(ctx context.Context, r *stats.Report) {
	if a.Rules == nil {
		a.adviseByLog(r)
		return
	}

	own, swarm := a.ownBlock(ctx, r)
	r.Advice = advice.Whole(r, a.judge.catalogue, own)
	switch {
	case swarm != nil && own.Rules == nil:
		note(r, "The swarm on %s gets in where no botgate directive stands, so the advice is a new block. "+
			"Put it in the site or handle block that serves those URLs.", swarm.Kind())
	case own.Head == "":
	case advice.Additions(r, a.judge.catalogue, own) == nil:
		note(r, "The advice is your block at %s as it stands. There is nothing to add.", own.Source)
	default:
		note(r, "The advice is your block at %s, with lines added. Paste it over that.", own.Source)
	}
	if swarm != nil && !own.OnlyChecks {
		note(r, "A swarm can get in by more than one block, so audit again when you have followed the advice.")
	}
	if len(r.Swarms) > 0 && a.seen.masked > 0 && a.Rules.ReadsURLs() {
		note(r, "That advice rests on masked URLs, so the swarm may really meet another block. To be sure, name the access log too.")
	}
}

// adviseByLog advises without the configuration. A decision log shows that the owner has a block, and some of its rules.
func (a *audit) adviseByLog(r *stats.Report) {
	own := advice.Block{Rules: slices.Sorted(maps.Keys(a.seen.rules))}
	r.Advice = advice.Whole(r, a.judge.catalogue, own)
	if own.Rules == nil {
		note(r, "The advice is a new block. If you have one already, keep it, and name your Caddyfile with --config.")
	}
}

// ownBlock returns the largest swarm that gets through, and the block that lets it.
// Without such a swarm, it returns the block of the busiest host's home page.
func (a *audit) ownBlock(ctx context.Context, r *stats.Report) (advice.Block, *stats.Swarm) {
	for _, swarm := range r.Swarms {
		if swarm.GetsThrough {
			return a.Rules.Block(swarm.Host, swarm.Directive), swarm
		}
	}
	var busiest string
	if len(r.Hosts) > 0 {
		busiest = r.Hosts[0].Host
	}
	return a.Rules.Block(busiest, a.Rules.HomeDirective(ctx, busiest)), nil
}
