package stats

import (
	"net/http"
	"net/netip"
	"strings"

	"github.com/botgate/botgate/internal/decision"
)

// This file draws conclusions from a report, for its text and its advice alike.

// Unverified counts the unverified requests by reason.
func (r *Report) Unverified() map[string]int {
	counts := map[string]int{}
	for _, b := range r.Bots {
		for reason, n := range b.Reasons {
			counts[reason] += n
		}
	}
	return counts
}

func (r *Report) verified() (requests int) {
	for _, n := range r.Timeline["verified"] {
		requests += n
	}
	return requests
}

// BehindUntrustedProxy reports whether a proxy seems to hide the clients.
func (r *Report) BehindUntrustedProxy() bool {
	forwarded := r.Unverified()[decision.UntrustedForwarder]
	return 2*(r.CDNRequests+r.PrivateRequests) > r.Requests || forwarded > r.verified() || r.SoleNetwork() != ""
}

// SoleNetwork returns the network that nearly all people and the busiest impostor
// came from, or "". That is how a proxy looks when it names no client.
func (r *Report) SoleNetwork() string {
	const minPeople = 20
	if r.People.Requests < minPeople || len(r.Anonymous.Networks) == 0 || len(r.Impostors) == 0 {
		return ""
	}
	top := r.Anonymous.Networks[0]
	network, _ := netip.ParsePrefix(top.Name)
	impostor, _ := netip.ParseAddr(r.Impostors[0].Address)
	if 10*top.Requests < 9*r.People.Requests || !network.Contains(impostor) || r.verified() > 0 {
		return ""
	}
	return top.Name
}

// IsDenial reports whether a status tells a crawler to give a URL up, and not to come back later.
func IsDenial(status int) bool {
	return status < http.StatusInternalServerError && status != http.StatusTooManyRequests
}

// Kind names the kind of URL that a swarm wants.
func (s *Swarm) Kind() string {
	switch {
	case s.Parameter != "":
		return "?" + s.Parameter + "="
	case s.Depth > 0:
		return strings.Repeat("/*", s.Depth-1) + "/" + s.Directory + "/"
	}
	return "any page"
}
