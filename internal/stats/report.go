package stats

import "time"

// Report is what an audit found. Its JSON form is a public interface.
type Report struct {
	// Lines counts those that are not blank, and Skipped those that could not be read.
	Lines      int      `json:"lines"`
	Skipped    int      `json:"skipped"`
	Unreadable []string `json:"unreadable,omitempty"`

	From     time.Time `json:"from,omitzero"`
	To       time.Time `json:"to,omitzero"`
	Requests int       `json:"requests"`
	Bytes    int64     `json:"bytes"`
	// Replayed means that refusals are those of the given rules, not those in the log.
	Replayed bool `json:"replayed"`
	Compared bool `json:"compared"`
	// RobotsChecked means that some request was looked up in a robots.txt.
	RobotsChecked bool `json:"robots_checked"`

	// CDNRequests and PrivateRequests came from addresses that hide the client.
	CDNRequests     int      `json:"cdn_requests"`
	PrivateRequests int      `json:"private_requests"`
	Warnings        []string `json:"warnings,omitempty"`
	Notes           []string `json:"notes,omitempty"`

	// Every timeline starts at TimelineStart, and has a count for each step.
	TimelineStart       time.Time `json:"timeline_start,omitzero"`
	TimelineStepSeconds int64     `json:"timeline_step_seconds"`
	// Timeline is by verdict.
	Timeline map[string][]int `json:"timeline"`

	// People are the clients that make no claim.
	People Traffic `json:"people"`
	Bots   []*Bot  `json:"bots"`

	Unlisted       []*Unlisted      `json:"unlisted"`
	Impostors      []*Impostor      `json:"impostors"`
	Violations     []*Violation     `json:"robots_violations"`
	SearchRefusals []*SearchRefusal `json:"search_refusals"`
	Traps          []*Trap          `json:"traps"`
	Oversized      []*Oversized     `json:"oversized"`
	Disguised      []*Disguised     `json:"disguised"`
	Changes        []*Change        `json:"changes"`
	// Advice is Caddyfile text for a site block.
	Advice []string `json:"advice"`
}

// Counted is the number of requests behind a row.
type Counted struct {
	Requests int `json:"requests"`
}

func (c *Counted) count() *int { return &c.Requests }

// Traffic is what some clients asked for, and were given.
type Traffic struct {
	Counted
	Denied          int     `json:"denied"`
	Throttled       int     `json:"throttled"`
	Bytes           int64   `json:"bytes"`
	UpstreamSeconds float64 `json:"upstream_seconds"`
}

// Bot is the traffic under one bot's name.
type Bot struct {
	Bot      string `json:"bot"`
	Operator string `json:"operator,omitempty"`
	Purpose  string `json:"purpose,omitempty"`
	Traffic
	Verified         int `json:"verified"`
	Signed           int `json:"signed"`
	Unverified       int `json:"unverified"`
	Spoofed          int `json:"spoofed"`
	RobotsViolations int `json:"robots_violations"`
	// Reasons says why requests were unverified.
	Reasons  map[string]int `json:"reasons"`
	Statuses map[int]int    `json:"statuses"`
	Timeline []int          `json:"timeline"`
	// UnprovenAddresses are the first thousand that were unverified or spoofed.
	UnprovenAddresses []string `json:"unproven_addresses"`
}

// Unlisted is a bot outside the catalogue.
type Unlisted struct {
	Name string `json:"name"`
	Counted
	UserAgent string `json:"user_agent"`
}

// Impostor is an address whose claim was disproven.
type Impostor struct {
	Address string `json:"address"`
	Bot     string `json:"bot"`
	Counted
	Example string `json:"example"`
}

// Violation is a line of robots.txt that a bot, not disproven, broke.
type Violation struct {
	Bot  string `json:"bot"`
	Rule string `json:"rule"`
	Counted
	Example string `json:"example"`
}

// SearchRefusal is one way in which a search crawler, verified or in doubt, was turned away.
type SearchRefusal struct {
	Bot    string `json:"bot"`
	Status int    `json:"status"`
	Rule   string `json:"rule,omitempty"`
	Counted
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// LongestSeconds is the longest that one URL, Example, was refused without being served.
	LongestSeconds int64  `json:"longest_seconds"`
	Example        string `json:"example"`
}

// Trap is a space of URLs that a crawler can never finish.
type Trap struct {
	// Kind is "facets" or "calendar".
	Kind string `json:"kind"`
	// Path has * for each number.
	Path       string   `json:"path"`
	Parameters []string `json:"parameters,omitempty"`
	Counted
	// URLs counts distinct ones, up to 500.
	URLs    int    `json:"urls"`
	Example string `json:"example"`

	seen       map[uint64]bool
	parameters map[string]int
}

// Oversized is a page that is larger than a crawler reads.
type Oversized struct {
	Bot   string `json:"bot"`
	URI   string `json:"uri"`
	Bytes int64  `json:"bytes"`
	Limit int64  `json:"limit"`
	Counted
}

// Disguised is a crawler's own address that sent a browser's User-Agent.
type Disguised struct {
	Address string `json:"address"`
	List    string `json:"list"`
	Counted
	UserAgent string `json:"user_agent"`
}

// Change is a decision that differs from the baseline's.
type Change struct {
	Bot     string `json:"bot"`
	Verdict string `json:"verdict"`
	Search  bool   `json:"search"`
	Before  string `json:"before"`
	After   string `json:"after"`
	Counted
	Example string `json:"example"`
}
