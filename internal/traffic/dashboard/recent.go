package dashboard

import (
	"bytes"
	"net/netip"
	"slices"
	"time"

	"github.com/botgate/botgate/internal/decision"
	"github.com/botgate/botgate/internal/netaddr"
	"github.com/botgate/botgate/internal/traffic/report"
	"github.com/botgate/botgate/verify"
)

// recentRefusals is a ring of the latest refusals. The zero value is empty.
type recentRefusals struct {
	ring [100]refusal
	// added counts all that there have been.
	added int
}

type refusal struct {
	Time     time.Time  `json:"time"`
	Addr     netip.Addr `json:"addr,omitzero"`
	Bot      string     `json:"bot,omitempty"`
	Verdict  string     `json:"verdict,omitempty"`
	Status   int        `json:"status"`
	Rule     string     `json:"rule"`
	Observed bool       `json:"observed,omitempty"`
	// Host and URI are the client's text. Their memory is used again for later refusals.
	Host []byte `json:"host"`
	URI  []byte `json:"uri"`
}

// next returns the place of a new refusal, which is that of the oldest.
func (rr *recentRefusals) next() *refusal {
	rr.added++
	return &rr.ring[(rr.added-1)%len(rr.ring)]
}

func (rr *recentRefusals) add(r *decision.Record) {
	const maxURI = 500
	uri := r.ShownURI()
	f := rr.next()
	host := netaddr.CanonicalHost(r.Host[:min(len(r.Host), netaddr.MaxHostLength)])
	*f = refusal{
		Time:     r.Time,
		Addr:     r.ClientIP,
		Bot:      r.Bot,
		Verdict:  r.Verdict,
		Status:   r.Status,
		Rule:     r.Rule,
		Observed: !r.Enforced,
		Host:     append(f.Host[:0], host...),
		URI:      append(f.URI[:0], uri[:min(len(uri), maxURI)]...),
	}
	if r.Doubt != "" {
		f.Verdict = verify.Unverified.String()
	}
}

// all returns copies, the oldest first.
func (rr *recentRefusals) all() []refusal {
	var all []refusal
	for i := max(rr.added-len(rr.ring), 0); i < rr.added; i++ {
		f := rr.ring[i%len(rr.ring)]
		f.Host = bytes.Clone(f.Host)
		f.URI = bytes.Clone(f.URI)
		all = append(all, f)
	}
	return all
}

// refusals returns the recent refusals since some time, for one host or for all. The newest comes first.
func (c *Counts) refusals(since time.Time, host string) []report.Refusal {
	c.mu.Lock()
	all := c.recent.all()
	c.mu.Unlock()

	var shown []report.Refusal
	for _, f := range slices.Backward(all) {
		if f.Time.Before(since) || host != "" && string(f.Host) != host {
			continue
		}
		address := ""
		if f.Addr.IsValid() {
			address = f.Addr.String()
		}
		shown = append(shown, report.Refusal{
			Time:     f.Time,
			Address:  address,
			Bot:      f.Bot,
			Verdict:  f.Verdict,
			Host:     string(f.Host),
			URI:      string(f.URI),
			Status:   f.Status,
			Rule:     f.Rule,
			Observed: f.Observed,
		})
	}
	return shown
}
