package gate

import (
	"net/http"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/webbotauth"
)

// This file is the short way through the gate. Most requests are from people whom
// no rule selects. They are spared a Visit, and nothing here allocates.

// Claims reports whether a request says that it is a bot's, or may be signed.
func (g *Gate) Claims(header http.Header) bool {
	return g.current.Load().catalogue.Claim(UserAgent(header)) != nil || webbotauth.MayBeSigned(header)
}

// Concerns reports whether a request may need a Visit at this site. For most
// people it does not, and then this call is all that their request costs.
func (s *Site) Concerns(header http.Header) bool {
	return s.people != nil || s.PublishRobots || s.gate.watchers != nil || s.gate.concerns(header)
}

func (g *Gate) concerns(header http.Header) bool {
	return g.visitsEveryone || g.Claims(header) || g.brakesPeople() || UserAgent(header) == decision.CloudFrontUserAgent
}

// Spares reports whether a request that Concerns the site needs no Visit after
// all. If so, browser is how well it fits its browser, where anything needs to know.
func (s *Site) Spares(in *Input) (browser verify.Browser, isSpared bool) {
	g := s.gate
	if s.people == nil && !s.PublishRobots && g.watchers == nil { // so it was the request itself that gave concern
		return browser, false
	}
	if g.needs.Browser && (s.people != nil || g.watchers != nil) {
		browser = g.checkBrowser(in)
	}
	// Reading a pass is slow, so the rules are tried with one and without.
	without := verify.Identity{Browser: browser}
	with := verify.Identity{Browser: browser, Passed: true}
	for _, selector := range s.people {
		if selector.Matches(&without) || selector.Matches(&with) {
			return browser, false
		}
	}
	hasTicket := g.needs.Pass && mentionsTicket(in)
	return browser, !g.concerns(in.Header) && !s.publishesAt(in) && !hasTicket
}

// Spared is the record of a request without a Visit, while the site answers it.
// Only a gate that IsWatched needs one.
type Spared decision.Record

// IsWatched reports whether some sink counts every request, people's too.
func (g *Gate) IsWatched() bool { return g.watchers != nil }

// BeginSpared starts the record of a request that a site Spares. Follow it with
// EndSpared, unless the request gets a Visit after all.
func (g *Gate) BeginSpared(in *Input, browser verify.Browser) *Spared {
	record := records.Get().(*decision.Record)
	g.describeRequest(record, in, browser)
	record.Time = g.Now()
	record.ClientIP = netaddr.Client(in.Addr)
	record.Verdict = verify.None.String()
	record.Action = decision.Allow
	record.Enforced = true
	return (*Spared)(record)
}

// EndSpared hands the record to the watchers. It must not be used again.
func (g *Gate) EndSpared(s *Spared, response decision.Response) {
	record := (*decision.Record)(s)
	record.Response = response
	g.tellWatchers(record)
	records.Put(record)
}
