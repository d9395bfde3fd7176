// Package notify tells an owner of events, through a chat's webhook or Caddy's events app.
//
// Whoever has news adds it to an Outbox, and never waits. The outbox keeps only the
// latest news of each subject, such as one site's incidents, and lets each subject
// speak only so often. So a flapping incident cannot flood a receiver, and the last
// message about a site is always true.
package notify

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/botgate/botgate/internal/decision"
)

// The names of events.
const (
	IncidentBegan = "botgate_incident_began"
	IncidentEnded = "botgate_incident_ended"
	SearchRefused = "botgate_search_refused"
	SearchSlowed  = "botgate_search_slowed"
)

// Event is one piece of news. It has a Site or a Bot.
type Event struct {
	Name, Site, Bot string
	// Text is for people. What a client has chosen must have gone through Quote.
	Text string
}

// Receiver takes one event. If it fails, it gets the event again later.
type Receiver func(context.Context, Event) error

const (
	// A subject may speak burst times at once, which is two whole incidents, and then once in each pause.
	burst = 4
	pause = 15 * time.Minute
	// deliverEvery is the pace of all subjects together, which chats accept.
	deliverEvery = time.Second
)

// retryAfter has the wait after each failed attempt but the last.
var retryAfter = []time.Duration{10 * time.Second, time.Minute, 5 * time.Minute}

// Outbox holds what one receiver has yet to be told. The sites and the catalogue bound
// its subjects. The zero value is empty, and it is safe for concurrent use.
type Outbox struct {
	mu       sync.Mutex
	limiters map[subject]*rate.Limiter
	// waiting has one letter at most for each subject, the oldest first.
	waiting []*letter
	status  decision.NotifyStatus
}

// subject is a site's incidents, or one sort of news about a bot.
type subject struct{ site, bot, name string }

func subjectOf(e Event) subject {
	if e.Bot == "" {
		return subject{site: e.Site}
	}
	return subject{bot: e.Bot, name: e.Name}
}

type letter struct {
	Event
	// replaced counts the earlier events that this one stands for.
	replaced int
	attempts int
	// notBefore is the time of the next attempt.
	notBefore time.Time
}

// Add takes the place of any news of the same subject that is still waiting.
func (o *Outbox) Add(event Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if waiting := o.findLocked(event); waiting != nil {
		waiting.Event = event
		waiting.replaced++
		waiting.attempts = 0
		return
	}
	o.waiting = append(o.waiting, &letter{Event: event})
}

func (o *Outbox) findLocked(event Event) *letter {
	for _, waiting := range o.waiting {
		if subjectOf(waiting.Event) == subjectOf(event) {
			return waiting
		}
	}
	return nil
}

// Run delivers until ctx ends. Runs may overlap, as they do during a reload.
func (o *Outbox) Run(ctx context.Context, receive Receiver, log *slog.Logger) {
	tick := time.Tick(deliverEvery)
	for {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		next := o.take(time.Now())
		if next == nil {
			continue
		}
		// A reload must not cut a delivery short, or the receiver might get it twice.
		err := receive(context.WithoutCancel(ctx), next.event())
		o.settle(time.Now(), next, err)
		if err != nil {
			log.Warn("notify: a message was not delivered", "event", next.Name, "error", err.Error())
		}
	}
}

func (l *letter) event() Event {
	event := l.Event
	if l.replaced > 0 {
		event.Text += fmt.Sprintf("\nEarlier messages about this that were left out: %d.", l.replaced)
	}
	return event
}

// take removes the oldest letter that is due, or returns nil.
func (o *Outbox) take(now time.Time) *letter {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i, l := range o.waiting {
		if !now.Before(l.notBefore) && (l.attempts > 0 || o.limiterLocked(l.Event).AllowN(now, 1)) {
			o.waiting = slices.Delete(o.waiting, i, i+1)
			return l
		}
	}
	return nil
}

func (o *Outbox) limiterLocked(event Event) *rate.Limiter {
	if o.limiters == nil {
		o.limiters = map[subject]*rate.Limiter{}
	}
	key := subjectOf(event)
	if o.limiters[key] == nil {
		o.limiters[key] = rate.NewLimiter(rate.Every(pause), burst)
	}
	return o.limiters[key]
}

// settle counts an attempt. It puts back a letter that has failed, unless there is later news.
func (o *Outbox) settle(now time.Time, l *letter, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil {
		o.status.Delivered++
		o.status.Error = ""
		return
	}
	o.status.Failures++
	o.status.Error = err.Error()
	switch later := o.findLocked(l.Event); {
	case later != nil:
		later.replaced += l.replaced + 1
	case l.attempts == len(retryAfter):
		o.status.Lost++
	default:
		o.waiting = append(o.waiting, &letter{Event: l.Event, replaced: l.replaced, attempts: l.attempts + 1, notBefore: now.Add(retryAfter[l.attempts])})
	}
}

// Status says how the deliveries have gone.
func (o *Outbox) Status() decision.NotifyStatus {
	o.mu.Lock()
	defer o.mu.Unlock()
	status := o.status
	status.Waiting = len(o.waiting)
	return status
}
