package overload

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/botgate/botgate/internal/decision"
)

// maxNamed is how many flows an incident names, and how many kinds a Status does.
const maxNamed = 10

// named is a description of a flow.
type named struct {
	decision.Flow
	source *flow
}

func byWork(a, b named) int {
	return cmp.Or(cmp.Compare(b.Work(), a.Work()), cmp.Compare(a.Kind, b.Kind))
}

func (f *flow) describe(rate float64) named {
	described := named{Flow: decision.Flow{Family: f.family.name, Rate: rate, Usual: f.usual}, source: f}
	if f.kind != nil {
		described.Host, described.Kind = f.kind.describe()
		described.Seconds = f.cost.mean.Seconds()
	}
	return described
}

// note keeps a flow among those that the incident names.
func (in *incident) note(now time.Time, f *flow) {
	rate := f.rate(now)
	if at := slices.IndexFunc(in.blamed, func(other named) bool { return other.source == f }); at >= 0 {
		in.blamed[at] = f.describe(max(rate, in.blamed[at].Rate))
	} else {
		in.blamed = append(in.blamed, f.describe(rate))
	}
	slices.SortFunc(in.blamed, byWork)
	in.blamed = in.blamed[:min(len(in.blamed), maxNamed)]
}

// noteServed is called for each answer during the incident.
func (in *incident) noteServed(now time.Time, t *Turn) {
	if t.hadTurn {
		in.lane.served[t.request.Rank]++
	}
	if t.request.Rank <= Reader && t.request.Sort == Page {
		waited, _ := t.clock.change(now, 0)
		in.SlowestSeconds = max(in.SlowestSeconds, (now.Sub(t.arrived) - waited).Seconds())
	}
}

func (in *incident) copy() decision.Incident {
	c := in.Incident
	for rank := range Stranger {
		c.Served += in.lane.served[rank]
		c.Unserved += in.lane.unserved[rank]
		if rank == Regular {
			c.RegularsServed, c.RegularsUnserved = c.Served, c.Unserved
		}
	}
	for _, f := range in.blamed {
		c.Flows = append(c.Flows, f.Flow)
	}
	return c
}

// Status describes the site as it is now.
func (s *Site) Status(now time.Time) decision.Load {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := decision.Load{IsBehind: s.health.isBehind, Incidents: s.count}
	if s.incident != nil {
		status.Incident = new(s.incident.copy())
		status.Waiting = len(s.incident.lane.queue)
	}
	status.Costliest = s.costliest(now)
	return status
}

// costliest adds up the flows of each kind. One that is to blame is listed even if its cost is not known.
func (s *Site) costliest(now time.Time) (kinds []decision.Flow) {
	byKind := map[*kind]named{}
	for _, f := range s.kinds.flows {
		sum, rate := byKind[f.kind], max(f.lately, f.rate(now))
		isTimed := f.cost.samples > 0 && !f.cost.isPoll
		if rate == 0 || !isTimed && !f.isBlamed {
			continue
		}
		if isTimed && sum.Seconds == 0 {
			sum.Seconds = f.cost.mean.Seconds()
		} else if isTimed {
			sum.Seconds = (sum.Work() + rate*f.cost.mean.Seconds()) / (sum.Rate + rate)
		}
		sum.Rate += rate
		sum.Usual += f.usual
		sum.source = f
		byKind[f.kind] = sum
	}
	all := slices.SortedFunc(maps.Values(byKind), byWork)
	for _, sum := range all[:min(len(all), maxNamed)] {
		sum.Host, sum.Kind = sum.source.kind.describe()
		kinds = append(kinds, sum.Flow)
	}
	return kinds
}
