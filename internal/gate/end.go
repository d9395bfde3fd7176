package gate

import (
	"cmp"
	"sync"

	"github.com/botgate/botgate/internal/decision"
)

// records are reused, because most are only counted.
var records = sync.Pool{New: func() any { return new(decision.Record) }}

// NeedsResponse reports whether End must be told what the site answered. Finding
// that out costs an adapter something, so it can otherwise pass a zero Response.
func (v *Visit) NeedsResponse() bool { return v.gate.watchers != nil || v.mayEndRefusal() }

// End hands the visit's record to the sinks, once every directive has had its
// say. Only the first call counts.
func (v *Visit) End(response decision.Response) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.ended {
		return
	}
	v.ended = true
	g := v.gate
	v.withdrawSignature(g.life)

	if v.mayEndRefusal() {
		v.endRefusal(response)
	}
	if v.ruling.stops() && v.ruling.action == decision.Throttle && v.mayBeSearch() {
		v.noteSlowed()
	}
	if v.in.Known == nil { // an audit has its report for that
		g.warnOfSetup(v)
	}

	isNotable := v.identity.Bot != nil || v.ruling.refuses() || v.earned != 0
	if !isNotable && g.watchers == nil {
		return
	}
	record := records.Get().(*decision.Record)
	defer records.Put(record)
	v.Describe(record)
	record.Response = response
	if g.watchers != nil {
		record.Response.Duration = g.Now().Sub(v.in.Time)
	}
	if isNotable {
		for _, sink := range g.config.Sinks {
			sink.Add(record)
		}
	}
	for _, sink := range g.watchers {
		sink.Add(record)
	}
}

// Describe overwrites a record with the visit as it stands.
func (v *Visit) Describe(r *decision.Record) {
	in, id := &v.in, &v.identity
	*r = decision.Record{
		Version:   decision.Version,
		Host:      in.Host,
		Method:    in.Method,
		URI:       in.URI,
		ClientIP:  in.Addr,
		UserAgent: in.UserAgent,

		Verdict:        id.Verdict.String(),
		Proof:          string(id.Proof),
		Reason:         string(id.Reason),
		Evidence:       id.Evidence,
		Signature:      string(id.Signature),
		SignatureError: id.SignatureError,
		Signer:         id.Signer,
		Browser:        id.Browser.String(),
		Signals:        id.Browser.Signals(),

		RobotsRule: v.robots.Text,
		Preference: v.robots.Preference.Text,
		Action:     cmp.Or(v.ruling.action, decision.Allow),
		Rule:       v.ruling.name,
		Status:     v.ruling.status,
		RetryAfter: v.ruling.retryAfter(),
		Enforced:   !v.ruling.observed,

		Unlogged: decision.Unlogged{Time: in.Time, Doubt: v.doubt(), Softened: v.ruling.softened},
	}
	if bot := id.Bot; bot != nil {
		r.Bot = bot.ID
		r.Operator = bot.Operator
		r.Class = string(bot.Class)
		r.Purpose = string(bot.Purpose)
	}
	if v.earned != 0 {
		r.PassEarned = v.earned.String()
	}
	if v.robots.Disallowed {
		r.Robots = decision.RobotsDisallowed
	} else if v.robots.Known {
		r.Robots = decision.RobotsAllowed
	}
	if v.gate.watchers != nil {
		r.Referer = in.Header.Get("Referer")
	}
}

// AcceptsSignature reports whether the visit's refusal asks for a signature.
func (v *Visit) AcceptsSignature() bool { return v.ruling.acceptSignature }

// WasRefused reports whether a directive has answered the request with a refusal.
func (v *Visit) WasRefused() bool { return v.ruling.stops() }
