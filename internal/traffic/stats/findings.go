package stats

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

// listedRows is the most rows that a report has of each finding.
const listedRows = 200

// Report returns what was counted for one host, or for all if host is "".
func (t *Tally) Report(host string) *Report {
	r := &Report{
		From:                t.Period.From.UTC(),
		To:                  t.Period.To.UTC(),
		RobotsChecked:       t.RobotsChecked,
		TimelineStepSeconds: t.Period.Step,
		Changes:             []*Change{},
	}
	if t.Period.Step > 0 {
		r.TimelineStart = time.Unix(t.Period.floor(t.Period.From.Unix()), 0).UTC()
	}
	t.fillTotals(r, host)
	r.SearchRefusals = t.searchRefusals(host)
	r.Anonymous = t.anonymous(host)
	r.Swarms = t.swarms(host)
	r.Referrals = t.referrals(host, r.Bots)
	r.Traps = list(t.Traps.of(host), trapOf)

	r.Impostors = list(acrossHosts(t.Impostors.of(host)), func(r *row[example]) *Impostor {
		return &Impostor{Address: addressText(r.Key.Addr), Bot: r.Key.Name, Counted: r.counted(), Example: string(r.Value)}
	})
	r.Unlisted = list(acrossHosts(t.Unlisted.of(host)), func(r *row[example]) *Unlisted {
		return &Unlisted{Name: r.Key.Name, Counted: r.counted(), UserAgent: string(r.Value)}
	})
	r.Violations = list(acrossHosts(t.Violations.of(host)), func(r *row[example]) *Violation {
		return &Violation{
			Bot:        r.Key.Name,
			Rule:       r.Key.Detail,
			Preference: r.Key.Code == declinedUse,
			Counted:    r.counted(),
			Example:    string(r.Value),
		}
	})
	r.Oversized = list(acrossHosts(t.Oversized.of(host)), func(r *row[pageSize]) *Oversized {
		return &Oversized{Bot: r.Key.Name, URI: r.Key.Detail, Bytes: r.Value.Bytes, Limit: r.Value.Limit, Counted: r.counted()}
	})
	r.Disguised = list(acrossHosts(t.Disguised.of(host)), func(r *row[example]) *Disguised {
		return &Disguised{Address: addressText(r.Key.Addr), List: r.Key.Name, Counted: r.counted(), UserAgent: string(r.Value)}
	})
	return r
}

// searchRefusals lists real refusals before observed ones, and those of verified
// crawlers before those in doubt. It leaves none out, since their sum is the
// report's first answer.
func (t *Tally) searchRefusals(host string) []*SearchRefusal {
	rows := t.Refusals.of(host)
	slices.SortStableFunc(rows, func(a, b *row[refusals]) int {
		return cmp.Or(trueFirst(b.Key.Observed, a.Key.Observed), cmp.Compare(b.Key.Search, a.Key.Search))
	})
	found := []*SearchRefusal{}
	for _, r := range rows {
		found = append(found, &SearchRefusal{
			Bot:            r.Key.Name,
			Host:           r.Key.Host,
			Status:         r.Key.status(),
			Rule:           r.Key.Detail,
			Observed:       r.Key.Observed,
			InDoubt:        r.Key.Search == searchInDoubt,
			Counted:        r.counted(),
			First:          r.Value.Span.First.UTC(),
			Last:           r.Value.Span.Last.UTC(),
			LongestSeconds: r.Value.LongestSeconds,
			Example:        r.Value.Example,
		})
	}
	return found
}

// list turns the first rows into findings, and leaves out those that give nil.
func list[V value[V], Finding any](rows []*row[V], convert func(*row[V]) *Finding) []*Finding {
	findings := []*Finding{}
	for _, r := range rows {
		if len(findings) == listedRows {
			break
		}
		if finding := convert(r); finding != nil {
			findings = append(findings, finding)
		}
	}
	return findings
}

func (r *row[V]) counted() Counted { return Counted{Requests: r.Requests} }

func addressText(addr netip.Addr) string {
	if !addr.IsValid() {
		return "(unknown)"
	}
	return addr.String()
}
