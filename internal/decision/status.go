package decision

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/botgate/botgate/internal/netaddr/geo"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// Status is the state of a running gate. Its JSON form is what the admin API
// gives. The status command, the dashboard and the metrics all show it.
type Status struct {
	Lists   []verify.ListStatus   `json:"lists"`
	Brakes  []BrakeStatus         `json:"brakes"`
	Slowed  []SlowPeriod          `json:"slowed"`
	Signers []verify.SignerStatus `json:"signers,omitempty"`
	// Bots counts the catalogue's entries by where they came from.
	Bots  map[bots.Origin]int `json:"bots"`
	Feeds []FeedStatus        `json:"feeds,omitempty"`
	Geo   []geo.Status        `json:"geo,omitempty"`
	// GeoProblem says which field the rules ask for and no database has.
	GeoProblem string `json:"geo_problem,omitempty"`
	// Robots lists the sites whose robots.txt could not be read.
	Robots []RobotsStatus `json:"robots_problems,omitempty"`
	// Refusals says how full the records behind max_refusal are.
	Refusals []RefusalUsage `json:"refusal_records"`
	// NoPassKey means that the configuration has a challenge, and no key to sign passes with.
	NoPassKey bool `json:"no_pass_key,omitempty"`
	// UntrustedHop is the latest one, or nil.
	UntrustedHop *UntrustedHop `json:"untrusted_hop,omitempty"`
	// UserAgentHidden is when CloudFront last replaced a client's User-Agent, if that was within the hour.
	UserAgentHidden *time.Time `json:"user_agent_hidden,omitempty"`
	// Store is nil without a shared store.
	Store *StoreStatus `json:"store,omitempty"`
	// Directives counts the botgate directives of all sites.
	Directives int `json:"directives"`
	// Protect has each site that is under protect.
	Protect []Load `json:"protect,omitempty"`
	// Incidents are those of the last week that have ended, the latest first.
	Incidents []Incident `json:"incidents,omitempty"`
	// Challenges has each challenge rule.
	Challenges []ChallengeStatus `json:"challenges,omitempty"`
	// Notify is nil without the option.
	Notify *NotifyStatus `json:"notify,omitempty"`
	// Today is nil unless a site has the dashboard, which does the counting.
	Today *Totals `json:"today,omitempty"`
}

// DescribeList says in a line how a list stands.
func DescribeList(list verify.ListStatus) string {
	text := fmt.Sprintf("%s, age %s", english.Plural(list.Prefixes, "prefix", ""), time.Duration(list.AgeSeconds)*time.Second)
	if list.Prefixes == 0 && !list.Current {
		text = "not loaded"
	} else if !list.Current {
		text += ", too old to disprove a claim"
	}
	if list.Error != "" {
		text += "; last attempt: " + list.Error
	}
	return text
}

// BrakeStatus is a brake in force.
type BrakeStatus struct {
	Who   string    `json:"who"`
	Host  string    `json:"host,omitempty"`
	Until time.Time `json:"until"`
	// Challenge means that the brake challenges, in place of answering 503.
	Challenge bool `json:"challenge,omitempty"`
	// Warnings say where a brake that was just set or lifted falls short.
	Warnings []string `json:"warnings,omitempty"`
}

// String says in a line what the brake does.
func (b BrakeStatus) String() string {
	text := b.Target() + " until " + b.Until.UTC().Format(time.RFC3339)
	if b.Challenge {
		text += ", with a challenge"
	}
	return text
}

// Target says whom the brake reaches, and where.
func (b BrakeStatus) Target() string { return b.Who + " on " + cmp.Or(b.Host, "every host") }

// ChallengeStatus says whether a challenge rule is challenging.
type ChallengeStatus struct {
	Site string `json:"site"`
	Rule string `json:"rule"`
	// Over is the rule's allowance, if it has one.
	Over string `json:"over,omitempty"`
	// IsPastAllowance means that it has challenged within the last minute, for want of allowance.
	IsPastAllowance bool `json:"past_allowance"`
	IsObserved      bool `json:"observed,omitempty"`
}

