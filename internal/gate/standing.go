package gate

import (
	"time"

	"github.com/botgate/botgate/internal/gate/challenge"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/policy"
)

// This file finds a client's standing, and keeps it up to date.

func (v *Visit) hasStanding() bool { return v.client.Standing != "" }

// readStanding also looks for a pass: in a cookie, or else by the client's address.
func (v *Visit) readStanding() {
	table := v.gate.state.standings()
	v.name = table.Client(netaddr.CanonicalHost(v.in.Host), v.in.Addr, v.in.UserAgent)
	v.history = table.Look(v.in.Time, v.name)
	v.pass = v.gate.state.passKeys.Pass(v.challengeRequest())
	if kept := v.history.Pass; !v.pass.Valid() {
		v.pass = challenge.Pass{ID: kept.ID, Method: challenge.Method(kept.Method), IsAway: kept.IsAway}
	}
	v.client.Passed = v.pass.Valid()
	v.memberID, v.memberUntil = v.gate.state.passKeys.Membership(v.challengeRequest())
	v.client.Standing = v.standing(v.in.Time.Add(time.Second))
}

// standing counts only those as regulars who became so before some time.
func (v *Visit) standing(regularsBefore time.Time) policy.Standing {
	switch since := v.history.RegularSince; {
	case v.history.IsMember || !v.memberUntil.IsZero():
		return policy.Member
	case !since.IsZero() && since.Before(regularsBefore):
		return policy.Regular
	case v.pass.Valid():
		return policy.Passed
	case v.history.IsVisitor:
		return policy.Visitor
	}
	return policy.Stranger
}

// noteServed is called as a request goes to the site: a page's parts may be asked for before it has ended.
func (v *Visit) noteServed(d *Directive) {
	if !d.keepsStanding() || !v.hasStanding() {
		return
	}
	table := v.gate.state.standings()
	if v.in.isNavigation() {
		table.ServedPage(v.in.Time, v.name, v.in.isRead())
	} else if v.history.IsVisitor {
		table.LoadedPart(v.in.Time, v.name)
	}
}
