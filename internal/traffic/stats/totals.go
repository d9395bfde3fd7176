package stats

import (
	"cmp"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/verify"
	"github.com/botgate/botgate/verify/bots"
)

// clientTotals is the traffic of one bot with one verdict, or of those that name none.
type clientTotals struct {
	Operator string  `json:"operator,omitempty"`
	Purpose  string  `json:"purpose,omitempty"`
	Traffic  Traffic `json:"traffic"`
	Saved    Saved   `json:"saved,omitzero"`

	Violations int `json:"violations,omitempty"`
	CDN        int `json:"cdn,omitempty"`
	Private    int `json:"private,omitempty"`
	// Statuses holds a count for each status, as if statuses were times.
	Statuses series `json:"statuses,omitempty"`
	Series   series `json:"series,omitempty"`
	// Unproven is in order.
	Unproven []netip.Addr `json:"unproven,omitempty"`
}

// maxUnproven is the most addresses that are listed for a bot.
const maxUnproven = 1000

func (t clientTotals) plus(other clientTotals) clientTotals {
	t.Operator = cmp.Or(t.Operator, other.Operator)
	t.Purpose = cmp.Or(t.Purpose, other.Purpose)
	t.Traffic.add(other.Traffic)
	t.Saved.add(other.Saved)
	t.Violations += other.Violations
	t.CDN += other.CDN
	t.Private += other.Private
	t.Statuses = t.Statuses.plus(other.Statuses)
	t.Series = t.Series.plus(other.Series)
	for _, addr := range other.Unproven {
		t.addUnproven(addr, maxUnproven)
	}
	return t
}

// serverErrors leaves out 503, which counts as a throttle.
func (t *clientTotals) serverErrors() (n int) {
	for _, point := range t.Statuses {
		if status := point[0]; status/100 == 5 && status != http.StatusServiceUnavailable {
			n += int(point[1])
		}
	}
	return n
}

func (t *clientTotals) addUnproven(addr netip.Addr, limit int) {
	if len(t.Unproven) >= limit {
		return
	}
	if i, found := slices.BinarySearchFunc(t.Unproven, addr, netip.Addr.Compare); !found {
		t.Unproven = slices.Insert(t.Unproven, i, addr)
	}
}

func (c *Counter) countTotals(r *request, where *place) {
	k := key{Host: r.host, Name: clip(r.Bot), Code: int32(r.verdict), Detail: r.reason, Search: r.search}
	t := &c.tally.Clients.count(k, c.Limits.Totals).Value
	if t.Traffic.Requests == 0 {
		t.Operator = keep(r.Operator)
		t.Purpose = keep(r.Purpose)
	}
	t.Traffic.count(r)
	t.Series = t.Series.with(c.tally.Period.floor(r.Time.Unix()), 1)
	if where.isCDN {
		t.CDN++
	}
	if where.isPrivate {
		t.Private++
	}
	// A request is saved if the rules turn it away and the site really served it.
	if r.Refuses() && (c.Replayed || !r.Enforced) && actionOf(r.Response.Status) == "" {
		t.Saved.add(Saved{Requests: 1, Bytes: r.cost.Bytes, UpstreamSeconds: r.cost.Seconds})
	}
	if r.Bot == "" {
		return
	}

	if status := r.Response.Status; 100 <= status && status <= 999 {
		t.Statuses = t.Statuses.with(int64(status), 1)
	}
	if r.Robots == decision.RobotsDisallowed && r.verdict != verify.Spoofed {
		t.Violations++
	}
	if (r.verdict == verify.Unverified || r.verdict == verify.Spoofed) && r.ClientIP.IsValid() {
		t.addUnproven(r.ClientIP, c.Limits.Addresses)
	}
}

func (t *Traffic) count(r *request) {
	t.Requests++
	t.Bytes += r.cost.Bytes
	t.UpstreamSeconds += r.cost.Seconds
	if r.PassEarned != "" {
		t.Passed++
	}
	refusals := &t.Refusals
	if r.observed {
		refusals = &t.Observed
	}
	switch r.action {
	case decision.Deny:
		refusals.Denied++
	case decision.Throttle:
		refusals.Throttled++
	case decision.Challenge:
		refusals.Challenged++
	default:
	}
}

func (t *Traffic) add(other Traffic) {
	t.Requests += other.Requests
	t.Refusals.add(other.Refusals)
	t.Observed.add(other.Observed)
	t.Passed += other.Passed
	t.Bytes += other.Bytes
	t.UpstreamSeconds += other.UpstreamSeconds
}

func (r *Refusals) add(other Refusals) {
	r.Denied += other.Denied
	r.Throttled += other.Throttled
	r.Challenged += other.Challenged
}

func (s *Saved) add(other Saved) {
	s.Requests += other.Requests
	s.Bytes += other.Bytes
	s.UpstreamSeconds += other.UpstreamSeconds
}

// The groups of Report.Purposes that are not a purpose of the catalogue.
const (
	PurposeImpostor = "impostor"
	PurposeUnknown  = "unknown"
	PurposeNone     = "anonymous"
)

