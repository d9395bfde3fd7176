package overload

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
)

// This file measures each flow: what it costs, how much it asks now, and how much is usual.

// A flow's rate is taken over two windows. The short one sees a flood within a
// second. The long one sees a few very costly requests.
var windows = [2]time.Duration{2 * time.Second, 20 * time.Second}

const (
	// guessedCost stands for a cost that is not known yet, and for a long poll's.
	guessedCost = 50 * time.Millisecond
	// mostWeight caps a cost where work is added up, so that one export is not a swarm.
	mostWeight = 3 * time.Second
	// repeatWeight is how much a part counts if the flow's last request was the same client's. One gallery is no swarm either.
	repeatWeight = 0.05
)

type flow struct {
	// kind is nil for the rest of a family.
	kind   *kind
	family *family
	sort   Sort
	index  int

	cost       cost
	counts     [len(windows)]fading
	lastClient uint64
	// overdue counts its requests that have been at the site for overdueAfter.
	overdue int

	// unlearnt holds the counts of the last few steps, newest first.
	unlearnt [3]float64
	// lately and usual are in requests a second. usual is near the daily peak.
	lately, usual float64

	isBlamed bool
	// convictedAt is the flow's rate when it was blamed for what it had in flight, or 0.
	convictedAt float64
}

func (f *flow) add(now time.Time, r *Request) {
	n := 1.0
	if r.IsPart && r.Client == f.lastClient {
		n = repeatWeight
	}
	f.lastClient = r.Client
	f.unlearnt[0] += n
	for i, window := range windows {
		f.counts[i].add(now, window, n)
	}
}

// rate is in requests a second, by whichever window shows more.
func (f *flow) rate(now time.Time) (rate float64) {
	for i, window := range windows {
		rate = max(rate, f.counts[i].read(now, window)/window.Seconds())
	}
	return rate
}

// exceeds reports whether the flow is over twice some rate, by more than chance and margin requests.
func (f *flow) exceeds(now time.Time, rate, margin float64) bool {
	for i, window := range windows {
		expected := rate * window.Seconds()
		if f.counts[i].read(now, window) > 2*expected+2*math.Sqrt(expected)+margin {
			return true
		}
	}
	return false
}

// weight is the work of one request, in seconds.
func (f *flow) weight() float64 {
	if f.cost.samples == 0 || f.cost.isPoll {
		return guessedCost.Seconds()
	}
	return min(f.cost.mean, mostWeight).Seconds()
}

// excess is the work that the flow asks for beyond the usual.
func (f *flow) excess(now time.Time) float64 { return (f.rate(now) - f.usual) * f.weight() }

// cost is how long the site takes for a flow's requests when it is not behind.
type cost struct {
	mean time.Duration
	// recent follows the last ten answers or so, whatever the load.
	recent     time.Duration
	samples    int
	lastSample time.Time
	// isPoll means that the requests wait for news, and hold no worker.
	isPoll bool
}

// note learns from an answer. A queue only ever adds time. So the cost falls as soon
// as answers are faster, but rises by one sample a second, and only if mayRise.
func (c *cost) note(now time.Time, took time.Duration, mayRise bool) {
	const fewSamples, mostSamples = 5, 3600
	if c.samples == 0 || c.samples < fewSamples && took < c.mean/3 {
		*c = cost{mean: took, recent: took, samples: 1, lastSample: now}
		return
	}
	c.recent += (took - c.recent) / 10
	if mayRise && now.Sub(c.lastSample).Abs() >= time.Second {
		c.samples = min(c.samples+1, mostSamples)
		c.lastSample = now
		c.mean += (min(took, 2*c.lateAfter()) - c.mean) / time.Duration(c.samples)
	}
	c.mean = min(c.mean, c.recent*5/4) // recent is noisy, and its lowest value would be too low
}

// lateAfter is when a request has taken too long. Until a cost is known, it is taken for half a second.
func (c *cost) lateAfter() time.Duration {
	const slack = 250 * time.Millisecond
	if c.samples == 0 {
		return time.Second + slack
	}
	return 2*c.mean + slack
}

const (
	// maxFamilies bounds the names that only a client's word gives.
	maxFamilies = 256
	// nameAge is how long before an incident such a name must have been seen. So making names up earns nothing.
	nameAge = 15 * time.Second
)

// family is the clients that use one piece of software.
type family struct {
	name                string
	firstSeen, lastSeen time.Time
	// rest adds up its flows that are not to blame. It catches a swarm that is spread thinly over many kinds.
	rest flow
}

