package overload

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// This file follows each request while the site has it, and tells from that whether the site is behind.

// Verdict says what becomes of a request.
type Verdict uint8

// The verdicts.
const (
	Go Verdict = iota
	// Wait means that Turn.Decided will give the verdict.
	Wait
	// TurnAway is for a stranger in a flow that is to blame.
	TurnAway
	// NoTurn means that the wait was too long, or the queue full.
	NoTurn
)

const (
	// A long poll is no page, has a small answer, and takes this long though the site is not behind.
	shortestPoll = 5 * time.Second
	largestPoll  = 64 << 10
	// longestTurn frees the turn of an answer that never ends.
	longestTurn = 30 * time.Second
	// A request whose client has been slow for this long holds no turn while it waits for that client.
	slowClient = 100 * time.Millisecond
	// A request that takes overdueAfter is taken to hold a worker, whatever its kind was thought to cost.
	overdueAfter = time.Second
	// unknownWork is how long the site is taken to go on with an abandoned request of unknown cost.
	unknownWork = 2 * time.Second
)

// Turn is one request's way through a Site.
type Turn struct {
	site    *Site
	request Request
	kind    *kind
	family  *family
	flow    *flow
	decided chan Verdict
	// crowding says how much its network has asked, as a power of two.
	crowding int

	arrived, began time.Time
	// index is its place in Site.inFlight, if isInFlight.
	index                 int
	isInFlight, holdsLane bool
	hadTurn               bool
	isAnswered, isLate    bool
	isOverdue, isDone     bool
	status                int
	// abandonedUntil is set if the client has hung up. The site is taken to work on until then.
	abandonedUntil time.Time

	clock clientClock
}

// clientClock adds up the time spent waiting for the client. It has a lock of its own, as it is used for every read and write.
type clientClock struct {
	mu     sync.Mutex
	waits  int
	since  time.Time
	waited time.Duration
}

// WaitForClient says that the request now waits for its client, to read or to write. That time is not the site's.
func (t *Turn) WaitForClient(now time.Time) { t.clock.change(now, 1) }

// ClientIsBack ends what WaitForClient began.
func (t *Turn) ClientIsBack(now time.Time) { t.clock.change(now, -1) }

func (c *clientClock) change(now time.Time, by int) (waited time.Duration, isWaiting bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waits > 0 {
		c.waited += max(now.Sub(c.since), 0)
	}
	c.since = now
	c.waits += by
	return c.waited, c.waits > 0
}

// worked returns the site's time so far, and whether the site is now idle because of the client.
func (t *Turn) worked(now time.Time) (took time.Duration, isIdle bool) {
	waited, isWaiting := t.clock.change(now, 0)
	return max(now.Sub(t.began)-waited, 0), isWaiting && waited > slowClient
}

// Decided gives the verdict of a turn that had to wait.
func (t *Turn) Decided() <-chan Verdict { return t.decided }

// Kind describes the request's kind of URL.
func (t *Turn) Kind() string {
	t.site.mu.Lock()
	defer t.site.mu.Unlock()
	_, urls := t.kind.describe()
	return urls
}

func (t *Turn) isBlamed() bool {
	return t.site.incident != nil && (t.flow.isBlamed || t.family.rest.isBlamed)
}

func (s *Site) begin(now time.Time, t *Turn) {
	t.began = now
	t.index, t.isInFlight = len(s.inFlight), true
	s.inFlight = append(s.inFlight, t)

	if t.isBlamed() {
		s.incident.lane.enter(t)
	}
}

func (s *Site) end(now time.Time, t *Turn) {
	last := s.inFlight[len(s.inFlight)-1]
	last.index = t.index
	s.inFlight[t.index] = last
	s.inFlight = slices.Delete(s.inFlight, len(s.inFlight)-1, len(s.inFlight))
	t.isInFlight = false
	if t.isOverdue {
		t.flow.overdue--
	}
	if t.holdsLane && s.incident != nil {
		s.incident.lane.leave(now, t)
	}
}

// Answered says that the site's answer has begun. A stream stays open at no cost, so that ends its turn.
func (t *Turn) Answered(now time.Time, status int, isStream bool) {
	s := t.site
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.isAnswered || !t.isInFlight {
		return
	}
	t.isAnswered, t.status = true, status
	if s.incident != nil {
		s.incident.noteServed(now, t)
	}
	if isStream {
		s.end(now, t)
		s.grant(now)
	}
}

