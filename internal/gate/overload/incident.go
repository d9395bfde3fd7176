package overload

import (
	"math"
	"slices"
	"time"

	"github.com/botgate/botgate/internal/decision"
)

// This file begins and ends incidents, and finds the flows that are to blame.

const (
	// A flow must be so many requests over its bound to begin an incident, or to be blamed in one.
	beginMargin, blameMargin = 5, 2.5
	// An incident needs an excess of half the usual work, and of leastExcess workers.
	leastExcess = 0.3
	// A flow is to blame for an excess of blameShare of all work, and of leastBlame workers.
	// While nothing is known to be usual, the share must be coldBlameShare.
	blameShare, coldBlameShare = 0.02, 0.08
	leastBlame                 = 0.1
	// While nothing is known to be usual, a further flow is blamed only if the site stays behind for convictAfter with an empty lane.
	convictAfter = 2 * time.Second

	// An incident lasts for linger after the last trouble. That doubles for each other one in the last hour.
	linger, longestLinger = time.Minute, 8 * time.Minute

	// The trickle of strangers begins after a minute at firstTrickle workers, and doubles each minute.
	// If the site falls behind, it stops for trickleRest.
	firstTrickle = 0.02
	trickleRest  = 5 * time.Minute
)

type incident struct {
	decision.Incident
	blamed []named
	lane   *lane
	// blameFrom is the excess from which a flow is to blame.
	blameFrom float64
	linger    time.Duration

	// troubled is when a request was last held back, or the site behind.
	troubled time.Time
	// unexplained is since when the site has been behind with an empty lane.
	unexplained time.Time
	reviewed    time.Time

	trickleStart time.Time
	trickleUnit  float64
	// trickle is the work that strangers may have now, in seconds.
	trickle float64
}

// considerIncident begins one if the site is behind, and is asked for more than usual.
func (s *Site) considerIncident(now time.Time) *decision.Incident {
	if !s.health.isBehind || !s.isOverAsked(now) {
		return nil
	}
	usual := s.usualWork(func(*flow) bool { return true })
	in := &incident{lane: newLane(now), linger: linger, troubled: now, trickleStart: now.Add(time.Minute)}
	in.Began = now
	in.trickleUnit = firstTrickle * max(1, usual)
	s.endings = slices.DeleteFunc(s.endings, func(ended time.Time) bool { return now.Sub(ended) >= time.Hour })
	for range s.endings {
		in.linger = min(2*in.linger, longestLinger)
	}
	s.incident = in
	s.since.Store(&now)
	s.count++
	s.review(now)
	if len(in.blamed) == 0 {
		s.convict(now)
	}
	return new(in.copy())
}

func (s *Site) isOverAsked(now time.Time) bool {
	// Just after a start everything is unusual. A swarm shows then in that few clients go on to load a page's parts.
	if h := &s.health; !s.baseline.isKnown() {
		isSwarm := h.strangers.read(now, healthWindow) > 0.6*h.requests.read(now, healthWindow)
		if !isSwarm && now.Sub(h.behindSince) < 10*time.Second {
			return false
		}
	}
	var ofKinds, ofFamilies float64
	for f := range s.eachFlow {
		switch {
		case !f.exceeds(now, f.usual, beginMargin):
		case f.kind == nil:
			ofFamilies += f.excess(now)
		default:
			ofKinds += s.suspicion(now, f)
		}
	}
	return max(ofKinds, ofFamilies) >= s.harmfulExcess()
}

func (s *Site) harmfulExcess() float64 {
	return max(leastExcess, s.usualWork(func(*flow) bool { return true })/2)
}

// suspicion is a flow's excess. If it has come all of a sudden, its requests may cost
// far more than is known, and then the number that are overdue is the better measure.
// A small share of all that are late shows nothing, since they may only be waiting in the same queue.
func (s *Site) suspicion(now time.Time, f *flow) float64 {
	mayBePoll := f.cost.isPoll || f.sort != Page && !s.baseline.isKnown()
	if mayBePoll || f.overdue < leastLate || 20*f.overdue < s.health.lateNow || !f.exceeds(now, f.lately, blameMargin) {
		return f.excess(now)
	}
	return max(f.excess(now), float64(f.overdue))
}

func (s *Site) usualWork(counts func(*flow) bool) (work float64) {
	for _, f := range s.kinds.flows {
		if counts(f) {
			work += f.usual * f.weight()
		}
	}
	return work
}

