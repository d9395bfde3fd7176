package gate

import (
	"cmp"
	"sync"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/verify"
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
	if v.body.isWrong() {
		v.withdrawSignature(g.life)
	}

	if v.mayEndRefusal() {
		v.endRefusal(response)
	}
	if v.WasRefused() && v.ruling.action == decision.Throttle && v.identity.MayBeSearch() {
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
	if isNotable {
		for _, sink := range g.sinks {
			sink.Add(record)
		}
	}
	if g.watchers != nil {
		g.tellWatchers(record)
	}
}

func (g *Gate) tellWatchers(record *decision.Record) {
	record.Response.Duration = g.Now().Sub(record.Time)
	for _, sink := range g.watchers {
		sink.Add(record)
	}
}

// Describe overwrites a record with the visit as it stands.
func (v *Visit) Describe(r *decision.Record) {
	id := &v.identity
	v.gate.describeRequest(r, &v.in, id.Browser)
	r.Verdict = id.Verdict.String()
	r.Proof = string(id.Proof)
	r.Reason = string(id.Reason)
	r.Evidence = id.Evidence
	r.Signature = string(id.Signature)
	r.SignatureError = id.SignatureError
	r.Signer = id.Signer
	r.Doubt = string(id.Doubt())

	r.Action = decision.Allow
	r.Enforced = !v.observed
	if ruling := v.ruling; ruling != nil {
		r.Action = cmp.Or(ruling.action, decision.Allow)
		r.Rule = ruling.name
		r.Status = ruling.status
		r.RetryAfter = ruling.retryAfter()
		r.Softened = ruling.softened
	}

	r.RobotsRule = v.robots.Text
	r.Preference = v.robots.Preference.Text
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
}

// describeRequest overwrites a record with what the client sent.
func (g *Gate) describeRequest(r *decision.Record, in *Input, browser verify.Browser) {
	*r = decision.Record{}
	r.Version = decision.Version
	r.Time = in.Time
	r.Host = in.Host
	r.Method = in.Method
	r.URI = in.URI
	r.WholeURI = g.config.WholeURLs
	r.ClientIP = in.Addr
	r.UserAgent = in.UserAgent
	if browser.Mozilla() {
		r.Browser = browser.String()
		r.Signals = browser.Signals()
	}
	if g.watchers != nil {
		r.Referer = firstValue(in.Header, "Referer")
	}
}

// AcceptsSignature reports whether the visit's refusal asks for a signature.
func (v *Visit) AcceptsSignature() bool { return v.ruling != nil && v.ruling.acceptSignature }

// WasRefused reports whether a directive has answered the request with a refusal.
func (v *Visit) WasRefused() bool { return v.ruling.refuses() && !v.observed }