// Done ends a request, at whatever stage it is. size is that of its answer. Only the first call counts.
func (t *Turn) Done(now time.Time, size int64, isAbandoned bool) {
	s := t.site
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.isDone {
		return
	}
	t.isDone = true
	took, _ := t.worked(now)
	isMiss := t.status >= 300 && t.status < 500 && took <= max(t.flow.cost.mean, guessedCost)
	s.kinds.release(t.kind, !isMiss && !t.began.IsZero() || t.flow.isBlamed)
	switch {
	case !t.isInFlight:
		if s.incident != nil && t.decided != nil {
			s.incident.lane.drop(t)
		}
		return
	case isAbandoned && !t.isAnswered: // that frees no worker
		t.abandonedUntil = now.Add(cmp.Or(t.flow.cost.mean, unknownWork))
		if !t.flow.cost.isPoll {
			return
		}
	case t.status >= 502 && t.status <= 504:
		s.health.failed.add(now, healthWindow, 1)
	case t.isAnswered && !isMiss && !isAbandoned:
		s.noteAnswer(now, t, took, size)
	}
	s.end(now, t)
	s.grant(now)
}

func (s *Site) noteAnswer(now time.Time, t *Turn, took time.Duration, size int64) {
	cost := &t.flow.cost
	if t.request.Sort != Page && took >= shortestPoll && size < largestPoll {
		cost.isPoll = cost.isPoll || s.health.lastBehind.Before(t.began)
		return
	}
	if cost.isPoll {
		return
	}
	if !t.isLate && t.request.Sort != Asset { // those may not come from the application at all
		s.health.onTime.add(now, healthWindow, 1)
	}
	if s.incident != nil && !t.isLate && cost.samples > 0 {
		s.incident.lane.noteDelay(t, took)
	}
	mayRise := s.incident == nil && (!s.health.isBehind || cost.samples > 60) // one sample in so many does no harm
	if t.flow.kind != nil && (cost.samples > 0 || !s.health.isBehind) {
		cost.note(now, took, mayRise)
	}
}

// watchInFlight finds the requests that have become late, and counts those that hold a place in the lane.
func (s *Site) watchInFlight(now time.Time) {
	var lateNow, inLane, backlog int
	for _, t := range slices.Backward(s.inFlight) { // because end moves the last one
		if t.isDone && !now.Before(t.abandonedUntil) {
			s.end(now, t)
			continue
		}
		took, isIdle := t.worked(now)
		cost := &t.flow.cost
		t.holdsLane = t.isBlamed() && !isIdle && !cost.isPoll && took < longestTurn
		if t.holdsLane {
			inLane++
		}
		if t.holdsLane && !t.hadTurn {
			backlog++
		}

		if !t.isOverdue && took >= overdueAfter {
			t.isOverdue = true
			t.flow.overdue++
		}

		// What is no page may turn out to be a long poll.
		mayBePoll := t.request.Sort != Page && (cost.samples == 0 || cost.isPoll || took >= shortestPoll)
		if t.isDone || t.isAnswered || mayBePoll || took < cost.lateAfter() {
			continue
		}
		lateNow++
		if !t.isLate {
			t.isLate = true
			s.health.late.add(now, healthWindow, 1)
			if s.incident != nil {
				s.incident.lane.noteLate(t)
			}
		}
	}
	s.health.update(now, lateNow, s.baseline.isKnown())
	if s.incident != nil {
		s.incident.lane.inside, s.incident.lane.backlog = inLane, backlog
	}
}

const (
	healthWindow = 2 * time.Second
	// A site is behind if leastLate requests are late or have failed, and that is a fifth of them.
	leastLate = 3
	lateShare = 0.2
)

type health struct {
	onTime, late, failed fading
	// requests counts all of them, and strangers those of strangers.
	requests, strangers fading

	lateNow int
	// isRecovering means that it is behind only by what has already happened.
	isBehind, isRecovering  bool
	behindSince, lastBehind time.Time
}

func (h *health) noteArrival(now time.Time, r *Request) {
	h.requests.add(now, healthWindow, 1)
	if r.Rank == Stranger {
		h.strangers.add(now, healthWindow, 1)
	}
}

// update leaves failures out until the site has been seen to work. It may still be starting.
func (h *health) update(now time.Time, lateNow int, hasWorked bool) {
	late := max(float64(lateNow), h.late.read(now, healthWindow))
	if hasWorked {
		late += h.failed.read(now, healthWindow)
	}
	h.lateNow = lateNow
	h.isRecovering = lateNow < leastLate && h.failed.read(now, healthWindow) < leastLate
	wasBehind := h.isBehind
	h.isBehind = late >= leastLate && late > lateShare*(late+h.onTime.read(now, healthWindow))
	if h.isBehind {
		h.lastBehind = now
	}
	if h.isBehind && !wasBehind {
		h.behindSince = now
	}
}