func newFamily(name string) *family {
	f := &family{name: name}
	f.rest.family = f
	return f
}

func (s *Site) familyOf(now time.Time, r *Request) *family {
	f := s.families[r.Family]
	if f == nil && (r.IsProven || s.incident == nil && len(s.families) < maxFamilies) {
		f = newFamily(strings.Clone(r.Family))
		f.firstSeen = now
		s.families[f.name] = f
	}
	if f == nil {
		return s.others
	}
	f.lastSeen = now
	if !r.IsProven && cmp.Or(s.Since(), now).Sub(f.firstSeen) < nameAge {
		return s.others
	}
	return f
}

// addToRest also keeps the mean weight of the family's requests.
func (f *family) addToRest(now time.Time, from *flow, r *Request) {
	f.rest.add(now, r)
	f.rest.cost.samples = 1
	f.rest.cost.mean += (time.Duration(from.weight()*float64(time.Second)) - f.rest.cost.mean) / 50
}

// takeFromRest is called when a flow is found to be to blame.
func (f *family) takeFromRest(now time.Time, blamed *flow) {
	for i, window := range windows {
		rest := &f.rest.counts[i]
		rest.add(now, window, -min(rest.read(now, window), blamed.counts[i].read(now, window)))
	}
}

// The usual rates are learnt in steps, from counts that are two steps old. By then it is known whether they began an incident.
const (
	step = 5 * time.Second
	// youth is how many steps make up a flow's "lately". Until there have been so many, that is also what is usual.
	youth = int(10 * time.Minute / step)
	// What is usual rises over half a day, so that a slow ramp is still an excess. It falls over a week, so that it keeps the daily peak.
	riseSteps, fallSteps = int(12 * time.Hour / step), int(7 * 24 * time.Hour / step)
)

type baseline struct {
	// steps counts those that have been learnt from, and quietSteps the whole ones since the site was last in trouble.
	steps, quietSteps  int
	nextStep, nextTidy time.Time
}

func (b *baseline) isKnown() bool { return b.steps >= 2 }

// learn is called only outside an incident.
func (s *Site) learn(now time.Time) {
	b := &s.baseline
	const spoilt = -1 // the step that is being counted is no quiet one
	if s.health.isBehind && b.steps < youth {
		b.quietSteps = spoilt // each step weighs too much as yet to risk one
	}
	if b.nextStep.IsZero() {
		b.nextStep = now.Add(step)
	}
	if now.Sub(b.nextStep).Abs() > 2*step { // an incident has ended, whose requests are all in this step, or the clock has jumped
		b.nextStep = now.Add(step)
		b.quietSteps = spoilt
	}
	if now.Before(b.nextStep) {
		return
	}
	b.nextStep = b.nextStep.Add(step)
	b.quietSteps++
	isQuiet := b.quietSteps >= len(flow{}.unlearnt)
	if isQuiet {
		b.steps++
	}
	for f := range s.eachFlow {
		if isQuiet {
			f.learn(b.steps)
		}
		f.unlearnt = [...]float64{0, f.unlearnt[0], f.unlearnt[1]}
	}
	if now.Sub(b.nextTidy).Abs() > 10*time.Minute {
		b.nextTidy = now
		s.tidy(now)
	}
}

func (f *flow) learn(steps int) {
	f.lately += (f.unlearnt[2]/step.Seconds() - f.lately) / float64(min(steps, youth))
	switch {
	case steps <= youth:
		f.usual = f.lately
	case f.lately > f.usual:
		f.usual += (f.lately - f.usual) / float64(min(steps/2, riseSteps))
	default:
		f.usual += (f.lately - f.usual) / float64(fallSteps)
	}
}

// tidy forgets the kinds, flows and names that are no longer used.
func (s *Site) tidy(now time.Time) {
	s.kinds.forget(now, &s.kinds.root)
	isGone := func(f *family) bool {
		unused := now.Sub(f.lastSeen)
		return unused > keepCommon || unused > keepRare && f.lastSeen.Sub(f.firstSeen) < keepRare
	}
	for _, f := range slices.Clone(s.kinds.flows) {
		if f.family != s.others && isGone(f.family) || now.Sub(f.counts[0].at) > keepCommon {
			s.kinds.removeFlow(f)
		}
	}
	maps.DeleteFunc(s.families, func(_ string, f *family) bool { return isGone(f) })
}
