package gate

import (
	"cmp"
	"net"
	"strings"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/policy/robots"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// Visit is one request's way through the gate. It is not safe for concurrent use.
type Visit struct {
	verify.Request
	// Host, Method and URI are as the client sent them. URI is a path and query.
	Host, Method, URI string
	// Forwarded means that a peer which is not a trusted proxy sent forwarding headers.
	Forwarded bool
	// EarlyData means that the handshake is not complete, so Addr may be forged.
	EarlyData bool
	// paced means that a pace rule or a brake selected the request.
	paced bool

	Identity verify.Identity
	// Robots is the answer of the site's robots.txt, if a copy was to be had.
	Robots   RobotsAnswer
	Decision Decision
	// charges is room for the usual case, which saves an allocation.
	charges [1]store.Charge
}

// RobotsAnswer is what a robots.txt says about a visit.
type RobotsAnswer struct {
	Known bool
	Group *robots.Group
	robots.Result
}

// Action is what became of a request.
type Action = decision.Action

// The actions.
const (
	Allow    Action = "allow"
	Deny     Action = "deny"
	Throttle Action = "throttle"
)

// Decision is the gate's answer. The zero Decision lets a request through.
type Decision struct {
	// Action is empty for Allow.
	Action Action
	Rule   string

	Status     int
	RetryAfter int // seconds
	// Message is the gate's own reason, and Body the text that a rule puts in its place.
	Message, Body string

	// Observed means that a refusal is only logged.
	Observed bool
	// AcceptSignature means that a signature could have avoided the refusal.
	AcceptSignature bool
	softened        bool
}

// Refuses reports whether the decision is a refusal, enforced or not.
func (d *Decision) Refuses() bool { return d.Status != 0 }

// Stops reports whether the request must go no further.
func (d *Decision) Stops() bool { return d.Refuses() && !d.Observed }

// adopt keeps the decision that says most, of those of several directives.
func (v *Visit) adopt(d Decision) {
	if current := &v.Decision; d.Stops() || !current.Refuses() && (d.Rule != "" || current.Rule == "") {
		*current = d
	}
}

// CheckRobots looks the visit up in a robots.txt.
func (v *Visit) CheckRobots(file *robots.File) {
	var group *robots.Group
	switch bot := v.Identity.Bot; bot {
	case nil:
		group = file.Group()
	case bots.Unlisted:
		group = file.Group(bots.OwnName(v.UserAgent))
	default:
		group = file.Group(bot.RobotsTokens...)
	}
	v.Robots = RobotsAnswer{true, group, group.Check(v.URI)}
}

func (v *Visit) page() store.Page { return store.PageOf(v.Identity.Bot.ID, HostName(v.Host), v.URI) }

func (v *Visit) clientIP() string {
	if !v.Addr.IsValid() {
		return ""
	}
	return v.Addr.String()
}

// doubt names the reason for a softened refusal.
func (v *Visit) doubt() string {
	if v.Identity.InDoubt() {
		return string(v.Identity.Reason)
	}
	return untrustedForwarder
}

const untrustedForwarder = "untrusted_forwarder"

func (v *Visit) action() Action { return cmp.Or(v.Decision.Action, Allow) }

// HostName gives every spelling of a Host one form: lower case, without a port or final dot.
func HostName(host string) string {
	if strings.Contains(host, ":") {
		if name, _, err := net.SplitHostPort(host); err == nil {
			host = name
		}
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}
