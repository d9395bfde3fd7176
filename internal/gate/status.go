package gate

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/botgate/botgate/internal/catalogue"
	"github.com/botgate/botgate/internal/siterobots"
	"github.com/botgate/botgate/internal/store"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// Status is the state of a running gate, as the admin API gives it.
type Status struct {
	Lists   []verify.ListStatus   `json:"lists"`
	Brakes  []BrakeStatus         `json:"brakes"`
	Slowed  []store.SlowPeriod    `json:"slowed"`
	Signers []verify.SignerStatus `json:"signers,omitempty"`
	// Bots counts the catalogue's entries by where they came from.
	Bots  map[bots.Origin]int `json:"bots"`
	Feeds []catalogue.Status  `json:"feeds,omitempty"`
	// Robots lists the sites whose robots.txt could not be read.
	Robots []siterobots.Status `json:"robots_problems,omitempty"`
	// Refusals says how full the records behind max_refusal are.
	Refusals []store.RefusalUsage `json:"refusal_records"`
	// NoPassKey means that the configuration has a challenge, and no key to sign passes with.
	NoPassKey bool `json:"no_pass_key,omitempty"`
	// UntrustedHop is the latest one, or nil.
	UntrustedHop *UntrustedHop `json:"untrusted_hop,omitempty"`
	// UserAgentHidden is when CloudFront last replaced a client's User-Agent, if that was within the hour.
	UserAgentHidden *time.Time `json:"user_agent_hidden,omitempty"`
	// Store is nil without a shared store.
	Store *StoreStatus `json:"store,omitempty"`
}

// UntrustedHop is an address that forwarded a crawler's request, and is not a trusted proxy.
type UntrustedHop struct {
	Address netip.Addr `json:"address"`
	Time    time.Time  `json:"time"`
}

// StoreStatus says whether the shared store is in use.
type StoreStatus struct {
	Up    bool   `json:"up"`
	Error string `json:"error,omitempty"`
}

// Status describes the gate as it is now.
func (g *Gate) Status() Status {
	hidden := g.userAgentHidden.Load()
	if hidden != nil && g.Now().Sub(*hidden) > time.Hour {
		hidden = nil
	}
	return Status{
		Lists:           g.Verifier().Lists(),
		Signers:         g.Verifier().Signers(),
		Feeds:           g.feeds.Status(),
		Bots:            g.countBots(),
		Brakes:          g.Brakes(),
		Slowed:          g.memory.Slowed(g.Now()),
		Refusals:        g.memory.RefusalUsage(g.Now()),
		NoPassKey:       g.needs.Pass && !g.state.passKeys.Ready(),
		Robots:          g.robotsProblems(),
		UntrustedHop:    g.untrustedHop.Load(),
		UserAgentHidden: hidden,
		Store:           g.storeStatus(),
	}
}

func (g *Gate) countBots() map[bots.Origin]int {
	counts := map[bots.Origin]int{}
	for _, bot := range g.current.Load().catalogue.Bots() {
		counts[bot.Origin]++
	}
	return counts
}

func (g *Gate) robotsProblems() []siterobots.Status {
	problems := g.state.robots.UnnamedProblems(g.robotsOwner())
	for _, site := range g.sites {
		if site.robotsFile == nil {
			problems = append(problems, site.robots.Problems()...)
		}
	}
	slices.SortFunc(problems, func(a, b siterobots.Status) int { return strings.Compare(a.URL, b.URL) })
	return slices.Compact(problems)
}

func (g *Gate) storeStatus() *StoreStatus {
	if g.config.Shared == nil {
		return nil
	}
	if err := g.config.Shared.Err(); err != nil {
		return &StoreStatus{Error: err.Error()}
	}
	return &StoreStatus{Up: true}
}
