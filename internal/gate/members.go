package gate

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/gate/standing"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/policy"
)

// This file makes members of those whom the site vouches for.

// memberHeader is a site's way to vouch for a client without a line in the configuration.
const memberHeader = "Botgate-Member"

// Vouch reports whether an answer of the site's makes a member of its client.
type Vouch func(status int, header http.Header) bool

// Straight returns the writer for a request that the directive ignores.
func Straight(w http.ResponseWriter) http.ResponseWriter {
	return &answerWriter{ResponseWriter: w, onHeader: func(int) bool {
		w.Header().Del(memberHeader)
		return true
	}}
}

// noteVouch reads the site's answer before it is sent. vouch may be nil.
func (v *Visit) noteVouch(d *Directive, vouch Vouch, status int, header http.Header) {
	isVouched := header.Get(memberHeader) == "1" || vouch != nil && vouch(status, header)
	header.Del(memberHeader)
	keys := &v.gate.state.passKeys
	if !isVouched || !d.keepsStanding() || !v.hasStanding() {
		return
	}
	v.gate.state.standings().Vouch(v.in.Time, v.name)

	// A site may vouch in every answer. One cookie a day is enough.
	if d.Observe || !keys.Ready() || v.memberUntil.Sub(v.in.Time) > standing.MemberFor-24*time.Hour {
		return
	}
	v.memberUntil = v.in.Time.Add(standing.MemberFor)
	header.Add("Set-Cookie", keys.MemberCookie(v.challengeRequest(), standing.MemberFor))
	makePrivate(header)
}

// makePrivate keeps shared caches from giving an answer, with its cookie, to others.
func makePrivate(header http.Header) {
	directives := []string{"private"}
	for directive := range strings.SplitSeq(strings.Join(header["Cache-Control"], ","), ",") {
		directive = strings.TrimSpace(directive)
		name, _, _ := strings.Cut(strings.ToLower(directive), "=")
		if !slices.Contains([]string{"", "public", "private", "s-maxage"}, name) {
			directives = append(directives, directive)
		}
	}
	header.Set("Cache-Control", strings.Join(directives, ", "))
	for _, name := range []string{"Cdn-Cache-Control", "Cloudflare-Cdn-Cache-Control", "Surrogate-Control", "X-Accel-Expires"} {
		header.Del(name) // CDNs obey these first
	}
}

func (v *Visit) isMember() bool { return v.client.Standing == policy.Member }

// spendMembership reports whether a member is within ten times a pass's budget under every rule.
func (v *Visit) spendMembership(d *Directive, rules []*policy.Rule) bool {
	const passes = 10
	var charges []store.Charge
	for _, rule := range rules {
		burst, interval := rule.PassBudget()
		rate := store.Rate{Interval: max(interval/passes, time.Microsecond), Burst: passes * burst}
		charges = append(charges, store.Charge{Budget: budgetOf(d.ruleIDs[rule.Index()], v.clientID()), Rate: rate})
	}
	wait, _ := v.gate.memory.Spend(v.in.Time, charges)
	return wait == 0
}

// clientID is the same wherever a client takes its membership or its pass.
func (v *Visit) clientID() uint64 {
	if v.isMember() {
		return cmp.Or(v.memberID, v.name.ID())
	}
	if v.pass.Valid() {
		return uint64(v.pass.ID)
	}
	return v.name.Reader(v.history).ID()
}
