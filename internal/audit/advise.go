package audit

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/botgate/botgate/internal/traffic/advice"
	"github.com/botgate/botgate/internal/traffic/stats"
	"github.com/botgate/botgate/policy"
)

// advise adds the advice to a report, and a note that says where it belongs.
func (a *audit) advise(ctx context.Context, r *stats.Report) {
	own, swarm := a.ownBlock(ctx, r)
	r.Advice = advice.Whole(r, a.judge.catalogue, own)
	switch {
	case a.Rules != nil && swarm != nil && own.Rules == nil:
		note(r, "No botgate directive judges the swarm on %s, so the advice is a new block. "+
			"Put it in the site or handle block that serves those URLs.", swarm.Kind())
	case own.Head == "":
	case advice.Additions(r, a.judge.catalogue, own) == nil:
		note(r, "The advice is your block at %s as it stands. There is nothing to add.", own.Source)
	default:
		note(r, "The advice is your block at %s, with lines added. Paste it over that.", own.Source)
	}
}

// ownBlock returns the block to advise on, and the swarm, if any, that it was chosen for.
func (a *audit) ownBlock(ctx context.Context, r *stats.Report) (advice.Block, *stats.Swarm) {
	if a.Rules == nil {
		// A decision log shows that the owner has a block, and some of its rules.
		return advice.Block{Rules: slices.Sorted(maps.Keys(a.seen.rules))}, nil
	}

	var busiest string
	if len(r.Hosts) > 0 {
		busiest = r.Hosts[0].Host
	}
	var protected *stats.Swarm
	for _, swarm := range r.Swarms {
		if swarm.Host != busiest {
			continue
		}
		if own := a.Rules.Block(ctx, busiest, swarm); !own.Has(string(policy.Protect)) {
			return own, swarm
		}
		protected = cmp.Or(protected, swarm)
	}
	return a.Rules.Block(ctx, busiest, protected), protected
}
