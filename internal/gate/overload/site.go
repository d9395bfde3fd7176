// Package overload notices when a site is asked for more than it can do, finds
// who asks, and decides whose turn it is. It is told the time and what happened,
// and knows nothing of HTTP.
//
// # The model
//
// URLs fall into kinds, such as /*/*/blame/… (kinds.go). A flow is one kind asked
// for by one family of clients, such as browsers or Googlebot. Each flow has a cost,
// which is how long the site usually takes for it, and a usual rate (flows.go). Rate
// times cost is work, measured in workers: 1 keeps one worker busy all the time.
//
// An incident begins when two things are true at once (incident.go):
//
//   - The site is behind: many requests take far longer than their cost.
//   - Some flows ask for much more than is usual.
//
// Neither is enough alone. A slow database makes a site late with nobody to blame,
// and a busy hour that the site copes with is nobody's business.
//
// In an incident, a flow is to blame if it is unusual, and a good part of all the
// work. Requests that are turned away still count, so blame lasts as long as the
// swarm does. Nothing happens to other flows. In those to blame, strangers are turned
// away, and the rest go through the lane (lane.go). That lets only so many be at the
// site at once, best rank first, and finds how many by trying.
//
// The incident ends once nobody has been held back for a minute. So that this can
// happen while some excess goes on, a growing trickle of strangers is let in, for as
// long as the site keeps up.
//
// InFlight and Latency are the simpler measures behind a shed rule.
package overload

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/botgate/botgate/internal/decision"
)

// TickEvery is how often Site.Tick must be called.
const TickEvery = 100 * time.Millisecond

// Sort says what a request is for.
type Sort uint8

// The sorts of request.
const (
	// Page is a navigation. A person waits for it, so it is never a long poll.
	Page Sort = iota
	Asset
	Other
)

// Rank is a client's place in the queue. Lower goes first.
type Rank uint8

// The ranks.
const (
	Member Rank = iota
	Regular
	SearchCrawler
	// Reader has loaded a part of a page.
	Reader
	// Known is anyone else who need not be turned away.
	Known
	// Last gets only what is left over. Whoever has taken far more than a person would falls to it.
	Last
	// Stranger gets no place in the queue.
	Stranger
)

// Request describes one request.
type Request struct {
	Host, URI string
	Sort      Sort
	// IsPart means that it belongs to a page which was served.
	IsPart bool
	// Family names the client's software. Unless IsProven, that is only the client's word.
	Family   string
	IsProven bool
	Rank     Rank
	// Client and Network are hashes of who asks, and from where.
	Client, Network uint64
	// IsObserved means that the request will go to the site whatever the verdict.
	IsObserved bool
}

// Site is what is known of one site's load. Its memory is bounded by maxKinds,
// maxFlows, maxFamilies and maxQueue, and by the requests in flight. It is safe for
// concurrent use.
type Site struct {
	mu    sync.Mutex
	kinds tree
	// families holds those that have a name of their own, and others is the rest.
	families map[string]*family
	others   *family
	baseline baseline
	health   health
	inFlight []*Turn

	// incident is nil on a quiet day. since is its start, for readers without the lock.
	incident *incident
	since    atomic.Pointer[time.Time]
	// endings are those of the last hour's incidents.
	endings []time.Time
	count   int
}

// NewSite returns a site of which nothing is known.
func NewSite() *Site {
	return &Site{families: map[string]*family{}, others: newFamily("clients with new names")}
}

// Since returns when the present incident began, or the zero time.
func (s *Site) Since() time.Time {
	if since := s.since.Load(); since != nil {
		return *since
	}
	return time.Time{}
}

// Arrive counts a request, and says what becomes of it. Call Done on the turn, whatever the verdict.
func (s *Site) Arrive(now time.Time, r Request) (*Turn, Verdict) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := &Turn{site: s, request: r, arrived: now, kind: s.kinds.find(now, &r), family: s.familyOf(now, &r)}
	t.flow = s.kinds.flowOf(t.kind, t.family, r.Sort)
	t.flow.add(now, &r)
	s.health.noteArrival(now, &r)
	if s.incident != nil {
		s.incident.judge(now, t.flow)
	}
	if !t.flow.isBlamed && t.flow != &t.family.rest {
		t.family.addToRest(now, t.flow, &r)
	}

	verdict := Go
	if t.isBlamed() {
		verdict = s.incident.admit(now, t)
	}
	if verdict == Wait && r.IsObserved {
		verdict = Go
	}
	switch {
	case verdict == Go || r.IsObserved:
		s.begin(now, t)
	case verdict == Wait:
		s.incident.lane.enqueue(t)
	}
	return t, verdict
}

// Tick does what depends on time alone. It returns an incident that has just begun or ended, or nil.
func (s *Site) Tick(now time.Time) *decision.Incident {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchInFlight(now)
	if s.incident == nil {
		s.learn(now)
		return s.considerIncident(now)
	}
	return s.steer(now)
}

// eachFlow yields the flow of each kind, and then what is left of each family.
func (s *Site) eachFlow(yield func(*flow) bool) {
	for _, f := range s.kinds.flows {
		if !yield(f) {
			return
		}
	}
	for _, family := range s.families {
		if !yield(&family.rest) {
			return
		}
	}
	yield(&s.others.rest)
}

// fading is a count in which each event weighs less as it ages.
type fading struct {
	value float64
	at    time.Time
}

// read returns the count. Divided by the window, it is a rate.
func (f *fading) read(now time.Time, window time.Duration) float64 {
	return f.value * math.Exp(-max(now.Sub(f.at), 0).Seconds()/window.Seconds())
}

func (f *fading) add(now time.Time, window time.Duration, n float64) {
	*f = fading{value: f.read(now, window) + n, at: now}
}