// State says in a few words what the rule is doing.
func (c ChallengeStatus) State() string {
	verb := "challenging"
	if c.IsObserved {
		verb = "only observing, but would be challenging"
	}
	switch {
	case c.Over == "":
		return verb + " all whom it selects"
	case c.IsPastAllowance:
		return verb + ": past its allowance of " + c.Over
	}
	return "not challenging: within its allowance of " + c.Over
}

// NotifyStatus says how the posts of notify have gone since the process began.
type NotifyStatus struct {
	Delivered int `json:"delivered"`
	// Waiting counts those that are held back, or to be tried again.
	Waiting int `json:"waiting"`
	// Failures counts attempts, and Lost the messages that were given up.
	Failures int `json:"failures"`
	Lost     int `json:"lost"`
	// Error is that of the last attempt.
	Error string `json:"error,omitempty"`
}

// String says that in a line.
func (n NotifyStatus) String() string {
	text := fmt.Sprintf("%d delivered, %d waiting, %d given up", n.Delivered, n.Waiting, n.Lost)
	if n.Error != "" {
		text += "; last attempt: " + n.Error
	}
	return text
}

// SlowPeriod is a time during which a search crawler keeps being slowed on a host.
type SlowPeriod struct {
	Bot   string    `json:"bot"`
	Host  string    `json:"host"`
	Since time.Time `json:"since"`
	Last  time.Time `json:"last"`
	// Rule is the one that slowed it last.
	Rule string `json:"rule,omitempty"`
}

// String says in a line who is slowed, by what, and since when.
func (p SlowPeriod) String() string {
	return fmt.Sprintf("%s on %s, by %s, since %s; last at %s", p.Bot, p.Host, cmp.Or(p.Rule, "a rule"), Moment(p.Since), Moment(p.Last))
}

// Length is the time from the first refusal to the latest.
func (p SlowPeriod) Length() time.Duration { return p.Last.Sub(p.Since) }

// FeedStatus describes one feed of bots.
type FeedStatus struct {
	// Option is "catalogue" or "names".
	Option string `json:"option"`
	Source string `json:"source"`
	// Entries counts the usable bots and lists in the last good copy. It is 0 if there is none.
	Entries int `json:"entries"`
	// Skipped counts its invalid entries.
	Skipped int `json:"skipped,omitempty"`
	// AgeSeconds is the time since the last good download, and 0 for a file.
	AgeSeconds int64  `json:"age_seconds"`
	Failures   uint64 `json:"failures"`
	// Error is that of the last attempt.
	Error string `json:"error,omitempty"`
}

// RobotsStatus says how the gate's own fetch of one robots.txt went.
type RobotsStatus struct {
	URL string `json:"url"`
	// Bytes is the size of the copy in use.
	Bytes   int    `json:"bytes"`
	Problem string `json:"problem,omitempty"`
}

// RefusalUsage says how full one node's records of refusals are.
type RefusalUsage struct {
	// Kind is "verified" or "unproven". The two kinds of crawler have separate room.
	Kind string `json:"kind"`
	// Records is how many pages have an exact record, of Room.
	Records int `json:"records"`
	Room    int `json:"room"`
	// Overflow is how full the filter for older refusals is, from 0 to 1. At 1,
	// more and more of a verified crawler's new pages pass, and an unproven
	// crawler's older refusals are forgotten.
	Overflow float64 `json:"overflow"`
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

// Totals counts this node's requests since midnight UTC.
type Totals struct {
	Requests   int `json:"requests"`
	Bots       int `json:"bots"`
	Impostors  int `json:"impostors"`
	Denied     int `json:"denied"`
	Throttled  int `json:"throttled"`
	Challenged int `json:"challenged"`
	// SearchRefusals counts refusals of search crawlers, verified or in doubt.
	SearchRefusals int `json:"search_refusals"`
}