// fillTotals fills the parts of a report that add up to all its requests.
func (t *Tally) fillTotals(r *Report, host string) {
	var all clientTotals
	var byVerdict [verify.Spoofed + 1]series
	hosts := map[string]*Host{}
	purposes := map[string]*Purpose{}
	byBot := map[string][]*row[clientTotals]{}
	for _, row := range t.Clients.of(host) {
		verdict := min(row.Key.verdict(), verify.Spoofed)
		byVerdict[verdict] = byVerdict[verdict].plus(row.Value.Series)
		all = all.plus(row.Value)

		h := entry(hosts, row.Key.Host)
		h.Host = row.Key.Host
		h.add(row.Value.Traffic)
		purpose := purposeOf(row)
		p := entry(purposes, purpose)
		p.Purpose = purpose
		p.add(row.Value.Traffic)

		if row.Key.Name == "" {
			r.People.add(row.Value.Traffic)
			continue
		}
		h.BotRequests += row.Requests
		byBot[row.Key.Name] = append(byBot[row.Key.Name], row)
		if row.Key.Search != notSearch {
			r.SearchRequests += row.Requests
			r.SearchErrors += row.Value.serverErrors()
		}
	}

	r.Requests = all.Traffic.Requests
	r.Bytes = all.Traffic.Bytes
	r.Total = all.Traffic
	r.Saved = all.Saved
	r.CDNRequests = all.CDN
	r.PrivateRequests = all.Private
	r.Timeline = map[string][]int{}
	for verdict, s := range byVerdict {
		r.Timeline[verify.Verdict(verdict).String()] = t.Period.values(s)
	}
	r.Hosts = mostFirst(hosts, func(h *Host) int { return h.Requests })
	r.Purposes = mostFirst(purposes, func(p *Purpose) int { return p.Requests })
	bots := map[string]*Bot{}
	for id, rows := range byBot {
		bots[id] = t.botOf(id, rows)
	}
	for _, row := range t.Backoffs.of(host) {
		if b := bots[row.Key.Name]; b != nil {
			b.After429 = b.After429.plus(row.Value)
		}
	}
	r.Bots = mostFirst(bots, func(b *Bot) int { return b.Requests })
}

// Hosts returns the tally's hosts, the busiest first.
func (t *Tally) Hosts() []string {
	requests := map[string]int{}
	for _, r := range t.Clients.of("") {
		requests[r.Key.Host] += r.Requests
	}
	return slices.SortedFunc(maps.Keys(requests), func(a, b string) int {
		return cmp.Or(cmp.Compare(requests[b], requests[a]), strings.Compare(a, b))
	})
}

func purposeOf(r *row[clientTotals]) string {
	switch {
	case r.Key.Name == "":
		return PurposeNone
	case r.Key.verdict() == verify.Spoofed:
		return PurposeImpostor
	case r.Key.Name == OtherBots:
		return PurposeUnknown
	}
	return cmp.Or(r.Value.Purpose, PurposeUnknown)
}

func (t *Tally) botOf(id string, rows []*row[clientTotals]) *Bot {
	b := &Bot{Bot: id, Reasons: map[string]int{}, Statuses: map[int]int{}, UnprovenAddresses: []string{}}
	var sum clientTotals
	for _, r := range rows {
		sum = sum.plus(r.Value)
		switch r.Key.verdict() {
		case verify.Spoofed:
			b.Spoofed += r.Requests
			b.Impostors.add(r.Value.Traffic)
			continue
		case verify.Verified:
			b.Verified += r.Requests
		case verify.Signed:
			b.Signed += r.Requests
		default:
			b.Unverified += r.Requests
			b.Reasons[r.Key.Detail] += r.Requests
		}
		if r.Key.Search != notSearch {
			b.SearchErrors += r.Value.serverErrors()
		}
		b.Own.add(r.Value.Traffic)
		b.Saved.add(r.Value.Saved)
	}
	// A row for many bots has the operator and purpose of any one of them.
	if id != OtherBots && id != bots.Unlisted.ID {
		b.Operator = sum.Operator
		b.Purpose = sum.Purpose
	}
	b.Traffic = sum.Traffic
	b.RobotsViolations = sum.Violations
	b.Timeline = t.Period.values(sum.Series)
	for _, point := range sum.Statuses {
		b.Statuses[int(point[0])] = int(point[1])
	}
	for _, addr := range sum.Unproven {
		b.UnprovenAddresses = append(b.UnprovenAddresses, addr.String())
	}
	return b
}

// entry returns a map's value, and makes it if it is missing.
func entry[T any](m map[string]*T, name string) *T {
	if m[name] == nil {
		m[name] = new(T)
	}
	return m[name]
}

// mostFirst returns a map's values by falling count, and then by name.
func mostFirst[T any](m map[string]*T, count func(*T) int) []*T {
	names := slices.SortedFunc(maps.Keys(m), func(a, b string) int {
		return cmp.Or(cmp.Compare(count(m[b]), count(m[a])), strings.Compare(a, b))
	})
	values := make([]*T, len(names))
	for i, name := range names {
		values[i] = m[name]
	}
	return values
}
