package overload

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"time"
)

// This file queues the requests of the flows that are to blame.

const (
	// maxQueue bounds the waiting requests. Past it, the last in line gets no turn.
	maxQueue = 2048
	// A page waits less than a part or a form, which nobody would ask for again.
	pageWait = 5 * time.Second
	// LongestWait is that of a part or a form.
	LongestWait = 8 * time.Second

	// The limit grows while answers take under growBelow times their cost, and shrinks above shrinkAbove.
	// jitter is added to each cost, since a cheap answer is easily a few times slower than another.
	growBelow, shrinkAbove = 1.25, 1.6
	mostStretch            = 4
	jitter                 = 30 * time.Millisecond
	// The limit stays below one that was too high for so long.
	ceilingFor = 20 * time.Second
	// Requests that take longer than blocking get less than one place, if even one holds up the site.
	blocking   = time.Second / 2
	leastLimit = 0.05

	// What clients and networks have asked is kept in so many counters, which are halved now and then.
	counters   = 1 << 15
	halveEvery = 20 * time.Second
	// mostTaken is more seconds of work than a person takes in that time.
	mostTaken = 15
)

type lane struct {
	// inside counts the requests at the site. backlog counts those of them that came before their flow was blamed.
	inside, backlog int
	// limit bounds that for most ranks. Below 1, it is the share of the time that there may be one.
	limit float64
	// usual is the work that these flows did before the trouble. The site can do that much, and the best ranks have that much more room.
	usual float64
	// restUntil is when the next request may go, under a limit below 1.
	restUntil time.Time
	// queue is in order, with the next to go at its end.
	queue []*Turn

	// These describe the time since the limit was last looked at.
	adjusted time.Time
	// all is the evidence of every answer, and own that of the lane's alone. The first shows harm
	// to other pages. The second cannot be drowned by quick answers from a cache or another server.
	all, own evidence
	// finished counts the lane's requests that have both begun and ended.
	finished            int
	wasFull, isBlocking bool

	// ceiling is the last limit that was too high, or 0 while the limit is still doubling.
	ceiling      float64
	ceilingUntil time.Time

	asked, taken [counters]float32
	halved       time.Time

	// served and unserved are by rank.
	served, unserved [Stranger + 1]int
	hasMissed        bool
}

// evidence adds up how many times their cost some answers took.
type evidence struct {
	stretch float64
	answers int
}

func (e *evidence) add(stretch float64) {
	e.stretch += stretch
	e.answers++
}

func (e *evidence) mean() float64 { return e.stretch / float64(max(e.answers, 1)) }

func newLane(now time.Time) *lane { return &lane{limit: 1, adjusted: now, halved: now} }

func (l *lane) admit(now time.Time, t *Turn) Verdict {
	r := &t.request
	if r.Rank != Stranger && l.taken[r.Client%counters] > mostTaken {
		r.Rank = Last
	}
	if !r.IsPart {
		l.asked[r.Network%counters]++
	}
	t.crowding = bits.Len(uint(l.asked[r.Network%counters]))
	isFirst := len(l.queue) == 0 || compareTurns(t, l.queue[len(l.queue)-1]) > 0
	if t.flow.cost.isPoll || isFirst && l.hasRoom(now, t) {
		return Go
	}
	l.wasFull = true
	return Wait
}

// room is how many requests may be at the site, and bestRoom the same for the best ranks.
func (l *lane) room() float64     { return max(l.limit, 1, 2*l.usual) }
func (l *lane) bestRoom() float64 { return l.room() + 1 + l.usual }

func (l *lane) hasRoom(now time.Time, t *Turn) bool {
	if t.request.Rank == Member { // a backlog may outlast the longest wait
		return float64(l.inside-l.backlog+1) <= l.bestRoom()
	}
	if r := &t.request; r.Rank <= SearchCrawler || r.Rank <= Reader && r.Sort == Asset {
		return float64(l.inside+1) <= l.bestRoom()
	}
	return float64(l.inside+1) <= l.room() && !now.Before(l.restUntil)
}

// compareTurns is positive if a goes before b: by rank, then parts before new pages, then the
// network that has asked least. Then the newest goes first, as its client is the likeliest to be still there.
func compareTurns(a, b *Turn) int {
	isPart := func(t *Turn) int {
		if t.request.IsPart {
			return 1
		}
		return 0
	}
	return cmp.Or(
		cmp.Compare(b.request.Rank, a.request.Rank),
		isPart(a)-isPart(b),
		b.crowding-a.crowding,
		a.arrived.Compare(b.arrived),
	)
}

func (l *lane) enqueue(t *Turn) {
	t.decided = make(chan Verdict, 1)
	at, _ := slices.BinarySearchFunc(l.queue, t, compareTurns)
	l.queue = slices.Insert(l.queue, at, t)
	if len(l.queue) > maxQueue {
		l.refuse(l.queue[0])
		l.queue = slices.Delete(l.queue, 0, 1)
	}
}

