package gate

import (
	"cmp"

	"github.com/botgate/botgate/internal/decision"
)

// End hands the visit's record to the sinks. Serve calls it, so an adapter need
// do so only for a request that may have met no directive. Only the first call counts.
func (v *Visit) End() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.ended {
		return
	}
	v.ended = true

	g := v.gate
	v.withdrawSignature(g.life)
	if v.mayEndRefusal() {
		v.endRefusal(v.response)
	}
	if v.wasRefused() && v.ruling.action == decision.Throttle && v.client.MayBeSearch() && !v.isHearsay {
		v.noteSlowed()
	}
	if v.wasRefused() && v.ruling.action == decision.Deny && v.client.VerifiedSearch() {
		g.announceRefusal(v)
	}
	if v.in.Known == nil { // an audit has its report for that
		g.warnOfSetup(v)
	}

	isNotable := v.client.Bot != nil || v.ruling.refuses() || v.earned != 0 || v.waited > 0
	if !isNotable && g.watchers == nil {
		return
	}
	record := v.Record()

	if isNotable {
		for _, sink := range g.config.Sinks {
			sink.Add(&record)
		}
	}
	if v.isUnwatched {
		return
	}
	for _, sink := range g.watchers {
		sink.Add(&record)
	}
}

// Record describes the visit as it stands. Every record is made here.
func (v *Visit) Record() decision.Record {
	client := &v.client
	r := decision.Record{
		Version:        decision.Version,
		Host:           v.in.Host,
		Method:         v.in.Method,
		URI:            v.in.URI,
		ClientIP:       v.in.Addr,
		UserAgent:      v.in.UserAgent,
		Verdict:        client.Verdict.String(),
		Proof:          string(client.Proof),
		Reason:         string(client.Reason),
		Signature:      string(client.Signature),
		SignatureError: client.SignatureError,
		Signer:         client.Signer,
		Evidence:       client.Evidence,
		Browser:        client.Browser.String(),
		Signals:        client.Browser.Signals(),
		Standing:       string(client.Standing),
		Doubt:          string(client.Doubt()),
		RobotsRule:     v.robots.Text,
		Preference:     v.robots.Preference.Text,
		Action:         decision.Allow,
		Ref:            v.ref,
		Enforced:       !v.observed,
		Unlogged: decision.Unlogged{
			Time:       v.in.Time,
			Referer:    v.in.Header.Get("Referer"),
			WholeURI:   v.gate.config.WholeURLs,
			IsHearsay:  v.isHearsay,
			PassEarned: v.earned.String(),
			Waited:     v.waited,
			Protected:  v.isProtected,
			Directive:  v.lastDirective,
			Response:   v.response,
		},
	}
	if bot := client.Bot; bot != nil {
		r.Bot = bot.ID
		r.Operator = bot.Operator
		r.Class = string(bot.Class)
		r.Purpose = string(bot.Purpose)
	}
	if v.robots.Disallowed {
		r.Robots = decision.RobotsDisallowed
	} else if v.robots.Known {
		r.Robots = decision.RobotsAllowed
	}
	if ruling := v.ruling; ruling != nil {
		r.Action = cmp.Or(ruling.action, decision.Allow)
		r.Rule = ruling.name
		r.Kind = ruling.kind
		r.Status = ruling.status
		r.RetryAfter = ruling.retryAfter()
		r.Softened = ruling.softened
		r.AcceptsSignature = ruling.acceptSignature
	}
	if r.Notable() {
		place := v.location.Place()
		r.ASN, r.Country = place.ASN, place.Country
	}
	return r
}

// wasRefused reports whether a directive has answered the request with a refusal.
func (v *Visit) wasRefused() bool { return v.ruling.refuses() && !v.observed }