// judge decides anew whether a flow is to blame.
func (in *incident) judge(now time.Time, f *flow) {
	isUnusual := f.exceeds(now, f.usual, blameMargin)
	if !isUnusual || f.rate(now) < f.convictedAt/4 {
		f.convictedAt = 0
	}
	wasBlamed := f.isBlamed
	f.isBlamed = f.convictedAt > 0 || isUnusual && f.kind != nil && f.excess(now) >= in.blameFrom
	if f.isBlamed && !wasBlamed && f.kind != nil {
		f.family.takeFromRest(now, f)
	}
}

// review judges every flow, those that have gone quiet too.
func (s *Site) review(now time.Time) {
	in := s.incident
	in.reviewed = now
	var work float64
	for _, f := range s.kinds.flows {
		work += f.rate(now) * f.weight()
	}
	in.blameFrom = max(leastBlame, blameShare*work)
	if !s.baseline.isKnown() {
		in.blameFrom = max(leastBlame, coldBlameShare*work)
	}
	for f := range s.eachFlow {
		in.judge(now, f)
		if f.isBlamed {
			in.note(now, f)
		}
	}
	in.lane.usual = s.usualWork(func(f *flow) bool { return f.isBlamed || f.family.rest.isBlamed })
}

// convict blames one more flow, when its cost alone has not shown who keeps the site behind.
// If no kind stands out among the unusual ones, that is a whole family.
func (s *Site) convict(now time.Time) {
	var kind, family *flow
	var all, ofKind, ofFamily float64
	harmful := s.harmfulExcess()
	for f := range s.eachFlow {
		if f.isBlamed {
			continue
		}
		suspicion := s.suspicion(now, f)
		if f.kind != nil {
			all += max(suspicion, 0)
		}
		switch {
		case !f.exceeds(now, f.usual, beginMargin) || suspicion < harmful:
		case f.kind != nil && suspicion > ofKind:
			kind, ofKind = f, suspicion
		case f.kind == nil && suspicion > ofFamily:
			family, ofFamily = f, suspicion
		}
	}
	culprit := kind
	if family != nil && ofKind <= all/5 {
		culprit = family
	}
	if culprit != nil {
		culprit.convictedAt = culprit.rate(now)
		s.review(now)
	}
}

// admit gives the verdict on a request in a flow that is to blame.
func (in *incident) admit(now time.Time, t *Turn) Verdict {
	if t.request.Rank != Stranger {
		return in.lane.admit(now, t)
	}
	if in.trickle > 0 && in.lane.admit(now, t) == Go {
		in.trickle -= max(t.flow.weight(), t.flow.cost.recent.Seconds())
		return Go
	}
	in.troubled = now
	in.TurnedAway++
	return TurnAway
}

// steer runs an incident, and returns it if it has ended.
func (s *Site) steer(now time.Time) *decision.Incident {
	in := s.incident
	if now.Sub(in.reviewed).Abs() >= time.Second/2 {
		s.review(now)
	}
	isExplained := !s.health.isBehind || s.health.isRecovering || !s.baseline.isKnown() && in.lane.inside > 1
	if isExplained || in.unexplained.IsZero() {
		in.unexplained = now
	} else if s.baseline.isKnown() && in.reviewed.Equal(now) || now.Sub(in.unexplained) >= convictAfter {
		in.unexplained = now
		s.convict(now)
	}

	in.fillTrickle(now, s.health.isBehind)
	in.lane.adjust(now)
	if missed := in.lane.expire(now); missed || s.health.isBehind && in.lane.inside > 0 {
		in.troubled = now
	}
	s.grant(now)
	if now.Sub(in.troubled) < in.linger || len(in.lane.queue) > 0 {
		return nil
	}

	in.Ended = now
	ended := in.copy()
	s.endings = append(s.endings, now)
	s.incident = nil
	s.since.Store(nil)
	for f := range s.eachFlow {
		f.isBlamed, f.convictedAt = false, 0
	}
	return &ended
}

func (in *incident) fillTrickle(now time.Time, isBehind bool) {
	minutes := now.Sub(in.trickleStart).Minutes()
	switch {
	case minutes < 0:
	case isBehind:
		in.trickleStart = now.Add(trickleRest)
		in.trickle = 0
	default:
		workers := in.trickleUnit * math.Exp2(min(minutes, 20))
		in.trickle = min(in.trickle+workers*TickEvery.Seconds(), 2*workers)
	}
}