func (l *lane) refuse(t *Turn) {
	l.unserved[t.request.Rank]++
	l.hasMissed = true
	t.decided <- NoTurn
}

// drop takes out a request whose client has gone.
func (l *lane) drop(t *Turn) {
	if at := slices.Index(l.queue, t); at >= 0 {
		l.queue = slices.Delete(l.queue, at, at+1)
		l.hasMissed = true
	}
}

// expire ends the waits that are too long. It reports whether any request has missed its turn since the last call.
func (l *lane) expire(now time.Time) bool {
	l.queue = slices.DeleteFunc(l.queue, func(t *Turn) bool {
		waited := now.Sub(t.arrived).Abs()
		isOver := waited >= LongestWait || waited >= pageWait && t.request.Sort == Page && !t.request.IsPart
		if isOver {
			l.refuse(t)
		}
		return isOver
	})
	hasMissed := l.hasMissed
	l.hasMissed = false
	return hasMissed
}

// grant gives turns while there is room.
func (s *Site) grant(now time.Time) {
	if s.incident == nil {
		return
	}
	l := s.incident.lane
	for len(l.queue) > 0 {
		next := l.queue[len(l.queue)-1]
		if next.isBlamed() && !l.hasRoom(now, next) {
			l.wasFull = true
			return
		}
		l.queue = slices.Delete(l.queue, len(l.queue)-1, len(l.queue))
		s.begin(now, next)
		next.decided <- Go
	}
}

func (l *lane) enter(t *Turn) {
	if t.flow.cost.isPoll {
		return
	}
	t.holdsLane, t.hadTurn = true, true
	l.inside++
	l.taken[t.request.Client%counters] += float32(t.flow.weight())
}

func (l *lane) leave(now time.Time, t *Turn) {
	l.inside--
	if !t.hadTurn {
		l.backlog--
	}
	took := now.Sub(t.began)
	if !t.began.Before(l.adjusted) {
		l.finished++
	}
	l.isBlocking = took > blocking && (t.flow.cost.samples == 0 || t.flow.cost.mean > blocking)
	if l.limit < 1 && t.request.Rank > SearchCrawler && t.request.Sort != Asset {
		l.restUntil = now.Add(min(time.Duration(float64(took)*(1/l.limit-1)), time.Minute))
	}
}

// noteDelay takes an answer as evidence about the limit, if its request began under that limit.
func (l *lane) noteDelay(t *Turn, took time.Duration) {
	l.note(t, min(float64(took)/float64(t.flow.cost.mean+jitter), mostStretch))
}

func (l *lane) noteLate(t *Turn) { l.note(t, mostStretch) }

func (l *lane) note(t *Turn, stretch float64) {
	if t.began.Before(l.adjusted) {
		return
	}
	l.all.add(stretch)
	if t.holdsLane {
		l.own.add(stretch)
	}
}

// adjust looks for the highest limit at which the site does not slow down.
func (l *lane) adjust(now time.Time) {
	if now.Sub(l.halved).Abs() >= halveEvery {
		l.halved = now
		for i := range counters {
			l.asked[i] /= 2
			l.taken[i] /= 2
		}
	}
	const leastAnswers = 5
	if float64(l.all.answers) < max(leastAnswers, l.limit) {
		return
	}
	stretch := l.all.mean()
	if l.own.answers >= leastAnswers {
		stretch = max(stretch, l.own.mean())
	}
	isUntried := float64(l.finished) < l.limit || l.own.answers < leastAnswers && l.own.mean() >= growBelow
	isOverfull := float64(l.inside) > l.bestRoom() // with requests from before their flow was blamed
	switch {
	case stretch > shrinkAbove && !isOverfull && l.wasFull:
		l.shrink(now)
	case stretch < growBelow && l.wasFull && isUntried:
		return // too little is known yet of how this limit does
	case stretch < growBelow && l.wasFull:
		l.grow(now)
	}
	l.adjusted = now
	l.all, l.own = evidence{}, evidence{}
	l.finished, l.wasFull = 0, false
}

func (l *lane) shrink(now time.Time) {
	next := max(math.Floor(l.limit*0.8), 1)
	if l.limit <= 1 && l.isBlocking {
		next = max(l.limit/3, leastLimit)
	}
	if next < l.limit {
		l.ceiling, l.ceilingUntil = l.limit, now.Add(ceilingFor)
		l.limit = next
	}
}

func (l *lane) grow(now time.Time) {
	next := math.Ceil(l.room() * 1.05)
	if l.limit < 1 {
		next = min(2*l.limit, 1)
	} else if l.ceiling == 0 {
		next = math.Ceil(l.room() * 1.5)
	}
	if next < l.ceiling || now.After(l.ceilingUntil) {
		l.limit = next
	}
}
