package stats

import "time"

// Report is what an audit found, or the dashboard shows. Its JSON form is a public interface.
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
	// StatusesMissing means that some log does not say what the site answered.
	StatusesMissing bool `json:"statuses_missing,omitempty"`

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

	Total Traffic `json:"total"`
	// People are the clients that name no bot.
	People   Traffic    `json:"people"`
	Bots     []*Bot     `json:"bots"`
	Purposes []*Purpose `json:"purposes"`
	Hosts    []*Host    `json:"hosts"`
	// SearchRequests came from search crawlers that are verified or in doubt.
	SearchRequests int `json:"search_requests"`
	// SearchErrors counts those of them that got a server error other than 503.
	SearchErrors int   `json:"search_errors"`
	Saved        Saved `json:"saved"`

	Anonymous Anonymous   `json:"anonymous"`
	Swarms    []*Swarm    `json:"swarms"`
	Referrals []*Referral `json:"referrals"`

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

// Refusals counts requests that were turned away.
type Refusals struct {
	Denied     int `json:"denied"`
	Throttled  int `json:"throttled"`
	Challenged int `json:"challenged"`
}

// Sum adds up the refusals of every kind.
func (r Refusals) Sum() int { return r.Denied + r.Throttled + r.Challenged }

// Traffic is what some clients asked for, and were given.
type Traffic struct {
	Counted
	Refusals
	// Observed would have been refused, but for mode observe.
	Observed Refusals `json:"observed,omitzero"`
	// Passed counts the challenges that were passed.
	Passed          int     `json:"passed,omitempty"`
	Bytes           int64   `json:"bytes"`
	UpstreamSeconds float64 `json:"upstream_seconds"`
}

// Refused counts the refusals, but for the challenges that were then passed.
func (t Traffic) Refused() int { return t.Sum() - min(t.Passed, t.Challenged) }

// Saved is what the site served, and would not have if replayed or observed rules had been enforced.
type Saved struct {
	Requests        int     `json:"requests"`
	Bytes           int64   `json:"bytes"`
	UpstreamSeconds float64 `json:"upstream_seconds"`
}

// Purpose is the traffic of the bots with one purpose, or of a group such as PurposeImpostor.
type Purpose struct {
	Purpose string `json:"purpose"`
	Traffic
}

// Host is the traffic of one host. Its name is empty where the log has none.
type Host struct {
	Host string `json:"host"`
	Traffic
	BotRequests int `json:"bot_requests"`
}

// Bot is the traffic under one bot's name, its impostors' included.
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
	// SearchErrors is its part of the report's.
	SearchErrors int `json:"search_errors,omitempty"`
	// Reasons says why requests were unverified.
	Reasons  map[string]int `json:"reasons"`
	Statuses map[int]int    `json:"statuses"`
	Timeline []int          `json:"timeline"`
	// UnprovenAddresses are the first thousand that were unverified or spoofed.
	UnprovenAddresses []string `json:"unproven_addresses"`

	// Own and Impostors split Traffic into the requests that are not disproven, and those that are.
	Own       Traffic `json:"own"`
	Impostors Traffic `json:"impostors,omitzero"`
	// Saved and After429 leave impostors out.
	Saved    Saved   `json:"saved,omitzero"`
	After429 Backoff `json:"after_429,omitzero"`
}

// Backoff compares a bot's requests in the minute after a 429 with those in the minute before.
type Backoff struct {
	// Times counts the 429s that were watched, and Slowed those that at least halved the requests.
	Times          int `json:"times"`
	Slowed         int `json:"slowed"`
	RequestsBefore int `json:"requests_before"`
	RequestsAfter  int `json:"requests_after"`
}

// Anonymous describes the clients that name no bot.
type Anonymous struct {
	Networks   []*Ranked `json:"networks"`
	UserAgents []*Ranked `json:"user_agents"`
	// Paths leaves out images, styles, scripts and fonts.
	Paths []*Ranked `json:"paths"`
	// Browsers counts requests as plausible, suspect or fake, and Signals by what gave them away.
	Browsers map[string]int `json:"browsers"`
	Signals  map[string]int `json:"signals"`
}

// Ranked is one of the most frequent networks, User-Agents or paths.
type Ranked struct {
	Name string `json:"name"`
	// ASN, Owner and Country are a network's, where a geo database knows them.
	ASN     uint32 `json:"asn,omitempty"`
	Owner   string `json:"owner,omitempty"`
	Country string `json:"country,omitempty"`
	Counted
	Bytes           int64   `json:"bytes"`
	UpstreamSeconds float64 `json:"upstream_seconds"`
}

// Swarm is many addresses that name no bot, with a request or two each, on one kind of URL.
type Swarm struct {
	Host string `json:"host,omitempty"`
	// The URLs have this Parameter, or this Directory at this Depth, which is 1 for
	// the first. With neither, they are all over the site.
	Parameter string `json:"parameter,omitempty"`
	Directory string `json:"directory,omitempty"`
	Depth     int    `json:"depth,omitempty"`
	Counted
	// Addresses and URLs count different ones; see ExactDistinct.
	Addresses int `json:"addresses"`
	URLs      int `json:"urls"`
	// Browsers counts the requests with a browser's User-Agent, and Refused those that were turned away.
	Browsers        int       `json:"browsers"`
	Refused         int       `json:"refused"`
	Bytes           int64     `json:"bytes"`
	UpstreamSeconds float64   `json:"upstream_seconds"`
	First           time.Time `json:"first"`
	Last            time.Time `json:"last"`
	Example         string    `json:"example"`
	// GetsThrough means that over a tenth of the requests met neither a refusal by a rule, nor protect.
	GetsThrough bool `json:"-"`
	// Directive is, in a replay, the number of the one that let most of those by. It is 0 if most met none.
	Directive int `json:"-"`
}

// Referral is the visitors that an AI product sent, beside what its operator's AI bots took.
type Referral struct {
	Product       string `json:"product"`
	Operator      string `json:"operator"`
	Visits        int    `json:"visits"`
	CrawlRequests int    `json:"crawl_requests"`
	CrawlBytes    int64  `json:"crawl_bytes"`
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
	// Preference means that the line declines the bot's use of the page, such as training, and not its visit.
	// Bot.RobotsViolations leaves those out.
	Preference bool `json:"preference,omitempty"`
	Counted
	Example string `json:"example"`
}

// SearchRefusal is one way in which a search crawler, verified or in doubt, was turned away.
type SearchRefusal struct {
	Bot    string `json:"bot"`
	Host   string `json:"host,omitempty"`
	Status int    `json:"status"`
	// Rule is empty if the refusal is known only by its status.
	Rule string `json:"rule,omitempty"`
	// Observed means that the request was served, and only logged as refused.
	Observed bool `json:"observed,omitempty"`
	InDoubt  bool `json:"in_doubt,omitempty"`
	Counted
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// LongestSeconds is the longest that one URL, Example, was refused without being served.
	LongestSeconds int64  `json:"longest_seconds"`
	Example        string `json:"example"`
}

// Trap is a space of URLs that a crawler can never finish.
type Trap struct {
	// Kind is Facets or Calendar.
	Kind string `json:"kind"`
	Host string `json:"host,omitempty"`
	// Path has * for each number.
	Path       string   `json:"path"`
	Parameters []string `json:"parameters,omitempty"`
	Counted
	// URLs counts different ones; see ExactDistinct.
	URLs    int    `json:"urls"`
	Example string `json:"example"`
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
